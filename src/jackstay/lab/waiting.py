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
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        cause = None
        try:
            if found := check():
                return found
        except _NOT_YET as error:
            cause = error
        if time.monotonic() > deadline:
            raise _gave_up(check, what, timeout, cause) from cause
        time.sleep(pause := min(pause * 1.5, 0.25))


async def until(check: Callable[[], Awaitable[T | None] | T | None], what: str = "", *, timeout: float = 20) -> T:
    """Like `wait_for`, on the event loop. `check` may be a coroutine function."""
    deadline, pause = time.monotonic() + timeout, 0.002
    while True:
        cause = None
        try:
            answer = check()
            if found := await answer if inspect.isawaitable(answer) else answer:
                return found
        except _NOT_YET as error:
            cause = error
        if time.monotonic() > deadline:
            raise _gave_up(check, what, timeout, cause) from cause
        await asyncio.sleep(pause := min(pause * 1.5, 0.1))


def _gave_up(check: Callable[[], object], what: str, timeout: float, cause: Exception | None) -> LabError:
    what = what or getattr(check, "__name__", "a condition")
    return LabError(f"waited {timeout:g} s for {what}" + (f": {cause}" if cause else ""))
