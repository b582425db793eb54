"""On a real API server with no kubelet, so no adaptor runs. tests/e2e has real nodes."""

import pytest

from jackstay import peerpods
from jackstay.kube import Key
from jackstay.kube.core import ConfigMap, DaemonSet, Node, Pod, Secret
from jackstay.kube.model import as_json
from jackstay.lab import running, until
from jackstay.peerpods import PeerPodConfig
from jackstay.peerpods.capacity import offered_by
from tests.support.objects import build, condition, event, no_garbage_collection, once, settled

NAME = "peerpodconfig-ctrl-caa-daemon"


class Bench:
    def __init__(self, client, namespace):
        self.client, self.namespace = client, namespace
        self.daemonset = build(DaemonSet, namespace, NAME)

    def running(self, client=None):
        return running(client or self.client, peerpods.setup)

    def config(self, name="one", **spec):
        return self.client.create(
            build(PeerPodConfig, self.namespace, name, spec={"nodeSelector": {"test": self.namespace}, **spec})
        )

    async def node(self, name, **labels):
        node = await self.client.create(
            build(Node, "", f"{self.namespace}-{name}", metadata={"labels": {"test": self.namespace, **labels}})
        )
        return await self.client.patch(node, {"spec": {"taints": None}})


@pytest.fixture
def bench(client, scratch):
    return Bench(client, scratch)


def as_the_original_makes_it(config):
    secret = {"optional": True, "defaultMode": 384}
    container = {
        "name": "caa-pod",
        "image": "quay.io/confidential-containers/cloud-api-adaptor",
        "imagePullPolicy": "Always",
        "command": ["/usr/local/bin/entrypoint.sh"],
        "envFrom": [{"secretRef": {"name": "peer-pods-secret"}}, {"configMapRef": {"name": "peer-pods-cm"}}],
        "securityContext": {"privileged": True, "runAsUser": 0},
        "volumeMounts": [
            {"name": "auth-json-volume", "mountPath": "/root/containers/", "readOnly": True},
            {"name": "ssh", "mountPath": "/root/.ssh", "readOnly": True},
            {"name": "pods-dir", "mountPath": "/run/peerpod"},
            {"name": "netns", "mountPath": "/run/netns", "mountPropagation": "HostToContainer"},
        ],
    }
    volumes = [
        {"name": "auth-json-volume", "secret": {"secretName": "auth-json-secret", **secret}},
        {"name": "ssh", "secret": {"secretName": "ssh-key-secret", **secret}},
        {"name": "pods-dir", "hostPath": {"path": "/run/peerpod"}},
        {"name": "netns", "hostPath": {"path": "/run/netns"}},
    ]
    pod = {
        "serviceAccountName": "default",
        "hostNetwork": True,
        "nodeSelector": config.spec.node_selector,
        "containers": [container],
        "volumes": volumes,
    }
    spec = {
        "selector": {"matchLabels": {"name": NAME}},
        "template": {"metadata": {"labels": {"name": NAME}}, "spec": pod},
    }
    return build(
        DaemonSet, config.namespace, NAME, metadata={"ownerReferences": as_json([config.as_owner()])}, spec=spec
    )


async def test_the_originals_daemonset_is_adopted_without_a_write(client, bench, proxy, proxied):
    await client.create(as_the_original_makes_it(await bench.config()))
    async with bench.running(proxied) as part:
        await settled(part)
    assert proxy.writes_to(f"{bench.namespace}/daemonsets") == []


async def test_a_new_daemonset_is_the_originals_but_for_its_pull_policy(client, bench):
    async with bench.running():
        config = await bench.config()
        ours = await once(client, bench.daemonset, bool)
    theirs = as_the_original_makes_it(config)
    theirs.spec["template"]["spec"]["containers"][0]["imagePullPolicy"] = "IfNotPresent"
    assert (await client.create(theirs.replace(metadata=theirs.metadata.replace(name="theirs")))).spec == ours.spec
    assert ours.controller == config.as_owner()


async def test_an_edit_is_repaired_and_what_others_added_is_kept(client, bench):
    async with bench.running():
        await bench.config()
        first = await once(client, bench.daemonset, bool)
        template = {
            "metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}},
            "spec": {"hostNetwork": False, "nodeSelector": {"other": ""}, "tolerations": [{"operator": "Exists"}]},
        }
        await client.patch(first, {"spec": {"template": template}})
        template = (await once(client, first, lambda found: found.spec["template"]["spec"].get("hostNetwork"))).spec[
            "template"
        ]
        assert (template["spec"]["nodeSelector"], template["spec"]["tolerations"]) == (
            {"test": bench.namespace},
            [{"operator": "Exists"}],
        )
        assert template["metadata"]["annotations"] == {"kubectl.kubernetes.io/restartedAt": "now"}
        await client.delete(first)
        await once(client, first, lambda found: found.metadata.uid != first.metadata.uid)


async def test_the_provider_check_follows_the_secret_and_the_config_map(client, bench):
    async with bench.running():
        await condition(client, config := await bench.config(), "Configured", "SecretMissing")
        await client.create(Secret.named(Key(bench.namespace, "peer-pods-secret"), data={"CLOUD_PROVIDER": b"aws"}))
        await condition(client, config, "Configured", "ConfigMapMissing")
        values = await client.create(
            build(ConfigMap, bench.namespace, "peer-pods-cm", data={"CLOUD_PROVIDER": "azure"})
        )
        await condition(client, config, "Configured", "ProviderMismatch")
        await client.patch(values, {"data": None})
        await condition(client, config, "Configured", "Configured")
        assert (await client.get(DaemonSet, bench.daemonset.key)).metadata.generation == 1

        await client.patch(config, {"spec": {"rollOnConfigChange": True}})
        await once(client, bench.daemonset, lambda found: found.metadata.generation == 2)
        await client.patch(values, {"data": {"REGION": "north"}})
        await once(client, bench.daemonset, lambda found: found.metadata.generation == 3)


async def test_a_bad_limit_names_its_field_and_stops_no_other(client, bench):
    async with bench.running():
        bad = await bench.config("bad", limit="ten")
        assert (await condition(client, bad, "Ready", "InvalidSpec")).message == "spec.limit: 'ten' is not a number"
        await event(client, bad, "InvalidSpec")
        await condition(client, await bench.config("good"), "Ready", "NoNodes")


async def test_a_node_with_no_running_adaptor_gets_no_capacity(client, bench):
    node = await bench.node("a")
    async with bench.running() as part:
        assert node.name in (await condition(client, await bench.config(), "Ready", "AdaptorNotRunning")).message
        await settled(part)
    assert offered_by(await client.get(Node, node.key)) is None


async def test_the_younger_of_two_configs_is_told_and_keeps_off_the_shared_node(client, bench):
    shared, _ = await bench.node("a", shared="yes"), await bench.node("b")
    async with bench.running():
        older = await bench.config("a", nodeSelector={"test": bench.namespace, "shared": "yes"})
        await once(client, bench.daemonset, bool)
        younger = await bench.config("b")
        assert (
            f"{shared.name} ({older.key})" in (await condition(client, younger, "NodesExclusive", "NodesTaken")).message
        )

        async def pods_by_owner():
            owners = sorted(pod.controller.name for pod in await client.list(Pod, namespace=bench.namespace))
            return len(set(owners)) == 2 and owners

        assert len(await until(pods_by_owner)) == 2


async def test_a_config_that_is_made_again_takes_over_the_daemonset_that_was_not_collected(
    control_plane, client, bench
):
    async with bench.running():
        first = await bench.config()
        before = await once(client, bench.daemonset, bool)
        with no_garbage_collection(control_plane):
            await client.delete(first)
            second = await bench.config()
            after = await once(client, bench.daemonset, lambda found: found.controller == second.as_owner())
    assert (after.metadata.uid, after.metadata.owner_references) == (before.metadata.uid, (second.as_owner(),))
