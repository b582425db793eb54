"""Turns a workload cluster's Gateway API objects into what the gateway is sent. No I/O."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from jackstay.gateway.api import ClientRef, RouteSpec, SliceSpec
from jackstay.gateway.connect.api import GROUP, SHARING_KEY, EndpointSlice, Gateway, HTTPRoute, ReferenceGrant, Service
from jackstay.gateway.connect.remote import Exports
from jackstay.gateway.routing.model import ANY_HOST
from jackstay.gateway.routing.tables import overlap
from jackstay.kube import Json, Key, LabelSelector, Resource

Verdict = tuple[str, str] | None
"""The reason and the message of a failure, or None."""


@dataclass(frozen=True)
class View:
    """What the resolver may look up."""

    cluster: str
    service: Callable[[Key], Service | None]
    slices_of: Callable[[Key], Sequence[EndpointSlice]]
    grants_in: Callable[[str], Sequence[ReferenceGrant]]
    labels_of: Callable[[str], Mapping[str, str]]
    node_addresses: Mapping[str, str]


class Attachment(NamedTuple):
    reference: Json
    gateway: Gateway
    accepted: Verdict


@dataclass
class Resolution:
    exports: Exports = field(default_factory=Exports)
    routes: list[tuple[HTTPRoute, list[Attachment], Verdict]] = field(default_factory=list)
    attached: Counter[tuple[Key, str]] = field(default_factory=Counter)
    """The number of routes, by gateway and listener."""


def remote_name(gateway: Gateway) -> str:
    return gateway.metadata.annotations.get(SHARING_KEY) or gateway.metadata.uid


def resolve(gateways: Mapping[Key, Gateway], routes: Iterable[HTTPRoute], view: View) -> Resolution:
    resolution = Resolution()
    for gateway in gateways.values():
        listeners = [
            {key: each[key] for key in ("name", "port", "protocol", "hostname") if key in each}
            for each in gateway.spec.get("listeners", ())
        ]
        client = _client(gateway, view).replace(uid=remote_name(gateway))
        resolution.exports.proxies[client.uid] = {"clientRef": client, "gateway": {"listeners": listeners}}
    for route in routes:
        _add_route(route, gateways, view, resolution)
    return resolution


def _add_route(route: HTTPRoute, gateways: Mapping[Key, Gateway], view: View, resolution: Resolution) -> None:
    attachments, parents = [], []
    for reference in route.spec.get("parentRefs", ()):
        gateway = gateways.get(Key(reference.get("namespace", route.namespace), reference.get("name", "")))
        if gateway and (reference.get("group", GROUP), reference.get("kind", "Gateway")) == (GROUP, "Gateway"):
            names, verdict = _listeners_for(route, reference, gateway, view)
            attachments.append(Attachment(reference, gateway, verdict))
            parents += [{"name": remote_name(gateway), "sectionName": name} for name in names]
            resolution.attached.update((gateway.key, name) for name in names)
    faults: list[Verdict] = []
    # A route that is not attached still tells of its references, but must export no endpoint.
    exports = resolution.exports if parents else Exports()

    def backend(reference: Json) -> Json:
        name, fault = _export_backend(route, reference, view, exports)
        faults.append(fault)
        return {"name": name, **{key: reference[key] for key in ("weight", "filters") if key in reference}}

    def with_backends(rule: Json) -> Json:
        filters = [
            {**each, "requestMirror": {"backendRef": backend(each["requestMirror"]["backendRef"])}}
            if "requestMirror" in each
            else each
            for each in rule.get("filters", ())
        ]
        return {**rule, "filters": filters, "backendRefs": [backend(each) for each in rule.get("backendRefs", ())]}

    if attachments:
        spec = {
            **route.spec,
            "parentRefs": parents,
            "rules": [with_backends(rule) for rule in route.spec.get("rules", [{}])],
        }
        exports.routes[route.metadata.uid] = RouteSpec(client_ref=_client(route, view)).replace(
            **{_protocol(route).lower(): spec}
        )
        resolution.routes.append((route, attachments, next(filter(None, faults), None)))


def _listeners_for(route: HTTPRoute, reference: Json, gateway: Gateway, view: View) -> tuple[list[str], Verdict]:
    named = [
        each
        for each in gateway.spec.get("listeners", ())
        if reference.get("sectionName", each["name"]) == each["name"]
        and reference.get("port", each["port"]) == each["port"]
    ]
    if not named:
        return [], ("NoMatchingParent", "no listener has that sectionName and port")
    if not (allowing := [each for each in named if _allows(each, gateway, route, view)]):
        return [], ("NotAllowedByListeners", "no listener takes this kind of route from this namespace")
    hostnames = route.spec.get("hostnames") or [ANY_HOST]
    fitting = [
        each["name"] for each in allowing if any(overlap(each.get("hostname", ANY_HOST), name) for name in hostnames)
    ]
    return fitting, None if fitting else ("NoMatchingListenerHostname", "no listener's hostname meets the route's")


def _allows(listener: Json, gateway: Gateway, route: HTTPRoute, view: View) -> bool:
    allowed = listener.get("allowedRoutes", {})
    kinds = [each.get("kind") for each in allowed.get("kinds", ())]
    if listener["protocol"] != _protocol(route) or (kinds and route.api.kind not in kinds):
        return False
    namespaces = allowed.get("namespaces", {})
    if namespaces.get("from") == "Selector":
        return "selector" in namespaces and msgspec.convert(namespaces["selector"], LabelSelector).matches(
            view.labels_of(route.namespace)
        )
    return namespaces.get("from") == "All" or route.namespace == gateway.namespace


def _export_backend(route: HTTPRoute, reference: Json, view: View, exports: Exports) -> tuple[str, Verdict]:
    """Return a name for one port of a Service. For a bad reference it has no slices, so its share is answered 500."""
    key, protocol = (
        Key(reference.get("namespace", route.namespace), reference.get("name", "")),
        "UDP" if _protocol(route) == "UDP" else "TCP",
    )
    if (reference.get("group", ""), reference.get("kind", "Service")) != ("", "Service"):
        return "invalid", ("InvalidKind", f"{key} is not a Service")
    if key.namespace != route.namespace and not any(
        _grants(grant, route, key) for grant in view.grants_in(key.namespace)
    ):
        return "invalid", ("RefNotPermitted", f"no ReferenceGrant lets this route use {key}")
    service = view.service(key)
    ports = [
        each
        for each in (service.spec.ports if service else ())
        if (each.port, each.protocol) == (reference.get("port"), protocol)
    ]
    if not (service and ports):
        return "invalid", (
            "BackendNotFound",
            f"there is no Service {key} with the {protocol} port {reference.get('port')}",
        )

    # A slice for each port, since only we know which of the pods' ports a Service's port stands for.
    parent = _client(service, view).replace(uid=_name(service.metadata.uid, ports[0].port, protocol))
    for each in view.slices_of(key):
        endpoints = tuple(endpoint for endpoint in each.endpoints or () if endpoint.node_name in view.node_addresses)
        if each.address_type == "IPv4":
            client = _client(each, view).replace(uid=_name(each.metadata.uid, parent.uid))
            exports.slices[client.uid] = SliceSpec(
                client_ref=client,
                parent_ref=parent,
                address_type="IPv4",
                endpoints=endpoints,
                ports=tuple(
                    port for port in each.ports or () if (port.name, port.protocol) == (ports[0].name, protocol)
                ),
                node_addresses={endpoint.node_name: view.node_addresses[endpoint.node_name] for endpoint in endpoints},
                signed=True,
            )
    return parent.uid, None


def _grants(grant: ReferenceGrant, route: HTTPRoute, service: Key) -> bool:
    sources = ((each.get("group"), each.get("kind"), each.get("namespace")) for each in grant.spec.get("from", ()))
    targets = (
        (each.get("group", ""), each.get("kind"), each.get("name", service.name)) for each in grant.spec.get("to", ())
    )
    return (GROUP, route.api.kind, route.namespace) in sources and ("", "Service", service.name) in targets


def _protocol(route: HTTPRoute) -> str:
    return route.api.kind.removesuffix("Route")


def _client(subject: Resource, view: View) -> ClientRef:
    return ClientRef(cluster_id=view.cluster, namespace=subject.namespace, name=subject.name, uid=subject.metadata.uid)


def _name(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
