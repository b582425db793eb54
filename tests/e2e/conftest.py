import pytest

from demo.scenes import SCENES, apply_examples
from jackstay.kube import Client
from jackstay.lab import wait_for
from tests.support.audit import refusals
from tests.support.hotplug import Bench


@pytest.fixture
async def admin(lab):
    async with Client.connect(lab.kubeconfig) as client:
        yield client


@pytest.fixture
def bench(lab, admin, namespace):
    return Bench(lab, admin, namespace)


@pytest.fixture(autouse=True)
def _rbac_refuses_nothing(lab, request):
    before = len(lab.audit())
    yield
    # An upgrade that turns a part off takes its role from pods that still run it.
    if not request.node.get_closest_marker("changes_roles"):
        assert refusals(lab.audit()[before:]) == []


@pytest.fixture(scope="module")
def examples(lab):
    """The demo, as it stands after its scenes."""
    apply_examples(lab)
    for scene in SCENES.values():
        scene.show(lab)
    yield
    lab.kubectl("delete", "pods", "--all", "--now")
    wait_for(lambda: lab.kubectl("delete", "ipaddressclaims", "--all"))
    kinds = "inclusterippools,net-attach-def,ampc,peerpodconfigs,gateways,httproutes"
    lab.kubectl("delete", "--ignore-not-found", kinds, "--all")
    lab.kubectl("delete", "--ignore-not-found", "gwproxies,services,gwroutes", "--all", "--namespace=epic-shop")
