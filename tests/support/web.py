"""Backends in pods, clients on the lab's hosts, and what passes between them."""

import json
import sys
from contextlib import contextmanager

from jackstay.lab import wait_for
from jackstay.lab.images import JACKSTAY
from tests.support.objects import ROOT

SUPPORT = ROOT / "tests/support"


def pod_spec(*arguments, **spec):
    """It ignores SIGTERM, as a container's first process, and so serves on while it drains."""
    container = {
        "name": "web",
        "image": JACKSTAY,
        "command": ["python3", "-c", (SUPPORT / "backend.py").read_text(), *arguments],
        "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
    }
    return {"containers": [container], "terminationGracePeriodSeconds": 5, **spec}


def pod(name, *arguments, **spec):
    metadata = {"name": name, "labels": {"app": "web"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(name, *arguments, **spec)}


def deployment(version):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec(version, nodeName="n1")}
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


def visit(host, verb, address, *arguments, port=80):
    return json.loads(host.run(sys.executable, "-I", SUPPORT / "visitor.py", verb, address, str(port), *arguments))


@contextmanager
def capturing(host, interface):
    """Yield a function that gives the frames so far."""
    host.write("capture.log", "")
    host.start("capture", sys.executable, "-I", SUPPORT / "capture.py", interface)
    wait_for(lambda: host.logs("capture"))
    try:
        yield lambda: [bytes.fromhex(line) for line in host.logs("capture").split("\n")[1:-1]]
    finally:
        host.stop("capture")


def network_of(node):
    """Return the node's addresses, routes and firewall, without what the pods' network and kube-proxy keep."""
    listings = (("-oneline", "address"), *((family, "route", "show", "table", "all") for family in ("-4", "-6")))
    lines = [line for each in listings for line in node.run("ip", *each).splitlines()]
    lines += node.run("nft", "list", "tables").splitlines() + node.run("ls", "/sys/fs/bpf").split()
    lines += node.run("tc", "filter", "show", "dev", "eth0", "ingress").splitlines()
    return {line for line in lines if not any(word in line for word in ("veth", "cni0", "kube-proxy"))}
