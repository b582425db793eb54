"""The node's files, as seen by an agent that has the host's root mounted somewhere below its own."""

import ctypes
import errno
import os
from pathlib import Path

__all__ = ["enter_root", "host_path"]

_CLONE_FS = 0x200
_MOST_SYMLINKS = 40  # as in the kernel
_libc = ctypes.CDLL(None, use_errno=True)


def host_path(root: Path, path: str | Path) -> Path:
    """Return where we can open the file that the host calls `path`.

    Joining the two is not enough: /var/run is a link to /run, which would lead out of `root`.
    """
    resolved, ahead, followed = root, list(reversed(Path(path).parts)), 0
    while ahead:
        part = ahead.pop()
        if part.startswith("/"):
            resolved = root
        elif part == "..":
            resolved = root if resolved == root else resolved.parent
        # The links in /proc name kernel objects, not paths: only the kernel can follow them.
        elif (resolved / part).is_symlink() and not resolved.is_relative_to(root / "proc"):
            if (followed := followed + 1) > _MOST_SYMLINKS:
                raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
            ahead.extend(reversed((resolved / part).readlink().parts))
        else:
            resolved /= part
    return resolved


def enter_root(root: Path) -> None:
    """Make `root` the root directory of this thread alone, and of the programs that it starts."""
    if root == Path("/"):
        return
    if _libc.unshare(_CLONE_FS):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(root))
    os.chroot(root)
    os.chdir("/")
