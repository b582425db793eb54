"""Finds the CNI configuration for a request, and decides whether the pod may have it."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jackstay.hotplug.api import NetworkAttachmentDefinition
from jackstay.hotplug.requests import Request
from jackstay.kube import Blocked, Cache, InvalidField, Key
from jackstay.kube.core import Pod
from jackstay.net.cni import InvalidConfig, Network

IP_POOL = "jackstay.dev/ip-pool"
_DEVICE = "k8s.v1.cni.cncf.io/resourceName"


@dataclass(frozen=True)
class Resolved:
    config: Network
    pool: tuple[str, str] | None
    """The kind and name of the pool that gives the address."""


@dataclass(frozen=True)
class Networks:
    definitions: Cache[NetworkAttachmentDefinition]
    config_files: Path
    """Where Multus looks for the config of a definition that has none."""
    shared_namespaces: Set[str] | None
    """With namespace isolation, those whose networks any pod may use."""

    def resolve(self, pod: Pod, request: Request) -> Resolved:
        """Raise `Blocked` if the request cannot be served as things stand."""
        if self.shared_namespaces is not None and request.namespace not in {pod.namespace, *self.shared_namespaces}:
            raise Blocked(f"namespace isolation keeps the pod from networks in {request.namespace}")
        definition = self.definitions.get(Key(request.namespace, request.name))
        if definition is None:
            raise Blocked(f"the NetworkAttachmentDefinition {request.network} does not exist")
        if request.device_id or definition.metadata.annotations.get(_DEVICE):
            raise Blocked("it needs a device, and a running pod cannot be given one")
        try:
            config = Network.parse(definition.spec.config or self._from_file(request.name), default_name=request.name)
        except InvalidConfig as error:
            raise Blocked(f"spec.config of {request.network} is invalid: {error}") from error
        return Resolved(config, _pool(definition, pod, request))

    def current_config(self, request: Request) -> Network | None:
        definition = self.definitions.get(Key(request.namespace, request.name))
        with suppress(InvalidConfig):
            return Network.parse(definition.spec.config, default_name=request.name) if definition else None
        return None

    def has_pool(self, request: Request) -> bool:
        definition = self.definitions.get(Key(request.namespace, request.name))
        return bool(definition and definition.metadata.annotations.get(IP_POOL))

    def _from_file(self, name: str) -> str:
        for path in sorted(self.config_files.glob("*")):
            with suppress(OSError, UnicodeDecodeError, InvalidConfig):
                if path.suffix in (".conf", ".json", ".conflist"):
                    text = path.read_text()
                    if Network.parse(text, default_name="").name == name:
                        return text
        raise InvalidConfig(f"it is empty, and no file of Multus's on this node has the name {name}")


def pool_named_by(definition: NetworkAttachmentDefinition) -> tuple[str, str] | None:
    if not (text := definition.metadata.annotations.get(IP_POOL, "").strip()):
        return None
    kind, _, name = (part.strip() for part in text.partition("/"))
    if not (kind and name) or "/" in name:
        raise InvalidField(f"metadata.annotations[{IP_POOL}]", f"is {text!r} on {definition.key}, not KIND/NAME")
    return kind, name


def _pool(definition: NetworkAttachmentDefinition, pod: Pod, request: Request) -> tuple[str, str] | None:
    if not (pool := pool_named_by(definition)):
        return None
    if pod.metadata.labels.get("kubevirt.io") == "virt-launcher":
        raise Blocked("its addresses come from a pool, and a KubeVirt guest would keep one after its pod is gone")
    if request.ips or "ips" in {key.lower() for key in request.cni_args}:
        raise Blocked("its addresses come from a pool, so `ips` may not be given")
    return pool
