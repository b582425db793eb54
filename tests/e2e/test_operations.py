"""Restarts, upgrades and removal of the chart, with every example in place."""

import re

import pytest

from jackstay.lab import wait_for
from tests.support.audit import writes

KINDS = "inclusterippools,ipaddressclaims,ipaddresses.ipam.cluster.x-k8s.io,nad,gwproxies,gwroutes,ampc,peerpodconfigs"


def state(lab):
    """Return what must not change: objects with their specs, pods with their containers, and links."""
    found = {}
    for namespace in ("default", "epic-shop"):
        for each in lab.get(f"{KINDS},pods", namespace=namespace)["items"]:
            containers = [status["containerID"] for status in each.get("status", {}).get("containerStatuses", ())]
            found[each["metadata"]["uid"]] = each["spec"], containers
    links = re.findall(r"^\d+: .*|inet \S+|ether \S+", lab.in_pod("default", "left", "ip", "address"), re.MULTILINE)
    return found, links


def storefront(lab):
    return lab.run("timeout", "3", "busybox", "wget", "-q", "-O", "-", "http://192.0.2.10/")


def await_renewals(lab, rounds):
    """Wait until each of the five parts has written its lease so many times more."""
    since = len(lab.audit())

    def renewed():
        leases = [write for write in writes(lab.audit()[since:]) if " leases " in write]
        return len(set(leases)) == 5 and min(map(leases.count, leases)) >= rounds

    wait_for(renewed, "the leases to be renewed")


def test_killing_the_manager_and_the_agents_changes_nothing_and_an_idle_cluster_sees_no_writes(lab, examples):
    await_renewals(lab, 2)
    before, since = state(lab), len(lab.audit())
    lab.release.kill("agent")
    lab.release.kill("manager")
    await_renewals(lab, 3)
    assert state(lab) == before
    assert storefront(lab)
    # Other tests' namespaces may still be on their way out.
    assert [write for write in writes(lab.audit()[since:]) if " leases " not in write and " test-" not in write] == []


def test_the_manager_runs_without_privileges(lab):
    (pod,) = lab.release.pods("manager")
    status, mounts = (
        lab.in_pod("jackstay-system", pod["metadata"]["name"], "cat", f"/proc/1/{name}")
        for name in ("status", "mounts")
    )
    assert "Uid:\t65532" in status
    assert "CapBnd:\t0000000000000000" in status
    assert re.search(r"^\S+ / \S+ ro,", mounts, re.MULTILINE)


@pytest.mark.changes_roles
def test_an_upgrade_to_two_replicas_and_an_uninstall_lose_nothing(lab, examples):
    before = state(lab)
    lab.release.install({"manager": {"replicas": 2}, "logLevel": "debug"})
    assert len(lab.release.pods("manager")) == 2
    assert lab.get("inclusterippools.v1alpha1.ipam.cluster.x-k8s.io/machines")["spec"]["prefix"] == 24
    assert state(lab) == before
    assert storefront(lab)
    try:
        lab.release.uninstall()
        assert state(lab) == before
        assert [lab.run("ip", "route", "show", "proto", "74", node=node) for node in ("n1", "n2")] == ["", ""]
    finally:
        lab.release.install()
    assert state(lab) == before
    wait_for(lambda: storefront(lab))
