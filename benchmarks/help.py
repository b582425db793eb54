"""How soon `--help` answers."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measure import main, report

JACKSTAY = Path(sys.executable).with_name("jackstay")


def milliseconds(*argv):
    def once():
        began = time.perf_counter()
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    return 1000 * statistics.median(once() for _ in range(11))


async def benchmark():
    report("a Python that does nothing", milliseconds(sys.executable, "-c", ""), "ms")
    for words in ([], ["status"], ["explain"], ["check"]):
        report(" ".join(["jackstay", *words, "--help"]), milliseconds(JACKSTAY, *words, "--help"), "ms", at_most=300)


if __name__ == "__main__":
    main(benchmark())
