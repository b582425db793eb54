"""The objects of one kind, in memory.

Three sources feed a cache: lists, watch events and the answers to our own writes. The last run ahead of the
watch, which is how a reconciler sees its own writes. Revisions put the three in order, so an object never
moves back in time and a deleted one never returns.
"""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from jackstay.kube.client import Scope
from jackstay.kube.model import Key, R, Resource
from jackstay.kube.sharing import shared

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Hashable)
Listener = Callable[[R | None, R | None], object]


class Cache(Generic[R]):
    def __init__(self, kind: type[R], scope: Scope) -> None:
        self.kind = kind
        self.scope = scope
        self.revision = 0
        """How far the list and the watch have got."""
        self._objects: dict[Key, R] = {}
        self._listeners: list[Listener[R]] = []
        # The UIDs of objects that we deleted and whose last events are still on their way.
        self._deleted: set[str] = set()

    def __iter__(self) -> Iterator[R]:
        # A copy, since the caller may await between two objects.
        return iter(list(self._objects.values()))

    def __len__(self) -> int:
        return len(self._objects)

    def get(self, key: Key) -> R | None:
        return self._objects.get(key)

    def listen(self, listener: Listener[R]) -> None:
        """Call `listener(old, new)` after each change, and now for each object. An absent side is None."""
        self._listeners.append(listener)
        for each in self:
            listener(None, each)

    def index(self, terms: Callable[[R], Iterable[T]]) -> "Index[T, R]":
        """Return a look-up of the objects by the terms that each one has."""
        index = Index(terms)
        # First, so that every other listener finds the indexes up to date.
        self._listeners.insert(0, index.update)
        for each in self:
            index.update(None, each)
        return index

    def listed(self, objects: Iterable[R], revision: int, *, asked_at: int) -> None:
        """Take a whole list. `asked_at` is the newest revision that we knew of when we asked for it."""
        # A list older than what we knew before asking means that etcd was restored. It is the truth now.
        rewound = revision < asked_at
        fresh = {each.key: each for each in objects}
        self._deleted &= set() if rewound else {each.metadata.uid for each in fresh.values()}
        for old in self:
            if old.key not in fresh and (rewound or old.revision <= revision):
                self._set(old.key, None)
        for key, new in fresh.items():
            if rewound or self._is_news(new):
                self._set(key, new)
        self.revision = revision

    def newest(self) -> int:
        return max(self.revision, max((each.revision for each in self._objects.values()), default=0))

    def watched(self, seen: R) -> None:
        """Take an object that the watch shows as added or changed."""
        if self._is_news(seen):
            self._set(seen.key, seen)
        self.revision = seen.revision

    def watched_gone(self, gone: Resource) -> None:
        """Take an object that the watch shows as deleted, or as having left the scope."""
        self._deleted.discard(gone.metadata.uid)
        if (old := self.get(gone.key)) and old.revision <= gone.revision:
            self._set(gone.key, None)
        self.revision = gone.revision

    def written(self, new: R) -> None:
        """Take the answer to a write of ours."""
        metadata = new.metadata
        if new.deleting and not metadata.finalizers and not metadata.deletion_grace_period_seconds:
            self.deleted(new)
        elif new.revision > self.revision and self._covers(new) and self._is_news(new):
            self._set(new.key, new)

    def deleted(self, gone: Resource) -> None:
        """Take note that an object no longer exists."""
        if (old := self.get(gone.key)) and old.metadata.uid == gone.metadata.uid:
            self._deleted.add(old.metadata.uid)
            self._set(gone.key, None)

    def _is_news(self, seen: R) -> bool:
        old = self.get(seen.key)
        return seen.metadata.uid not in self._deleted and (old is None or old.revision < seen.revision)

    def _covers(self, new: R) -> bool:
        """Whether we can be sure that the watch will tell us about this object, and so about its deletion."""
        if new.key in self._objects:
            return True
        if self.scope.fields or self.scope.namespace not in ("", new.namespace):
            return False
        labels = new.metadata.labels
        simple = {*labels, *(f"{key}={value}" for key, value in labels.items())}
        return simple.issuperset(filter(None, self.scope.labels.split(",")))

    def _set(self, key: Key, new: R | None) -> None:
        old = self._objects.get(key)
        if new is None:
            del self._objects[key]
        else:
            new = shared(new)
            self._objects[new.key] = new
        for listener in self._listeners:
            try:
                listener(old, new)
            except Exception:
                log.exception("a listener failed on %s %s", self.kind.api.kind, key)


class Index(Generic[T, R]):
    """`index[term]` lists the cached objects that have the term."""

    def __init__(self, terms: Callable[[R], Iterable[T]]) -> None:
        self._terms = terms
        self._members: dict[T, dict[Key, R]] = {}

    def __getitem__(self, term: T) -> list[R]:
        return list(self._members.get(term, {}).values())

    def __iter__(self) -> Iterator[T]:
        """Yield the terms that some object has."""
        return iter(self._members)

    def keys(self, term: T) -> list[Key]:
        return list(self._members.get(term, ()))

    def count(self, term: T) -> int:
        return len(self._members.get(term, ()))

    def update(self, old: R | None, new: R | None) -> None:
        terms = set(self._terms(new)) if new else set()
        if old:
            for term in set(self._terms(old)) - terms:
                del self._members[term][old.key]
                if not self._members[term]:
                    del self._members[term]
        if new:
            for term in terms:
                self._members.setdefault(term, {})[new.key] = new
