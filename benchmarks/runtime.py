"""CPU per reconciled object, and memory with many cached pods, beside kopf."""

import argparse
import asyncio

from benchmarks.measure import Finish, each, main, report, subject
from benchmarks.runtime_ours import Tally
from jackstay.kube import Client, Key, Metadata, crd
from jackstay.kube.core import WholePod
from jackstay.lab import Lab, running, wait_for

CONTROLLERS = {
    "ours": ("-m", "benchmarks.runtime_ours"),
    "kopf": ("-m", "kopf", "run", "--standalone", "--all-namespaces", "--quiet", "benchmarks/runtime_kopf.py"),
}
OBJECTS = 500


def pod(number):
    """About 5 kB as stored, like a Deployment's."""
    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    container = {
        "name": "main",
        "image": "registry.example.com/team/service:1.2.3",
        "env": [{"name": f"SETTING_{at}", "value": f"value-{at}"} for at in range(20)],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": probe,
        "livenessProbe": probe,
    }
    labels = {"app": f"service-{number % 100}", "team": "platform", "pod-template-hash": "5f9f5b5b84"}
    return WholePod(
        metadata=Metadata(namespace="default", name=f"pod-{number}", labels=labels), spec={"containers": [container]}
    )


async def measure(lab, client, finish, name, pods):
    def serve(keys):
        start = each(lambda key: client.create(Tally.named(key, spec={"any": 1})), keys, at_once=8)
        return finish.time(keys, lambda tally: tally.status.pods == pods, start)

    with subject(lab, *CONTROLLERS[name]) as controller:
        await serve([Key("default", f"{name}-first")])  # Neither reconciles before it has every pod.
        await asyncio.sleep(2)
        memory, before = controller.mib, controller.cpu
        await serve([Key("default", f"{name}-{number}") for number in range(OBJECTS)])
        await asyncio.sleep(2)  # For the events that its own writes cause.
        cpu = (controller.cpu - before) / OBJECTS * 1000
    lab.kubectl("delete", "--raw=/apis/example.com/v1/namespaces/default/tallies")
    report(f"{name}: CPU per reconciled object", cpu, "ms")
    report(f"{name}: resident memory with {pods} pods", memory, "MiB")
    return cpu, memory


async def benchmark(pods):
    with Lab.temporary(nodes=False) as lab:
        lab.install([crd(Tally)])
        wait_for(lambda: lab.get("serviceaccount/default"))
        lab.host.stop("kube-controller-manager")
        async with (
            Client.connect(lab.kubeconfig) as client,
            running(client, lambda part: part.cluster.cache(Tally)) as part,
        ):
            await each(lambda number: client.create(pod(number)), range(pods))
            finish = Finish(part.cluster.cache(Tally))
            ours, theirs = [await measure(lab, client, finish, name, pods) for name in CONTROLLERS]
    report("CPU, ours over kopf's", ours[0] / theirs[0], at_most=1 / 5)
    report("memory, ours over kopf's", ours[1] / theirs[1], at_most=1 / 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=5500, help="kopf had not finished 10,000 after nine minutes")
    main(benchmark(parser.parse_args().pods))
