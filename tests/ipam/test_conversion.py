import pytest

from jackstay.ipam.conversion import convert
from jackstay.kube import InvalidField

OLD, NEW = "ipam.cluster.x-k8s.io/v1alpha1", "ipam.cluster.x-k8s.io/v1alpha2"


def pool(version, spec, **annotations):
    return {
        "apiVersion": version,
        "kind": "GlobalInClusterIPPool",
        "metadata": {"annotations": annotations},
        "spec": spec,
    }


@pytest.mark.parametrize(
    ("spec", "addresses", "prefix"),
    [
        pytest.param({"subnet": "192.0.2.0/25"}, ["192.0.2.1-192.0.2.126"], 25, id="35"),
        pytest.param(
            {"subnet": "192.0.2.0/25", "start": "192.0.2.100", "prefix": 24}, ["192.0.2.100-192.0.2.126"], 24, id="36"
        ),
        ({"subnet": "2001:db8::/120"}, ["2001:db8::1-2001:db8::fe"], 120),
        ({"addresses": ["10.0.0.1"], "start": "10.0.0.5", "prefix": 8}, ["10.0.0.1"], 8),
    ],
)
def test_up_and_back(spec, addresses, prefix):
    up = convert(pool(OLD, spec), NEW)
    assert up["spec"] == {"addresses": addresses, "prefix": prefix}
    down = convert(up, OLD)
    assert spec.items() <= down["spec"].items()
    assert down["metadata"]["annotations"] == {}


@pytest.mark.parametrize("subnet", ["192.0.2.0", "192.0.2.1/32"])
def test_a_bad_subnet_fails_the_conversion(subnet):
    with pytest.raises(InvalidField, match=r"spec\.subnet"):
        convert(pool(OLD, {"subnet": subnet}), NEW)


def test_a_write_through_the_old_version_keeps_the_new_fields():
    extra = {
        "excludedAddresses": ["10.0.0.5"],
        "allocateReservedIPAddresses": True,
        "addressReuseGracePeriodSeconds": 5,
    }
    down = convert(pool(NEW, {"addresses": ["10.0.0.0/24"], "prefix": 24, **extra}), OLD)
    down["spec"]["gateway"] = "10.0.0.1"
    assert convert(down, NEW)["spec"] == {"addresses": ["10.0.0.0/24"], "prefix": 24, "gateway": "10.0.0.1", **extra}


def test_an_old_client_never_reads_a_stale_spec():
    up = convert(pool(OLD, {"subnet": "192.0.2.0/25"}), NEW)
    up["spec"]["addresses"] = ["192.0.2.9"]
    assert convert(up, OLD)["spec"] == {"addresses": ["192.0.2.9"], "prefix": 25}


@pytest.mark.parametrize(
    "text",
    ["", "[", "[]", '{"spec": 3}', '{"spec": {"subnet": 3}}', '{"spec": {"addresses": 3, "start": 1, "end": 1}}'],
)
def test_a_damaged_annotation_does_not_stop_a_list(text):
    spec = {"addresses": ["10.0.0.1"], "prefix": 8}
    assert convert(pool(NEW, spec, **{"cluster.x-k8s.io/conversion-data": text}), OLD)["spec"] == spec
