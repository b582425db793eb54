"""A ServicePrefix's pools."""

import re
from dataclasses import dataclass
from ipaddress import ip_network

from jackstay.gateway.api import Grant, PoolSpec, ServicePrefix
from jackstay.kube import InvalidField
from jackstay.net.addresses import Address, Span, parse_address, parse_network, parse_span

_BRIDGE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}")


@dataclass(frozen=True)
class Pool:
    span: Span
    route_length: int
    bridge: str

    def __contains__(self, address: Address) -> bool:
        first, last = self.span.bounds
        return address.version == self.span.version and first <= int(address) <= last

    def grant(self, address: Address) -> Grant:
        route = ip_network((address, self.route_length), strict=False)
        return Grant(address=str(address), route=str(route), bridge=self.bridge)


def pools_of(prefix: ServicePrefix) -> tuple[Pool, Pool | None]:
    """Return the public pool and the alt pool, or raise `InvalidField`."""
    if not prefix.spec.public_pool:
        raise InvalidField("spec.public-pool", "is missing")
    public = _pool(prefix.spec.public_pool, "spec.public-pool")
    return public, _pool(prefix.spec.alt_pool, "spec.alt-pool") if prefix.spec.alt_pool else None


def _pool(spec: PoolSpec, path: str) -> Pool:
    field = "subnet"
    try:
        subnet = parse_network(spec.subnet.strip())
        field = "pool"
        span = parse_span("-".join(end.strip() for end in spec.pool.split("-")))
        if "/" in spec.pool:
            span = span._replace(first=parse_address(spec.pool.strip().partition("/")[0]))
        if span.first not in subnet or span.last not in subnet:
            raise ValueError(f"{span} is not inside the subnet {subnet}")
        field = "aggregation"
        lengths = {f"/{length}": length for length in range(1, subnet.max_prefixlen + 1)}
        if not (length := (lengths | {"default": subnet.prefixlen}).get(spec.aggregation)):
            raise ValueError(f"{spec.aggregation!r} is neither default nor a length such as /{subnet.max_prefixlen}")
        field = "multus-bridge"
        if not _BRIDGE.fullmatch(spec.multus_bridge):
            raise ValueError(f"{spec.multus_bridge!r} is not a name for an interface")
    except ValueError as error:
        raise InvalidField(f"{path}.{field}", str(error)) from error
    return Pool(span, length, spec.multus_bridge)
