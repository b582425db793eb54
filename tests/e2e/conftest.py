import pytest

from jackstay.kube import Client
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
