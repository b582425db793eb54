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
        (doomed,) = set(map(office.holder, addresses))

        def outage(address):
            office.await_served([address])
            return time.perf_counter() - began

        began = time.perf_counter()
        lab.node(doomed).stop("init")
        with ThreadPoolExecutor() as threads:
            names = ("the Service by IPv4", "the Service by IPv6", "the Gateway by IPv4", "the Gateway by IPv6")
            for name, seconds in zip(names, threads.map(outage, addresses), strict=True):
                report(f"served again: {name}", seconds, "s", at_most=10)


if __name__ == "__main__":
    main(benchmark())
