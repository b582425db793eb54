"""The cloud adaptor's DaemonSet and the node capacity for confidential peer pods."""

from jackstay.kube import JsonPatch, Part, Review
from jackstay.kube.core import WholePod
from jackstay.peerpods import webhook
from jackstay.peerpods.api import PeerPodConfig
from jackstay.peerpods.controller import PeerPodConfigReconciler, Settings

__all__ = ["PeerPodConfig", "PeerPodConfigReconciler", "Settings", "setup"]


def setup(part: Part, settings: Settings | None = None) -> None:
    """Add the controllers of `PeerPodConfig` and of node capacity, and the pod webhook."""
    settings = settings or Settings()
    PeerPodConfigReconciler(part, settings)

    async def mutate(review: Review[WholePod]) -> JsonPatch | None:
        if review.new and not review.old:
            return webhook.size_machine(review.new, settings.runtime_class, settings.resource)
        return None

    part.webhooks.mutate(WholePod, mutate, path=webhook.PATH)
