"""Listeners, routes and backends as checked, immutable values."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Protocol = Literal["HTTP", "TCP", "UDP"]
Pairs = tuple[tuple[str, str], ...]

ANY_HOST = "*"


@dataclass(frozen=True, slots=True)
class Listener:
    name: str
    port: int
    protocol: Protocol
    hostname: str = ANY_HOST
    templated_as: str = ""
    """Its protocol as stated, if a template serves it. What that protocol carries is then up to the template."""


class Backend(NamedTuple):
    """One port of a service. Its endpoints are kept apart, so that they change without touching a route."""

    name: str
    port: int | None = None
    udp: bool = False


class Endpoint(NamedTuple):
    address: str
    port: int


class Target(NamedTuple):
    backend: Backend
    weight: int = 1


@dataclass(frozen=True, slots=True)
class ValueMatch:
    """A test of one header or query parameter."""

    name: str
    value: str
    regex: bool = False


@dataclass(frozen=True, slots=True)
class Match:
    path: str = "/"
    path_type: Literal["Exact", "PathPrefix", "RegularExpression"] = "PathPrefix"
    method: str | None = None
    headers: tuple[ValueMatch, ...] = ()
    query: tuple[ValueMatch, ...] = ()


@dataclass(frozen=True, slots=True)
class HeaderEdits:
    set: Pairs = ()
    add: Pairs = ()
    remove: tuple[str, ...] = ()


class PathEdit(NamedTuple):
    path: str
    whole: bool
    """If not, it replaces the prefix that matched, and has no slash at its end."""


class Redirect(NamedTuple):
    code: int
    scheme: str | None = None
    hostname: str | None = None
    port: int | None = None
    path: PathEdit | None = None


class Rewrite(NamedTuple):
    hostname: str | None = None
    path: PathEdit | None = None


@dataclass(frozen=True, slots=True)
class Filters:
    request_headers: HeaderEdits = HeaderEdits()
    response_headers: HeaderEdits = HeaderEdits()
    redirect: Redirect | None = None
    rewrite: Rewrite | None = None
    mirrors: tuple[Backend, ...] = ()


@dataclass(frozen=True, slots=True)
class Rule:
    """Where requests that pass one match go. The rules of a TCP route have targets only."""

    targets: tuple[Target, ...]
    match: Match = Match()
    filters: Filters = Filters()


@dataclass(frozen=True, slots=True)
class Route:
    """A route as attached to one gateway."""

    name: str
    listeners: frozenset[Listener]
    rules: tuple[Rule, ...]
    hostnames: tuple[str, ...] = (ANY_HOST,)
    created: str = ""
    """In RFC 3339, UTC. The older route wins a tie."""
    origin: str = ""
    """The cluster that sent it. Equal rules from different clusters share the traffic."""

    @property
    def backends(self) -> set[Backend]:
        mirrors = {backend for rule in self.rules for backend in rule.filters.mirrors}
        return mirrors | {target.backend for rule in self.rules for target in rule.targets}
