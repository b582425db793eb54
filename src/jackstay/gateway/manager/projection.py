"""Keeps each gateway's Envoy configuration in step with the caches. Every replica does this alike."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from jackstay.gateway.api import Account, GWEndpointSlice, GWProxy, GWRoute, LBServiceGroup
from jackstay.gateway.envoy.config import ProxyConfig
from jackstay.gateway.manager.tenancy import Tenancy
from jackstay.gateway.model.resolve import endpoints_of, listeners_of, parents_of, resolve_route
from jackstay.gateway.routing.model import Backend, Endpoint, Listener, Route
from jackstay.kube import Blocked, Cluster, Key


class Projection:
    def __init__(self, cluster: Cluster, tenancy: Tenancy) -> None:
        self._tenancy = tenancy
        self._configs: dict[str, dict[str, ProxyConfig]] = {}
        self.proxies, self.routes, self.slices = (
            cluster.cache(GWProxy),
            cluster.cache(GWRoute),
            cluster.cache(GWEndpointSlice),
        )
        self.routes_of = self.routes.index(lambda route: (Key(route.namespace, name) for name in parents_of(route)))
        self.slices_of = self.slices.index(lambda each: [] if each.deleting else [service_of(each)])
        self.proxies.listen(self._proxy_changed)
        self.routes.listen(self._route_changed)
        self.slices.listen(self._slice_changed)
        tenancy.accounts.listen(self._tenancy_changed)
        tenancy.groups.listen(self._tenancy_changed)

    def config_of(self, proxy: Key) -> ProxyConfig | None:
        return self._configs.get(proxy.namespace, {}).get(proxy.name)

    def _endpoints(self, gateway: Key, backend: Backend) -> Collection[Endpoint] | None:
        proxy, slices = self.proxies.get(gateway), self.slices_of[Key(gateway.namespace, backend.name)]
        if not slices:
            return None
        return endpoints_of(slices, backend) if proxy and self._tenancy.dials_directly(proxy) else ()

    def _proxy_changed(self, old: GWProxy | None, new: GWProxy | None) -> None:
        if old and not new:
            del self._configs[old.namespace][old.name]
            if not self._configs[old.namespace]:
                del self._configs[old.namespace]
        if not new or (old and _essence(old) == _essence(new)):
            return
        configs = self._configs.setdefault(new.namespace, {})
        config = configs.setdefault(new.name, ProxyConfig(partial(self._endpoints, new.key)))
        listeners, _ = listeners_of(new)
        routes = filter(None, (_attached(route, new.name, listeners) for route in self.routes_of[new.key]))
        config.set_listeners("::" if ":" in new.spec.public_address else "0.0.0.0", listeners, routes)
        config.refresh_endpoints()

    def _route_changed(self, old: GWRoute | None, new: GWRoute | None) -> None:
        if old and new and (old.spec, old.deleting) == (new.spec, new.deleting):
            return
        for route in filter(None, (old, new)):
            for parent in parents_of(route):
                if config := self.config_of(Key(route.namespace, parent)):
                    config.set_route(route.name, _attached(new, parent, config.listeners) if new else None)

    def _slice_changed(self, old: GWEndpointSlice | None, new: GWEndpointSlice | None) -> None:
        for service in {service_of(each) for each in (old, new) if each}:
            for config in self._configs.get(service.namespace, {}).values():
                config.refresh_endpoints(service.name)

    def _tenancy_changed(self, old: Account | LBServiceGroup | None, new: Account | LBServiceGroup | None) -> None:
        for namespace in {each.namespace for each in (old, new) if each}:
            for config in self._configs.get(namespace, {}).values():
                config.refresh_endpoints()


def service_of(each: GWEndpointSlice) -> Key:
    return Key(each.namespace, each.spec.parent_ref.uid)


def _essence(proxy: GWProxy) -> object:
    return proxy.spec.gateway, proxy.spec.public_ports, proxy.spec.public_address, proxy.metadata.labels


def _attached(route: GWRoute, parent: str, listeners: Collection[Listener]) -> Route | None:
    with suppress(Blocked):  # The route's own status tells why.
        return None if route.deleting else resolve_route(route, parent, listeners)
    return None
