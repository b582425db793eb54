"""Hot-plug: two running pods on different nodes join a network, and talk over it."""

import json

from demo.stage import await_pods, say
from jackstay.lab import Lab, wait_for

TRY_NEXT = "jackstay hotplug attach left storage"


def show(lab: Lab) -> None:
    await_pods(lab, "left", "right")
    lab.kubectl("annotate", "pods", "left", "right", "k8s.v1.cni.cncf.io/networks=storage@data0")
    say("annotated the running pods left and right with storage@data0")
    _, right = _address(lab, "left"), _address(lab, "right")
    answers = lab.in_pod("default", "left", "ping", "-c", "1", "-w", "10", "-I", "data0", right).splitlines()
    say(f"left pings right over data0: {answers[1]}")


def _address(lab: Lab, pod: str) -> str:
    def listed() -> str:
        status = lab.get(f"pod/{pod}")["metadata"]["annotations"]["k8s.v1.cni.cncf.io/network-status"]
        return str(json.loads(status)[0]["ips"][0])

    say(f"{pod} has data0 with {(address := wait_for(listed, f'the interface of {pod}'))}, from the pool storage")
    return address
