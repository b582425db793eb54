"""Envoy's resources for the routing model, one pure function for each type.

Every table is a scoped route configuration, chosen by a header of ours. Envoy matches a scope's key
exactly, so two small filters move a request on when its table has no route for it: first to its host
in lower case, then to the port's shared table. A request that finds a route at once runs neither.
"""

import re
import socket
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.config.listener.v3.listener_pb2 import Listener
from envoy.config.route.v3.route_pb2 import RouteConfiguration
from envoy.config.route.v3.scoped_route_pb2 import ScopedRouteConfiguration
from envoy.extensions.filters.http.lua.v3.lua_pb2 import Lua, LuaPerRoute
from envoy.extensions.filters.http.router.v3.router_pb2 import Router
from envoy.extensions.filters.network.http_connection_manager.v3.http_connection_manager_pb2 import (
    HttpConnectionManager,
)
from envoy.extensions.filters.network.tcp_proxy.v3.tcp_proxy_pb2 import TcpProxy
from envoy.extensions.filters.udp.udp_proxy.v3.route_pb2 import Route as UdpRoute
from envoy.extensions.filters.udp.udp_proxy.v3.udp_proxy_pb2 import UdpProxyConfig
from envoy.extensions.http.early_header_mutation.header_mutation.v3.header_mutation_pb2 import HeaderMutation
from google.protobuf import any_pb2
from google.protobuf.message import Message

from jackstay.gateway.routing.model import (
    Backend,
    Endpoint,
    HeaderEdits,
    Match,
    PathEdit,
    Redirect,
    Rule,
    Target,
    ValueMatch,
)
from jackstay.gateway.routing.tables import Table

Fields = dict[str, Any]

_TABLE_HEADER = "x-jackstay-table"
_LOWER_CASE, _FALL_BACK = "jackstay.lower_case_host", "jackstay.shared_table"
_REDIRECTS = {
    301: "MOVED_PERMANENTLY",
    302: "FOUND",
    303: "SEE_OTHER",
    307: "TEMPORARY_REDIRECT",
    308: "PERMANENT_REDIRECT",
}
_DATAGRAMS = {"max_rx_datagram_size": {"value": 65507}, "prefer_gro": {"value": False}}
# With no timeout, a proxy that cannot get its configuration stays unready and draws no traffic.
_ADS = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": {}}


class Chain(NamedTuple):
    """The filters that plugins add to all of a gateway's listeners."""

    requests: tuple[Fields, ...] = ()
    connections: tuple[Fields, ...] = ()
    closed: bool = False
    """Whether a guard cannot be applied, so that there must be no listener at all."""


def cluster_name(backend: Backend) -> str:
    return f"{backend.name}:{backend.port or ''}{':udp' if backend.udp else ''}"


def table_name(table: Table) -> str:
    return f"{table.port}/{table.host}"


def listener_name(port: int, *, udp: bool = False) -> str:
    return f"udp-{port}" if udp else f"port-{port}"


def cluster(backend: Backend) -> Cluster:
    return Cluster(
        name=cluster_name(backend),
        type="EDS",
        eds_cluster_config={"eds_config": _ADS},
        connect_timeout={"seconds": 5},  # Time for a new tunnel to come up, and the SYN to be sent again.
    )


def load_assignment(backend: Backend, endpoints: Iterable[Endpoint]) -> ClusterLoadAssignment:
    hosts = [{"endpoint": {"address": _socket(*endpoint)}} for endpoint in sorted(endpoints)]
    return ClusterLoadAssignment(cluster_name=cluster_name(backend), endpoints=[{"lb_endpoints": hosts}])


def tcp_listener(bind: str, port: int, targets: Iterable[Target], chain: Chain) -> Listener | None:
    """With nowhere to send a connection there is no listener, and the port refuses it."""
    clusters = [{"name": name, "weight": weight} for name, weight in _weights(targets).items()]
    proxy = TcpProxy(
        stat_prefix=f"tcp_{port}", weighted_clusters={"clusters": clusters}, max_connect_attempts={"value": 3}
    )
    return _listener(bind, port, proxy, chain.connections) if clusters else None


def _may_fragment(bind: str) -> Fields:
    """Envoy forbids fragments on a UDP listener, which silently loses each reply that is larger than the link."""
    level, path_mtu_discovery = (socket.IPPROTO_IPV6, 23) if ":" in bind else (socket.IPPROTO_IP, 10)
    return {"level": level, "name": path_mtu_discovery, "int_value": 1, "state": "STATE_BOUND"}


def udp_listener(bind: str, port: int, targets: Iterable[Target]) -> Listener | None:
    """Envoy cannot weigh UDP between clusters, so the heaviest backend gets it all."""
    for name, _ in _weights(targets).most_common(1):
        route = {"on_no_match": {"action": extension("route", UdpRoute(cluster=name))}}
        return Listener(
            name=listener_name(port, udp=True),
            address={"socket_address": {"protocol": "UDP", "address": bind, "port_value": port}},
            socket_options=[_may_fragment(bind)],
            udp_listener_config={"downstream_socket_config": _DATAGRAMS},
            listener_filters=[
                extension(
                    "udp", UdpProxyConfig(stat_prefix=f"udp_{port}", matcher=route, upstream_socket_config=_DATAGRAMS)
                )
            ],
        )
    return None


def http_listener(bind: str, port: int, chain: Chain) -> Listener:
    """It names no route or host, so no edit to a route drains its connections."""
    first_table = _header(_TABLE_HEADER, f"{port}/%REQ(:authority)%", "OVERWRITE_IF_EXISTS_OR_ADD")
    up_to_the_port = {"name": _TABLE_HEADER, "element_separator": ":", "index": 0}
    manager = HttpConnectionManager(
        stat_prefix=f"http_{port}",
        use_remote_address={"value": True},
        normalize_path={"value": True},
        request_headers_timeout={"seconds": 60},
        upgrade_configs=[{"upgrade_type": "websocket"}],
        early_header_mutation_extensions=[
            extension("jackstay.host_table", HeaderMutation(mutations=[{"append": first_table}]))
        ],
        # The same on every listener, so that Envoy shares one subscription among them.
        scoped_routes={
            "name": "tables",
            "scope_key_builder": {"fragments": [{"header_value_extractor": up_to_the_port}]},
            "rds_config_source": _ADS,
            "scoped_rds": {"scoped_rds_config_source": _ADS},
        },
        http_filters=[
            _move_to_table(_LOWER_CASE, f'headers:get("{_TABLE_HEADER}"):lower()'),
            _move_to_table(_FALL_BACK, f'"{table_name(Table(port))}"'),
            *chain.requests,
            extension("envoy.filters.http.router", Router(suppress_envoy_headers=True)),
        ],
    )
    return _listener(bind, port, manager)


def scope(table: Table) -> ScopedRouteConfiguration:
    name = table_name(table)
    return ScopedRouteConfiguration(name=name, route_configuration_name=name, key={"fragments": [{"string_key": name}]})


def route_table(table: Table, rules: Mapping[str, Sequence[Rule]]) -> RouteConfiguration:
    skip = _pack(LuaPerRoute(disabled=True))
    return RouteConfiguration(
        name=table_name(table),
        ignore_port_in_host_matching=True,
        request_headers_to_remove=[_TABLE_HEADER],
        typed_per_filter_config={_LOWER_CASE: skip, _FALL_BACK: skip},
        virtual_hosts=[
            {"name": domain, "domains": [domain], "routes": [_route(rule, table.port) for rule in in_order]}
            for domain, in_order in rules.items()
        ],
    )


def _route(rule: Rule, port: int) -> Fields:
    filters = rule.filters
    route = {
        "match": _match(rule.match),
        **_header_edits("request", filters.request_headers),
        **_header_edits("response", filters.response_headers),
    }
    if filters.redirect:
        return {**route, "redirect": _redirect(filters.redirect, rule.match, port)}
    clusters = [{"name": name, "weight": {"value": share}} for name, share in _weights(rule.targets).items()]
    if not clusters:
        return {**route, "direct_response": {"status": 500}}
    action: Fields = {
        "weighted_clusters": {"clusters": clusters},
        "cluster_not_found_response_code": "INTERNAL_SERVER_ERROR",
        # Only where the backend cannot have seen the request.
        "retry_policy": {"retry_on": "connect-failure,reset-before-request", "num_retries": {"value": 2}},
        "timeout": {},  # Envoy's default of 15 s would cut long downloads
        "request_mirror_policies": [{"cluster": cluster_name(backend)} for backend in filters.mirrors],
    }
    if rewrite := filters.rewrite:
        action |= {"host_rewrite_literal": rewrite.hostname, **_path_edit(rewrite.path, rule.match)}
    return {**route, "route": action}


def _header_edits(side: str, edits: HeaderEdits) -> Fields:
    # A percent sign would start one of Envoy's substitutions.
    added = [
        _header(name, value.replace("%", "%%"), action)
        for pairs, action in ((edits.set, "OVERWRITE_IF_EXISTS_OR_ADD"), (edits.add, "APPEND_IF_EXISTS_OR_ADD"))
        for name, value in pairs
    ]
    return {f"{side}_headers_to_add": added, f"{side}_headers_to_remove": edits.remove}


def _redirect(to: Redirect, match: Match, listener_port: int) -> Fields:
    port = to.port or (None if to.scheme else listener_port)
    return {
        "response_code": _REDIRECTS[to.code],
        "scheme_redirect": to.scheme,
        "host_redirect": to.hostname,
        "port_redirect": None if port == {"https": 443}.get(to.scheme or "", 80) else port,
        **_path_edit(to.path, match),
    }


def _path_edit(edit: PathEdit | None, match: Match) -> Fields:
    if edit is None:
        return {}
    replacement, prefix = edit.path.replace("\\", "\\\\"), re.escape(match.path.rstrip("/"))
    if edit.whole:
        pattern = "^.*$"
    elif replacement:
        pattern = f"^{prefix}"
    else:  # What is left must start with one slash, even if that is nothing.
        pattern, replacement = f"^{prefix}/?", "/"
    return {"regex_rewrite": {"pattern": {"regex": pattern}, "substitution": replacement}}


def _match(match: Match) -> Fields:
    method = [ValueMatch(":method", match.method)] if match.method else []
    fields: Fields = {
        "headers": [_value_match(header) for header in (*method, *match.headers)],
        "query_parameters": [_value_match(parameter) for parameter in match.query],
    }
    if match.path_type == "Exact":
        return {**fields, "path": match.path}
    if match.path_type == "RegularExpression":
        return {**fields, "safe_regex": {"regex": match.path}}
    return {**fields, "prefix" if match.path == "/" else "path_separated_prefix": match.path}


def _value_match(match: ValueMatch) -> Fields:
    test = {"safe_regex": {"regex": match.value}} if match.regex else {"exact": match.value}
    return {"name": match.name, "string_match": test}


def _weights(targets: Iterable[Target]) -> Counter[str]:
    weights: Counter[str] = Counter()
    for backend, weight in targets:
        weights[cluster_name(backend)] += weight
    return +weights  # without the zeros


def _move_to_table(name: str, lua_expression: str) -> Fields:
    code = f"""function envoy_on_request(request)
  local headers = request:headers()
  headers:replace("{_TABLE_HEADER}", {lua_expression})
end"""
    return extension(name, Lua(default_source_code={"inline_string": code}))


def _listener(bind: str, port: int, network_filter: Message, before: Sequence[Fields] = ()) -> Listener:
    return Listener(
        name=listener_name(port),
        address=_socket(bind, port),
        per_connection_buffer_limit_bytes={"value": 32 * 1024},
        filter_chains=[{"filters": [*before, extension(network_filter.DESCRIPTOR.name, network_filter)]}],
    )


def _header(name: str, value: str, action: str) -> Fields:
    return {"header": {"key": name, "value": value}, "append_action": action}


def _socket(address: str, port: int) -> Fields:
    return {"socket_address": {"address": address, "port_value": port}}


def extension(name: str, config: Message) -> Fields:
    return {"name": name, "typed_config": _pack(config)}


def _pack(message: Message) -> any_pb2.Any:
    packed = any_pb2.Any()
    packed.Pack(message, deterministic=True)
    return packed
