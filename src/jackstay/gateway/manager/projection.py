"""Keeps each gateway's Envoy configuration in step with the caches. Every replica does this alike."""

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from jackstay.gateway.api import Account, GWEndpointSlice, GWProxy, GWRoute, LBServiceGroup
from jackstay.gateway.envoy.config import ProxyConfig
from jackstay.gateway.envoy.resources import Chain
from jackstay.gateway.manager.tenancy import Tenancy
from jackstay.gateway.model.graph import Graph, parents_of, service_of
from jackstay.gateway.model.remotes import Peer, Remotes, remotes_of
from jackstay.gateway.model.resolve import endpoints_of, listeners_of, resolve_route
from jackstay.gateway.routing.model import Backend, Endpoint, Listener, Route
from jackstay.kube import Blocked, Key


class Projection:
    def __init__(self, graph: Graph, tenancy: Tenancy) -> None:
        self.on_chain: list[Callable[[Key], object]] = []
        self._graph = graph
        self._tenancy = tenancy
        self._configs: dict[str, dict[str, ProxyConfig]] = {}
        self._remotes: dict[Key, Remotes] = {}
        graph.proxies.listen(self._proxy_changed)
        graph.routes.listen(self._route_changed)
        graph.slices.listen(self._slice_changed)
        tenancy.accounts.listen(self._tenancy_changed)
        tenancy.groups.listen(self._tenancy_changed)

    def config_of(self, proxy: Key) -> ProxyConfig | None:
        return self._configs.get(proxy.namespace, {}).get(proxy.name)

    def set_chain(self, proxy: Key, chain: Chain) -> None:
        if (config := self.config_of(proxy)) and config.chain != chain:
            config.set_chain(chain)
            for tell in self.on_chain:
                tell(proxy)

    def remotes_of(self, proxy: GWProxy) -> Remotes:
        """Return the backends that the proxy may reach through tunnels."""
        if proxy.key not in self._remotes:
            terms = self._tenancy.terms_of(proxy)
            found = remotes_of(self._graph.slices_behind(proxy.key)) if terms.backends == "Tunnel" else {}
            self._remotes[proxy.key] = {
                key: each for key, each in found.items() if each.peer.signed or not terms.signed_only
            }
        return self._remotes[proxy.key]

    def endpoints(self, gateway: Key, backend: Backend) -> Collection[Endpoint] | None:
        proxy, slices = self._graph.proxies.get(gateway), self._graph.slices_of[Key(gateway.namespace, backend.name)]
        if not (proxy and slices):
            return None
        found = endpoints_of(slices, backend)
        if self._tenancy.terms_of(proxy).backends == "Direct":
            return {endpoint for _, endpoint in found}
        remotes, status = self.remotes_of(proxy), proxy.status
        live = {Peer.of(tunnel) for tunnel in status.tunnels if str(tunnel.id) in status.live_tunnels}
        reached = [(remote, each.port) for cluster, each in found if (remote := remotes.get((cluster, each.address)))]
        # With no tunnel up yet, a request does better to wait for one than to fail at once.
        reached = [(remote, port) for remote, port in reached if remote.peer in live] or reached
        return {Endpoint(remote.stand_in, port) for remote, port in reached}

    def _refresh(self, proxy: Key, services: Collection[str] | None = None) -> None:
        """Look up some services' endpoints again, or all if a stand-in has moved to make way for another."""
        before, config, current = self._remotes.pop(proxy, {}), self.config_of(proxy), self._graph.proxies.get(proxy)
        if config and current:
            after = self.remotes_of(current)
            moved = any(after[key].stand_in != before[key].stand_in for key in before.keys() & after.keys())
            config.refresh_endpoints(None if moved else services)

    def _proxy_changed(self, old: GWProxy | None, new: GWProxy | None) -> None:
        if old and not new:
            del self._configs[old.namespace][old.name]
            if not self._configs[old.namespace]:
                del self._configs[old.namespace]
        if new and not (old and _essence(old) == _essence(new)):
            configs = self._configs.setdefault(new.namespace, {})
            config = configs.setdefault(new.name, ProxyConfig(partial(self.endpoints, new.key)))
            listeners, _ = listeners_of(new)
            routes = filter(None, (_attached(route, new.name, listeners) for route in self._graph.routes_of[new.key]))
            config.set_listeners("::" if ":" in new.spec.public_address else "0.0.0.0", listeners, routes)
        elif (
            old
            and new
            and (old.status.tunnels, old.status.live_tunnels) == (new.status.tunnels, new.status.live_tunnels)
        ):
            return
        self._refresh((new or old).key)  # type: ignore[union-attr]

    def _route_changed(self, old: GWRoute | None, new: GWRoute | None) -> None:
        if old and new and (old.spec, old.deleting) == (new.spec, new.deleting):
            return
        for route in filter(None, (old, new)):
            for parent in parents_of(route):
                self._refresh(parent, [])
                if config := self.config_of(parent):
                    config.set_route(route.name, _attached(new, parent.name, config.listeners) if new else None)

    def _slice_changed(self, old: GWEndpointSlice | None, new: GWEndpointSlice | None) -> None:
        if old and new and (old.spec, old.deleting) == (new.spec, new.deleting):
            return
        for each in filter(None, (old, new)):
            for proxy in self._graph.proxies_before(each):
                self._refresh(proxy, [service_of(each).name])

    def _tenancy_changed(self, old: Account | LBServiceGroup | None, new: Account | LBServiceGroup | None) -> None:
        for namespace in {each.namespace for each in (old, new) if each}:
            for name in self._configs.get(namespace, {}):
                self._refresh(Key(namespace, name))


def _essence(proxy: GWProxy) -> object:
    return (
        proxy.spec.gateway,
        proxy.spec.public_ports,
        proxy.spec.public_address,
        bool(proxy.spec.envoy_template),
        proxy.metadata.labels,
    )


def _attached(route: GWRoute, parent: str, listeners: Collection[Listener]) -> Route | None:
    with suppress(Blocked):  # The route's own status tells why.
        return None if route.deleting else resolve_route(route, parent, listeners)
    return None
