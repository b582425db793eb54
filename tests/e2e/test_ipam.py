"""The webhooks, as the API server calls them, with certificates that the manager issued."""

import pytest

from jackstay.ipam.api import OlderPool
from jackstay.kube import ApiError, Invalid
from tests.support.ipam import RANGE, Tenant
from tests.support.objects import build, gone


@pytest.fixture
def tenant(admin, namespace):
    return Tenant(admin, namespace)


async def test_admission(admin, tenant):
    with pytest.raises(Invalid, match=r"spec\.addresses: '192\.0\.2\.300' is not an IP address"):
        await tenant.pool({**RANGE, "addresses": ["192.0.2.300"]})
    pool = await tenant.pool()
    assert await tenant.served("a") == "192.0.2.10"
    with pytest.raises(ApiError, match=r"out of range: 192\.0\.2\.10"):
        await admin.patch(pool, {"spec": {"gateway": "192.0.2.10"}})
    with pytest.raises(ApiError, match="has addresses in use"):
        await admin.delete(pool)
    await tenant.release("a")
    await admin.delete(pool)
    await gone(admin, pool)


async def test_an_old_client_and_a_new_one_share_a_pool(admin, tenant):
    old = await admin.create(build(OlderPool, tenant.namespace, "pool", spec={"subnet": "192.0.2.0/25"}))
    await admin.patch(tenant.default, {"spec": {"excludedAddresses": ["192.0.2.1"]}})
    assert (await admin.get(OlderPool, old.key)).spec.subnet == "192.0.2.0/25"
    await admin.update(old, lambda whole: whole["spec"].update(gateway="192.0.2.2"))
    assert await tenant.served("a") == "192.0.2.3"
    with pytest.raises(Invalid, match=r"spec\.gateway"):
        await admin.patch(old, {"spec": {"gateway": "::1"}})
