"""Patches, and the comparisons that keep them small."""

from typing import Any, Self

from jackstay.kube.model import Json


class JsonPatch:
    """An RFC 6902 patch. A path is a tuple of keys, which may hold any character."""

    def __init__(self) -> None:
        self.operations: list[Json] = []

    def __bool__(self) -> bool:
        return bool(self.operations)

    def add(self, path: tuple[str | int, ...], value: object) -> Self:
        return self._append("add", path, value=value)

    def replace(self, path: tuple[str | int, ...], value: object) -> Self:
        return self._append("replace", path, value=value)

    def remove(self, path: tuple[str | int, ...]) -> Self:
        return self._append("remove", path)

    def test(self, path: tuple[str | int, ...], value: object) -> Self:
        """Make the whole patch fail unless the value at the path is this one."""
        return self._append("test", path, value=value)

    def _append(self, op: str, path: tuple[str | int, ...], **value: object) -> Self:
        pointer = "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in path)
        self.operations.append({"op": op, "path": pointer, **value})
        return self


def difference(old: Json, new: Json) -> Json:
    """Return the merge patch (RFC 7386) that turns `old` into `new`."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if inner := difference(old[key], value):
                patch[key] = inner
        elif key not in old or old[key] != value:
            patch[key] = value
    return patch


def contains(live: Any, wanted: Any) -> bool:
    """Whether `live` has all that `wanted` has, give or take the defaults that the server adds and omits."""
    if live is None:
        return not wanted
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(contains(live.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(contains, live, wanted))
    return bool(live == wanted)
