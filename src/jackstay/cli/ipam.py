"""The flags of the address pools."""

import argparse
from typing import TYPE_CHECKING

from jackstay.cli.flags import Flags

if TYPE_CHECKING:
    from jackstay.kube import Part


def manager_flags(flags: Flags) -> None:
    flags.add_argument("--ipam-workers", type=int, default=32, metavar="N", help="claims to serve side by side")


async def wire_manager(part: "Part", args: argparse.Namespace) -> None:
    from jackstay import ipam

    await ipam.setup(part, ipam.Settings(workers=args.ipam_workers))
