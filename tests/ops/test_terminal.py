import os
import subprocess
import sys
from pathlib import Path

import pytest

from jackstay.cli import build_parser
from jackstay.cli.completion import answer
from jackstay.ops.status.rows import Overview, Pool, Problem
from jackstay.ops.status.screen import lines_of


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["st"], ["status", ":4"]),
        (["gateway", "ex"], ["expose", ":4"]),
        (["hotplug", "at"], ["attach", ":4"]),
        (["hotplug", "attach", "--ip"], ["--ips", ":4"]),
        (["status", "--wa"], ["--watch", ":4"]),
        (["status", "-o", ""], ["text", "json", ":4"]),
        (["explain", "-n", "a", "http"], ["httproute/", ":6"]),
        (["check", ""], [":0"]),
    ],
)
def test_completion(words, expected):
    assert answer(build_parser(), words) == expected


def test_bash_completes_with_the_printed_script():
    script = (
        'source <(jackstay completion bash); COMP_WORDS=(jackstay expl) COMP_CWORD=1; _jackstay; echo "${COMPREPLY[@]}"'
    )
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.run(["bash"], input=script, env=environment, capture_output=True, text=True).stdout == "explain\n"


@pytest.mark.parametrize(("used", "total", "marks"), [(0, 9, 0), (1, 2**63, 1), (999, 1000, 19), (9, 9, 20), (0, 0, 0)])
def test_a_bar_is_empty_or_full_only_if_the_pool_is(used, total, marks):
    assert "".join(lines_of(Overview(pools=[Pool("", "p", "Pool", used, total)]), namespaces=True)).count("#") == marks


def test_colour_is_for_terminals_that_want_it_and_never_an_objects_to_choose(monkeypatch):
    def text():
        return "".join(lines_of(Overview(problems=[Problem("Pod", "a", "b", "\x1b[2J")]), namespaces=True))

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "")
    assert ("\x1b[31m" in text(), "\x1b[2J" in text()) == (True, False)
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in text()
