"""Keeps one gateway's snapshot in step with its routing model, redoing only what an edit touched."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from jackstay.gateway.envoy import resources
from jackstay.gateway.envoy.snapshot import Snapshot, Type
from jackstay.gateway.routing.model import Backend, Endpoint, Listener, Route
from jackstay.gateway.routing.tables import Table, http_rules, tables_of, tcp_targets

FindEndpoints = Callable[[Backend], Collection[Endpoint] | None]
"""Gives a backend's ready endpoints, or None if there is no such backend."""


class ProxyConfig:
    def __init__(self, find_endpoints: FindEndpoints) -> None:
        self.snapshot = Snapshot()
        self.listeners: frozenset[Listener] = frozenset()
        self._find_endpoints = find_endpoints
        self._bind = ""
        self.chain = resources.Chain()
        self._routes: dict[str, Route] = {}
        self._tables: dict[Table, dict[str, Route]] = {}
        self._backend_uses: dict[str, Counter[Backend]] = {}

    def set_listeners(self, bind: str, listeners: Iterable[Listener], routes: Iterable[Route]) -> None:
        """Start over. Listeners decide where routes attach, so they come with all the routes."""
        stale = {Table(listener.port, udp=listener.protocol == "UDP") for listener in self.listeners}
        self._bind, self.listeners = bind, frozenset(listeners)
        stale |= {Table(listener.port, udp=listener.protocol == "UDP") for listener in self.listeners}
        wanted = {route.name: route for route in routes}
        for name in self._routes.keys() | wanted.keys():
            stale |= self._file(name, wanted.get(name))
        for table in stale:
            self._translate(table)

    def set_chain(self, chain: resources.Chain) -> None:
        if chain != self.chain:
            self.chain = chain
            for listener in self.listeners:
                self._translate(Table(listener.port, udp=listener.protocol == "UDP"))

    def set_route(self, name: str, route: Route | None) -> None:
        if route != self._routes.get(name):
            for table in self._file(name, route):
                self._translate(table)

    def refresh_endpoints(self, services: Collection[str] | None = None) -> None:
        """Look up the endpoints of some services again, or of all."""
        for name in self._backend_uses if services is None else services:
            for backend in self._backend_uses.get(name, ()):
                self._put_backend(backend, self._find_endpoints(backend))

    def _file(self, name: str, route: Route | None) -> set[Table]:
        """Put a route in its tables, in place of its last version. Return the tables touched."""
        touched = set()
        if old := self._routes.pop(name, None):
            touched = tables_of(old)
            for table in touched:
                del self._tables[table][name]
        if route:
            self._routes[name] = route
            for table in tables_of(route):
                self._tables.setdefault(table, {})[name] = route
                touched.add(table)
        before, after = (each.backends if each else set() for each in (old, route))
        for backend in after - before:
            self._use(backend)
        for backend in before - after:
            self._release(backend)
        return touched

    def _use(self, backend: Backend) -> None:
        uses = self._backend_uses.setdefault(backend.name, Counter())
        uses[backend] += 1
        if uses[backend] == 1:
            self._put_backend(backend, self._find_endpoints(backend))

    def _release(self, backend: Backend) -> None:
        uses = self._backend_uses[backend.name]
        uses -= Counter([backend])
        if backend not in uses:
            self._put_backend(backend, None)
        if not uses:
            del self._backend_uses[backend.name]

    def _put_backend(self, backend: Backend, endpoints: Collection[Endpoint] | None) -> None:
        name, put = resources.cluster_name(backend), self.snapshot.put
        put(Type.CLUSTER, name, None if endpoints is None else resources.cluster(backend))
        put(Type.ENDPOINTS, name, None if endpoints is None else resources.load_assignment(backend, endpoints))

    def _translate(self, table: Table) -> None:
        routes = self._tables.get(table, {}).values()
        if not routes:
            self._tables.pop(table, None)
        on_port = (
            each.protocol for each in self.listeners if (each.port, each.protocol == "UDP") == (table.port, table.udp)
        )
        # Envoy has no filter for datagrams' senders, so a guard closes a UDP port.
        protocol = None if self.chain.closed or (table.udp and self.chain.connections) else next(on_port, None)
        if table.udp:
            listener = resources.udp_listener(self._bind, table.port, tcp_targets(routes)) if protocol else None
            self.snapshot.put(Type.LISTENER, resources.listener_name(table.port, udp=True), listener)
            return

        rules = http_rules(table, routes, self.listeners)
        present = bool(rules) and (table.shared or bool(routes))
        name, put = resources.table_name(table), self.snapshot.put
        put(Type.SCOPE, name, resources.scope(table) if present else None)
        put(Type.TABLE, name, resources.route_table(table, rules) if present else None)

        if table.shared:
            listener = None
            if protocol == "HTTP":
                listener = resources.http_listener(self._bind, table.port, self.chain)
            elif protocol == "TCP":
                listener = resources.tcp_listener(self._bind, table.port, tcp_targets(routes), self.chain)
            put(Type.LISTENER, resources.listener_name(table.port), listener)
