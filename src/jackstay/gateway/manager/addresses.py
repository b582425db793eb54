"""Gives gateways their addresses. A grant in a proxy's status is the record, since only we can write that."""

from collections.abc import Iterable

from jackstay.gateway.api import Grant, GWProxy, LoadBalancer
from jackstay.gateway.manager.tenancy import Parents
from jackstay.gateway.model.pools import Pool, pools_of
from jackstay.gateway.model.workloads import is_derived
from jackstay.kube import Blocked, Cache, InvalidField, Key
from jackstay.net.addresses import Address, Intervals, address_at, parse_address


class AddressLedger:
    """Nothing here awaits, so proxies that are served side by side cannot be given the same address."""

    def __init__(self, proxies: Cache[GWProxy], balancers: Cache[LoadBalancer]) -> None:
        self._proxies = proxies
        self._granted = proxies.index(lambda proxy: (parse_address(each.address) for each in proxy.status.grants))
        self._asked = proxies.index(_asked_for)
        self._asked_by_balancers = balancers.index(_asked_for)
        self._by_namespace = proxies.index(lambda proxy: [proxy.namespace] if proxy.status.public else [])
        # From the decision until the proxy is gone, which covers a write whose outcome is unknown.
        self._promised: dict[Key, tuple[Grant, Grant | None]] = {}

    def forget(self, proxy: Key | None = None) -> None:
        """Drop the promises to one proxy that is gone, or all."""
        for key in [proxy] if proxy else list(self._promised):
            self._promised.pop(key, None)

    def grant(self, proxy: GWProxy, parents: Parents) -> tuple[Grant, Grant | None]:
        """Return the public and the alt address, the same ones each time. Raise `Blocked` if there are none."""
        public, alt = self._promised.get(proxy.key, (None, None))
        public, alt = proxy.status.public or public, proxy.status.alt or alt
        try:
            public_pool, alt_pool = pools_of(parents.prefix)
        except InvalidField as fault:
            if public:
                return public, alt
            raise Blocked(
                f"the ServicePrefix {parents.prefix.name} is invalid: {fault}", reason="InvalidPrefix"
            ) from fault
        if not public:
            self._check_room(proxy, parents)
        public = self._choose(proxy, public_pool, public, "public-address", proxy.spec.public_address, ())
        if alt_pool:
            alt = self._choose(
                proxy, alt_pool, alt, "alt-address", proxy.spec.alt_address, [parse_address(public.address)]
            )
        self._promised[proxy.key] = public, alt
        return public, alt

    def is_free(self, address: Address) -> bool:
        return not self._granted.count(address) and address not in self._promised_to_others(Key("", ""))

    def holders(self, pool: Pool) -> list[Key]:
        return [each.key for each in self._proxies if any(map(pool.holds, each.status.grants))]

    def _check_room(self, proxy: GWProxy, parents: Parents) -> None:
        if parents.prefix.deleting:
            raise Blocked(f"the ServicePrefix {parents.prefix.name} is being deleted", reason="InvalidPrefix")
        siblings = {
            *self._by_namespace.keys(proxy.namespace),
            *(k for k in self._promised if k.namespace == proxy.namespace),
        }
        # EPIC does not count load balancers, and one that is adopted must not be turned away.
        siblings = {key for key in siblings if not is_derived(self._proxies.get(key))}
        if not is_derived(proxy) and len(siblings) >= (limit := parents.account.spec.proxy_limit):
            raise Blocked(f"Account proxy limit exceeded: {parents.account.name} may have {limit}", reason="ProxyLimit")

    def _choose(
        self, proxy: GWProxy, pool: Pool, held: Grant | None, field: str, asked: str, own: Iterable[Address]
    ) -> Grant:
        if held:
            # The pool's route and bridge may have been edited. An address that has left it keeps the old ones.
            return pool.grant(parse_address(held.address)) if pool.holds(held) else held
        taken = {*own, *self._granted, *self._promised_to_others(proxy.key)}
        if asked and asked != pool.shared:
            try:
                address = parse_address(asked)
            except ValueError as error:
                raise InvalidField(f"spec.{field}", str(error)) from error
            if address not in pool:
                raise InvalidField(f"spec.{field}", f"{address} is not in the pool {pool}")
            if address in taken:
                raise Blocked(f"spec.{field}: another gateway has {address}", reason="AddressInUse")
            return pool.grant(address)
        free = Intervals([pool.span.bounds])
        # Also those that are only asked for: an adopted proxy holds its address before we have granted it.
        for address in filter(pool.__contains__, {*taken, *self._asked, *self._asked_by_balancers}):
            free.remove(int(address), int(address))
        if free.lowest is None:
            raise Blocked(f"IP address allocation failed: all of {pool.span} is in use", reason="PoolExhausted")
        return pool.grant(address_at(free.lowest, pool.span.version))

    def _promised_to_others(self, proxy: Key) -> Iterable[Address]:
        grants = (grant for key, pair in self._promised.items() if key != proxy for grant in pair if grant)
        return (parse_address(grant.address) for grant in grants)


def _asked_for(proxy: GWProxy | LoadBalancer) -> Iterable[Address]:
    for text in filter(None, (proxy.spec.public_address, getattr(proxy.spec, "alt_address", ""))):
        try:
            yield parse_address(text)
        except ValueError:
            continue
