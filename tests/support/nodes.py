"""Things to do to the lab's nodes."""

import json
import os
import signal

from jackstay.lab import wait_for


def restart_kubelet_zeroing_resources(lab, name):
    """A kubelet zeroes extended resources if its device-plugin folder is empty when it registers.

    Its own socket lands there at about the same moment, so the API server is held still until that is removed.
    """
    node, api_server, socket = (
        lab.node(name),
        lab.host.process("kube-apiserver"),
        "/var/lib/kubelet/device-plugins/kubelet.sock",
    )
    node.stop("kubelet")
    node.run("rm", "--force", socket)
    os.kill(api_server.pid, signal.SIGSTOP)
    try:
        node.start("kubelet")
        wait_for(lambda: node.run("rm", "--verbose", socket), "the kubelet's socket")
    finally:
        os.kill(api_server.pid, signal.SIGCONT)


def as_in_a_pod(lab, node):
    """Put an administrator's token where a pod has its own, and return the start of a command that uses it."""
    token = json.loads(lab.kubeconfig.read_text())["users"][0]["user"]["token"]
    for name, content in {"token": token, "ca.crt": (lab.host.directory / "ca.crt").read_text()}.items():
        node.run("install", "-D", "/dev/stdin", f"/run/secrets/kubernetes.io/serviceaccount/{name}", stdin=content)
    return "env", "KUBERNETES_SERVICE_HOST=10.77.0.1", "KUBERNETES_SERVICE_PORT=6443"
