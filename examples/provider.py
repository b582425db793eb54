"""A second IPAM provider on Jackstay's claim loop. Its pool is a list of leases in a system that we do not own."""

import asyncio

from jackstay.ipam import ClaimHandler, IPAddress, IPAddressClaim, Provider, serve_claims
from jackstay.kube import Again, Api, Blocked, Client, Key, Manager, Model, Part, Resource


class Spec(Model):
    addresses: tuple[str, ...]
    prefix: int


class RegistryPool(Resource):
    api = Api("ipam.example.com/v1", "RegistryPool", "registrypools")

    spec: Spec


class Registry(Provider):
    pool_kinds = (RegistryPool,)

    def __init__(self, part: Part) -> None:
        self.pools = part.cluster.cache(RegistryPool)
        self.leases: dict[Key, str] = {}
        """Stands for the other system's database. A real provider would call its API."""

    def handler(self, claim: IPAddressClaim) -> ClaimHandler:
        return Handler(claim, self)


class Handler(ClaimHandler):
    pool: RegistryPool | None = None

    def __init__(self, claim: IPAddressClaim, registry: Registry) -> None:
        super().__init__(claim)
        self.registry = registry

    async def fetch_pool(self) -> RegistryPool | None:
        self.pool = self.registry.pools.get(Key(self.claim.namespace, self.claim.spec.pool_ref.name))
        return self.pool

    async def ensure_address(self, address: IPAddress) -> IPAddress | Again:
        assert self.pool
        leases = self.registry.leases
        free = (each for each in self.pool.spec.addresses if each not in leases.values())
        if not (chosen := address.spec.address or leases.get(self.claim.key) or next(free, None)):
            raise Blocked("the registry has no address left", reason="PoolExhausted")
        leases[self.claim.key] = chosen
        return address if address.spec.address else address.filled(chosen, self.pool.spec.prefix)

    async def release_address(self) -> Again | None:
        self.registry.leases.pop(self.claim.key, None)
        return None


async def main() -> None:
    async with Client.connect() as client:
        part = (manager := Manager(client)).part("registry")
        await serve_claims(part, Registry(part))
        await manager.run()


if __name__ == "__main__":
    asyncio.run(main())
