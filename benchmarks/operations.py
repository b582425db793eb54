"""Failover times, idle memory and repair after a kubelet restart, with the chart on the lab. Needs root."""

import asyncio
import itertools
import signal
import time

from benchmarks.measure import main, report, resident_mib
from demo.stage import EXAMPLES
from jackstay.ipam import IPAddressClaim
from jackstay.ipam.capi import ClaimSpec, PoolReference
from jackstay.kube import Client, Key
from jackstay.kube.core import Node
from jackstay.kube.election import Lease
from jackstay.lab import Lab, running, until, wait_for
from jackstay.lab.definitions import PARTS
from jackstay.lab.release import NAMESPACE
from jackstay.peerpods.capacity import offered_by
from tests.support.nodes import restart_kubelet_zeroing_resources

LEASE = Key(NAMESPACE, "7bb7acb4.ipam.cluster.x-k8s.io")
CLAIM = ClaimSpec(pool_ref=PoolReference(api_group="ipam.cluster.x-k8s.io", kind="InClusterIPPool", name="machines"))


async def steady_work(client):
    for number in itertools.count():
        claim = await client.create(IPAddressClaim.named(Key("default", f"steady-{number}"), spec=CLAIM))
        await asyncio.sleep(0.1)
        await client.delete(claim)


async def failover(lab, leases, how):
    def holder():
        return leases.get(LEASE).spec.holder_identity

    await asyncio.to_thread(lab.release.await_ready)
    old = await until(holder)
    (pod,) = [each for each in lab.release.pods("manager") if old.startswith(each["metadata"]["name"])]
    began = time.perf_counter()
    await asyncio.to_thread(lab.release.send, pod, how)
    await until(lambda: holder() not in ("", old), timeout=60)
    return time.perf_counter() - began


async def kubelet_repair(lab, nodes):
    offers = []
    nodes.listen(lambda _, node: node.name == "n2" and offers.append((offered_by(node), time.perf_counter())))
    await until(lambda: offers[-1][0] == 10, timeout=60)
    await asyncio.to_thread(restart_kubelet_zeroing_resources, lab, "n2")
    zeroed = await until(lambda: next((at for offer, at in offers if offer == 0), None), timeout=60)
    return await until(lambda: next((at for offer, at in offers if offer == 10 and at > zeroed), None)) - zeroed


def memory(lab, label, limit=None):
    pods = {pod["spec"]["containers"][0]["name"]: pod for pod in lab.release.pods()}
    for role, pod in sorted(pods.items()):
        status = lab.run("cat", f"/proc/{lab.release.pid(pod)}/status", node=pod["spec"]["nodeName"])
        report(f"resident memory, {label}: {role}", resident_mib(status), "MiB", at_most=limit)


async def benchmark():
    with Lab.temporary() as lab:
        lab.release.install({"manager": {"replicas": 2}})
        wait_for(lambda: lab.apply(*(EXAMPLES / f"{part}.yaml" for part in PARTS)) or True)

        def watch(part):
            return part.cluster.cache(Lease), part.cluster.cache(Node)

        async with Client.connect(lab.kubeconfig) as client, running(client, watch) as part:
            leases, nodes = watch(part)
            report("capacity put back after a kubelet restart", await kubelet_repair(lab, nodes), "s", at_most=5)
            memory(lab, "all parts")
            work = asyncio.create_task(steady_work(client))
            report("failover after SIGTERM", await failover(lab, leases, signal.SIGTERM), "s", at_most=3)
            report("failover after SIGKILL", await failover(lab, leases, signal.SIGKILL), "s", at_most=20)
            work.cancel()
        for name in PARTS:
            lab.release.install(parts=[name])
            memory(lab, f"{name} alone", 160 if name in ("gateway", "hotplug") else 128)


if __name__ == "__main__":
    main(benchmark())
