"""One run."""

import asyncio
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from random import Random

import grpc

from jackstay.kube import Client, KubeError
from jackstay.lab import LabError, until
from soak import faults, invariants
from soak.vitals import Vitals
from soak.work import Work
from soak.world import NAMESPACE, TENANT, World

_STEPS_A_SECOND = 4
# For the rest, our processes are spared, so that their memory can be seen.
_KILLING = 0.6


async def soak(world: World, seed: int, seconds: float, *, pause: float = 12, say=print) -> Counter:
    """Return how often each fault was injected. Raise AssertionError or LabError if an invariant fails."""
    lab, began, vitals = world.lab, time.monotonic(), Vitals(world)
    mesh = lab.get("service/amesh-controller", namespace="jackstay-system")["spec"]["clusterIP"]

    def progress():
        return (time.monotonic() - began) / seconds

    async with Client.connect(lab.kubeconfig) as client:
        with lab.forward(mesh, 15810) as port:
            steps, injected = await asyncio.gather(
                _work(Work(world, client, port, Random(f"work {seed}")), client, progress),
                asyncio.to_thread(_inject, world, Random(f"faults {seed}"), progress, pause, vitals, say),
            )
            say(f"{steps} steps of work and {injected.total()} faults")
            if not world.home.process("expose"):  # It gives up if the gateway is away as it starts.
                world.home.start("expose")
            for check in (
                partial(invariants.status_knows_no_problem_but_a_full_pool, client),
                partial(invariants.pools_are_as_their_status_says, client),
                partial(invariants.pods_have_what_they_ask_for_and_what_their_status_says, world, client),
                partial(invariants.gateways_serve_what_their_status_says, world, client),
                partial(invariants.a_stream_brings_the_configs, client, port),
                partial(invariants.nodes_offer_what_the_config_says, client),
                partial(invariants.no_address_is_held_twice, client),
            ):
                await _await(check, say)
        world.home.stop("expose", signal.SIGKILL)
        lab.kubectl("delete", "namespaces", "--wait=false", NAMESPACE, TENANT)
        await _await(partial(invariants.nothing_is_left, world, client), say)
    vitals.read_logs()
    vitals.judge(say)
    return injected


async def _work(work, client, progress):
    steps = 0
    while progress() < 1:
        with suppress(KubeError, TimeoutError):  # As a user's would, it fails during some faults.
            async with asyncio.timeout(5):
                await work.step()
                if (steps := steps + 1) % _STEPS_A_SECOND == 0:
                    await invariants.no_address_is_held_twice(client)
        await asyncio.sleep(1 / _STEPS_A_SECOND)
    return steps


def _inject(world, chance, progress, pause, vitals, say):
    injected, deck, sparing = Counter(), [], False
    while progress() < 1:
        if not sparing and (sparing := progress() > _KILLING):
            world.lab.release.await_ready()
        # From a shuffled deck, so that a short run has many kinds too.
        deck = deck or chance.sample(kinds := faults.OF_OURS * 2 + faults.OF_OTHERS, len(kinds))
        if (fault := deck.pop()) in faults.OF_OURS and sparing:
            continue
        try:
            fault(world, Random(chance.random()))
            injected[fault.__name__] += 1
            say(fault.__name__.replace("_", " "))
        except (LabError, IndexError) as error:  # An earlier fault has left it nothing to hit.
            say(f"not counted: {fault.__name__}: {error}")
        time.sleep(chance.uniform(0, 2 * pause))
        vitals.read_logs()
        if sparing:
            vitals.weigh()
    return injected


async def _await(check, say):
    async def holds():
        try:
            await check()
        except (KubeError, ValueError, grpc.RpcError) as error:
            raise AssertionError(error) from error
        return True

    name = check.func.__name__.replace("_", " ")
    await until(holds, f"this to hold: {name}", timeout=180)
    say(f"holds: {name}")
