"""Our own processes, and why a pod does not run."""

from jackstay.kube import Json
from jackstay.kube.core import WholePod
from jackstay.ops.survey import Survey, conditions_in

OURS = "app.kubernetes.io/name=jackstay"
ROLE = "app.kubernetes.io/component"


async def pods_of(survey: Survey, role: str) -> list[WholePod]:
    return [each for each in await survey.if_allowed(WholePod, labels=OURS) if each.metadata.labels.get(ROLE) == role]


def runs(spec: Json, part: str) -> bool:
    """Whether a pod of ours, by its spec, has the part."""
    chosen = (each for each in spec["containers"][0].get("args", ()) if each.startswith("--only="))
    return part in next(chosen, f"={part}").partition("=")[2].split(",")


def node_of(pod: WholePod) -> str:
    return str(pod.spec.get("nodeName", ""))


def holds(pod: WholePod, condition: str) -> bool:
    found = conditions_in(pod.status).get(condition)
    return bool(found and found.status == "True")


def trouble_of(pod: WholePod) -> str:
    """Return why its containers do not run, or nothing if they do."""
    if (scheduled := conditions_in(pod.status).get("PodScheduled")) and scheduled.status != "True":
        return f"cannot be scheduled: {scheduled.message}"
    for container in (*pod.status.get("initContainerStatuses", ()), *pod.status.get("containerStatuses", ())):
        if waiting := container.get("state", {}).get("waiting"):
            return ": ".join(filter(None, (f"is in {waiting.get('reason')}", waiting.get("message"))))
    phase = pod.status.get("phase", "Pending")
    return "" if phase == "Running" else f"has the phase {phase}"


def why_unready(pod: WholePod) -> str:
    if pod.deleting:
        return "is being deleted"
    return "" if holds(pod, "Ready") else trouble_of(pod) or "is not ready"
