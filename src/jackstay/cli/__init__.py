"""The `jackstay` command. It parses flags and wires parts together; the parts are imported only when they run."""

import argparse
import sys
from collections.abc import Sequence

from jackstay.cli import controllers, gateway, hotplug, ipam, lab, mesh, peerpods

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    # Commands of their own: under `hotplug`, argparse would take their -n for the start of one of its flags.
    if argv[:2] in (["hotplug", "attach"], ["hotplug", "detach"]):
        argv[:2] = [" ".join(argv[:2])]
    args = build_parser().parse_args(argv, argparse.Namespace(argv=argv))
    try:
        return int(args.run(args))
    except KeyboardInterrupt:
        return 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jackstay", description="The plumbing that a self-hosted Kubernetes cluster lacks."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (controllers, ipam, hotplug, gateway, mesh, peerpods, lab):
        module.register(commands)
    return parser
