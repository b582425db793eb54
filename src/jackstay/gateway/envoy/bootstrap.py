"""What a stock Envoy is started with: where its xDS server is, and how the kubelet probes it."""

import json
from collections.abc import Mapping

ADMIN_PORT = 9901
PROBE_PORT = 9902
MAX_REGEX_PROGRAM = 1000
"""The largest RE2 program, in instructions, that a route may hold."""

_TYPE = "type.googleapis.com/envoy.extensions."


def bootstrap(
    node_id: str,
    metadata: Mapping[str, str],
    xds: tuple[str, int],
    probe: tuple[str, int],
    admin_port: int = ADMIN_PORT,
    certificates: str | None = None,
) -> str:
    """Return the value of Envoy's `--config-yaml`. `certificates` is a folder with ca.crt, tls.crt and tls.key."""
    runtime = {
        # Twice our own limit, since Envoy's RE2 may count a little differently.
        "re2.max_program_size.error_level": 2 * MAX_REGEX_PROGRAM,
    }
    ads = {"ads": {}, "resource_api_version": "V3", "initial_fetch_timeout": "0s"}
    return json.dumps(
        {
            "node": {"id": node_id, "cluster": node_id, "metadata": dict(metadata)},
            "admin": {"address": _socket("127.0.0.1", admin_port)},
            "layered_runtime": {"layers": [{"name": "static", "static_layer": runtime}]},
            "dynamic_resources": {
                "cds_config": ads,
                "lds_config": ads,
                "ads_config": {
                    "api_type": "DELTA_GRPC",
                    "transport_api_version": "V3",
                    "set_node_on_first_message_only": True,
                    "grpc_services": [
                        {
                            "envoy_grpc": {"cluster_name": "xds"},
                            "retry_policy": {"retry_back_off": {"base_interval": "0.2s", "max_interval": "2s"}},
                        }
                    ],
                },
            },
            "static_resources": {
                "clusters": [_xds_cluster(*xds) | (_mutual_tls(certificates) if certificates else {})],
                "listeners": [_probe_listener(*probe)],
            },
        },
        separators=(",", ":"),
    )


def _xds_cluster(host: str, port: int) -> dict[str, object]:
    http2 = {"connection_keepalive": {"interval": "15s", "timeout": "10s"}}
    return {
        "name": "xds",
        "type": "STRICT_DNS",
        "dns_lookup_family": "V4_PREFERRED",
        "dns_refresh_rate": "1s",
        "connect_timeout": "2s",
        "load_assignment": {
            "cluster_name": "xds",
            "endpoints": [{"lb_endpoints": [{"endpoint": {"address": _socket(host, port)}}]}],
        },
        "typed_extension_protocol_options": {
            "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
                "@type": _TYPE + "upstreams.http.v3.HttpProtocolOptions",
                "explicit_http_config": {"http2_protocol_options": http2},
            }
        },
    }


def _mutual_tls(folder: str) -> dict[str, object]:
    """Any server that the authority vouches for is ours: it gives proxies certificates for clients only."""
    own = {"certificate_chain": {"filename": f"{folder}/tls.crt"}, "private_key": {"filename": f"{folder}/tls.key"}}
    common = {
        "tls_certificates": [own],
        "validation_context": {"trusted_ca": {"filename": f"{folder}/ca.crt"}},
        "alpn_protocols": ["h2"],
    }
    context = {"@type": _TYPE + "transport_sockets.tls.v3.UpstreamTlsContext", "common_tls_context": common}
    return {"transport_socket": {"name": "tls", "typed_config": context}}


def _probe_listener(address: str, port: int) -> dict[str, object]:
    """Envoy answers on no listener until its first configuration is complete, so an answer means ready."""
    answer = {"match": {"prefix": "/"}, "direct_response": {"status": 200}}
    manager = {
        "@type": _TYPE + "filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "probe",
        "route_config": {"virtual_hosts": [{"name": "probe", "domains": ["*"], "routes": [answer]}]},
        "http_filters": [{"name": "router", "typed_config": {"@type": _TYPE + "filters.http.router.v3.Router"}}],
    }
    return {
        "name": "probe",
        "address": _socket(address, port),
        "filter_chains": [{"filters": [{"name": "http", "typed_config": manager}]}],
    }


def _socket(address: str, port: int) -> dict[str, object]:
    return {"socket_address": {"address": address, "port_value": port}}
