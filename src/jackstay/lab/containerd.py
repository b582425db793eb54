"""A node's containerd. It starts with the large layers unpacked, and all nodes of all labs share one copy of them."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from jackstay.lab import images, programs
from jackstay.lab.host import Host

_STORE = "/var/lib/containerd"


def start(host: Host) -> None:
    inputs = [each.resolve() for each in (programs.node_tools(), *images.stock(), images.python_layer())]
    shared = programs.cached("unpacked", inputs, partial(_unpack, host), doing="Unpacking the images")
    host.run("cp", "--archive", shared / "store", _STORE)
    _launch(host)


def load(host: Host, archives: Iterable[Path]) -> None:
    for archive in archives:
        host.run("ctr", "--namespace=k8s.io", "images", "import", archive)


def _unpack(host: Host, folder: Path) -> None:
    # On the node's tmpfs, since the cache may be on a file system that overlayfs cannot write to.
    _launch(host)
    load(host, [*images.stock(), ours := images.ours(folder, whole=True)])
    ours.unlink()
    host.stop("containerd")
    host.run("mv", _STORE, store := folder / "store")
    # These never change, and a node's containerd that collects one removes only its own link.
    for number, part in enumerate([*store.glob("*/blobs/*/*"), *store.glob("*/snapshots/*")]):
        part.symlink_to(part.rename(folder / str(number)))


def _launch(host: Host) -> None:
    config = f"""
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.BUSYBOX}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni.conf_dir = "{host.directory}/cni"
        cni.bin_dir = "/opt/cni/bin"
    """
    host.start("containerd", "containerd", "--config", host.write("containerd.toml", config))
    host.await_daemon("containerd", lambda: host.run("ctr", "version"))
