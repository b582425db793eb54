"""Short ways to make objects, and to wait for what becomes of them."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import msgspec

from jackstay.kube import Api, Key, Resource, find_condition
from jackstay.kube.core import Event, Pod, WholePod
from jackstay.lab import until
from jackstay.lab.images import BUSYBOX

ROOT = Path(__file__).parents[2]
UPSTREAM = Path(os.environ.get("JACKSTAY_UPSTREAM") or ROOT.parent / "shared/upstream")


def build(kind, namespace, name, *, metadata=None, **fields):
    """Return an object from fields as they are written in a manifest."""
    metadata = {"namespace": namespace if kind.api.namespaced else "", "name": name, **(metadata or {})}
    return msgspec.convert({"metadata": metadata, **fields}, kind)


async def once(client, subject, test, what="", timeout=20):
    """Return the object as soon as it passes the test."""

    async def check():
        found = await client.get(type(subject), subject.key)
        assert found, "it does not exist"
        assert test(found), f"it is {found}"
        return found

    return await until(check, what or f"{subject.api.kind} {subject.key}", timeout=timeout)


async def condition(client, subject, aspect, reason):
    """Return the condition as soon as it has this reason, for the object's current generation."""

    def has_it(found):
        current = find_condition(found.status.conditions, aspect)
        return current and (current.reason, current.observed_generation) == (reason, found.metadata.generation)

    return find_condition((await once(client, subject, has_it, f"{aspect}/{reason}")).status.conditions, aspect)


async def gone(client, subject, timeout=20):
    async def check():
        return await client.get(type(subject), subject.key) is None

    await until(check, f"{subject.api.kind} {subject.key} to go", timeout=timeout)


async def event(client, subject, reason):
    async def check():
        fields = f"involvedObject.name={subject.name},reason={reason}"
        return await client.list(Event, namespace=subject.namespace or "default", fields=fields)

    return (await until(check, f"the event {reason}"))[-1]


async def settled(part):
    """Wait until the part has seen all that is stored, and its controllers have nothing left to do."""
    for informer in part.cluster.informers:
        await informer.refresh()
    await until(lambda: all(controller.idle for controller in part.controllers), "the controllers to be idle")


@contextmanager
def no_garbage_collection(lab):
    """As when the collector has missed a deletion."""
    collector = lab.host.process("kube-controller-manager")
    os.kill(collector.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(collector.pid, signal.SIGCONT)


class _Account(Resource):
    api = Api("v1", "ServiceAccount", "serviceaccounts")


async def create_pod(client, namespace, name, *, metadata=None, **spec):
    await until(lambda: client.get(_Account, Key(namespace, "default")), "the namespace's account")
    spec = {"containers": [{"name": "main", "image": BUSYBOX}], "terminationGracePeriodSeconds": 1, **spec}
    return await client.get(
        Pod, (await client.create(build(WholePod, namespace, name, metadata=metadata, spec=spec))).key
    )
