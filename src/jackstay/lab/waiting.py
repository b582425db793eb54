"""Waits for a condition, never for a length of time."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from jackstay.lab.errors import LabError

T = TypeVar("T")

# What a check raises when its subject is not there yet.
_NOT_YET = (LabError, AssertionError, LookupError, OSError)


def wait_for(check: Callable[[], T | None], what: str = "", *, timeout: float = 60) -> T:
    """Call `check` until it returns something true, and return that."""
    wait = _Wait(check, what, timeout)
    while True:
        asked, cause = time.monotonic(), None
        try:
            if found := check():
                return found
        except _NOT_YET as error:
            cause = error
        time.sleep(wait.pause(asked, cause))


async def until(check: Callable[[], Awaitable[T | None] | T | None], what: str = "", *, timeout: float = 20) -> T:
    """Like `wait_for`, on the event loop. `check` may be a coroutine function."""
    wait = _Wait(check, what, timeout)
    while True:
        asked, cause = time.monotonic(), None
        try:
            answer = check()
            if found := await answer if inspect.isawaitable(answer) else answer:
                return found
        except _NOT_YET as error:
            cause = error
        await asyncio.sleep(wait.pause(asked, cause))


class _Wait:
    def __init__(self, check: Callable[[], object], what: str, timeout: float) -> None:
        self._what = what or getattr(check, "__name__", "a condition")
        self._began, self._timeout = time.monotonic(), timeout

    def pause(self, asked: float, cause: Exception | None) -> float:
        """Return how long to rest after a check that failed, or give up."""
        now = time.monotonic()
        if (waited := now - self._began) > self._timeout:
            raise LabError(f"waited {self._timeout:g} s for {self._what}" + (f": {cause}" if cause else "")) from cause
        # A costly check, such as one that runs kubectl, would take the processor from what it waits for.
        longest = min(max(0.1, 4 * (now - asked)), 1)
        return min(0.002 + waited / 2, longest, self._timeout - waited)
