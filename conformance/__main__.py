"""Runs Gateway API's conformance suite, unmodified, against a new lab. It needs root."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path

from conformance import exam, suite
from jackstay.lab import Lab, LabError


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/conformance", description=__doc__)
    parser.add_argument("--remote", action="store_true", help="from a second cluster behind a NAT, through the tunnel")
    parser.add_argument("--core", action="store_true", help="leave out the extended tests")
    parser.add_argument("--profile", action="append", choices=exam.PROFILES, help="may be repeated (default: all)")
    parser.add_argument("--output", type=Path, default="dist/conformance", help="for the log and the report")
    parser.add_argument("flags", nargs="*", metavar="FLAG", help="for the suite, after --, such as -run-test=NAME")
    args = parser.parse_args()
    try:
        suite.built()
        with ExitStack() as labs:
            lab = gateway = labs.enter_context(Lab.temporary())
            gateway.release.install(parts=["gateway"])
            if args.remote:
                exam.behind_nat(lab := labs.enter_context(Lab.temporary()), gateway)
            else:
                exam.at_home(lab)
            print(f"The suite is running. Its log is {args.output}/suite.log", flush=True)
            outcome = exam.sit(
                lab, args.output.resolve(), args.profile or exam.PROFILES, core=args.core, flags=args.flags
            )
    except LabError as error:
        print(f"scripts/conformance: {error}", file=sys.stderr)
        return 1
    print(f"{len(outcome.passed)} tests passed and {len(outcome.failed)} failed.", *outcome.failed, sep="\n  ")
    print(f"The report is {args.output}/report.yaml" if outcome.complete else "There is no report; see the log.")
    return not outcome.complete


if __name__ == "__main__":
    sys.exit(main())
