"""Runs the commands of a page of the manual, as they are written."""

import re

import yaml

from jackstay.lab import definitions, images
from jackstay.lab.node import nodes_of
from tests.support.objects import ROOT


def give_default_images(lab):
    """Let the lab's images answer to the names that the chart has by default."""
    chart, values = (yaml.safe_load((definitions.chart() / name).read_text()) for name in ("Chart.yaml", "values.yaml"))
    names = {
        images.JACKSTAY: f"library/{values['image']['repository']}:{chart['appVersion']}",
        images.ENVOY: values["gateway"]["envoyImage"],
    }
    for node in nodes_of(lab.site):
        for ours, default in names.items():
            node.host.run("ctr", "--namespace=k8s.io", "images", "tag", ours, f"docker.io/{default}")


class Page:
    def __init__(self, name, folder):
        blocks = re.findall(r"^```sh\n# (.*?)\n(.*?)^```", (ROOT / "docs" / name).read_text(), re.MULTILINE | re.DOTALL)
        self.waiting, self._folder = dict(blocks), folder
        for each in ("charts", "examples"):
            (folder / each).symlink_to(ROOT / each)

    def run(self, heading, host, *settings):
        """Run the block that begins with this comment, and return what it prints."""
        environment = (f"--chdir={self._folder}", f"HOME={self._folder}", *settings)
        return host.run("env", *environment, "sh", "-e", stdin=self.waiting.pop(heading), timeout=300)
