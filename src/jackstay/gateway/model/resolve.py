"""Turns GWProxy, GWRoute and GWEndpointSlice into the routing model. No I/O."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import msgspec
import re2

from jackstay.gateway.api import OWNING_BALANCER, GWEndpointSlice, GWProxy, GWRoute, LoadBalancer, RemoteEndpoint
from jackstay.gateway.envoy.bootstrap import ADMIN_PORT, MAX_REGEX_PROGRAM, PROBE_PORT
from jackstay.gateway.model import specs
from jackstay.gateway.model.remotes import STAND_INS
from jackstay.gateway.routing.model import (
    ANY_HOST,
    Backend,
    Endpoint,
    Filters,
    HeaderEdits,
    Listener,
    Match,
    PathEdit,
    Protocol,
    Redirect,
    Rewrite,
    Route,
    Rule,
    Target,
    ValueMatch,
)
from jackstay.gateway.routing.tables import overlap
from jackstay.kube import Blocked, InvalidField
from jackstay.net.addresses import parse_address

_TEMPLATED: dict[str, Protocol] = {"HTTP": "HTTP", "HTTPS": "HTTP", "TLS": "TCP", "TCP": "TCP", "UDP": "UDP"}
_QUIET = re2.Options()
_QUIET.log_errors = False


def listeners_of(proxy: GWProxy) -> tuple[list[Listener], list[InvalidField]]:
    """Return the listeners that can be served, and what is wrong with the others."""
    try:
        stated = specs.read(proxy.spec.gateway, specs.GatewaySpec, "spec.gateway").listeners
    except InvalidField as fault:
        return [], [fault]
    if not stated:
        ports = [each.port for each in proxy.spec.public_ports if 0 < each.port < 65536]
        stated = tuple(specs.ListenerSpec(name="compatibility", port=port, protocol="HTTP") for port in ports[:1])
    listeners: list[Listener] = []
    faults = [] if stated else [InvalidField("spec.gateway.listeners", "is empty, and so is spec.public-ports")]
    for position, spec in enumerate(stated):
        path, hostname = f"spec.gateway.listeners[{position}]", spec.hostname or ANY_HOST
        on_port = [
            other for other in listeners if (other.port, other.protocol == "UDP") == (spec.port, spec.protocol == "UDP")
        ]
        if proxy.spec.envoy_template and spec.protocol in _TEMPLATED and spec.port not in (ADMIN_PORT, PROBE_PORT):
            listeners.append(Listener(spec.name, spec.port, _TEMPLATED[spec.protocol], hostname, spec.protocol))
        elif spec.protocol not in ("HTTP", "TCP", "UDP"):
            faults.append(InvalidField(f"{path}.protocol", f"{spec.protocol} is not supported; HTTP, TCP and UDP are"))
        elif spec.port in (ADMIN_PORT, PROBE_PORT):
            faults.append(InvalidField(f"{path}.port", f"{spec.port} is the proxy's own"))
        elif any({other.protocol, spec.protocol} != {"HTTP"} or other.hostname == hostname for other in on_port):
            faults.append(InvalidField(f"{path}.port", f"the listener {on_port[0].name} has {spec.port} already"))
        elif spec.protocol != "HTTP":
            listeners.append(Listener(spec.name, spec.port, "TCP" if spec.protocol == "TCP" else "UDP"))
        else:
            listeners.append(Listener(spec.name, spec.port, "HTTP", hostname))
    return listeners, faults


def resolve_route(route: GWRoute, parent: str, listeners: Collection[Listener]) -> Route:
    """Return the route as attached to one proxy. Raise `Blocked` if it is invalid, or fits no listener."""
    if len(route.spec.protocols) != 1:
        raise InvalidField("spec", "needs exactly one of http, tcp and udp")
    protocol, path = route.spec.protocols[0].upper(), f"spec.{route.spec.protocols[0]}"
    spec = specs.read(route.spec.stated, specs.RouteSpec, path)
    hostnames = spec.hostnames if protocol == "HTTP" and spec.hostnames else (ANY_HOST,)
    rules = tuple(
        rule for at, each in enumerate(spec.rules) for rule in _rules(each, f"{path}.rules[{at}]", protocol == "UDP")
    )

    sections = {reference.section_name for reference in spec.parent_refs if reference.name == parent}
    attached = frozenset(
        listener
        for listener in listeners
        if sections & {None, listener.name}
        and (listener.protocol == protocol or listener.templated_as)
        and any(overlap(listener.hostname, hostname) for hostname in hostnames)
    )
    if not attached:
        problem = f"no {protocol} listener of the GWProxy {parent} fits the route's sectionName and hostnames"
        raise Blocked(problem, reason="NoMatchingListener")
    # A template pastes text into YAML as it is. In the JSON of a spec, all that could break out there is escaped.
    if any(each.templated_as for each in attached) and re.search(
        rb"""\\[^\\]|'|[^\x20-\x7e]""", msgspec.json.encode(spec).replace(rb"\\", b"")
    ):
        raise InvalidField(path, "holds a quote or a character outside ASCII, which the gateway's template cannot take")
    created = route.metadata.creation_timestamp
    return Route(
        route.name, attached, rules, hostnames, created.isoformat() if created else "", route.spec.client_ref.cluster_id
    )


def endpoints_of(slices: Iterable[GWEndpointSlice], backend: Backend) -> set[tuple[str, Endpoint]]:
    """Return the ready endpoints, each with its cluster. Those that `check_slice` would complain of are left out."""
    slices, found = list(slices), set()

    def ports_of(each: GWEndpointSlice) -> list[int]:
        return [
            port.port
            for port in each.spec.ports
            if port.protocol == ("UDP" if backend.udp else "TCP") and 0 < port.port < 65536
        ]

    # Routes name the Service's port and slices the pods', so the two need not meet.
    named = {each.spec.client_ref.cluster_id for each in slices if backend.port in ports_of(each)}
    for each in slices:
        cluster, ports = each.spec.client_ref.cluster_id, ports_of(each)
        for port in [port for port in ports if port == backend.port] if cluster in named else ports[:1]:
            for endpoint in each.spec.endpoints:
                if endpoint.conditions.get("ready", True):
                    found |= {
                        (cluster, Endpoint(address, port))
                        for address in endpoint.addresses
                        if not objection_to(address)
                    }
    return found


def check_slice(each: GWEndpointSlice) -> None:
    if each.spec.endpoints and not any(0 < port.port < 65536 for port in each.spec.ports):
        raise InvalidField("spec.ports", "has no port")
    for position, endpoint in enumerate(each.spec.endpoints):
        for objection in filter(None, map(objection_to, endpoint.addresses)):
            raise InvalidField(f"spec.endpoints[{position}].addresses", f"{objection}; the other endpoints are used")


def fault_of(endpoint: RemoteEndpoint, balancer: LoadBalancer | None) -> Blocked | None:
    if not (spec := endpoint.spec):
        return InvalidField("spec", "is missing")
    for field, address in (("address", spec.address), ("node-address", spec.node_address or spec.address)):
        if objection := objection_to(address):
            return InvalidField(f"spec.{field}", objection)
    if not balancer:
        return Blocked(
            f"the LoadBalancer that its label {OWNING_BALANCER} names does not exist", reason="NoLoadBalancer"
        )
    if spec.cluster not in balancer.spec.upstream_clusters:
        return InvalidField("spec.cluster", f"{spec.cluster!r} is not among the upstream-clusters of {balancer.name}")
    return None


def objection_to(text: str) -> str | None:
    try:
        address = parse_address(text)
    except ValueError as error:
        return str(error)
    address = getattr(address, "ipv4_mapped", None) or address
    # Those are the proxy's own admin port and the cloud's metadata.
    if (
        address.is_loopback
        or address.is_link_local
        or address.is_unspecified
        or address.is_multicast
        or address in STAND_INS
    ):
        return f"{text} cannot be a backend's address"
    return None


def _rules(spec: specs.RuleSpec, path: str, udp: bool) -> Iterator[Rule]:
    if any(reference.filters for reference in spec.backend_refs):
        raise InvalidField(f"{path}.backendRefs", "filters on a backend are not supported")
    targets = tuple(Target(Backend(each.name, each.port, udp), each.weight) for each in spec.backend_refs)
    filters = Filters()
    for position, each in enumerate(spec.filters):
        filters = _with_filter(filters, each, f"{path}.filters[{position}]")
    edit = filters.redirect or filters.rewrite
    for position, match in enumerate(spec.matches or [specs.Match()]):
        if edit and edit.path and not edit.path.whole and match.path.type != "PathPrefix":
            raise InvalidField(f"{path}.matches[{position}].path", "ReplacePrefixMatch needs a PathPrefix match")
        yield Rule(targets, _match(match, f"{path}.matches[{position}]"), filters)


def _match(spec: specs.Match, path: str) -> Match:
    value = spec.path.value
    if spec.path.type == "RegularExpression":
        _check_regex(value, f"{path}.path.value")
    elif not value.startswith("/") or set(value) & {"?", "#"}:
        raise InvalidField(f"{path}.path.value", f"{value!r:.80} must start with / and hold no ? or #")
    elif spec.path.type == "PathPrefix":
        value = value.rstrip("/") or "/"

    def tests(stated: Iterable[specs.ValueMatch], field: str, *, fold: bool) -> tuple[ValueMatch, ...]:
        first: dict[str, ValueMatch] = {}
        for each in stated:
            name, regex = each.name.lower() if fold else each.name, each.type == "RegularExpression"
            if regex:
                _check_regex(each.value, f"{path}.{field}")
            first.setdefault(name, ValueMatch(name, each.value, regex))
        return tuple(first.values())

    headers, query = tests(spec.headers, "headers", fold=True), tests(spec.query_params, "queryParams", fold=False)
    return Match(value, spec.path.type, spec.method, headers, query)


def _check_regex(pattern: str, path: str) -> None:
    try:
        size = re2.compile(pattern, _QUIET).programsize
    except re2.error as error:
        raise InvalidField(
            path, f"is not a regular expression of RE2: {error.args[0].decode(errors='replace')}"
        ) from error
    if not pattern or size > MAX_REGEX_PROGRAM:
        raise InvalidField(path, f"must compile to between 1 and {MAX_REGEX_PROGRAM} instructions of RE2")


def _with_filter(filters: Filters, spec: specs.Filter, path: str) -> Filters:
    match spec:
        case specs.Filter(type="RequestHeaderModifier", request_header_modifier=specs.HeaderModifier() as edits):
            return replace(filters, request_headers=_header_edits(edits, path))
        case specs.Filter(type="ResponseHeaderModifier", response_header_modifier=specs.HeaderModifier() as edits):
            return replace(filters, response_headers=_header_edits(edits, path))
        case specs.Filter(type="RequestRedirect", request_redirect=specs.Redirect() as to):
            return replace(
                filters, redirect=Redirect(to.status_code, to.scheme, to.hostname, to.port, _path_edit(to.path))
            )
        case specs.Filter(type="URLRewrite", url_rewrite=specs.Rewrite() as rewrite):
            return replace(filters, rewrite=Rewrite(rewrite.hostname, _path_edit(rewrite.path)))
        case specs.Filter(type="RequestMirror", request_mirror=specs.Mirror(backend_ref=copy)):
            return replace(filters, mirrors=(*filters.mirrors, Backend(copy.name, copy.port)))
    raise InvalidField(path, f"the filter {spec.type} is not supported, or lacks its settings")


def _header_edits(spec: specs.HeaderModifier, path: str) -> HeaderEdits:
    if "host" in (name.lower() for name in (*(each.name for each in spec.set + spec.add), *spec.remove)):
        raise InvalidField(path, "the Host header can be changed only by URLRewrite")
    return HeaderEdits(
        tuple((each.name, each.value) for each in spec.set),
        tuple((each.name, each.value) for each in spec.add),
        spec.remove,
    )


def _path_edit(spec: specs.PathModifier | None) -> PathEdit | None:
    if spec and spec.type == "ReplaceFullPath":
        return PathEdit(spec.replace_full_path or "/", whole=True)
    return PathEdit(spec.replace_prefix_match.rstrip("/"), whole=False) if spec else None
