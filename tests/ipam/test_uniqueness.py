"""No address is ever held twice, whatever becomes of the leader, its watches and its creates."""

import asyncio
import json
import random
from collections import Counter
from contextlib import ExitStack

import pytest
from aiohttp import web

from jackstay.ipam import IPAddress
from jackstay.lab import running, until
from tests.support.objects import gone, once, settled
from tests.support.processes import started

TIMED_OUT = json.dumps({"kind": "Status", "code": 504, "reason": "Timeout", "message": "timed out"})


class Unreliable:
    """Answers some creates of an IPAddress with a timeout, and lets them land: at once, or late."""

    def __init__(self, chance, delay, seed=0):
        self.rng, self.chance, self.delay = random.Random(seed), chance, delay
        self.late = []

    async def __call__(self, request, _body, forward):
        if not (request.method == "POST" and request.path.endswith("/ipaddresses") and self.rng.random() < self.chance):
            return await forward()
        assert request.query["timeout"] == "4.0s"

        async def land(delay):
            await asyncio.sleep(delay)
            await forward()

        self.late.append(asyncio.create_task(land(self.delay(self.rng))))
        return web.Response(status=504, text=TIMED_OUT)


async def test_a_create_in_doubt_keeps_its_address_from_others_even_after_its_claim_is_deleted(
    client, tenant, proxy, proxied
):
    await tenant.pool({"addresses": ["192.0.2.10"], "prefix": 24})
    proxy.meddle = unreliable = Unreliable(1, lambda _: 1.5)
    async with tenant.running(proxied):
        doubted = await tenant.claim("doubted")
        await until(lambda: unreliable.late)
        await client.delete(doubted)
        proxy.meddle = None
        address = await tenant.address_of(await tenant.claim("next"))
        assert all(create.done() for create in unreliable.late)
        await gone(client, doubted)
    assert await tenant.addresses() == {"next": address.spec.address}


async def test_after_a_pause_addresses_that_the_watch_has_not_shown_are_not_given_again(client, tenant, proxy, proxied):
    await tenant.pool()
    cluster, claim = await tenant.cluster("one", paused=True), await tenant.claim("new", cluster="one")
    async with tenant.running(proxied) as part:
        await settled(part)
        proxy.watching.clear()
        await tenant.restored("moved", "192.0.2.10")
        await client.patch(cluster, {"spec": {"paused": False}})
        await next(each for each in part.cluster.informers if each.cache.kind.api.kind == "Cluster").refresh()
        assert (await tenant.address_of(claim)).spec.address == "192.0.2.11"


@pytest.mark.timeout(600)
async def test_1000_claims_fill_a_pool_of_1000_while_the_leader_is_killed_five_times(client, tenant, proxy, tmp_path):
    pool = await tenant.pool({"addresses": ["10.0.0.1-10.0.3.232"], "prefix": 22})
    proxy.watch_lag, proxy.meddle = (
        0.3,
        (unreliable := Unreliable(0.05, lambda rng: rng.choice([0, rng.uniform(0, 3)]))),
    )
    holders, doubled = Counter(), set()

    def audit(old, new):
        if old:
            holders[old.spec.address] -= 1
        if new:
            holders[new.spec.address] += 1
            doubled.update([new.spec.address] if holders[new.spec.address] > 1 else [])

    flags = (
        f"--kubeconfig={proxy.kubeconfig}",
        f"--ipam-namespace={tenant.namespace}",
        f"--lease-suffix=.{tenant.namespace}",
    )
    async with running(client, lambda part: part.cluster.cache(IPAddress, namespace=tenant.namespace).listen(audit)):
        with ExitStack() as stack:

            def replica():
                return stack.enter_context(started(tmp_path, "manager", "--only=ipam", "--leader-elect", *flags))

            replicas = [replica(), replica()]
            await until(lambda: any(each.is_leading() for each in replicas))
            turns = asyncio.Semaphore(50)

            async def claim(number):
                async with turns:
                    return await tenant.claim(f"c{number}")

            claims = asyncio.gather(*map(claim, range(1000)))
            for kill in range(1, 6):
                await until(lambda kill=kill: holders.total() >= 140 * kill, timeout=120)
                (leader,) = [each for each in replicas if each.is_leading()]
                leader.process.kill()
                assert holders.total() < 1000
                replicas = [*(each for each in replicas if each is not leader), replica()]
            await until(lambda: holders.total() == 1000, timeout=120)
            for each in await claims:
                await once(client, each, lambda found: found.served, timeout=60)
            await tenant.counts(pool, total=1000, used=1000, free=0)
            await asyncio.gather(*unreliable.late)
    assert len(unreliable.late) > 20
    assert doubled == set()
    assert len(set((await tenant.addresses()).values())) == 1000
