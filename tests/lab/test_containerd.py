from pathlib import Path

import pytest

from jackstay.lab import Lab, images, wait_for

STORE = "/var/lib/containerd"


@pytest.mark.cluster
@pytest.mark.timeout(600)
def test_a_node_that_drops_its_images_leaves_the_shared_layers_whole_and_can_be_given_ours_again(root_user):
    def ctr(*arguments):
        return lab.run("ctr", "--namespace=k8s.io", *arguments, node="n1")

    def linked():
        found = lab.run("find", STORE, "-maxdepth", "4", "-lname", "*/unpacked-*", "-printf", r"%l\n", node="n1")
        return [Path(line) for line in found.splitlines()]

    def contents(parts):
        return [file for part in parts for file in (part, *part.rglob("*")) if file.is_file()]

    with Lab.temporary(size=1) as lab:
        before = contents(shared := linked())
        assert any(file.name == "envoy" for file in before)
        ctr("images", "remove", "--sync", *ctr("images", "list", "--quiet").split())
        wait_for(lambda: not linked(), "containerd to collect the layers")
        assert contents(shared) == before

        lab.reload_image()
        assert "hotplug" in ctr("run", "--rm", images.JACKSTAY, "help", "jackstay", "--help")
