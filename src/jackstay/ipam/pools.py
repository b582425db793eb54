"""Our own pools, as a provider: one ledger each, kept in step with the IPAddress objects."""

from collections.abc import Iterator
from datetime import UTC, datetime

from jackstay.ipam import capi
from jackstay.ipam.api import NETWORK, POOL_KINDS, InClusterIPPool, Pool
from jackstay.ipam.capi import AddressSpec, IPAddress, IPAddressClaim
from jackstay.ipam.claims import ClaimLoop, PoolId, Settings
from jackstay.ipam.layout import Layout, layout_of
from jackstay.ipam.ledger import Ledger
from jackstay.ipam.provider import ClaimHandler, Provider
from jackstay.kube import Again, Blocked, Cache, Key, Part, Resource


class InClusterPools(Provider):
    pool_kinds = POOL_KINDS

    def __init__(self, part: Part, versions: capi.Versions, settings: Settings) -> None:
        self.caches: dict[str, Cache[Pool]] = {
            kind.api.kind: part.cluster.cache(kind, namespace=settings.namespace) for kind in POOL_KINDS
        }
        self.ledgers: dict[PoolId, Ledger] = {}
        self._faults: dict[PoolId, str] = {}
        self._arrivals: dict[Key, tuple[datetime | None, int]] = {}
        self._asked: dict[Key, PoolId] = {}
        self.loop = loop = ClaimLoop(part, self, versions, settings)
        self._in_use = loop.addresses.index(lambda address: filter(None, [loop.pool_of(address)]))
        self._networks = [cache.index(_network_of) for cache in self.caches.values()]
        loop.addresses.listen(self._address_changed)
        loop.claims.listen(self._claim_changed)
        for cache in self.caches.values():
            cache.listen(self._pool_changed)
            loop.controller.watches(cache, self._claims_of_neighbours, on=lambda pool: (pool.spec, _network_of(pool)))
        part.before_leading(self._drop_reservations)

    def handler(self, claim: IPAddressClaim) -> ClaimHandler:
        return _Handler(claim, self)

    def withdraw(self, claim: Key) -> None:
        if (pool := self._asked.pop(claim, None)) and (ledger := self.ledgers.get(pool)):
            ledger.withdraw(claim)

    def get(self, pool: PoolId) -> Pool | None:
        return self.caches[pool.kind].get(pool.key)

    def in_use(self, pool: Resource) -> list[IPAddress]:
        return self._in_use[PoolId.of(pool)]

    def neighbours(self, pool: Pool) -> list[Pool]:
        """Return the other pools of the same network."""
        found = (other for network in _network_of(pool) for index in self._networks for other in index[network])
        return [other for other in found if PoolId.of(other) != PoolId.of(pool)]

    def clashes(self, pool: Pool, layout: Layout) -> Iterator[tuple[Pool, str]]:
        for other in self.neighbours(pool):
            if (ledger := self.ledgers.get(PoolId.of(other))) and (shared := layout.overlap(ledger.layout)):
                network = pool.metadata.annotations[NETWORK]
                yield other, f"{shared} overlaps the {PoolId.of(other)}, which is on the network {network!r} too"

    def require_usable(self, pool: Pool) -> Ledger:
        """Return the pool's ledger, or raise `Blocked` if it must hand out nothing."""
        if fault := self._faults.get(PoolId.of(pool)):
            raise Blocked(fault, reason="InvalidSpec")
        if pool.deleting:
            raise Blocked("it is being deleted, and waits for its addresses to be released", reason="Deleting")
        ledger = self.ledgers[PoolId.of(pool)]
        for other, clash in self.clashes(pool, ledger.layout):
            if _age(other) < _age(pool):
                raise Blocked(clash, reason="Overlap")
        return ledger

    def allocate(self, claim: IPAddressClaim, pool: Pool, blank: IPAddress) -> IPAddress | Again:
        name = PoolId.of(pool)
        try:
            ledger = self.require_usable(pool)
        except Blocked as blocked:
            self.loop.withdraw(claim.key)
            raise Blocked(f"the {name} hands out nothing: {blocked}", reason="PoolNotReady") from blocked
        self._asked[claim.key] = name
        arrival = self._arrivals.get(claim.key) or (claim.metadata.creation_timestamp, claim.revision)
        slot, layout = ledger.reserve(claim.key, arrival), ledger.layout
        if slot is None and (pin := layout.pin(claim.key)) is not None:
            problem = f"{layout.address(pin)} is set aside for this claim in the {name}, but another has it"
            raise Blocked(problem, reason="AllocationFailed")
        if slot is None:
            problem = f"the {name} has nothing free; widen it, or delete a claim that is no longer used"
            raise Blocked(problem, reason="PoolExhausted")
        if slot not in layout.slots:  # The pool has shrunk since the slot was reserved.
            return self.loop.withdraw(claim.key) or Again(0)
        return blank.filled(str(layout.address(slot)), layout.prefix, layout.gateway)

    async def _drop_reservations(self) -> None:
        """They are from an earlier turn as leader. What came of them is in the list that the loop has just made."""
        self._asked.clear()
        for name, ledger in self.ledgers.items():
            self.ledgers[name] = Ledger(ledger.layout, self._allocations(name), self.loop.controller.wake)

    def _allocations(self, pool: PoolId) -> list[AddressSpec]:
        return [address.spec for address in self._in_use[pool]]

    def _pool_changed(self, old: Pool | None, new: Pool | None) -> None:
        if old and new and old.spec == new.spec:
            return
        name = PoolId.of(new or old)  # type: ignore[arg-type]
        self._faults.pop(name, None)
        if new is None:
            self.ledgers.pop(name, None)
            return
        try:
            layout = layout_of(new.spec)
        except ExceptionGroup as faults:
            self._faults[name] = "; ".join(map(str, faults.exceptions))
            return
        if ledger := self.ledgers.get(name):
            ledger.lay_out(layout, self._allocations(name))
        else:
            self.ledgers[name] = Ledger(layout, self._allocations(name), self.loop.controller.wake)

    def _address_changed(self, old: IPAddress | None, new: IPAddress | None) -> None:
        if old and new and old.spec == new.spec:
            return
        # The new first, so that a slot that both have is never free in between.
        if new and (ledger := self._ledger_of(new)):
            ledger.add(new.key, new.spec)
            self._asked.pop(new.key, None)
        if old and (ledger := self._ledger_of(old)):
            ledger.remove(old.spec)

    def _ledger_of(self, address: IPAddress) -> Ledger | None:
        return self.ledgers.get(pool) if (pool := self.loop.pool_of(address)) else None

    def _claim_changed(self, old: IPAddressClaim | None, new: IPAddressClaim | None) -> None:
        """Note the order of arrival, which timestamps give only to the second."""
        if new and not new.served:
            self._arrivals.setdefault(new.key, (new.metadata.creation_timestamp, new.revision))
        elif claim := new or old:
            self._arrivals.pop(claim.key, None)

    def _claims_of_neighbours(self, pool: Pool) -> Iterator[Key]:
        if neighbours := set(map(PoolId.of, self.neighbours(pool))):
            unserved = filter(None, map(self.loop.claims.get, self._arrivals))
            yield from (claim.key for claim in unserved if self.loop.pool_of(claim) in neighbours)


class _Handler(ClaimHandler):
    def __init__(self, claim: IPAddressClaim, pools: InClusterPools) -> None:
        super().__init__(claim)
        self._pools = pools

    async def fetch_pool(self) -> Pool | None:
        name = self._pools.loop.pool_of(self.claim)
        return self._pools.get(name) if name else None

    async def ensure_address(self, address: IPAddress) -> IPAddress | Again:
        if address.spec.address:
            return address
        # Looked up again, since the loop may have awaited a list after the first step.
        pool = await self.fetch_pool()
        return self._pools.allocate(self.claim, pool, address) if pool else Again(0)

    async def release_address(self) -> Again | None:
        pool, deleted = await self.fetch_pool(), self.claim.metadata.deletion_timestamp
        holds_one = self._pools.loop.addresses.get(self.claim.key)
        if isinstance(pool, InClusterIPPool) and deleted and holds_one and not pool.deleting:
            grace = pool.spec.address_reuse_grace_period_seconds
            if grace and (left := grace - (datetime.now(UTC) - deleted).total_seconds()) > 0:
                return Again(left)
        return None


def _network_of(pool: Pool) -> list[str]:
    return [network] if (network := pool.metadata.annotations.get(NETWORK)) else []


def _age(pool: Pool) -> tuple[datetime | None, PoolId]:
    return pool.metadata.creation_timestamp, PoolId.of(pool)
