"""Address pools: a claim gets an address, and the pool counts it."""

from demo.stage import say
from jackstay.lab import Lab, wait_for

TRY_NEXT = "kubectl get inclusterippools,ipaddresses.ipam.cluster.x-k8s.io"


def show(lab: Lab) -> None:
    name = wait_for(lambda: lab.get("ipaddressclaim/worker-0")["status"]["addressRef"]["name"], "the claim's address")
    spec = lab.get(f"ipaddresses.ipam.cluster.x-k8s.io/{name}")["spec"]
    say(f"the claim worker-0 got {spec['address']}/{spec['prefix']}, with the gateway {spec['gateway']}")

    def counted() -> dict[str, int] | None:
        counts: dict[str, int] = lab.get("inclusterippool/machines")["status"]["ipAddresses"]
        return counts if counts["used"] else None

    counts = wait_for(counted, "the pool's counts")
    say(f"the pool machines has {counts['used']} used and {counts['free']} free")
