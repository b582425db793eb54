"""Keeps a cache in step with the API server, through dropped watches, compaction and restarts."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Generic

import msgspec

from jackstay.kube.cache import Cache
from jackstay.kube.client import Client, decode
from jackstay.kube.errors import ApiError, Expired, KubeError, NotServed
from jackstay.kube.model import R, Resource
from jackstay.kube.queue import backoff
from jackstay.kube.sharing import shared

log = logging.getLogger(__name__)

# A try that has gone on for this many seconds has got through: connecting and pausing take less.
_LONGEST_TRY = 15
_LOOK_FOR_CRD = 3


class Informer(Generic[R]):
    def __init__(self, client: Client, cache: Cache[R]) -> None:
        self.cache = cache
        self.on_malformed: list[Callable[[Resource, str], object]] = []
        self.optional = False
        """Whether the kind may be missing from the cluster, for a while or for good."""
        self._served = True
        self._client = client
        self._listing = asyncio.Lock()
        self._watch: asyncio.Task[None] | None = None
        self._outage: tuple[float, float] | None = None

    def failing_for(self) -> float:
        """Return for how many seconds every try to watch has failed."""
        first, last = self._outage or (0, 0)
        return last - first if time.monotonic() - last < _LONGEST_TRY else 0

    async def refresh(self) -> None:
        """Bring the cache up to this moment with a consistent list."""
        try:
            await self._list()
            self._served = True
        except NotServed:
            if not self.optional:
                raise
            self._served = False  # The cache stays as it is: a CRD goes only after its objects have.

    async def _list(self) -> None:
        async with self._listing:
            asked_at = self.cache.newest()
            objects: list[R] = []
            async for page in self._client.pages(self.cache.kind, self.cache.scope):
                objects += map(shared, filter(None, map(self._decode, page.items or ())))
            # The watch may have overtaken the list. Starting it again from the list replays what it saw.
            if self._watch:
                self._watch.cancel()
            self.cache.listed(objects, int(page.metadata.resource_version), asked_at=asked_at)

    async def follow(self) -> None:
        """Watch for ever, from where the last list or event left the cache."""
        failures, stale = 0, False
        while True:
            began = time.monotonic()
            try:
                if stale:
                    await self.refresh()
                    stale = False
                while not self._served:
                    await asyncio.sleep(_LOOK_FOR_CRD)
                    await self.refresh()
                await self._watch_once()
            except (KubeError, msgspec.DecodeError) as error:
                # Any refusal may mean that our revision is of no use: too old, or too new after a restore.
                stale = stale or isinstance(error, ApiError)
                if not isinstance(error, Expired):
                    self._note_failure()
                    log.warning("watching %s: %s", self.cache.kind.api.name, error)
            # A watch that ends at once, even without an error, must not become a busy loop.
            failures = failures + 1 if time.monotonic() - began < 5 else 0
            await asyncio.sleep(backoff(failures, first=0.05, longest=2))

    def _note_failure(self) -> None:
        now = time.monotonic()
        ongoing = self._outage if self._outage and now - self._outage[1] < _LONGEST_TRY else None
        self._outage = (ongoing[0] if ongoing else now, now)

    async def _watch_once(self) -> None:
        self._watch = asyncio.create_task(self._consume())
        try:
            await asyncio.wait([self._watch])
            if not self._watch.cancelled():
                self._watch.result()
        finally:
            self._watch.cancel()

    async def _consume(self) -> None:
        cache = self.cache
        async with aclosing(self._client.changes(cache.kind, cache.scope, cache.revision)) as changes:
            async for event in changes:
                if event.type == "BOOKMARK":
                    cache.revision = decode(Resource, event.object).revision
                elif event.type == "DELETED":
                    cache.watched_gone(decode(Resource, event.object))
                elif seen := self._decode(event.object):
                    cache.watched(seen)

    def _decode(self, raw: msgspec.Raw) -> R | None:
        """Decode one object. For one that does not fit its model, the last good content stands in."""
        try:
            return decode(self.cache.kind, raw)
        except msgspec.ValidationError as error:
            bare = decode(Resource, raw)
            log.warning("cannot read %s %s: %s", self.cache.kind.api.kind, bare.key, error)
            for report in self.on_malformed:
                report(bare, str(error))
            old = self.cache.get(bare.key)
            # With today's metadata, so that it can still be deleted and its finalizers can run.
            return old.replace(metadata=bare.metadata) if old and old.metadata.uid == bare.metadata.uid else None
