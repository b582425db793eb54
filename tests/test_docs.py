"""The manual's links, generated pages and examples. The quickstarts and the demo have tests of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from docs import generate
from tests.support.objects import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def test_the_generated_pages_are_up_to_date():
    assert {name: (ROOT / "docs" / name).read_text() for name in generate.files()} == generate.files(), (
        "run scripts/generate"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)\s]+)\)", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (file, anchor)


def test_the_example_of_check_prints_what_the_page_shows():
    text = (ROOT / "docs/troubleshooting.md").read_text()
    command, shown = re.search(r"^\$ (.*jackstay check.*)\n((?s:.*?))```", text, re.MULTILINE).groups()
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert (
        subprocess.run(["sh"], input=command, cwd=ROOT, env=environment, capture_output=True, text=True).stdout == shown
    )
