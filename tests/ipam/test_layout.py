"""What a spec hands out, and which specs are refused."""

import pytest

from jackstay.ipam.layout import MOST_ENTRIES, advice, layout_of
from jackstay.ipam.ledger import Ledger
from jackstay.kube import Key
from tests.support.ipam import allocation, ips, prefixes


def handed_out(spec, count):
    ledger = Ledger(layout := layout_of(spec), [], print)
    slots = [ledger.reserve(Key("", str(number)), number) for number in range(count)]
    return [None if slot is None else str(layout.address(slot)) for slot in slots]


V4 = "192.0.2."
RESERVED = {"allocateReservedIPAddresses": True}
CASES = {
    "1": (ips(f"{V4}0/24", gateway=f"{V4}1"), 253, [f"{V4}{n}" for n in range(2, 255)] + [None]),
    "2": (ips(f"{V4}0/24", gateway=f"{V4}1", **RESERVED), 255, [f"{V4}{n}" for n in (0, *range(2, 256))] + [None]),
    "3": (ips(f"{V4}10-{V4}19", gateway=f"{V4}1"), 10, [f"{V4}10"]),
    "4": (ips(f"{V4}10-{V4}19", gateway=f"{V4}10"), 9, [f"{V4}11"]),
    "5": (ips(f"{V4}50", f"{V4}7", f"{V4}20-{V4}21"), 4, [f"{V4}7", f"{V4}20", f"{V4}21", f"{V4}50", None]),
    "6": (ips(f"{V4}16/30"), 4, [f"{V4}16", f"{V4}17", f"{V4}18", f"{V4}19"]),
    "7": (ips(f"{V4}16/30", prefix=30), 2, [f"{V4}17", f"{V4}18"]),
    "8": (ips("10.8.0.254-10.8.1.1", prefix=23), 4, ["10.8.0.254", "10.8.0.255", "10.8.1.0", "10.8.1.1"]),
    "10": (ips(f"{V4}1-{V4}6", f"{V4}4/30"), 7, [f"{V4}1"]),
    "11": (
        ips(f"{V4}0/28", prefix=28, excludedAddresses=[f"{V4}0/30", f"{V4}5-{V4}6", "203.0.113.9"]),
        9,
        [f"{V4}4", f"{V4}7"],
    ),
    "12": (ips(f"{V4}9", prefix=32), 0, [None]),
    "12-reserved": (ips(f"{V4}9", prefix=32, **RESERVED), 1, [f"{V4}9"]),
    "13": (ips(f"{V4}9", "203.0.113.9", prefix=0), 2, [f"{V4}9", "203.0.113.9"]),
    "14": (ips(f"{V4}77/29"), 8, [f"{V4}72"]),
    "15": (ips("2001:db8::/126", prefix=126), 3, ["2001:db8::1", "2001:db8::2", "2001:db8::3", None]),
    "16": (ips("2001:db8::/64", prefix=64, gateway="2001:db8::1"), 9223372036854775807, ["2001:db8::2"]),
    "17": (ips("2001:db8::/66", prefix=64, gateway="fe80::1"), 4611686018427387903, ["2001:db8::1"]),
    "20-accepted": (ips(f"{V4}5", gateway="203.0.113.1"), 1, [f"{V4}5"]),
    "31": (prefixes("2001:db8:10::/62"), 4, ["2001:db8:10::", "2001:db8:10:1::"]),
    "32": (
        prefixes("2001:db8:10::/62", excludedPrefixes=["2001:db8:10::5"], gateway="2001:db8:10:1::1"),
        3,
        ["2001:db8:10:1::"],
    ),
    "33": (prefixes("2001:db8:20::/48", allocationPrefixLength=56), 256, ["2001:db8:20::", "2001:db8:20:100::"]),
    "the-zero-block": (prefixes("::/63"), 2, ["::", "0:0:0:1::"]),
}


@pytest.mark.parametrize(("spec", "total", "first"), CASES.values(), ids=CASES)
def test_what_a_pool_hands_out(spec, total, first):
    assert Ledger(layout_of(spec), [], print).counts.total == total
    assert handed_out(spec, len(first)) == first


REFUSED = {
    "9": (ips("10.8.0.254-10.8.1.1"), ["addresses"]),
    "18-backwards": (ips(f"{V4}9-{V4}3"), ["addresses"]),
    "18-malformed": (ips(f"{V4}300"), ["addresses"]),
    "18-mixed": (ips(f"{V4}1", "2001:db8::1"), ["addresses"]),
    "19": (ips(f"{V4}5", prefix=33), ["prefix"]),
    "20": (ips(f"{V4}5", gateway="2001:db8::1"), ["gateway"]),
    "34-host-bits": (prefixes("2001:db8::1/48"), ["prefixes"]),
    "34-too-long": (prefixes("2001:db8::/80"), ["prefixes"]),
    "34-ipv4": (prefixes("10.0.0.0/8"), ["prefixes"]),
    "empty": (ips(), ["addresses"]),
    "too-many": (ips(*[f"{V4}1"] * (MOST_ENTRIES + 1)), ["addresses"]),
    "all-at-once": (
        ips("x", prefix=-1, gateway="y", excludedAddresses=["z"], addressReuseGracePeriodSeconds=-1),
        ["addresses", "excludedAddresses", "gateway", "prefix", "addressReuseGracePeriodSeconds"],
    ),
    "other-familys-exclusion": (ips(f"{V4}5", excludedAddresses=["::1"]), ["excludedAddresses"]),
    "prefix-pool": (
        prefixes(allocationPrefixLength=129, excludedPrefixes=[f"{V4}1"], gateway=f"{V4}1"),
        ["allocationPrefixLength", "prefixes", "excludedPrefixes", "gateway"],
    ),
    "pin-outside": (ips(f"{V4}5", preAllocations={"a": f"{V4}6"}), ["preAllocations[a]"]),
    "pin-twice": (ips(f"{V4}5", preAllocations={"a": f"{V4}5", "b": f"{V4}5"}), ["preAllocations[b]"]),
    "pin-unaligned": (prefixes("2001:db8::/48", preAllocations={"a": "2001:db8::1"}), ["preAllocations[a]"]),
}


@pytest.mark.parametrize(("spec", "fields"), REFUSED.values(), ids=REFUSED)
def test_what_is_refused(spec, fields):
    with pytest.raises(ExceptionGroup) as caught:
        layout_of(spec)
    assert [fault.field for fault in caught.value.exceptions] == [f"spec.{field}" for field in fields]


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        (ips(f"{V4}5", gateway=f"{V4}1"), 0),
        (ips(f"{V4}5", gateway="203.0.113.1"), 1),
        (prefixes("2001:db8::/64", allocationPrefixLength=128), 1),
        (prefixes("2001:db8::/64", allocationPrefixLength=128, gateway="2001:db8::1"), 2),
    ],
)
def test_warnings(spec, count):
    assert len(list(advice(spec, layout_of(spec)))) == count


def test_an_unreadable_address_is_counted_and_stops_nothing():
    ledger = Ledger(layout_of(ips(f"{V4}10-{V4}19")), [allocation("nonsense")], print)
    assert (ledger.counts.used, ledger.counts.out_of_range) == (1, 0)
    assert ledger.reserve(Key("", "a"), 0) is not None


def test_a_prefix_of_another_length_is_out_of_range_and_blocks_all_that_it_touches():
    ledger = Ledger(layout := layout_of(prefixes("2001:db8::/62")), [allocation("2001:db8::", 63)], print)
    assert (ledger.counts.used, ledger.counts.out_of_range, ledger.counts.free) == (1, 1, 4)
    assert str(layout.address(ledger.reserve(Key("", "a"), 0))) == "2001:db8:0:2::"
