"""The parts of Gateway API's specs that we read. They are stored as they come, so the limits are checked here."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from jackstay.kube import InvalidField, Json, Model

T = TypeVar("T")

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
Hostname = Annotated[str, Meta(pattern=rf"^(\*\.)?{_LABEL}(\.{_LABEL})*\Z", max_length=253)]
PreciseHostname = Annotated[str, Meta(pattern=rf"^{_LABEL}(\.{_LABEL})*\Z", max_length=253)]
PortNumber = Annotated[int, Meta(ge=1, le=65535)]
HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9!#$%&'*+\-.^_`|~]+\Z", max_length=256)]
Text = Annotated[str, Meta(pattern=r"^[^\x00\r\n]*\Z", max_length=4096)]


Duration = Annotated[str, Meta(pattern=r"^([0-9]{1,5}(h|ms|m|s)){1,4}\Z")]
Word = Annotated[str, Meta(pattern=r"^[!-~]+\Z", max_length=253)]

MOST_LISTENERS = 500


class Reference(Model):
    name: Annotated[str, Meta(min_length=1, max_length=253)]
    namespace: str = ""
    group: str | None = None
    kind: str | None = None


class Clients(Model):
    """Ours: what a Gateway's `tls.frontend` resolved to."""

    authorities: str
    optional: bool = False


class ListenerTls(Model):
    mode: Literal["Terminate", "Passthrough"] = "Terminate"
    certificate_refs: Annotated[tuple[Reference, ...], Meta(max_length=64)] = ()
    clients: Clients | None = None


class ListenerSpec(Model):
    name: str
    port: PortNumber
    protocol: str
    hostname: Hostname | None = None
    tls: ListenerTls | None = None


class GatewaySpec(Model):
    listeners: Annotated[tuple[ListenerSpec, ...], Meta(max_length=MOST_LISTENERS)] | None = None
    tls: Json = {}
    # Ours.
    access_log: bool = False
    client_certificate: Reference | None = None
    allowed_sources: Annotated[tuple[str, ...], Meta(max_length=1000)] = ()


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


class GrpcMethod(Model):
    type: Literal["Exact", "RegularExpression"] = "Exact"
    service: Text = ""
    method: Text = ""


class Match(Model):
    path: PathMatch = PathMatch()
    headers: Annotated[tuple[ValueMatch, ...], Meta(max_length=16)] = ()
    query_params: Annotated[tuple[ValueMatch, ...], Meta(max_length=16)] = ()
    method: (
        Literal["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"] | GrpcMethod | None
    ) = None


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


class AltName(Model):
    type: Literal["Hostname", "URI"]
    hostname: Hostname | None = None
    uri: Word | None = None


class UpstreamTls(Model):
    hostname: PreciseHostname
    authorities: str = ""
    subject_alt_names: Annotated[tuple[AltName, ...], Meta(max_length=5)] = ()


class Upstream(Model):
    """Ours: how to speak to a backend, as its Service and its BackendTLSPolicy say."""

    http2: bool = False
    tls: UpstreamTls | None = None
    proxy_protocol: Literal["v1", "v2"] | None = None


class BackendRef(Reference):
    port: PortNumber | None = None
    weight: Annotated[int, Meta(ge=0, le=1_000_000)] = 1
    filters: "Annotated[tuple[Filter, ...], Meta(max_length=16)]" = ()
    upstream: Upstream = Upstream()


class Fraction(Model):
    numerator: Annotated[int, Meta(ge=0)]
    denominator: Annotated[int, Meta(ge=1)] = 100


class Mirror(Model):
    backend_ref: BackendRef
    percent: Annotated[int, Meta(ge=0, le=100)] = 100
    fraction: Fraction | None = None


class Cors(Model):
    allow_origins: Annotated[tuple[Word, ...], Meta(max_length=64)] = ()
    allow_methods: Annotated[tuple[HeaderName, ...], Meta(max_length=9)] = ()
    allow_headers: Annotated[tuple[HeaderName, ...], Meta(max_length=64)] = ()
    expose_headers: Annotated[tuple[HeaderName, ...], Meta(max_length=64)] = ()
    allow_credentials: bool = False
    max_age: Annotated[int, Meta(ge=1)] = 5


class Filter(Model):
    type: str
    request_header_modifier: HeaderModifier | None = None
    response_header_modifier: HeaderModifier | None = None
    request_redirect: Redirect | None = None
    url_rewrite: Rewrite | None = None
    request_mirror: Mirror | None = None
    cors: Cors | None = None


class Timeouts(Model):
    request: Duration = "0s"
    backend_request: Duration = "0s"


class Retry(Model):
    codes: Annotated[tuple[Annotated[int, Meta(ge=400, le=599)], ...], Meta(max_length=200)] = ()
    attempts: Annotated[int, Meta(ge=0, le=100)] = 2
    backoff: Duration = "0s"


class RuleSpec(Model):
    matches: Annotated[tuple[Match, ...], Meta(max_length=64)] = ()
    filters: Annotated[tuple[Filter, ...], Meta(max_length=16)] = ()
    backend_refs: Annotated[tuple[BackendRef, ...], Meta(max_length=16)] = ()
    timeouts: Timeouts = Timeouts()
    retry: Retry | None = None


class RouteSpec(Model):
    parent_refs: Annotated[tuple[ParentRef, ...], Meta(max_length=2 * MOST_LISTENERS)] = ()
    hostnames: Annotated[tuple[Hostname, ...], Meta(max_length=1024)] = ()
    rules: Annotated[tuple[RuleSpec, ...], Meta(max_length=16)] = (RuleSpec(),)


def read(spec: object, kind: type[T], path: str) -> T:
    try:
        return msgspec.convert(spec, kind)
    except msgspec.ValidationError as error:
        problem, _, inner = str(error).partition(" - at `$")
        raise InvalidField((path + inner.rstrip("`")).lstrip("."), problem) from error
