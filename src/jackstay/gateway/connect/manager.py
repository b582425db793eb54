"""Attaches a workload cluster to a remote gateway.

Each pass resolves everything, and makes the gateway hold exactly that for this cluster. So there are no finalizers,
and what was deleted while we were away is cleared at the next start.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from jackstay.gateway.connect import api, status
from jackstay.gateway.connect.agent import LINKS
from jackstay.gateway.connect.remote import Remote, RemoteError, links_of
from jackstay.gateway.connect.resolve import Resolution, View, resolve
from jackstay.gateway.model.remotes import is_ipv4
from jackstay.gateway.tenant_api.wire import ClusterState, Credentials
from jackstay.kube import ConfigError, Conflict, Json, Key, KubeError, NotFound, Part, Resource
from jackstay.kube.core import Namespace, Node, Secret
from jackstay.kube.queue import backoff

log = logging.getLogger(__name__)

_SERVICE_NAME = "kubernetes.io/service-name"


async def setup(part: Part, credentials: str, cluster_name: str = "") -> None:
    """`credentials` names a Secret in our namespace. The cluster's name defaults to the UID of kube-system."""
    kinds: list[type[api.HTTPRoute]] = [api.HTTPRoute]
    for versions in ((api.TCPRoute, api.OlderTCPRoute), (api.UDPRoute, api.OlderUDPRoute)):
        kinds += [kind for kind in versions if await part.cluster.serves(kind)][:1]
    part.while_leading(Connector(part, kinds, credentials, cluster_name).run)


class Connector:
    def __init__(self, part: Part, route_kinds: list[type[api.HTTPRoute]], credentials: str, cluster_name: str) -> None:
        self._cluster = cluster = part.cluster
        self._name = cluster_name
        self._credentials_key = Key(cluster.namespace, credentials)
        self._credentials, self._links = (
            cluster.cache(Secret, namespace=cluster.namespace, fields=f"metadata.name={name}")
            for name in (credentials, LINKS)
        )
        self._classes, self._gateways = cluster.cache(api.GatewayClass), cluster.cache(api.Gateway)
        self._routes = [cluster.cache(kind) for kind in route_kinds]
        self._services, self._nodes, self._namespaces = (
            cluster.cache(api.Service),
            cluster.cache(Node),
            cluster.cache(Namespace),
        )
        slices, grants = cluster.cache(api.EndpointSlice), cluster.cache(api.ReferenceGrant)
        self._slices_of = slices.index(lambda each: [Key(each.namespace, each.metadata.labels.get(_SERVICE_NAME, ""))])
        self._grants_in = grants.index(lambda grant: [grant.namespace])
        self._news = asyncio.Event()
        self._state = ClusterState()
        others = (self._services, self._nodes, self._namespaces, slices, grants)
        caches: list[Any] = [self._credentials, self._links, self._classes, self._gateways, *self._routes, *others]
        for cache in caches:
            cache.listen(lambda *_: self._news.set())

    async def run(self) -> None:
        failures = 0
        while True:
            self._news.clear()
            secret = self._credentials.get(self._credentials_key)
            try:
                if not secret:
                    raise ConfigError(
                        f"the Secret {self._credentials_key}, with the gateway's credentials, does not exist"
                    )
                async with Remote.open(Credentials.of(secret), self._identity()) as remote:
                    self._state, failures = await remote.state(), 0
                    await self._serve(remote, secret)
            except (KubeError, RemoteError) as error:
                log.warning("%s", error)
                if isinstance(error, ConfigError | RemoteError):
                    with suppress(KubeError):
                        await self._report_classes(str(error))
                await asyncio.sleep(backoff(failures := failures + 1, first=0.2, longest=10))

    def _identity(self) -> str:
        system = self._namespaces.get(Key("", "kube-system"))
        return self._name or (system.metadata.uid if system else "")

    async def _serve(self, remote: Remote, secret: Secret) -> None:
        """Go on until the credentials change."""

        async def listen() -> None:
            async for self._state in remote.states():
                self._news.set()

        listening = asyncio.create_task(listen())
        try:
            while self._credentials.get(secret.key) == secret:
                self._news.clear()
                refusals: Mapping[str, str] = {}
                with suppress(Conflict):  # The change that we missed wakes us.
                    refusals = await self._pass(remote)
                with suppress(TimeoutError):
                    async with asyncio.timeout(10 if refusals else None):
                        await self._news.wait()
        finally:
            listening.cancel()

    async def _pass(self, remote: Remote) -> Mapping[str, str]:
        controllers = self._controllers()
        gateways = {
            each.key: each
            for each in self._gateways
            if each.spec.get("gatewayClassName") in controllers and not each.deleting
        }
        routes = [route for cache in self._routes for route in cache if not route.deleting]
        resolution = resolve(gateways, routes, self._view())
        # First, so that a node lets an endpoint's traffic in by the time that the gateway sends it.
        links = msgspec.json.encode(links_of(self._state, resolution.exports))
        await self._cluster.ensure(Secret.named(Key(self._cluster.namespace, LINKS), data={"links": links}))
        refusals = await remote.export(resolution.exports)

        await self._report_classes("")
        for gateway in gateways.values():
            await self._report(gateway, status.of_gateway(gateway, resolution, self._state, refusals))
        await self._report_routes(routes, resolution, controllers)
        return refusals

    def _controllers(self) -> dict[str, str]:
        return {
            each.name: name for each in self._classes if (name := each.spec.get("controllerName")) in api.CONTROLLERS
        }

    def _view(self) -> View:
        def labels_of(name: str) -> Mapping[str, str]:
            return found.metadata.labels if (found := self._namespaces.get(Key("", name))) else {}

        addresses = {
            node.name: each.address
            for node in self._nodes
            for each in reversed(node.status.addresses)
            if each.type == "InternalIP" and is_ipv4(each.address)
        }
        return View(
            self._identity(),
            self._services.get,
            self._slices_of.__getitem__,
            self._grants_in.__getitem__,
            labels_of,
            addresses,
        )

    async def _report_classes(self, problem: str) -> None:
        for each in self._classes:
            if each.spec.get("controllerName") in api.CONTROLLERS:
                await self._report(each, status.of_class(each, problem))

    async def _report_routes(
        self, routes: list[api.HTTPRoute], resolution: Resolution, controllers: Mapping[str, str]
    ) -> None:
        outcomes = {route.metadata.uid: (attachments, resolved) for route, attachments, resolved in resolution.routes}
        for route in routes:
            if route.metadata.uid in outcomes or route.status.get("parents"):
                attachments, resolved = outcomes.get(route.metadata.uid, ([], None))
                await self._report(route, status.of_route(route, attachments, resolved, self._state, controllers))

    async def _report(self, subject: Resource, new: Json) -> None:
        with suppress(NotFound):
            await self._cluster.change(subject, subject.replace(status=new), subresource="status")
