import pytest

from jackstay.kube import Key
from jackstay.kube.core import ConfigMap, Node, Pod, Secret
from jackstay.lab import running, until
from jackstay.peerpods import PeerPodConfig
from jackstay.peerpods.capacity import offered_by
from tests.support.nodes import restart_kubelet_zeroing_resources
from tests.support.objects import build, condition, create_pod, once

N1, N2 = build(Node, "", "n1"), build(Node, "", "n2")


@pytest.fixture
async def config(admin, namespace):
    await admin.create(Secret.named(Key(namespace, "peer-pods-secret")))
    await admin.create(build(ConfigMap, namespace, "peer-pods-cm", data={"CLOUD_PROVIDER": "aws"}))
    await admin.patch(N1, {"metadata": {"labels": {"peers": namespace}}})
    config = await admin.create(
        build(PeerPodConfig, namespace, "cloud", spec={"limit": "2", "nodeSelector": {"peers": namespace}})
    )
    await condition(admin, config, "Ready", "Ready")
    yield config
    await admin.delete(config)
    await offers(admin, None, None)


async def offers(admin, *limits):
    for node, limit in zip((N1, N2), limits, strict=True):
        await once(admin, node, lambda found, limit=limit: offered_by(found) == limit, timeout=60)


async def test_capacity_follows_labels_and_limits_without_a_restart(admin, config):
    (adaptor,) = await admin.list(Pod, namespace=config.namespace)
    await offers(admin, 2, None)
    await admin.patch(N2, {"metadata": {"labels": {"peers": config.namespace}}})
    await admin.patch(config, {"spec": {"limit": "1000"}})
    await offers(admin, 1000, 1000)
    status = (await once(admin, config, lambda found: found.status.capacity == 2000)).status
    assert (status.nodes, status.setup_completed) == (2, True)
    await admin.patch(N2, {"metadata": {"labels": {"peers": None}}})
    await offers(admin, 1000, None)
    assert (await admin.get(Pod, adaptor.key)).metadata.uid == adaptor.metadata.uid


async def test_what_a_restarted_kubelet_zeroes_is_put_back(lab, admin, config):
    seen = []
    async with running(
        admin,
        lambda part: part.cluster.cache(Node).listen(lambda _, new: new.name == "n1" and seen.append(offered_by(new))),
    ):
        restart_kubelet_zeroing_resources(lab, "n1")
        await until(lambda: 0 in seen and seen[-1] == 2, timeout=60)


@pytest.mark.changes_roles
async def test_with_the_webhook_the_scheduler_places_two_peer_pods_and_holds_the_third(lab, admin, config):
    lab.release.install({"peerpods": {"webhook": True, "runtimeClass": {"create": True, "handler": "runc"}}})
    try:
        await once(admin, N1, lambda node: node.status.allocatable.get("kata.peerpods.io/vm") == "2", timeout=60)
        container = {"name": "main", "image": "lab.local/busybox:1", "resources": {"requests": {"cpu": "64"}}}
        pods = [
            await create_pod(admin, config.namespace, name, runtimeClassName="kata-remote", containers=[container])
            for name in "abc"
        ]
        assert pods[0].metadata.annotations["io.katacontainers.config.hypervisor.default_vcpus"] == "64"
        for pod in pods[:2]:
            await once(admin, pod, lambda found: found.spec.node_name == "n1")
        await once(
            admin,
            pods[2],
            lambda found: [(each.type, each.status) for each in found.status.conditions] == [("PodScheduled", "False")],
        )
    finally:
        lab.release.install()
