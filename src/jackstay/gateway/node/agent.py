"""Plugs this node's proxy pods in, and routes their addresses to them while they are ready."""

from contextlib import aclosing

from jackstay.gateway.api import Grant
from jackstay.gateway.model.workloads import PLUGGED, Workloads, gateway_named_by
from jackstay.gateway.node import links
from jackstay.gateway.settings import AgentSettings
from jackstay.kube import Again, Key, Part, Resource
from jackstay.kube.core import Pod
from jackstay.net.cri import CriRuntime
from jackstay.net.host import host_path


class NodeAgent:
    def __init__(self, part: Part, settings: AgentSettings) -> None:
        self._cluster = part.cluster
        self._host_root = settings.host_root
        self._runtime = CriRuntime(settings.cri_socket)
        self._workloads = workloads = Workloads(part.cluster, node=settings.node)
        self._plugged: dict[Key, tuple[str, list[Grant]]] = {}

        def pods_of(subject: Resource) -> list[Key]:
            return workloads.labelled.keys(gateway_named_by(subject))

        # One at a time, since the pods share bridges and routes.
        controller = part.control(workloads.pods, self._reconcile, name="proxy-pods", workers=1)
        # A key of no pod, so that what an earlier run left is cleared even on a node that has none.
        controller.when_gone(self._forget, remembered=lambda: [Key("", "")])
        controller.watches(
            workloads.proxies, lambda proxy: workloads.labelled.keys(proxy.key), on=lambda proxy: proxy.status.grants
        )
        controller.watches(workloads.deployments, pods_of, on=lambda each: each.controller)
        controller.watches(workloads.replica_sets, pods_of, on=lambda each: each.controller)
        part.serve(lambda: aclosing(self._runtime))

    async def _reconcile(self, pod: Pod) -> Again | None:
        grants, again = self._grants_of(pod), None
        if grants and not pod.deleting and pod.status.phase not in ("Succeeded", "Failed"):
            if sandbox := await self._runtime.sandbox(*pod.key, pod.metadata.uid):
                if self._plugged.get(pod.key) != (sandbox.id, grants):
                    await links.plug(host_path(self._host_root, sandbox.netns), sandbox.id, grants)
                    self._plugged[pod.key] = sandbox.id, grants
                await self._open_gate(pod)
            elif pod.status.pod_ip:  # Its sandbox is being made anew, which the pod need not show.
                again = Again(2)
        await self._announce()
        return again

    async def _forget(self, key: Key) -> Again | None:
        was_plugged = self._plugged.pop(key, None)
        await self._announce()
        # Once more, since the kernel removes the pod's link, and so frees the bridge, a little later.
        return Again(2) if was_plugged else None

    def _grants_of(self, pod: Pod) -> list[Grant]:
        proxy = self._workloads.proxy_of(pod)
        return proxy.status.grants if proxy else []

    async def _open_gate(self, pod: Pod) -> None:
        if not pod.has(PLUGGED):
            opened = {"status": {"conditions": [{"type": PLUGGED, "status": "True"}]}}
            await self._cluster.patch(pod, opened, subresource="status", strategic=True)

    async def _announce(self) -> None:
        """A route draws traffic at once, so there is none to a proxy that is not ready."""
        ready = (pod for pod in self._workloads.pods if pod.has("Ready") and not pod.deleting)
        await links.announce(
            {(each.route, grants[0].bridge) for grants in map(self._grants_of, ready) for each in grants}
        )
