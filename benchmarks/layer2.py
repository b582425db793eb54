"""How long a neighbour goes unserved when the node that answers for an address dies. Needs root."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.measure import main, report
from jackstay.lab import Lab
from tests.support.office import EXAMPLE, Office


async def benchmark():
    with Lab.temporary() as lab:
        office = Office(lab)
        lab.release.install(parts=["gateway"])
        lab.apply(EXAMPLE / "network.yaml", EXAMPLE / "web.yaml")
        office.await_standbys()
        office.await_served(addresses := office.addresses)
        doomed = office.holder(addresses[0])
        orphans = [each for each in addresses if office.holder(each) == doomed]  # Each has an election of its own.

        def outage(address):
            office.await_served([address])
            return time.perf_counter() - began

        began = time.perf_counter()
        lab.node(doomed).stop("init")
        with ThreadPoolExecutor() as threads:
            for address, seconds in zip(orphans, threads.map(outage, orphans), strict=True):
                report(f"{address} is served again", seconds, "s", at_most=10)


if __name__ == "__main__":
    main(benchmark())
