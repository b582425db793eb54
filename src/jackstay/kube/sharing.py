"""Lets cached objects share their equal parts.

Most of an object is the same as in its neighbours: namespace, finalizers, references, conditions. Decoding makes
a copy of each, and the copies would be about two fifths of a cache's memory.
"""

from datetime import datetime
from functools import lru_cache
from typing import Any, TypeVar, cast

from msgspec.structs import force_setattr

from jackstay.kube.model import Model

T = TypeVar("T")

_LONGEST_TEXT = 256


# Not `sys.intern`: it takes strings alone, and Python 3.12 never frees them.
@lru_cache(maxsize=4096, typed=True)
def _first_seen(value: Any) -> Any:
    return value


def shared(value: T) -> T:
    """Return an equal value, in which each immutable part that was seen lately is that earlier one."""
    if isinstance(value, Model):
        for name in value.__struct_fields__:
            if part := getattr(value, name):
                force_setattr(value, name, shared(part))
    elif isinstance(value, tuple):
        value = cast(T, tuple(map(shared, value)))
    elif not (isinstance(value, datetime) or (isinstance(value, str) and len(value) <= _LONGEST_TEXT)):
        return value
    try:
        return cast(T, _first_seen(value))
    except TypeError:
        return value  # It holds a dict or a list, which an edit through one holder would change for all.
