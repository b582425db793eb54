import pytest

from jackstay.hotplug import Attachment, Request
from jackstay.hotplug.attachment import Stage
from jackstay.hotplug.plan import Plan, plan
from jackstay.hotplug.status import entries_of, true_status
from jackstay.net.cni import Network

CONFIG = Network("n", "1.0.0", ({"type": "macvlan"},))
DEFAULT = {"name": "kindnet", "interface": "eth0", "default": True, "unknown": 1}


def red(interface="", **fields):
    return Request("ns", "red", interface, **fields)


def blue(interface=""):
    return Request("ns", "blue", interface)


def attached(request, stage=Stage.ATTACHED, **result):
    return Attachment(request, CONFIG, stage, result)


A, B, MAC = attached(red("net1")), attached(red("net2", mac="02:00:00:00:00:02")), "02:00:00:00:00:09"


@pytest.mark.parametrize(
    ("wanted", "ours", "expected"),
    [
        pytest.param([red("net1")], [A], Plan(), id="a settled pod is left alone"),
        pytest.param([], [A, B], Plan(detach=(B, A)), id="the newest goes first"),
        pytest.param([blue("net1")], [A], Plan((A,), (blue("net1"),)), id="a name moves to another network"),
        pytest.param(
            [red(), blue("net1")],
            [],
            Plan(attach=(red("net2"), blue("net1"))),
            id="names that are asked for are spared",
        ),
        pytest.param([blue(), red()], [A], Plan(attach=(blue("net2"),)), id="a new position re-plugs nothing"),
        pytest.param(
            [red(mac=B.request.mac)], [A, B], Plan(detach=(A,)), id="an unnamed element keeps its own interface"
        ),
        pytest.param([red("net1", mac=MAC)], [A], Plan(edited=(red("net1", mac=MAC),)), id="an edit is only reported"),
        pytest.param(
            [red("net1")],
            [half := attached(red("net1"), Stage.ADDING)],
            Plan((half,), (red("net1"),)),
            id="a cut-off ADD is undone",
        ),
    ],
)
def test_plan(wanted, ours, expected):
    assert plan(wanted, ours, links={each.interface for each in ours}) == expected


def test_an_edit_is_a_replug_on_request():
    assert plan([red(mac=MAC)], [A], replug=True) == Plan((A,), (red("net1", mac=MAC),))


def test_what_others_attached_satisfies_a_request_and_is_never_removed():
    theirs = [DEFAULT, {"name": "ns/red", "interface": "net1"}, {"name": "ns/unasked", "interface": "net2"}]
    assert plan([red(), blue()], [], theirs, {"eth0", "net1", "net2"}) == Plan(attach=(blue("net3"),))


def test_a_result_gives_an_entry_for_each_interface_in_the_pod():
    attachment = attached(
        red("net1"),
        interfaces=[
            {"name": "bridge"},
            {"name": "net1", "sandbox": "/x", "mac": MAC},
            {"name": "extra", "sandbox": "/x"},
        ],
        ips=[{"address": "10.0.0.2/24", "interface": 1, "gateway": "10.0.0.9"}, {"address": "::2/64", "interface": 2}],
        routes=[{"dst": "0.0.0.0/0", "gw": "10.0.0.1"}, {"dst": "::/0"}],
    )
    assert entries_of(attachment) == [
        {"name": "ns/red", "interface": "net1", "ips": ["10.0.0.2"], "mac": MAC, "dns": {}, "gateway": ["10.0.0.1"]},
        {"name": "ns/red", "interface": "extra", "ips": ["::2"], "dns": {}},
    ]


def test_a_result_with_no_interface_still_matches_its_element():
    assert entries_of(A) == [{"name": "ns/red", "interface": "net1", "dns": {}}]


def test_the_status_keeps_others_entries_in_order_and_drops_links_that_do_not_exist():
    ghost = {"name": "ns/blue", "interface": "gone"}
    assert true_status([DEFAULT, ghost], [A], {"eth0", "net1"}) == [DEFAULT, *entries_of(A)]
