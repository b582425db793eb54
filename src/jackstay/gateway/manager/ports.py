"""Shares out the ports of a node's own address. A port stays with the gateway that was given it first."""

from collections.abc import Iterable

from jackstay.gateway.api import Grant, GWProxy, ServicePrefix, port_name
from jackstay.gateway.model.pools import reserved_ports
from jackstay.gateway.routing.model import Listener
from jackstay.kube import Cache, Key


class PortLedger:
    """As with addresses, the status is the record, and nothing here awaits."""

    def __init__(self, proxies: Cache[GWProxy]) -> None:
        self._held = proxies.index(
            lambda proxy: ((grant.shared, port) for grant in proxy.status.grants for port in proxy.status.ports)
        )
        self._waiting = proxies.index(lambda proxy: [bool(proxy.status.refused_ports)])
        self._promised: dict[Key, set[tuple[str, str]]] = {}

    def waiting(self) -> list[Key]:
        return self._waiting.keys(True)

    def forget(self, proxy: Key | None = None) -> None:
        for key in [proxy] if proxy else list(self._promised):
            self._promised.pop(key, None)

    def grant(
        self, proxy: GWProxy, public: Grant, listeners: Iterable[Listener], prefix: ServicePrefix
    ) -> tuple[tuple[str, ...], dict[str, str]]:
        """Return the ports that it has, and why it cannot have each of the others."""
        if not public.shared:
            return (), {}
        reserved, ports, refused = reserved_ports(prefix.spec), [], {}
        for number, name in sorted({(each.port, port_name(each.port, each.protocol)) for each in listeners}):
            place = public.shared, name
            holders = {*self._held.keys(place), *(key for key, places in self._promised.items() if place in places)}
            if number in reserved:
                refused[name] = f"port {name} of {public.shared} is the node's own"
            elif holders and proxy.key not in holders:
                # Not by name: it may be another tenant's.
                refused[name] = f"another gateway has port {name} of {public.shared}"
            else:
                ports.append(name)
        self._promised[proxy.key] = {(public.shared, name) for name in ports}
        return tuple(ports), refused
