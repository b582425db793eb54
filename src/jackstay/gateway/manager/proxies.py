"""Gives each GWProxy its addresses, DNS record and pods."""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress

from jackstay.gateway.api import FINALIZER, Grant, GWProxy, LoadBalancer
from jackstay.gateway.manager.addresses import AddressLedger
from jackstay.gateway.manager.credentials import Credentials
from jackstay.gateway.manager.deployment import deployment_of
from jackstay.gateway.manager.health import Health
from jackstay.gateway.manager.ports import PortLedger
from jackstay.gateway.manager.projection import Projection
from jackstay.gateway.manager.services import FrontServices
from jackstay.gateway.manager.templating import Templating, template_record
from jackstay.gateway.manager.tenancy import Parents, Tenancy
from jackstay.gateway.manager.tunnels import TunnelPlanner, as_epic_states_them
from jackstay.gateway.manager.xds import verdict_of
from jackstay.gateway.model.dns import dns_endpoint
from jackstay.gateway.model.graph import Graph, parents_of
from jackstay.gateway.model.remotes import is_ipv4
from jackstay.gateway.model.workloads import PLUGGED, TUNNEL_ADDRESS, Workloads, gateway_named_by, is_derived, is_local
from jackstay.gateway.settings import Settings
from jackstay.gateway.tunnel.keys import Keys
from jackstay.kube import Again, AlreadyExists, InvalidField, Key, Part, Resource, with_conditions
from jackstay.kube.core import Secret
from jackstay.net.addresses import is_address


class ProxyReconciler:
    def __init__(
        self,
        part: Part,
        settings: Settings,
        graph: Graph,
        tenancy: Tenancy,
        workloads: Workloads,
        projection: Projection,
        templating: Templating,
        credentials: Credentials,
    ) -> None:
        self._cluster = part.cluster
        self._settings = settings
        self._tenancy = tenancy
        self._workloads = workloads
        self._projection = projection
        self.ledger = AddressLedger(workloads.proxies, part.cluster.cache(LoadBalancer))
        self._ports = PortLedger(workloads.proxies)
        self._health = Health(part.cluster, workloads, projection, templating)
        self._services = FrontServices(part.cluster, enabled=settings.gateway_api)
        self._credentials = credentials
        self._planner = TunnelPlanner(workloads.proxies, tenancy)
        self._keys = Keys(part.cluster)

        proxies = workloads.proxies
        self._in_namespace = proxies.index(lambda proxy: [proxy.namespace])
        self._waiting = proxies.index(lambda proxy: [not proxy.status.public])
        self._controller = controller = part.control(proxies, self._reconcile, condition="Accepted")
        controller.finalizer(FINALIZER, self._retire).when_gone(self._forget).owns(workloads.deployments).owns(
            credentials.secrets
        )
        controller.watches(workloads.pods, lambda pod: [gateway_named_by(pod)])
        controller.watches(
            workloads.replica_sets, lambda each: [gateway_named_by(each)], on=lambda each: each.controller
        )
        controller.watches(tenancy.groups, self._neighbours, on=lambda group: (group.spec, group.metadata.labels))
        controller.watches(tenancy.accounts, self._neighbours, on=lambda account: account.spec)
        controller.watches(tenancy.prefixes, self._all, on=lambda prefix: prefix.spec)
        controller.watches(tenancy.singletons, self._all, on=lambda singleton: singleton.spec)
        controller.watches(proxies, lambda _: self._waiting.keys(True), on=lambda proxy: proxy.spec.public_address)
        controller.watches(graph.routes, parents_of, on=lambda route: (route.spec, route.deleting))
        controller.watches(graph.slices, graph.proxies_before, on=lambda each: (each.spec, each.deleting))
        controller.watches(proxies, lambda _: self._ports.waiting(), on=lambda proxy: proxy.status.ports)
        if self._services.cache is not None:
            controller.owns(self._services.cache)
        projection.on_change.append(controller.wake)
        templating.on_outcome.append(controller.wake)
        part.before_leading(self._take_over)

    def _neighbours(self, subject: Resource) -> list[Key]:
        return self._in_namespace.keys(subject.namespace)

    def _all(self, _: Resource) -> Iterable[Key]:
        return (proxy.key for proxy in self._workloads.proxies)

    async def _take_over(self) -> None:
        await self._cluster.refresh(self._workloads.proxies)
        self.ledger.forget()
        self._ports.forget()
        self._planner.last_id = 0
        if not self._keys.secrets.get(self._keys.key):
            with suppress(AlreadyExists):
                await self._cluster.create(Secret.named(self._keys.key, data={"seed": secrets.token_bytes(32)}))

    async def _forget(self, key: Key) -> None:
        self.ledger.forget(key)
        self._ports.forget(key)
        for waiting in (*self._waiting.keys(True), *self._ports.waiting()):
            self._controller.wake(waiting)

    async def _reconcile(self, proxy: GWProxy) -> None:
        if len(proxy.name) > 63:
            raise InvalidField("metadata.name", "is longer than the 63 characters that fit in a pod's label")
        parents = self._tenancy.of_proxy(proxy)
        public, alt = self.ledger.grant(proxy, parents)
        listening = self._projection.listening_of(proxy.key)
        ports, refused = self._ports.grant(proxy, public, listening.listeners, parents.prefix)
        reached = proxy.status.replace(public=public, alt=alt, ports=ports, refused_ports=refused)
        addresses = (
            self._services.addresses_of(proxy)
            if public.announce == "service"
            else [each.outward for each in reached.served]
        )
        proxy = await self._cluster.change(proxy, _filled(proxy, parents, public, alt, addresses))

        peers = {remote.peer for remote in self._projection.remotes_of(proxy).values()}
        pods = (pod for pod in self._workloads.pods_of(proxy) if not pod.deleting)
        gateways = set(filter(is_ipv4, (pod.metadata.annotations.get(TUNNEL_ADDRESS, "") for pod in pods)))
        tunnels = self._planner.plan(proxy, peers, gateways)
        live = {
            name: True
            for tunnel in tunnels
            if (name := str(tunnel.id)) in proxy.status.live_tunnels and tunnel.gateway in gateways
        }
        template = template_record(proxy, filter(None, map(verdict_of, self._workloads.pods_of(proxy))))
        status = reached.replace(addresses=tuple(addresses), tunnels=tunnels, live_tunnels=live, template=template)
        granted = proxy.replace(status=status)
        conditions = self._health.conditions_of(granted, peers)
        # The grant is stored before any pod can hold the address.
        proxy = await self._cluster.set_status(
            proxy, granted.status.replace(conditions=with_conditions(proxy.status.conditions, *conditions))
        )
        await self._cluster.change(
            proxy, proxy.replace(spec=proxy.spec.replace(gue_tunnel_endpoints=as_epic_states_them(tunnels)))
        )

        singleton = self._tenancy.singleton
        image = (
            parents.group.spec.envoy_image or (singleton and singleton.spec.envoy_image) or self._settings.envoy_image
        )
        secret = await self._credentials.ensure(proxy)
        await self._cluster.ensure(deployment_of(proxy, image, secret, self._settings))
        await self._services.ensure(proxy, parents.prefix, listening.listeners)
        if singleton and singleton.status.current_tunnel_id < self._planner.last_id:
            # EPIC goes on from this counter, if it is ever put back.
            await self._cluster.patch(
                singleton, {"status": {"current-tunnel-id": self._planner.last_id + 1}}, subresource="status"
            )

    async def _retire(self, proxy: GWProxy) -> Again | None:
        """Hold the address until no pod does."""
        for deployment in self._workloads.deployments:
            if (owner := deployment.controller) and owner.uid == proxy.metadata.uid and not deployment.deleting:
                await self._cluster.delete(deployment, foreground=True)
        if any(pod.has(PLUGGED) or pod.spec.node_name for pod in self._workloads.labelled[proxy.key] if pod.controller):
            return Again(30)  # A pod's end wakes us sooner.
        return None


def _filled(proxy: GWProxy, parents: Parents, public: Grant, alt: Grant | None, addresses: Sequence[str]) -> GWProxy:
    spec, group = proxy.spec, parents.group
    records = (
        () if is_local(proxy) else tuple(dns_endpoint(proxy, group, each) for each in addresses if is_address(each))
    )
    return proxy.replace(
        spec=spec.replace(
            public_address=spec.public_address or public.outward,
            alt_address=spec.alt_address or (alt.address if alt else ""),
            # Copied once, with the address, so that it can be removed later.
            envoy_template=spec.envoy_template
            or (None if spec.public_address or is_derived(proxy) else group.spec.envoy_template),
            endpoints=spec.endpoints or records,
            envoy_replica_count=spec.envoy_replica_count
            if spec.envoy_replica_count > 0
            else max(1, group.spec.envoy_replica_count),
        )
    )
