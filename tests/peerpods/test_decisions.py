import copy
from datetime import UTC, datetime

import pytest

from jackstay.kube import InvalidField
from jackstay.kube.core import Node, WholePod
from jackstay.peerpods import PeerPodConfig
from jackstay.peerpods.shares import GOVERNOR, limits, selector_of, share_out
from jackstay.peerpods.webhook import size_machine
from tests.support.objects import build

WORKER = {"node.kubernetes.io/worker": ""}
NODES = [
    build(Node, "", name, metadata={"labels": labels})
    for name, labels in {"a": WORKER, "b": {**WORKER, "big": "yes"}, "c": {}}.items()
]


def config(name="one", year=2020, **spec):
    return build(PeerPodConfig, "ns", name, metadata={"creationTimestamp": datetime(year, 1, 1, tzinfo=UTC)}, spec=spec)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, {"a": 1, "b": 1}),
        ({"nodeSelector": {}, "limit": "1k"}, {"a": 1000, "b": 1000, "c": 1000}),
        ({"labelSelector": {}, "limit": "10"}, {"a": 4, "b": 3, "c": 3}),
        ({"labelSelector": {}, "limit": "10", "limitScope": "Node"}, {"a": 10, "b": 10, "c": 10}),
        ({"limit": "3", "limitScope": "Cluster"}, {"a": 2, "b": 1}),
        ({"labelSelector": {"matchExpressions": [{"key": "big", "operator": "Exists"}]}}, {"b": 1}),
        ({"labelSelector": {"matchLabels": {"no": "node"}}}, {}),
        ({"limit": "2", "nodeLimits": [{"nodeSelector": {"big": "yes"}, "limit": "9"}]}, {"a": 2, "b": 9}),
    ],
)
def test_limits(spec, expected):
    assert {node: share.limit for node, share in share_out([config(**spec)], NODES).items()} == expected


def test_the_older_config_wins_a_node():
    shares = share_out([config("young", 2021, nodeSelector={}), config("old", nodeSelector={"big": "yes"})], NODES)
    assert {node: share.config.name for node, share in shares.items()} == {"a": "young", "b": "old", "c": "young"}


def test_a_config_that_turns_invalid_keeps_its_nodes_as_they_are():
    governed = build(Node, "", "d", metadata={"annotations": {GOVERNOR: "ns/one"}})
    assert share_out([config(limit="ten")], [*NODES, governed]) == {"d": (config().key, None)}


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        *(({"limit": text}, "spec.limit") for text in ("ten", "-1", "1.5", "500m", "1e30")),
        ({"nodeSelector": {"a b": ""}}, "spec.nodeSelector"),
        ({"nodeSelector": {}, "labelSelector": {}}, "spec.labelSelector"),
        ({"nodeLimits": [{"nodeSelector": {}, "limit": ""}]}, "spec.nodeLimits[0].limit"),
    ],
)
def test_a_bad_spec_names_its_field(spec, field):
    with pytest.raises(InvalidField) as caught:
        selector_of(config(**spec).spec), limits(config(**spec).spec, [])
    assert caught.value.field == field


def asking(requests, **more):
    return {"resources": {"requests": requests, **more}}


def mutated(pod):
    result = copy.deepcopy(pod.manifest())
    for operation in size_machine(pod, "kata-remote", "kata.peerpods.io/vm").operations:
        *path, last = operation["path"].split("/")[1:]
        parent = result
        for key in path:
            parent = parent[int(key) if key.isdigit() else key]
        parent[last] = operation["value"]
    return build(WholePod, "ns", "pod", metadata=result["metadata"], spec=result["spec"])


@pytest.mark.parametrize(
    ("spec", "sizes"),
    [
        (
            {"containers": [asking({"cpu": "500m", "memory": "256Mi"}), asking({"cpu": "700m", "memory": "100M"})]},
            {"vcpus": "2", "memory": "352"},
        ),
        ({"containers": [asking({"cpu": "1"}, limits={"cpu": "3"})]}, {"vcpus": "3"}),
        ({"containers": [asking({"cpu": "2"})], "initContainers": [asking({"cpu": "1"})]}, {"vcpus": "2"}),
        (
            {
                "containers": [asking({"cpu": "2"})],
                "initContainers": [{**asking({"cpu": "1"}), "restartPolicy": "Always"}],
            },
            {"vcpus": "3"},
        ),
        ({"containers": [asking({"nvidia.com/gpu": 1})]}, {"gpus": "1"}),
        ({"containers": [{}]}, {}),
    ],
)
def test_a_peer_pods_resources_become_its_machines_size(spec, sizes):
    pod = mutated(build(WholePod, "ns", "pod", spec={"runtimeClassName": "kata-remote", **spec}))
    assert pod.metadata.annotations == {
        f"io.katacontainers.config.hypervisor.default_{key}": size for key, size in sizes.items()
    }
    slot = {"kata.peerpods.io/vm": "1"}
    assert pod.spec["containers"][0]["resources"] == {"requests": slot, "limits": slot}
    assert mutated(pod) == pod


def test_other_resources_and_other_pods_are_left_alone():
    spec = {"containers": [{}, asking({"ephemeral-storage": "1Gi", "cpu": "1"})]}
    assert mutated(plain := build(WholePod, "ns", "pod", spec=spec)) == plain
    peer = mutated(build(WholePod, "ns", "pod", spec={**spec, "runtimeClassName": "kata-remote"}))
    assert peer.spec["containers"][1] == asking({"ephemeral-storage": "1Gi"})
