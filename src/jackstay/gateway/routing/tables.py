"""Sorts a gateway's routes into tables, in the order of precedence that Gateway API defines.

Each port has a table per exact host, and one shared table for wildcard hosts and hostless routes.
A request tries its host's table and then the shared one. Nothing is copied between the two, so
an edit to a route changes only the tables that `tables_of` names.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from jackstay.gateway.routing.model import ANY_HOST, Filters, Listener, Match, Route, Rule, Target

_PATH_RANK = {"Exact": 0, "RegularExpression": 1, "PathPrefix": 2}


class Table(NamedTuple):
    port: int
    host: str = ANY_HOST
    udp: bool = False

    @property
    def shared(self) -> bool:
        return self.host == ANY_HOST


def covers(pattern: str, hostname: str) -> bool:
    """Whether every host that `hostname` stands for is also one that `pattern` stands for."""
    return hostname.endswith(pattern[1:]) if _is_wildcard(pattern) else hostname == pattern


def overlap(one: str, other: str) -> bool:
    return covers(one, other) or covers(other, one)


def tables_of(route: Route) -> set[Table]:
    return {
        Table(listener.port, ANY_HOST if _is_wildcard(hostname) else hostname, listener.protocol == "UDP")
        for listener in route.listeners
        for hostname in route.hostnames
        if overlap(listener.hostname, hostname)
    }


def http_rules(table: Table, routes: Collection[Route], listeners: Iterable[Listener]) -> dict[str, list[Rule]]:
    """Return the table's rules, first to last, by domain. A request sees its narrowest domain only."""
    on_port = [listener for listener in listeners if (listener.port, listener.protocol) == (table.port, "HTTP")]
    if table.shared:
        # A listener has a domain even with no routes, or its requests would reach a wider listener's.
        domains = {listener.hostname for listener in on_port}
        domains |= {name for route in routes for name in route.hostnames if _is_wildcard(name)}
    else:
        domains = {table.host}

    rules = {}
    for domain in sorted(domains):
        if candidates := [listener for listener in on_port if covers(listener.hostname, domain)]:
            owner = max(candidates, key=lambda listener: _narrowness(listener.hostname))
            attached = [route for route in routes if owner in route.listeners]
            rules[domain] = [
                rule
                for hostname in (_wildcards_over(domain) if table.shared else [domain])
                for rule in in_order(route for route in attached if hostname in route.hostnames)
            ]
    return rules


def tcp_targets(routes: Iterable[Route]) -> tuple[Target, ...]:
    """A connection has nothing to match on, so the routes of a port share it."""
    return tuple(target for route in _by_age(routes) for rule in route.rules for target in rule.targets)


def in_order(routes: Iterable[Route]) -> list[Rule]:
    equal: dict[tuple[Match, Filters], dict[str, Rule]] = {}
    for route in _by_age(routes):
        for rule in route.rules:
            equal.setdefault((rule.match, rule.filters), {}).setdefault(route.origin, rule)
    # The sort is stable, so age and then position in the route settle a tie.
    return sorted((_join(list(by_origin.values())) for by_origin in equal.values()), key=_precedence)


def _join(rules: list[Rule]) -> Rule:
    return replace(rules[0], targets=tuple(target for rule in rules for target in rule.targets))


def _precedence(rule: Rule) -> tuple[int, ...]:
    match = rule.match
    rank = _PATH_RANK[match.path_type]
    return rank, -len(match.path), match.method is None, -len(match.headers), -len(match.query)


def _by_age(routes: Iterable[Route]) -> list[Route]:
    return sorted(routes, key=lambda route: (route.created, route.name))


def _wildcards_over(domain: str) -> list[str]:
    """Every wildcard that covers the domain, narrowest first."""
    labels = domain.split(".")
    return [".".join(["*", *labels[start:]]) for start in range(1, len(labels) + 1)]


def _narrowness(hostname: str) -> tuple[bool, int]:
    return not _is_wildcard(hostname), len(hostname)


def _is_wildcard(hostname: str) -> bool:
    return hostname.startswith("*")
