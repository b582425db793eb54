import pytest
import yaml

from jackstay.gateway import GWEndpointSlice
from jackstay.gateway.connect import api, status
from jackstay.gateway.connect.resolve import View, resolve
from jackstay.gateway.model import remotes
from jackstay.gateway.tenant_api.wire import ClusterState, Credentials
from jackstay.kube import ConfigError
from tests.support.objects import build

LISTENERS = [
    {"name": "same", "port": 80, "protocol": "HTTP", "hostname": "*.example.com"},
    {
        "name": "teams",
        "port": 81,
        "protocol": "HTTP",
        "allowedRoutes": {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"team": "a"}}}},
    },
]
GATEWAY = build(
    api.Gateway, "infra", "gw", metadata={"uid": "gw-uid"}, spec={"gatewayClassName": "remote", "listeners": LISTENERS}
)
SERVICE = build(
    api.Service, "infra", "web", spec={"ports": [{"name": "admin", "port": 9}, {"name": "http", "port": 80}]}
)
SLICE = build(
    api.EndpointSlice,
    "infra",
    "web-1",
    addressType="IPv4",
    ports=[{"name": "admin", "port": 9090}, {"name": "http", "port": 8080}],
    endpoints=[{"addresses": ["10.0.0.1"], "nodeName": "n1"}, {"addresses": ["10.0.0.2"]}],
)
GRANT = build(
    api.ReferenceGrant,
    "infra",
    "g",
    spec={
        "from": [{"group": api.GROUP, "kind": "HTTPRoute", "namespace": "a"}],
        "to": [{"group": "", "kind": "Service"}],
    },
)


def resolved(namespace, grants=(), backend=None, parent=None, **spec):
    backend = {"name": "web", "namespace": "infra", "port": 80, **(backend or {})}
    spec = {
        "parentRefs": [{"name": "gw", "namespace": "infra", **(parent or {})}],
        "rules": [{"backendRefs": [backend]}],
        **spec,
    }
    view = View(
        "east",
        {SERVICE.key: SERVICE}.get,
        lambda _: [SLICE],
        lambda _: grants,
        lambda name: {"team": name},
        {"n1": "192.168.0.2"},
    )
    return resolve(
        {GATEWAY.key: GATEWAY}, [build(api.HTTPRoute, namespace, "r", metadata={"uid": "r-uid"}, spec=spec)], view
    )


def test_only_the_pods_port_that_the_route_means_is_exported():
    exports = resolved("infra").exports
    (exported,) = exports.slices.values()
    assert ([each.port for each in exported.ports], [each.addresses for each in exported.endpoints]) == (
        [8080],
        [("10.0.0.1",)],
    )
    route = exports.routes["r-uid"].http
    assert (route["parentRefs"], route["rules"][0]["backendRefs"]) == (
        [{"name": "gw-uid", "sectionName": "same"}],
        [{"name": exported.parent_ref.uid}],
    )


@pytest.mark.parametrize(
    ("namespace", "options", "accepted", "references"),
    [
        ("a", {"grants": [GRANT]}, None, None),
        ("a", {}, None, "RefNotPermitted"),
        ("b", {}, "NotAllowedByListeners", "RefNotPermitted"),
        ("infra", {"hostnames": ["other.test"]}, "NoMatchingListenerHostname", None),
        ("infra", {"parent": {"sectionName": "none"}}, "NoMatchingParent", None),
        ("infra", {"backend": {"port": 81}}, None, "BackendNotFound"),
        ("infra", {"backend": {"kind": "Pod"}}, None, "InvalidKind"),
    ],
)
def test_what_is_not_allowed_is_said_and_exports_no_endpoint(namespace, options, accepted, references):
    resolution = resolved(namespace, **options)
    ((_, (attachment,), fault),) = resolution.routes
    assert ((attachment.accepted or [None])[0], (fault or [None])[0]) == (accepted, references)
    assert bool(resolution.exports.slices) == (not accepted and not references)
    assert bool(resolution.exports.routes) == (not accepted)


def test_a_routes_status_keeps_other_controllers_entries_and_settles():
    ((route, attachments, fault),) = resolved("infra").routes
    theirs = {"controllerName": "other", "parentRef": {"name": "x"}}
    first = status.of_route(route, attachments, fault, ClusterState(), {"remote": api.CONTROLLERS[0]})
    first["parents"].append(theirs)
    assert (
        status.of_route(route.replace(status=first), attachments, fault, ClusterState(), {"remote": api.CONTROLLERS[0]})
        == first
    )


def slice_of(cluster, *addresses):
    endpoints = [{"addresses": addresses, "nodeName": "n"}]
    return build(
        GWEndpointSlice,
        "ns",
        "s",
        spec={
            "clientRef": {"clusterID": cluster},
            "endpoints": endpoints,
            "nodeAddresses": {"n": "10.1.0.1"},
            "signed": True,
        },
    )


def test_equal_addresses_of_two_clusters_get_different_stand_ins_even_when_hashes_collide(monkeypatch):
    monkeypatch.setattr(remotes, "_ROOM", 4)
    slices = [slice_of(cluster, "10.0.0.1", "10.0.0.2") for cluster in ("east", "west")]
    found = remotes.remotes_of(slices)
    assert (len({each.stand_in for each in found.values()}), len({each.peer for each in found.values()})) == (4, 2)
    assert remotes.remotes_of(reversed(slices)) == found


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_credentials_are_read_however_they_were_saved(tmp_path, encoding):
    credentials = Credentials("https://a/groups/g", "user", "pass", "PEM", "name")
    (tmp_path / "secret").write_text(yaml.safe_dump(credentials.as_secret("a")), encoding, newline="\r\n")
    assert Credentials.read(tmp_path / "secret") == credentials


@pytest.mark.parametrize("text", ["", "[", "data: 3", "stringData: {url: a}"])
def test_bad_credentials_are_one_clear_error(tmp_path, text):
    (tmp_path / "secret").write_text(text)
    with pytest.raises(ConfigError, match="credentials"):
        Credentials.read(tmp_path / "secret")
