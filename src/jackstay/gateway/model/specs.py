"""The parts of Gateway API's specs that we read. They are stored as they come, so the limits are checked here."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from jackstay.kube import InvalidField, Model

T = TypeVar("T")

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
Hostname = Annotated[str, Meta(pattern=rf"^(\*\.)?{_LABEL}(\.{_LABEL})*\Z", max_length=253)]
PreciseHostname = Annotated[str, Meta(pattern=rf"^{_LABEL}(\.{_LABEL})*\Z", max_length=253)]
PortNumber = Annotated[int, Meta(ge=1, le=65535)]
HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9!#$%&'*+\-.^_`|~]+\Z", max_length=256)]
Text = Annotated[str, Meta(pattern=r"^[^\x00\r\n]*\Z", max_length=4096)]


class ListenerSpec(Model):
    name: str
    port: PortNumber
    protocol: str
    hostname: Hostname | None = None


class GatewaySpec(Model):
    listeners: Annotated[tuple[ListenerSpec, ...], Meta(max_length=64)] | None = None


class ParentRef(Model):
    name: str
    section_name: str | None = None


class PathMatch(Model):
    type: Literal["Exact", "PathPrefix", "RegularExpression"] = "PathPrefix"
    value: Text = "/"


class ValueMatch(Model):
    name: HeaderName
    value: Text
    type: Literal["Exact", "RegularExpression"] = "Exact"


class Match(Model):
    path: PathMatch = PathMatch()
    headers: Annotated[tuple[ValueMatch, ...], Meta(max_length=16)] = ()
    query_params: Annotated[tuple[ValueMatch, ...], Meta(max_length=16)] = ()
    method: Literal["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"] | None = None


class Header(Model):
    name: HeaderName
    value: Text


class HeaderModifier(Model):
    set: Annotated[tuple[Header, ...], Meta(max_length=16)] = ()
    add: Annotated[tuple[Header, ...], Meta(max_length=16)] = ()
    remove: Annotated[tuple[HeaderName, ...], Meta(max_length=16)] = ()


class PathModifier(Model):
    type: Literal["ReplaceFullPath", "ReplacePrefixMatch"]
    replace_full_path: Text = ""
    replace_prefix_match: Text = ""


class Rewrite(Model):
    hostname: PreciseHostname | None = None
    path: PathModifier | None = None


class Redirect(Rewrite):
    scheme: Literal["http", "https"] | None = None
    port: PortNumber | None = None
    status_code: Literal[301, 302, 303, 307, 308] = 302


class BackendRef(Model):
    name: Annotated[str, Meta(min_length=1, max_length=253)]
    port: PortNumber | None = None
    weight: Annotated[int, Meta(ge=0, le=1_000_000)] = 1
    filters: tuple[Any, ...] = ()


class Mirror(Model):
    backend_ref: BackendRef


class Filter(Model):
    type: str
    request_header_modifier: HeaderModifier | None = None
    response_header_modifier: HeaderModifier | None = None
    request_redirect: Redirect | None = None
    url_rewrite: Rewrite | None = None
    request_mirror: Mirror | None = None


class RuleSpec(Model):
    matches: Annotated[tuple[Match, ...], Meta(max_length=64)] = ()
    filters: Annotated[tuple[Filter, ...], Meta(max_length=16)] = ()
    backend_refs: Annotated[tuple[BackendRef, ...], Meta(max_length=16)] = ()


class RouteSpec(Model):
    parent_refs: Annotated[tuple[ParentRef, ...], Meta(max_length=32)] = ()
    hostnames: Annotated[tuple[Hostname, ...], Meta(max_length=16)] = ()
    rules: Annotated[tuple[RuleSpec, ...], Meta(max_length=16)] = (RuleSpec(),)


def read(spec: object, kind: type[T], path: str) -> T:
    try:
        return msgspec.convert(spec, kind)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        raise InvalidField(path + inner.rstrip("`"), problem) from error
