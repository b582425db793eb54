"""`PeerPodConfig`, with the fields of both of its upstream schemas."""

from typing import Literal

from jackstay.kube import Api, Column, Conditions, LabelSelector, Model, Resource

RESOURCE = "kata.peerpods.io/vm"


class NodeLimit(Model):
    node_selector: dict[str, str]
    """The labels of the nodes that this is for."""
    limit: str
    """How many peer pods each of them may hold."""


class Spec(Model):
    cloud_secret_name: str = "peer-pods-secret"
    """The Secret that is loaded into the adaptor's environment."""
    config_map_name: str = "peer-pods-cm"
    """The ConfigMap that is loaded into the adaptor's environment, over the Secret."""
    limit: str = ""
    """How many peer pods there may be; 1 if unset. See limitScope."""
    limit_scope: Literal["Node", "Cluster"] | None = None
    """Whether the limit is for each node or is shared out. Cluster if labelSelector is set, else Node."""
    node_limits: tuple[NodeLimit, ...] = ()
    """Other limits for some nodes. The first that matches applies."""
    node_selector: dict[str, str] | None = None
    """The labels of the nodes to use. Unset means node.kubernetes.io/worker="", and empty means every node."""
    label_selector: LabelSelector | None = None
    """The earlier way to choose the nodes."""
    instance_type: str = ""
    """Stored, and not used."""
    service_account_name: str = ""
    """The adaptor's account. Unset, a new DaemonSet gets the manager's default and an existing one keeps its own."""
    roll_on_config_change: bool = False
    """Restart the adaptors when the Secret or the ConfigMap changes. That strands their running peer pods."""


class Status(Model):
    conditions: Conditions = ()
    setup_completed: bool | None = None
    """Whether every selected node runs an adaptor and has its capacity."""
    nodes: int | None = None
    """How many nodes this object governs."""
    capacity: int | None = None
    """How many peer pods those nodes offer now."""


class PeerPodConfig(Resource):
    """Runs the cloud adaptor on the selected nodes, and lets each hold so many peer pods."""

    api = Api(
        "confidentialcontainers.org/v1alpha1",
        "PeerPodConfig",
        "peerpodconfigs",
        columns=(
            Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
            Column("Nodes", ".status.nodes", "integer"),
            Column("Capacity", ".status.capacity", "integer"),
        ),
    )

    spec: Spec = Spec()
    status: Status = Status()


KINDS = (PeerPodConfig,)
FOREIGN_KINDS = ()
