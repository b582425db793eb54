"""Peer pods: the selected node runs the adaptor, and offers machines."""

from demo.stage import say
from jackstay.lab import Lab

TRY_NEXT = "kubectl get peerpodconfigs,daemonsets"


def show(lab: Lab) -> None:
    lab.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "peerpodconfig/cloud")
    (pod,) = lab.get("pods", "--selector=name=peerpodconfig-ctrl-caa-daemon")["items"]
    node = pod["spec"]["nodeName"]
    say(f"the adaptor (a stand-in, since there is no cloud) runs on {node}")
    say(f"{node} offers kata.peerpods.io/vm: {lab.get(f'node/{node}')['status']['capacity']['kata.peerpods.io/vm']}")
