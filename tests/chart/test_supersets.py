"""Our CRDs beside the originals'."""

import pytest
import yaml

from jackstay.lab import definitions

THEIRS = ("ipam/crds/*.yaml", "epic/crds/*.yaml", "mesh/*.crd.yaml", "peerpods/peerpodconfigs*.yaml")


def crds(upstream, *patterns):
    return [
        yaml.load(file.read_text(), yaml.CSafeLoader) for pattern in patterns for file in sorted(upstream.glob(pattern))
    ]


def losses(theirs, ours, path=""):
    """Yield each place where an object of theirs would be pruned or refused."""
    if ours.get("x-kubernetes-preserve-unknown-fields"):
        return
    if theirs.get("type") != ours.get("type"):
        yield f"{path} has another type"
    yield from (
        f"{path}.{name} is required" for name in set(ours.get("required", ())) - set(theirs.get("required", ()))
    )
    for name, inner in theirs.get("properties", {}).items():
        if own := ours.get("properties", {}).get(name) or ours.get("additionalProperties"):
            yield from losses(inner, own, f"{path}.{name}")
        else:
            yield f"{path}.{name} is missing"
    for key in theirs.keys() & {"items", "additionalProperties"}:
        yield from losses(theirs[key], ours[key], f"{path}[]")


def test_ours_take_all_that_theirs_do(upstream):
    ours = {each["metadata"]["name"]: each["spec"] for each in definitions.everything()}
    for crd in crds(upstream, *THEIRS):
        own, theirs = ours[crd["metadata"]["name"]], crd["spec"]
        assert (own["scope"], own["names"]) == (theirs["scope"], theirs["names"])
        versions = {version["name"]: version for version in own["versions"]}
        for version in theirs["versions"]:
            mine = versions[version["name"]]
            assert (mine["storage"], mine["subresources"]) == (version["storage"], version["subresources"])
            assert (
                list(
                    losses(
                        version["schema"]["openAPIV3Schema"], mine["schema"]["openAPIV3Schema"], theirs["names"]["kind"]
                    )
                )
                == []
            )


def mended_samples(upstream):
    files = [
        *sorted(upstream.glob("epic/samples/epic_v1_*.yaml")),
        upstream / "peerpods/sample-peerpodconfig.invalid.yaml",
    ]
    for sample in (each for file in files for each in yaml.safe_load_all(file.read_text()) if each):
        spec, metadata = sample["spec"], sample["metadata"]
        metadata["namespace"] = "default"
        if sample["kind"] == "EPIC":
            spec["service-cidr"] = "10.96.0.0/16"
        elif sample["kind"] == "LBServiceGroup":
            metadata["labels"] = {f"epic.acnodal.io/{key}": value for key, value in metadata["labels"].items()}
        elif sample["kind"] == "PeerPodConfig":
            spec["nodeSelector"] = spec["nodeSelector"]["matchLabels"]
        yield sample


@pytest.mark.parametrize("whose", ["ours", "theirs"])
def test_the_epic_and_peer_pod_samples_are_valid(own_control_plane, upstream, whose):
    own = definitions.own("gateway") + definitions.own("peerpods")
    own_control_plane.install(
        own if whose == "ours" else crds(upstream, "epic/crds/*.yaml", "peerpods/peerpodconfigs.crd.yaml")
    )
    samples = list(mended_samples(upstream))
    text = yaml.safe_dump_all(samples)
    created = own_control_plane.kubectl("create", "--validate=strict", "--dry-run=server", "--filename=-", stdin=text)
    assert len(created.splitlines()) == len(samples) > 8
