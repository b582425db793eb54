"""Keeps the results of pure functions up to date, by noting what each one read.

When an object changes, only the results that read it are worked out again, and only those that then differ are passed
on. So the cost of an edit follows what it touches, and no function has to declare its inputs.
"""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from jackstay.kube import Cache, Key, Resource
from jackstay.kube.model import R

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Hashable)
V = TypeVar("V")


class Ref(NamedTuple):
    """Names one object of any kind."""

    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, subject: Resource) -> "Ref":
        return cls(subject.api.kind, subject.namespace, subject.name)

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class Flow:
    def __init__(self) -> None:
        self._layers: list[Derived[Any]] = []
        self._readers: dict[Hashable, set[tuple[Derived[Any], Ref]]] = {}
        self._reads: dict[tuple[Derived[Any], Ref], tuple[Hashable, ...]] = {}
        self._reading: set[Hashable] | None = None
        self._started = False

    def start(self) -> None:
        """Call this once the caches are full. Until then nothing is worked out."""
        self._started = True
        self._settle()

    def many(self, cache: Cache[R], terms: Callable[[R], Iterable[T]]) -> Callable[[T], list[R]]:
        """Return a look-up of the objects that have a term."""
        index = cache.index(terms)
        self._follow(cache, lambda each: self._touch((index, term) for term in terms(each)))
        return lambda term: self._noting((index, term), index[term])

    def one(self, cache: Cache[R]) -> Callable[[Key], R | None]:
        self._follow(cache, lambda each: self._touch([(cache, each.key)]))
        return lambda key: self._noting((cache, key), cache.get(key))

    def derive(self, caches: Iterable[Cache[Any]], compute: Callable[[Any], V | None]) -> "Derived[V]":
        """Keep `compute(object)` for each object. It may read the look-ups, and what was derived before."""
        self._layers.append(derived := Derived(self, {cache.kind.api.kind: cache for cache in caches}, compute))
        for cache in derived.sources.values():
            self._follow(cache, lambda each: derived.stale.add(Ref.of(each)))
        return derived

    def settle_after(self, cache: Cache[Any]) -> None:
        """Call this last for each cache, so that every look-up has heard of a change before any result is redone."""
        cache.listen(lambda *_: self._settle())

    def _follow(self, cache: Cache[R], mark: Callable[[R], object]) -> None:
        def changed(old: R | None, new: R | None) -> None:
            if not (old and new and _meaning(old) == _meaning(new)):
                for each in filter(None, (old, new)):
                    mark(each)

        cache.listen(changed)

    def _noting(self, what: Hashable, value: V) -> V:
        if self._reading is not None:
            self._reading.add(what)
        return value

    def _touch(self, changed: Iterable[Hashable]) -> None:
        for what in changed:
            for derived, ref in self._readers.get(what, ()):
                derived.stale.add(ref)

    def _settle(self) -> None:
        for derived in self._layers if self._started else ():
            while derived.stale:
                try:
                    self._redo(derived, ref := derived.stale.pop())
                except Exception:
                    log.exception("cannot resolve the %s %s", ref.kind, ref.key)

    def _redo(self, derived: "Derived[V]", ref: Ref) -> None:
        cell = derived, ref
        for what in self._reads.pop(cell, ()):
            self._readers[what].discard(cell)
            if not self._readers[what]:
                del self._readers[what]
        subject = derived.sources[ref.kind].get(ref.key)
        self._reading = reads = set[Hashable]()
        try:
            value = derived.compute(subject) if subject and not subject.deleting else None
        finally:
            self._reading = None
            if reads:
                self._reads[cell] = tuple(reads)
            for what in reads:
                self._readers.setdefault(what, set()).add(cell)
        if value != (old := derived.values.get(ref)):
            if value is None:
                del derived.values[ref]
            else:
                derived.values[ref] = value
            self._touch([cell])
            for listener in derived.listeners:
                listener(ref, old, value)


class Derived(Generic[V]):
    def __init__(self, flow: Flow, sources: dict[str, Cache[Any]], compute: Callable[[Any], V | None]) -> None:
        self.sources = sources
        self.compute = compute
        self.values: dict[Ref, V] = {}
        self.stale: set[Ref] = set()
        self.listeners: list[Callable[[Ref, V | None, V | None], object]] = []
        self._flow = flow

    def __iter__(self) -> Iterator[V]:
        return iter(list(self.values.values()))

    def get(self, ref: Ref) -> V | None:
        return self._flow._noting((self, ref), self.values.get(ref))


def _meaning(subject: Resource) -> object:
    """All but the status, which is what we write."""
    content = [getattr(subject, name) for name in subject.__struct_fields__ if name != "status" and name != "metadata"]
    return subject.metadata.replace(resource_version=""), content
