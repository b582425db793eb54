"""The status of a workload cluster's Gateway API objects, from what we resolved and what the gateway reports."""

from collections.abc import Iterable, Mapping

import msgspec

from jackstay.gateway.connect.api import GROUP, Gateway, GatewayClass, HTTPRoute
from jackstay.gateway.connect.resolve import Attachment, Resolution, Verdict, remote_name
from jackstay.gateway.tenant_api.wire import ClusterState
from jackstay.kube import Condition, Json, Resource, with_conditions
from jackstay.kube.model import as_json

_PROTOCOLS = ("HTTP", "TCP", "UDP")


def of_class(subject: GatewayClass, problem: str) -> Json:
    accepted = ("InvalidParameters", problem) if problem else None
    return _with(subject.status, subject, Accepted=accepted)


def of_gateway(gateway: Gateway, resolution: Resolution, state: ClusterState, refusals: Mapping[str, str]) -> Json:
    remote, refusal = state.proxies.get(remote_name(gateway)), refusals.get(remote_name(gateway))
    programmed = (
        _first_failure(remote.conditions, "Programmed", "Connected", reason="Pending")
        if remote
        else ("Pending", refusal or "not yet registered")
    )
    old = {each.get("name"): each for each in gateway.status.get("listeners", ())}
    listeners = []
    for each in gateway.spec.get("listeners", ()):
        supported = each["protocol"] in _PROTOCOLS
        accepted = (
            None if supported else ("UnsupportedProtocol", f"{each['protocol']} is not one of {', '.join(_PROTOCOLS)}")
        )
        facts = {
            "name": each["name"],
            "attachedRoutes": resolution.attached[gateway.key, each["name"]],
            "supportedKinds": [{"group": GROUP, "kind": f"{each['protocol']}Route"}] if supported else [],
        }
        listeners.append(
            _with(
                old.get(each["name"], {}) | facts,
                gateway,
                Accepted=accepted,
                Programmed=accepted or programmed,
                ResolvedRefs=None,
            )
        )
    addresses = {"IPAddress": remote.address, "Hostname": remote.dns_name} if remote else {}
    status = {
        "addresses": [{"type": kind, "value": value} for kind, value in addresses.items() if value],
        "listeners": listeners,
    }
    accepted = (
        ("Invalid", refusal)
        if refusal
        else _first_failure(remote.conditions if remote else (), "Accepted", reason="ListenersNotValid")
    )
    return _with(gateway.status | status, gateway, Accepted=accepted, Programmed=programmed)


def of_route(
    route: HTTPRoute,
    attachments: Iterable[Attachment],
    resolved: Verdict,
    state: ClusterState,
    controllers: Mapping[str, str],
) -> Json:
    """`controllers` gives the controller's name for each of our classes. Other controllers' entries are kept."""
    parents = route.status.get("parents", ())
    entries = [each for each in parents if each.get("controllerName") not in controllers.values()]
    remotely = _first_failure(state.routes.get(route.metadata.uid, ()), "Accepted", reason="UnsupportedValue")
    for reference, gateway, accepted in attachments:
        entry = {"parentRef": reference, "controllerName": controllers[gateway.spec["gatewayClassName"]]}
        old = next((each for each in parents if entry.items() <= each.items()), entry)
        entries.append(_with(old, route, Accepted=accepted or remotely, ResolvedRefs=resolved))
    # Ours where they were, or two controllers would take turns at moving theirs to the end.
    order = [(each.get("parentRef"), each.get("controllerName")) for each in (*parents, *entries)]
    return route.status | {
        "parents": sorted(entries, key=lambda each: order.index((each.get("parentRef"), each.get("controllerName"))))
    }


def _first_failure(conditions: Iterable[Condition], *aspects: str, reason: str) -> Verdict:
    return next(((reason, each.message) for each in conditions if each.type in aspects and each.status != "True"), None)


def _with(status: Json, subject: Resource, **verdicts: Verdict) -> Json:
    updates = (
        Condition.of(subject, aspect, not verdict, *(verdict or (aspect, ""))) for aspect, verdict in verdicts.items()
    )
    return status | {
        "conditions": as_json(with_conditions(msgspec.convert(status.get("conditions", ()), list[Condition]), *updates))
    }
