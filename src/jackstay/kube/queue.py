"""A queue of keys: each waits at most once, and is never with two workers."""

import asyncio
import random
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


def backoff(failures: int, *, first: float, longest: float) -> float:
    """Return the pause after so many failures in a row, spread so that those who failed together part."""
    return min(first * 2.0 ** min(failures - 1, 32), longest) * random.uniform(0.8, 1) if failures else 0


class Queue(Generic[K]):
    def __init__(self) -> None:
        self._ready: asyncio.Queue[K] = asyncio.Queue()
        self._wanted: set[K] = set()
        self._active: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._failures: dict[K, int] = {}

    def __len__(self) -> int:
        return self._ready.qsize()

    def add(self, key: K, *, after: float = 0) -> None:
        """Ask for a pass over the key, now or within `after` seconds. The earliest request stands."""
        if key in self._wanted:
            return
        if after > 0:
            self._add_later(key, after)
            return
        if timer := self._timers.pop(key, None):
            timer.cancel()
        self._wanted.add(key)
        if key not in self._active:
            self._ready.put_nowait(key)

    def _add_later(self, key: K, after: float) -> None:
        loop = asyncio.get_running_loop()
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + after:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(after, self.add, key)

    async def take(self) -> K:
        key = await self._ready.get()
        self._wanted.remove(key)
        self._active.add(key)
        return key

    def done(self, key: K, *, failed: bool = False) -> None:
        """End a pass. A failed key comes back after a pause that doubles each time, from 5 ms to a minute."""
        self._active.remove(key)
        if key in self._wanted:
            self._ready.put_nowait(key)
        if failed:
            self._failures[key] = failures = self._failures.get(key, 0) + 1
            self.add(key, after=backoff(failures, first=0.005, longest=60))
        else:
            self._failures.pop(key, None)
