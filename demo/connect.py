"""Connect: a second cluster behind a NAT publishes a pod through the first. (examples/connect.yaml)"""

from demo.stage import EXAMPLES, say
from demo.tenants import SERVER, add_tenant, visit
from jackstay.lab import Lab, definitions
from jackstay.lab.images import JACKSTAY

_SERVER = {"name": "web", "image": JACKSTAY, "command": ["python3", "-c", SERVER.read_text(), "Hello from a far pod"]}
_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "web", "labels": {"app": "web"}},
    "spec": {"containers": [_SERVER]},
}


def show(lab: Lab) -> None:
    world = lab.internet()
    visitor, _ = world.plain_host("another-visitor")
    with Lab.temporary(size=1) as far:
        world.attach(far.host)
        far.install(definitions.gateway_api())
        far.apply(_POD, EXAMPLES / "connect.yaml")
        far.release.install({"connect": {"enabled": True}}, parts=[])
        far.apply(add_tenant(lab, "far"), namespace="jackstay-system")
        far.kubectl("wait", "--for=condition=Programmed", "--timeout=120s", "gateway/public")
        gateway = far.get("gateway/public")
        say(f"its Gateway public has {(address := gateway['status']['addresses'][0]['value'])}")
        for listener in gateway["spec"]["listeners"]:
            visit(visitor, listener["protocol"], address, str(listener["port"]))


def tidy(lab: Lab) -> None:
    """The far cluster is gone, and its gateway would show as a problem."""
    lab.kubectl("delete", "namespace", "epic-far")
