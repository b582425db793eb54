"""The scenes that have an example each."""

from demo import gateway, gateway_api, hotplug, ipam, mesh, peerpods
from demo.stage import EXAMPLES
from jackstay.lab import Lab, wait_for

SCENES = {
    "ipam": ipam,
    "hotplug": hotplug,
    "gateway": gateway,
    "gateway-api": gateway_api,
    "mesh": mesh,
    "peerpods": peerpods,
}


def apply_examples(lab: Lab) -> None:
    """All at once, so that the pods start side by side. A pod is refused until its namespace has its account."""
    wait_for(lambda: lab.apply(*(EXAMPLES / f"{name}.yaml" for name in SCENES)) or True, "the examples to apply")
