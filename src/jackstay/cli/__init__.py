"""The `jackstay` command. It parses flags and wires parts together; the parts are imported only when they run."""

import argparse
from collections.abc import Sequence

from jackstay.cli import controllers, lab

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="jackstay", description="The plumbing that a self-hosted Kubernetes cluster lacks."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    controllers.register(commands)
    lab.register(commands)
    args = parser.parse_args(argv)
    try:
        return int(args.run(args))
    except KeyboardInterrupt:
        return 130
