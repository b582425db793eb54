"""Seeded random work on all five parts while things are killed and cut, and then the invariants. It needs root."""

import argparse
import asyncio
import signal
import sys
import time

from jackstay.lab import Lab, LabError
from soak.run import soak
from soak.world import World


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the work and the faults, though not how they meet")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--keep", action="store_true", help="if it fails, keep the lab up until Ctrl-C")
    args = parser.parse_args()

    def say(news):
        print(f"{time.strftime('%T')} {news}", flush=True)

    with Lab.temporary() as lab:
        try:
            injected = asyncio.run(soak(World(lab), args.seed, args.minutes * 60, say=say))
        except (AssertionError, LabError) as error:
            say(f"FAILED with the seed {args.seed}: {error}")
            if args.keep:
                say(f"KUBECONFIG={lab.kubeconfig}")
                signal.pause()
            return 1
    say(f"passed with the seed {args.seed} and {injected.total()} faults: {dict(injected)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
