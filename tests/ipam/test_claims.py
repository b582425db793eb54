"""The life of a claim, on a real API server."""

from datetime import UTC, datetime

import pytest

from jackstay.ipam import (
    GlobalInClusterIPPool,
    GlobalInClusterPrefixPool,
    InClusterPrefixPool,
    IPAddress,
    IPAddressClaim,
)
from jackstay.ipam.capi import CLUSTER_NAME, PAUSED, WATCH_FILTER
from jackstay.ipam.claims import PROTECT_ADDRESS, RELEASE_ADDRESS
from jackstay.kube import Key
from jackstay.kube.core import Namespace
from tests.support.ipam import RANGE, Tenant
from tests.support.objects import build, condition, event, gone, once, settled

ONE = {"addresses": ["192.0.2.10"], "prefix": 24}


def pause(client, subject, paused=True):
    return client.patch(subject, {"metadata": {"annotations": {PAUSED: "" if paused else None}}})


def test_these_tests_ran_against_cluster_apis_own_crds(control_plane, upstream):
    assert "controller-gen" in str(control_plane.get("crd/ipaddressclaims.ipam.cluster.x-k8s.io")["metadata"])


async def test_a_claim_takes_three_writes_and_a_restart_none(client, tenant, proxy, proxied):
    pool = await tenant.pool()
    await tenant.cluster("one")
    async with tenant.running(proxied) as part:
        claim = await tenant.claim("a", labels={CLUSTER_NAME: "one", "other": "x"})
        address = await tenant.address_of(claim)
        await tenant.counts(pool, total=10, used=1, free=9, out_of_range=0)
        await settled(part)
    assert len(proxy.writes_to("/ipaddress")) == 3
    assert (address.spec.address, address.spec.prefix, address.spec.gateway) == ("192.0.2.10", 24, "192.0.2.1")
    assert address.metadata.owner_references == (claim.as_owner(), pool.as_owner(controller=False))
    assert (address.metadata.finalizers, address.metadata.labels) == ((PROTECT_ADDRESS,), {CLUSTER_NAME: "one"})
    assert (await tenant.get("a")).metadata.finalizers == (RELEASE_ADDRESS,)
    assert (await condition(client, claim, "Ready", "AddressAllocated")).status == "True"

    proxy.writes.clear()
    async with tenant.running(proxied) as part:
        await settled(part)
    assert proxy.writes_to(tenant.namespace) == []


async def test_13_a_zero_prefix_is_written_and_an_empty_gateway_is_not(control_plane, tenant):
    await tenant.pool({"addresses": ["192.0.2.9", "203.0.113.9"], "prefix": 0})
    async with tenant.running():
        await tenant.served("a")
    spec = control_plane.get("ipaddresses.ipam.cluster.x-k8s.io/a", namespace=tenant.namespace)["spec"]
    assert (spec["prefix"], "gateway" in spec) == (0, False)


async def test_16_the_counts_of_a_64_are_capped(tenant):
    pool = await tenant.pool({"addresses": ["2001:db8::/64"], "prefix": 64, "gateway": "2001:db8::1"})
    async with tenant.running():
        assert await tenant.served("a") == "2001:db8::2"
        await tenant.counts(pool, total=9223372036854775807, free=9223372036854775806)


async def test_21_a_freed_address_is_the_next_one_given(tenant):
    await tenant.pool()
    async with tenant.running():
        assert [await tenant.served(name) for name in "abc"] == ["192.0.2.10", "192.0.2.11", "192.0.2.12"]
        await tenant.release("b")
        assert await tenant.served("d") == "192.0.2.11"


async def test_22_a_grace_period_holds_the_address_across_a_restart(client, tenant):
    pool = await tenant.pool({**RANGE, "addressReuseGracePeriodSeconds": 60})
    async with tenant.running():
        for name in "abc":
            await tenant.served(name)
        await client.delete(await tenant.get("b"))
    async with tenant.running():
        assert await tenant.served("d") == "192.0.2.13"
        deleted = (await tenant.get("b")).metadata.deletion_timestamp
        await client.patch(pool, {"spec": {"addressReuseGracePeriodSeconds": 3}})
        await tenant.release("b")
        assert (datetime.now(UTC) - deleted).total_seconds() >= 3
        assert await tenant.served("e") == "192.0.2.11"


async def test_24_an_address_that_falls_out_of_range_is_kept_and_costs_no_room(client, tenant):
    pool = await tenant.pool()
    async with tenant.running():
        await tenant.served("a")
        await client.patch(pool, {"spec": {"addresses": ["192.0.2.11-192.0.2.19"], "gateway": "192.0.2.2"}})
        await tenant.counts(pool, total=9, used=1, out_of_range=1, free=9)
    assert (await tenant.get("a", IPAddress)).spec.gateway == "192.0.2.1"


async def test_25_a_deleted_pool_stays_for_its_claims_and_serves_no_more(client, tenant):
    pool = await tenant.pool()
    async with tenant.running():
        await tenant.served("a")
        await condition(client, pool, "Ready", "Ready")
        await client.delete(pool)
        await condition(client, pool, "Ready", "Deleting")
        assert "being deleted" in (await condition(client, await tenant.claim("b"), "Ready", "PoolNotReady")).message
        await tenant.release("a")
        await gone(client, pool)


@pytest.mark.parametrize("limited", [False, True], ids=["26", "with --namespace"])
async def test_a_global_pool_is_unique_across_namespaces(client, tenant, limited):
    other = Tenant(client, (await client.create(Namespace.named(Key("", f"{tenant.namespace}-2")))).name)
    pool = await tenant.pool(kind=GlobalInClusterIPPool, name=tenant.namespace)
    async with other.running(namespace=other.namespace if limited else ""):
        assert await other.served("c", pool) == "192.0.2.10"
    async with tenant.running(namespace=tenant.namespace if limited else ""):
        assert await tenant.served("c", pool) == "192.0.2.11"
        await tenant.counts(pool, used=2)


async def test_27_a_restored_address_is_kept_and_repaired(tenant):
    await tenant.pool()
    await tenant.restored("c", "192.0.2.15", labels={"kept": "yes"})
    async with tenant.running():
        address = await tenant.address_of(await tenant.claim("c"))
    assert (address.spec.address, address.metadata.labels) == ("192.0.2.15", {"kept": "yes"})
    assert (len(address.metadata.owner_references), address.metadata.finalizers) == (2, (PROTECT_ADDRESS,))


async def test_28_a_claim_waits_for_its_cluster(client, tenant):
    await tenant.pool()
    async with tenant.running():
        claim = await tenant.claim("a", cluster="late")
        await condition(client, claim, "Ready", "ClusterNotFound")
        assert ((await tenant.get("a")).metadata.finalizers, await tenant.addresses()) == ((), {})
        await tenant.cluster("late")
        await tenant.address_of(claim)


@pytest.mark.parametrize("lost", ["cluster", "pool"])
async def test_29_a_claim_is_released_after_its_cluster_or_pool_is_gone(client, tenant, lost):
    parents = {"pool": await tenant.pool(), "cluster": await tenant.cluster("one")}
    async with tenant.running():
        await tenant.served("a", cluster="one")
    await client.patch(parents[lost], {"metadata": {"finalizers": None}})
    await client.delete(parents[lost])
    async with tenant.running():
        await tenant.release("a")
    assert await tenant.addresses() == {}


@pytest.mark.parametrize("paused", ["pool", "claim", "cluster"], ids=["30", "claim", "cluster"])
async def test_a_pause_stops_a_release_whatever_wakes_the_claim(client, tenant, paused):
    subjects = {"pool": await tenant.pool(), "cluster": await tenant.cluster("one")}
    async with tenant.running() as part:
        await tenant.address_of(claim := await tenant.claim("a", cluster="one"))
        await pause(client, subject := subjects.get(paused, claim))
        await settled(part)
        await client.delete(claim)
        await client.patch(subjects["pool"], {"spec": {"gateway": "192.0.2.2"}})
        await settled(part)
        assert await tenant.get("a")
        assert await tenant.addresses() == {"a": "192.0.2.10"}
        await pause(client, subject, False)
        await gone(client, claim)
    assert await tenant.addresses() == {}


@pytest.mark.parametrize("kind", [InClusterPrefixPool, GlobalInClusterPrefixPool])
async def test_31_a_prefix_pool_hands_out_prefixes(tenant, kind):
    pool = await tenant.pool({"prefixes": ["2001:db8:10::/62"]}, kind, tenant.namespace)
    async with tenant.running():
        assert await tenant.served("a", pool) == "2001:db8:10::"
        assert await tenant.served("b", pool) == "2001:db8:10:1::"
        await tenant.counts(pool, total=4, used=2, free=2)
    assert (await tenant.get("b", IPAddress)).spec.prefix == 64


async def test_waiting_claims_are_served_in_order_of_arrival_as_soon_as_there_is_room(client, tenant):
    pool = await tenant.pool(ONE)
    async with tenant.running():
        await tenant.served("holder")
        waiting = [await tenant.claim(name) for name in "zpyx"]
        for claim in waiting:
            await condition(client, claim, "Ready", "PoolExhausted")
        await event(client, waiting[0], "PoolExhausted")
        await pause(client, waiting[1])
        await tenant.release("holder")
        assert (await tenant.address_of(waiting[0])).spec.address == "192.0.2.10"
        await event(client, waiting[0], "AddressAllocated")
        await client.patch(pool, {"spec": {"addresses": ["192.0.2.10-192.0.2.11"]}})
        assert (await tenant.address_of(waiting[2])).spec.address == "192.0.2.11"
    assert set(await tenant.addresses()) == {"z", "y"}


async def test_a_pre_allocation_is_for_its_claim_alone(client, tenant):
    await tenant.pool({**RANGE, "preAllocations": {"fixed": "192.0.2.10", f"{tenant.namespace}/late": "192.0.2.12"}})
    squatter = await tenant.restored("squatter", "192.0.2.12")
    async with tenant.running():
        assert await tenant.served("other") == "192.0.2.11"
        assert await tenant.served("fixed") == "192.0.2.10"
        await condition(client, late := await tenant.claim("late"), "Ready", "AllocationFailed")
        await client.delete(squatter)
        assert (await tenant.address_of(late)).spec.address == "192.0.2.12"


async def test_of_overlapping_pools_on_one_network_the_younger_serves_nothing(client, tenant):
    network = {"annotations": {"jackstay.dev/network": tenant.namespace}}
    older, younger = await tenant.pool(name="a", **network), await tenant.pool(name="b", **network)
    apart = await tenant.pool(name="c")
    async with tenant.running():
        assert "overlaps" in (await condition(client, younger, "Ready", "Overlap")).message
        await condition(client, claim := await tenant.claim("b", younger), "Ready", "PoolNotReady")
        assert await tenant.served("c", apart) == "192.0.2.10"
        await client.patch(older, {"spec": {"addresses": ["192.0.2.100"]}})
        await tenant.address_of(claim)
        await condition(client, younger, "Ready", "Ready")


async def test_a_malformed_pool_names_its_field_and_stops_no_other(client, tenant):
    bad, _ = await tenant.pool({**RANGE, "gateway": "192.0.2"}, name="bad"), await tenant.pool()
    async with tenant.running():
        assert "spec.gateway" in (await condition(client, bad, "Ready", "InvalidSpec")).message
        assert (
            "spec.gateway" in (await condition(client, await tenant.claim("a", bad), "Ready", "PoolNotReady")).message
        )
        assert await tenant.served("b") == "192.0.2.10"


async def test_a_claim_is_served_when_its_pool_appears(client, tenant):
    async with tenant.running():
        await condition(client, claim := await tenant.claim("a"), "Ready", "PoolNotReady")
        await tenant.pool()
        await tenant.address_of(claim)


async def test_other_providers_claims_and_filtered_ones_are_left_untouched(client, tenant):
    spec = {"poolRef": {"apiGroup": "example.com", "kind": "InClusterIPPool", "name": "pool"}, "clusterName": "one"}
    ours = {"labels": {WATCH_FILTER: "x"}}
    async with tenant.running(watch_filter="x") as part:
        foreign = await client.create(build(IPAddressClaim, tenant.namespace, "foreign", metadata=ours, spec=spec))
        filtered, wanted = (
            await tenant.claim("filtered", cluster="one"),
            await tenant.claim("wanted", cluster="one", **ours),
        )
        await tenant.cluster("one"), await tenant.pool()  # Neither has the label, and each must wake the claim.
        await tenant.address_of(wanted)
        await settled(part)
    assert [await tenant.get("foreign"), await tenant.get("filtered")] == [foreign, filtered]


async def test_a_namesake_from_another_pool_is_neither_rewritten_nor_deleted(client, tenant):
    await tenant.pool()
    namesake = await tenant.restored("a", "10.0.0.1", await tenant.pool(ONE, name="other"))
    async with tenant.running():
        await condition(client, await tenant.claim("a"), "Ready", "AllocationFailed")
        await tenant.release("a")
    assert await tenant.get("a", IPAddress) == namesake


async def test_another_finalizer_on_a_claim_does_not_bring_ours_back(client, tenant, proxy, proxied):
    await tenant.pool()
    async with tenant.running(proxied) as part:
        await tenant.address_of(claim := await tenant.claim("a", finalizers=["example.com/other"]))
        await client.delete(claim)
        await once(client, claim, lambda found: found.metadata.finalizers == ("example.com/other",))
        await settled(part)
    assert await tenant.addresses() == {}
    assert len(proxy.writes_to("/ipaddressclaims/a")) == 3


async def test_an_address_deleted_under_a_live_claim_stays_in_use(client, tenant):
    await tenant.pool()
    async with tenant.running() as part:
        await client.delete(await tenant.address_of(await tenant.claim("a")))
        await settled(part)
        assert await tenant.served("b") == "192.0.2.11"
        await tenant.release("a")
    assert set(await tenant.addresses()) == {"b"}


async def test_an_address_is_freed_when_its_claim_goes_without_our_finalizer(client, tenant):
    await tenant.pool()
    async with tenant.running():
        address = await tenant.address_of(claim := await tenant.claim("a"))
    await client.patch(claim, {"metadata": {"finalizers": None}})
    await client.delete(claim)
    await client.delete(address)  # As the garbage collector does.
    async with tenant.running():
        await gone(client, address)
