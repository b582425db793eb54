"""The objects that run a gateway's proxies, and how one is traced to its GWProxy."""

from jackstay.gateway.api import OWNING_PROXY, GWProxy
from jackstay.kube import Api, Cache, Cluster, Key, Resource
from jackstay.kube.core import Deployment, Pod

GATEWAY = "jackstay.dev/gateway"
"""On a proxy's Deployment and pods: the gateway's name."""

PLUGGED = "jackstay.dev/public-interface"
"""The readiness gate that the node's agent opens."""


class ReplicaSet(Resource):
    api = Api("apps/v1", "ReplicaSet", "replicasets")


def labels_of(proxy: GWProxy) -> dict[str, str]:
    return {
        "app.kubernetes.io/part-of": "epic",
        "app.kubernetes.io/component": "envoy-deployment",
        OWNING_PROXY: proxy.name,
        GATEWAY: proxy.name,
    }


def gateway_named_by(workload: Resource) -> Key:
    return Key(workload.namespace, workload.metadata.labels.get(GATEWAY, ""))


class Workloads:
    def __init__(self, cluster: Cluster, *, node: str = "") -> None:
        self.proxies = cluster.cache(GWProxy)
        self.deployments = cluster.cache(Deployment, labels=GATEWAY)
        self.replica_sets = cluster.cache(ReplicaSet, labels=GATEWAY)
        self.pods = cluster.cache(Pod, labels=GATEWAY, fields=f"spec.nodeName={node}" if node else "")
        self.labelled = self.pods.index(lambda pod: [gateway_named_by(pod)])

    def proxy_of(self, pod: Pod) -> GWProxy | None:
        """Return the gateway that the pod's owners lead to. A label alone proves nothing."""
        link: Resource | None = pod
        chain: tuple[Cache[ReplicaSet], Cache[Deployment], Cache[GWProxy]] = (
            self.replica_sets,
            self.deployments,
            self.proxies,
        )
        for owners in chain:
            reference = link and link.controller
            link = reference and owners.get(Key(pod.namespace, reference.name))
            if not (link and reference and link.metadata.uid == reference.uid):
                return None
        return link if isinstance(link, GWProxy) and not pod.spec.host_network else None

    def pods_of(self, proxy: GWProxy) -> list[Pod]:
        return [pod for pod in self.labelled[proxy.key] if (owner := self.proxy_of(pod)) and owner.key == proxy.key]
