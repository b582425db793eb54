"""Pairs what a pod asks for with what it has."""

from jackstay.hotplug.plan import pair_with_entries
from jackstay.hotplug.requests import NETWORKS, Request, parse_requests
from jackstay.hotplug.status import NETWORK_STATUS, Entry, parse_status
from jackstay.kube import Resource


def interfaces_of(pod: Resource) -> list[tuple[Request, Entry | None]]:
    """Raise `InvalidAnnotation` if either cannot be read."""
    annotations = pod.metadata.annotations
    wanted = parse_requests(annotations.get(NETWORKS, ""), pod.namespace)
    entries = parse_status(annotations.get(NETWORK_STATUS, ""))
    named = {entry.get("interface", ""): entry for entry in entries}
    # By identity, since a pod may ask twice for the very same thing.
    found = {id(request): named[name] for name, request in pair_with_entries(wanted, entries).items()}
    return [(request, found.get(id(request))) for request in wanted]
