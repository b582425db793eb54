"""How proxies, routes and slices name one another."""

from collections.abc import Iterable
from typing import Any

from jackstay.gateway.api import GWEndpointSlice, GWProxy, GWRoute
from jackstay.kube import Cluster, Key


class Graph:
    def __init__(self, cluster: Cluster) -> None:
        self.proxies, self.routes = cluster.cache(GWProxy), cluster.cache(GWRoute)
        self.slices = cluster.cache(GWEndpointSlice)
        self.routes_of = self.routes.index(parents_of)
        self.routes_to = self.routes.index(services_of)
        self.slices_of = self.slices.index(lambda each: [] if each.deleting else [service_of(each)])

    def slices_behind(self, proxy: Key) -> list[GWEndpointSlice]:
        services = {service for route in self.routes_of[proxy] if not route.deleting for service in services_of(route)}
        return [each for service in services for each in self.slices_of[service]]

    def proxies_before(self, each: GWEndpointSlice) -> set[Key]:
        return {parent for route in self.routes_to[service_of(each)] for parent in parents_of(route)}


def service_of(each: GWEndpointSlice) -> Key:
    return Key(each.namespace, each.spec.parent_ref.uid)


def parents_of(route: GWRoute) -> set[Key]:
    """Return the proxies that a route asks for, however wrong the rest of it is."""
    return _named(route, _dicts(route.spec.stated.get("parentRefs")))


def services_of(route: GWRoute) -> set[Key]:
    references = []
    for rule in _dicts(route.spec.stated.get("rules")):
        mirrors = _dicts([each.get("requestMirror") for each in _dicts(rule.get("filters"))])
        references += _dicts(rule.get("backendRefs")) + _dicts([each.get("backendRef") for each in mirrors])
    return _named(route, references)


def _named(route: GWRoute, references: Iterable[dict[str, Any]]) -> set[Key]:
    return {Key(route.namespace, each["name"]) for each in references if isinstance(each.get("name"), str)}


def _dicts(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
