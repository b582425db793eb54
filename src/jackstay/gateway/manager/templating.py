"""Keeps the snapshots of the gateways that have an `envoy-template`. Every replica does this alike."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from jackstay.gateway.api import GWProxy
from jackstay.gateway.envoy.snapshot import Snapshot
from jackstay.gateway.manager.projection import Projection
from jackstay.gateway.manager.tenancy import Tenancy
from jackstay.gateway.model.graph import Graph, parents_of
from jackstay.gateway.model.resolve import listeners_of, resolve_route
from jackstay.gateway.routing.model import Route
from jackstay.kube import Blocked, InvalidField, Key, Part
from jackstay.kube.core import Secret
from jackstay.kube.watchlist import Watchlist


class Templating:
    def __init__(self, part: Part, graph: Graph, tenancy: Tenancy, projection: Projection) -> None:
        self.faults: dict[Key, InvalidField] = {}
        self.on_outcome: list[Callable[[Key], object]] = []
        self._graph = graph
        self._projection = projection
        self._snapshots: dict[Key, Snapshot] = {}
        templated = graph.proxies.index(lambda proxy: [proxy.namespace] if proxy.spec.envoy_template else [])

        controller = part.control(graph.proxies, self._render, name="envoy-templates", workers=2, everywhere=True)
        controller.on(lambda proxy: (proxy.spec, proxy.status.live_tunnels)).when_gone(self._forget)
        controller.watches(graph.routes, parents_of, on=lambda route: (route.spec, route.deleting))
        controller.watches(graph.slices, graph.proxies_before, on=lambda each: (each.spec, each.deleting))
        controller.watches(
            tenancy.accounts, lambda account: templated.keys(account.namespace), on=lambda each: each.spec
        )
        projection.on_chain.append(controller.wake)
        self._secrets = Watchlist(part.replica, Secret, controller.wake)
        part.serve(self._secrets.running)

    def snapshot_for(self, proxy: GWProxy) -> Snapshot | None:
        """Return what its Envoys should have. Until a template has rendered that is None, and they keep theirs."""
        if proxy.spec.envoy_template:
            return self._snapshots.get(proxy.key)
        config = self._projection.config_of(proxy.key)
        return config.snapshot if config else None

    async def _forget(self, key: Key) -> None:
        if self._snapshots.pop(key, None) or self.faults.get(key):
            await self._secrets.read(key, [])
        self.faults.pop(key, None)

    async def _render(self, proxy: GWProxy) -> None:
        if not proxy.spec.envoy_template:
            return await self._forget(proxy.key)
        from jackstay.gateway.templates.render import Scene, Template, render  # Large, and most never need it.

        listeners, _ = listeners_of(proxy)
        routes: dict[bool, list[Route]] = {True: [], False: []}
        for route in sorted(self._graph.routes_of[proxy.key], key=lambda each: each.name):
            with suppress(Blocked):  # The route's own status tells why.
                routes[route.spec.http is not None] += (
                    [] if route.deleting else [resolve_route(route, proxy.name, listeners)]
                )
        # A template knows a backend by its name alone.
        backends = sorted((each for route in (*routes[True], *routes[False]) for each in route.backends), key=repr)
        endpoints = {
            each: self._projection.endpoints(proxy.key, each) or ()
            for each in {each.name: each for each in backends}.values()
        }
        try:
            template = Template.of(proxy)
            secrets = await self._secrets.read(proxy.key, template.secrets_in(proxy.namespace))
            scene = Scene(proxy, listeners, routes[True], routes[False], endpoints, secrets)
            rendered = await asyncio.to_thread(lambda: list(render(template, scene)))
        except InvalidField as fault:
            self.faults[proxy.key] = fault
        else:
            self.faults.pop(proxy.key, None)
            self._snapshots.setdefault(proxy.key, Snapshot()).become(rendered)
        if (config := self._projection.config_of(proxy.key)) and config.chain.closed:
            self._snapshots.setdefault(proxy.key, Snapshot()).become([])
        for tell in self.on_outcome:
            tell(proxy.key)
        return None
