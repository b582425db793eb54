"""Backends as Envoy's clusters and endpoints."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.endpoint.v3.endpoint_pb2 import ClusterLoadAssignment
from envoy.extensions.transport_sockets.proxy_protocol.v3.upstream_proxy_protocol_pb2 import (
    ProxyProtocolUpstreamTransport,
)
from envoy.extensions.transport_sockets.raw_buffer.v3.raw_buffer_pb2 import RawBuffer
from envoy.extensions.upstreams.http.v3.http_protocol_options_pb2 import HttpProtocolOptions

from jackstay.gateway.envoy.bootstrap import ADMIN_PORT
from jackstay.gateway.envoy.fields import ADS, Fields, extension, pack, socket_address
from jackstay.gateway.envoy.snapshot import digest
from jackstay.gateway.envoy.tls import toward_backend
from jackstay.gateway.routing.model import Backend, Endpoint, Target

# No listener can have this port, so a datagram that is sent there is dropped.
_NOWHERE = Endpoint("127.0.0.1", ADMIN_PORT)


def cluster_name(backend: Backend) -> str:
    ways = backend.http2, backend.tls, backend.proxy_protocol
    return f"{backend.name}:{backend.port or ''}" + (f":{digest(repr(ways).encode())}" if any(ways) else "")


def blend_name(port: int) -> str:
    return f"udp-{port}"


def weights(targets: Iterable[Target]) -> Counter[Backend]:
    shares: Counter[Backend] = Counter()
    for target in targets:
        shares[target.backend] += target.weight
    return +shares  # without the zeros


def cluster(backend: Backend, client_certificate: str | None = None) -> Cluster:
    transport = backend.tls and toward_backend(backend.tls, client_certificate, http2=backend.http2)
    if backend.proxy_protocol:
        inner, version = transport or extension("plain", RawBuffer()), {"version": backend.proxy_protocol.upper()}
        transport = extension("proxy", ProxyProtocolUpstreamTransport(config=version, transport_socket=inner))
    http2 = HttpProtocolOptions(explicit_http_config={"http2_protocol_options": {}})
    options = {http2.DESCRIPTOR.full_name: pack(http2)} if backend.http2 else {}
    return _cluster(cluster_name(backend), transport_socket=transport, typed_extension_protocol_options=options)


def load_assignment(backend: Backend, endpoints: Iterable[Endpoint]) -> ClusterLoadAssignment:
    return ClusterLoadAssignment(cluster_name=cluster_name(backend), endpoints=[_hosts(endpoints)])


def blend(port: int) -> Cluster:
    """Envoy cannot weigh datagrams between clusters, so a UDP port has one, with a locality for each backend."""
    return _cluster(blend_name(port), common_lb_config={"locality_weighted_lb_config": {}})


def blended_assignment(
    port: int, shares: Mapping[Backend, int], endpoints: Mapping[Backend, Collection[Endpoint] | None]
) -> ClusterLoadAssignment:
    localities = [
        _hosts([_NOWHERE] if (found := endpoints[backend]) is None else found)
        | {"locality": {"zone": cluster_name(backend)}, "load_balancing_weight": {"value": share}}
        for backend, share in shares.items()
    ]
    return ClusterLoadAssignment(cluster_name=blend_name(port), endpoints=localities)


def _cluster(name: str, **fields: object) -> Cluster:
    # The timeout is time for a new tunnel to come up, and the SYN to be sent again.
    return Cluster(
        name=name, type="EDS", eds_cluster_config={"eds_config": ADS}, connect_timeout={"seconds": 5}, **fields
    )


def _hosts(endpoints: Iterable[Endpoint]) -> Fields:
    return {"lb_endpoints": [{"endpoint": {"address": socket_address(*each)}} for each in sorted(endpoints)]}
