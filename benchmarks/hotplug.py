"""From annotation written to status seen, beside the CNI plugins alone. Needs root."""

import argparse
import asyncio
import json
import secrets
import statistics
import sys
from contextlib import nullcontext
from pathlib import Path

from benchmarks.measure import Finish, each, main, report
from jackstay.kube import Client, Key
from jackstay.kube.core import Namespace, Pod
from jackstay.lab import Lab, running
from tests.support.hotplug import Bench, status_of

PODS, SINGLES, ROUNDS = 50, 15, 5


async def timed(bench, finish, pods, plugged):
    await asyncio.sleep(1.5)  # For the last round's echoes to die down, and a rate limiter to fill.
    start = each(lambda pod: bench.ask(pod, "red@net1" if plugged else ""), pods, at_once=PODS)
    return await finish.time((pod.key for pod in pods), lambda pod: bool(status_of(pod)) == plugged, start)


async def measure(bench, finish, name, pods, rounds, between=lambda: None):
    singles = [[await timed(bench, finish, [pod], plugged) for plugged in (True, False)] for pod in pods[:SINGLES]]
    bursts = []
    for _ in range(rounds):
        await asyncio.to_thread(between)
        bursts.append([await timed(bench, finish, pods, plugged) for plugged in (True, False)])
    (plug, unplug), (burst, unburst) = (
        [statistics.median(column) for column in zip(*rows, strict=True)] for rows in (singles, bursts)
    )
    report(f"{name}: plug one pod", plug * 1000, "ms")
    report(f"{name}: unplug one pod", unplug * 1000, "ms")
    report(f"{name}: plug {PODS} at once", burst, "s")
    report(f"{name}: unplug {PODS} at once", unburst, "s")
    return plug, unplug, burst


async def benchmark(other):
    with nullcontext(Lab.find()) if other else Lab.temporary() as lab:
        if not other:
            lab.release.install()
        async with Client.connect(lab.kubeconfig) as client:
            bench = Bench(
                lab, client, (await client.create(Namespace.named(Key("", f"bench-{secrets.token_hex(3)}")))).name
            )
            await bench.network("red", config := bench.macvlan("red"))
            nodes = ["n1", *([other] if other else [])]
            pods = {
                node: await asyncio.gather(*(bench.pod(f"{node}-{at}", node) for at in range(PODS))) for node in nodes
            }
            alone = []

            def plugins_alone():
                script = Path(__file__).with_name("cni_alone.py")
                alone.append(float(lab.run(sys.executable, "-I", script, json.dumps(config), str(PODS), node="n1")))

            def watch(part):
                return part.cluster.cache(Pod, namespace=bench.namespace)

            async with running(client, watch) as part:
                finish = Finish(watch(part))
                ours = await measure(bench, finish, "ours", pods["n1"], ROUNDS, plugins_alone)
                report(f"the plugins alone: {PODS} ADDs", floor := statistics.median(alone), "s")
                report(f"{PODS} at once, ours over the plugins alone", ours[2] / floor, at_most=3)
                if other:
                    theirs = await measure(bench, finish, "other", pods[other], 1)
                    report("plug one, ours over other", ours[0] / theirs[0], at_most=1)
                    report("unplug one, ours over other", ours[1] / theirs[1], at_most=1)
                    report(f"{PODS} at once, ours over other", ours[2] / theirs[2], at_most=0.1)
            await client.delete(Namespace.named(Key("", bench.namespace)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--other", metavar="NODE", help="also time the controller that runs on this node of the lab that is up"
    )
    main(benchmark(parser.parse_args().other))
