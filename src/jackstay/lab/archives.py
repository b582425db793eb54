"""Writes container images as OCI archives, from files on this machine."""

import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

Content = Path | bytes | PurePosixPath
"""A file to copy, the text of a script, or the target of a symbolic link."""

_ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]


def write_layer(target: Path, files: Mapping[str, Content]) -> Path:
    """Write a layer in which root owns everything and anyone can read it. `files` has absolute paths as keys."""
    folders = {str(folder) for name in files for folder in PurePosixPath(name).parents} - {"/"}
    with tarfile.TarFile(target, "w", copybufsize=1 << 20) as tar:
        for folder in sorted(folders):
            tar.addfile(_entry(folder, type=tarfile.DIRTYPE, mode=0o1777 if folder == "/tmp" else 0o755))
        for name, content in sorted(files.items()):
            if isinstance(content, Path):
                # With its time, which Python compares with that in the compiled file.
                status = content.stat()
                mode = 0o755 if status.st_mode & 0o100 else 0o644
                with content.open("rb") as file:
                    tar.addfile(_entry(name, size=status.st_size, mode=mode, mtime=int(status.st_mtime)), file)
            elif isinstance(content, bytes):
                tar.addfile(_entry(name, size=len(content), mode=0o755), io.BytesIO(content))
            else:
                tar.addfile(_entry(name, type=tarfile.SYMTYPE, linkname=str(content)))
    with target.open("rb") as file:
        target.with_suffix(".sha256").write_text(hashlib.file_digest(file, "sha256").hexdigest())
    return target


def write_image(target: Path, name: str, layers: Sequence[Path], *, omit: int = 0, **config: object) -> Path:
    """Write an image. Whoever imports it must have its first `omit` layers already."""
    with tarfile.TarFile(target, "w", copybufsize=1 << 20) as tar:

        def add(document: object, *, kind: str = "", member: str = "") -> dict[str, object]:
            text = json.dumps(document).encode()
            digest = hashlib.sha256(text).hexdigest()
            tar.addfile(_entry(member or f"blobs/sha256/{digest}", size=len(text)), io.BytesIO(text))
            return _descriptor(f"{kind}.v1+json", digest, len(text))

        digests = {layer: layer.with_suffix(".sha256").read_text() for layer in layers}
        for layer in layers[omit:]:
            tar.add(layer, f"blobs/sha256/{digests[layer]}")
        parts = [_descriptor("layer.v1.tar", digests[layer], layer.stat().st_size) for layer in layers]
        rootfs = {"type": "layers", "diff_ids": [part["digest"] for part in parts]}
        settings = {"architecture": _ARCHITECTURE, "os": "linux", "config": config, "rootfs": rootfs}
        manifest = add({"schemaVersion": 2, "config": add(settings, kind="config"), "layers": parts}, kind="manifest")
        named = {**manifest, "annotations": {"io.containerd.image.name": name}}
        add({"schemaVersion": 2, "manifests": [named]}, member="index.json")
        add({"imageLayoutVersion": "1.0.0"}, member="oci-layout")
    return target


def libraries(programs: Iterable[Path], also_in: Path | None = None) -> dict[str, Content]:
    """Return the shared libraries that the programs load: the loader at its own path, the rest in /lib."""
    programs = list(programs)
    search = [f"LD_LIBRARY_PATH={also_in}"] if also_in else []
    listing = subprocess.run(["env", *search, "ldd", *programs], capture_output=True, text=True).stdout
    own = {program.resolve() for program in programs}
    found: dict[str, Content] = {}
    for name, path in re.findall(r"^\t(?:(\S+) => )?(/.+) \(0x", listing, re.MULTILINE):
        if Path(path).resolve() not in own:
            found[f"/lib/{name}" if name and "/" not in name else name or path] = Path(path)
    return found


def _descriptor(kind: str, digest: str, size: int) -> dict[str, object]:
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": f"sha256:{digest}", "size": size}


def _entry(name: str, **fields: object) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name.lstrip("/"))
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry
