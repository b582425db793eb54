import yaml

from jackstay.cli import build_parser
from jackstay.lab.clusterctl import write_release


def test_the_release_is_what_clusterctl_expects(tmp_path):
    release = write_release(tmp_path, "registry.test:5000/jackstay:7")
    assert release == tmp_path / "ipam-in-cluster/v1.1.0"
    assert {"major": 1, "minor": 1, "contract": "v1beta2"} in yaml.safe_load((release / "metadata.yaml").read_text())[
        "releaseSeries"
    ]

    objects = list(yaml.load_all((release / "ipam-components.yaml").read_text(), yaml.CSafeLoader))
    kinds = [each["kind"] for each in objects]
    assert (kinds.count("Namespace"), kinds.count("CustomResourceDefinition")) == (1, 4)
    for each in objects:
        labels = each["metadata"]["labels"]
        assert labels["cluster.x-k8s.io/provider"] == "ipam-in-cluster"
        assert ("clusterctl.cluster.x-k8s.io/move-hierarchy" in labels) == (each["kind"] == "CustomResourceDefinition")
    (container,) = objects[kinds.index("Deployment")]["spec"]["template"]["spec"]["containers"]
    assert (container["name"], container["image"]) == ("manager", "registry.test:5000/jackstay:7")
    assert build_parser().parse_args([*container["args"], "--namespace=one"]).ipam_namespace == "one"
