"""`jackstay manager` and `jackstay agent`.

A part's module here has `manager_flags(flags)` and `async wire_manager(part, args)` if it has cluster-wide
controllers, and `agent_flags` and `wire_agent` if it has per-node ones.
"""

import argparse
import os
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from jackstay.cli.flags import endpoint
from jackstay.cli.node import node_flags

if TYPE_CHECKING:
    from jackstay.cli.flags import Commands

ROLES = {
    "manager": ("ipam", "gateway", "mesh", "peerpods"),
    "agent": ("hotplug", "gateway"),
}


def register(commands: "Commands") -> None:
    _register(commands, "manager", "run the cluster-wide controllers")
    agent = _register(commands, "agent", "run the controllers of one node")
    agent.add_argument(
        "--node-name",
        default=os.environ.get("NODE_NAME"),
        required=not os.environ.get("NODE_NAME"),
        help="the node that this is (default: $NODE_NAME)",
    )
    node_flags(agent.add_argument_group("the node"))


def _register(commands: "Commands", role: str, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(role, help=summary, description=f"{summary.capitalize()}.")
    parser.set_defaults(run=partial(_run, role))
    parser.add_argument(
        "--only",
        type=partial(_parts, role),
        default=ROLES[role],
        metavar="PART,...",
        help=f"the parts to run (default: {','.join(ROLES[role])})",
    )
    parser.add_argument("--kubeconfig", help="default: $KUBECONFIG, the pod's account, or ~/.kube/config")
    parser.add_argument("--context", help="the kubeconfig context to use")
    parser.add_argument("--log-level", choices=("debug", "info", "warning", "error"), default="info")
    parser.add_argument(
        "--health-probe-bind-address",
        type=endpoint,
        default=":8081",
        metavar="HOST:PORT",
        help="where to serve /healthz and /readyz; 0 for nowhere (default: %(default)s)",
    )
    for part in ROLES[role]:
        getattr(import_module(f"jackstay.cli.{part}"), f"{role}_flags")(parser.add_argument_group(part))
    return parser


def _parts(role: str, text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in ROLES[role]]:
        raise argparse.ArgumentTypeError(f"the {role} has no part {unknown[0]!r}; it has {', '.join(ROLES[role])}")
    return names


def _run(role: str, args: argparse.Namespace) -> int:
    from jackstay.cli.process import run

    return run({part: getattr(import_module(f"jackstay.cli.{part}"), f"wire_{role}") for part in args.only}, args)
