"""Addresses from pools. A claim has no owner: it must outlive its pod until the DEL is done."""

import hashlib
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import msgspec

from jackstay.hotplug.api import IPAM, Address, Claim, OlderAddress, OlderClaim
from jackstay.hotplug.attachment import Target
from jackstay.hotplug.requests import Request
from jackstay.kube import Blocked, Client, Cluster, Key, Metadata, Part, Resource, find_condition
from jackstay.kube.core import Node
from jackstay.net.cni import Network

_NODE = "jackstay.dev/hotplug-node"
_POD = "jackstay.dev/pod"
_SANDBOX = "jackstay.dev/sandbox"
_INTERFACE = "jackstay.dev/interface"


@dataclass(frozen=True)
class ClaimKinds:
    claim: type[Claim]
    address: type[Address]

    @classmethod
    async def discover(cls, client: Client) -> "ClaimKinds | None":
        for kinds in (cls(Claim, Address), cls(OlderClaim, OlderAddress)):
            if await client.serves(kinds.claim):
                return kinds
        return None


class Claims:
    """The claims of one node's pods."""

    def __init__(self, cluster: Cluster, kinds: ClaimKinds, node: str) -> None:
        self._cluster = cluster
        self._kinds = kinds
        self._node = node
        self._label = {_NODE: hashlib.sha256(node.encode()).hexdigest()[:32]}  # A node's name may be too long.
        self.cache = cluster.cache(kinds.claim, labels=f"{_NODE}={self._label[_NODE]}")
        self._by_pod = self.cache.index(pod_of)

    def exist_for(self, pod: Key) -> bool:
        return bool(self._by_pod.count(pod))

    async def claim(self, target: Target, request: Request, pool: tuple[str, str]) -> Claim:
        """Return the claim for this interface, made now if there is none."""
        pod = Key(target.namespace, target.name)
        spec = {"poolRef": {"apiGroup": IPAM, "kind": pool[0], "name": pool[1]}}
        for claim in self._by_pod[pod]:
            if (place_of(claim), claim.namespace) == ((target.sandbox.id, request.interface), request.namespace) and (
                claim.spec == spec and not claim.deleting
            ):
                return claim
        # In the network's namespace, where its pool is. At random, since an earlier one may be in its grace period.
        metadata = Metadata(
            namespace=request.namespace,
            name=f"{target.name[:50].rstrip('.-')}-{secrets.token_hex(5)}",
            labels=self._label,
            annotations={_NODE: self._node, _POD: str(pod), _SANDBOX: target.sandbox.id, _INTERFACE: request.interface},
        )
        return await self._cluster.create(self._kinds.claim(metadata=metadata, spec=spec))

    async def addressed(self, config: Network, claim: Claim) -> Network | None:
        """Return the config with the claim's address in place of its own IPAM, or None if that is yet to come."""
        name = claim.status.address_ref.get("name", "")
        if not (address := await self._cluster.get(self._kinds.address, Key(claim.namespace, name))):
            if (ready := find_condition(claim.status.conditions, "Ready")) and ready.status == "False":
                raise Blocked(f"the IPAddressClaim {claim.key} waits: {ready.message}")
            return None
        (first, *rest), spec = config.plugins, address.spec
        own = first["ipam"] if isinstance(first.get("ipam"), dict) else {}
        ipam = {
            "type": "static",
            "addresses": [
                {"address": f"{spec.address}/{spec.prefix}", **({"gateway": spec.gateway} if spec.gateway else {})}
            ],
            **{key: own[key] for key in ("routes", "dns") if key in own},
        }
        return msgspec.structs.replace(config, plugins=({**first, "ipam": ipam}, *rest))

    async def release(self, pod: Key, *, keep: Callable[[Claim], bool]) -> None:
        for claim in self._by_pod[pod]:
            if not claim.deleting and not keep(claim):
                await self._cluster.delete(claim)


def pod_of(claim: Resource) -> Iterable[Key]:
    namespace, _, name = claim.metadata.annotations.get(_POD, "").partition("/")
    return [Key(namespace, name)] if name else []


def place_of(claim: Resource) -> tuple[str, str]:
    """Return the sandbox and the interface that the claim is for."""
    return claim.metadata.annotations.get(_SANDBOX, ""), claim.metadata.annotations.get(_INTERFACE, "")


async def release_for_lost_nodes(part: Part) -> None:
    """Add the controller that deletes the claims of nodes that have left the cluster, and so have no agent."""
    cluster = part.cluster
    if not (kinds := await ClaimKinds.discover(cluster)):
        return
    claims, nodes = cluster.cache(kinds.claim, labels=_NODE), cluster.cache(Node)

    def node_of(claim: Claim) -> Key:
        return Key("", claim.metadata.annotations.get(_NODE, ""))

    async def reconcile(claim: Claim) -> None:
        node = node_of(claim)
        # Asked twice, since our watch may not yet have shown a node that has just joined.
        if node.name and not claim.deleting and not nodes.get(node) and not await cluster.get(Node, node):
            await cluster.delete(claim)

    by_node = claims.index(lambda claim: [node_of(claim)])
    controller = part.control(claims, reconcile, name="hotplug-claims")
    controller.watches(nodes, lambda node: by_node.keys(node.key), on=lambda node: node.metadata.uid)
