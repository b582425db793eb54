"""The flags that the node agents share: where the node keeps its runtime, its plugins and our state."""

import argparse
from pathlib import Path

from jackstay.cli.flags import Flags


def node_flags(flags: Flags) -> None:
    flags.add_argument(
        "--host-root",
        type=_directory,
        default="/",
        metavar="DIR",
        help="where the node's root is mounted; the paths below are the node's own (default: %(default)s)",
    )
    flags.add_argument(
        "--cri-socket",
        type=_absolute,
        default="/run/containerd/containerd.sock",
        metavar="PATH",
        help="the container runtime's socket (default: %(default)s)",
    )
    flags.add_argument(
        "--cni-bin-dir",
        type=_search_path,
        default="/opt/cni/bin",
        metavar="DIR[:DIR...]",
        help="where to look for CNI plugins (default: %(default)s)",
    )
    flags.add_argument(
        "--state-dir",
        type=_absolute,
        default="/var/lib/jackstay",
        metavar="DIR",
        help="where to keep what must outlive the agent and a reboot (default: %(default)s)",
    )


def _absolute(text: str) -> Path:
    if not text.startswith("/"):
        raise argparse.ArgumentTypeError(f"{text!r} is not an absolute path")
    return Path(text)


def _directory(text: str) -> Path:
    if not (path := _absolute(text)).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a directory")
    return path


def _search_path(text: str) -> tuple[str, ...]:
    return tuple(str(_absolute(directory)) for directory in text.split(":"))
