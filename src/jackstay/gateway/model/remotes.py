"""Backends that are reached through tunnels. The manager and each node work this out alike, and store nothing."""

from collections.abc import Iterable
from hashlib import blake2b
from ipaddress import IPv4Address, ip_network
from typing import NamedTuple

from jackstay.gateway.api import GWEndpointSlice, TunnelRecord

STAND_INS = ip_network("240.0.0.0/4")

_ROOM = STAND_INS.num_addresses - 1  # The last is the broadcast address.


class Peer(NamedTuple):
    """The far end of a tunnel. EPIC's clients are told apart by their nodes' addresses alone, and have no cluster."""

    cluster: str
    node: str
    signed: bool

    @classmethod
    def of(cls, tunnel: TunnelRecord) -> "Peer":
        return cls(tunnel.cluster, tunnel.node, tunnel.signed)


class Remote(NamedTuple):
    peer: Peer
    stand_in: str


Remotes = dict[tuple[str, str], Remote]
"""By cluster and address."""


def remotes_of(slices: Iterable[GWEndpointSlice]) -> Remotes:
    """Return every endpoint that has a node, ready or not, so that one which is draining keeps its connections."""
    peers = sorted(
        (
            (each.spec.client_ref.cluster_id, address),
            Peer(each.spec.client_ref.cluster_id if each.spec.signed else "", node, each.spec.signed),
        )
        for each in slices
        for endpoint in each.spec.endpoints
        if is_ipv4(node := each.spec.node_addresses.get(endpoint.node_name, ""))
        for address in filter(is_ipv4, endpoint.addresses)
    )
    remotes, taken = {}, set()
    for backend, peer in dict(peers).items():
        # A hash, so that a stand-in does not depend on the other endpoints, but for the rare collision.
        offset = int.from_bytes(blake2b(repr(backend).encode(), digest_size=8).digest()) % _ROOM
        while offset in taken:
            offset = (offset + 1) % _ROOM
        taken.add(offset)
        remotes[backend] = Remote(peer, str(STAND_INS[offset]))
    return remotes


def is_ipv4(text: str) -> bool:
    try:
        IPv4Address(text)
    except ValueError:
        return False
    return True
