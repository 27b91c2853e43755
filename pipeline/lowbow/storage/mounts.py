"""A disk that hosts share. By NFS each remembers for up to a minute which names a folder has, and a file's size and
times. Only opening the folder or the file makes it ask the server again.
"""

import errno
import io
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from stat import S_ISREG

NETWORKED = {"nfs", "nfs4", "cifs", "smb3", "lustre", "gpfs", "beegfs", "ceph"}


@cache
def is_networked(device: int) -> bool:
    """As far as Linux tells."""
    with suppress(OSError):
        for line in Path("/proc/self/mountinfo").read_text(errors="replace").split("\n")[:-1]:
            mount, _, source = line.partition(" - ")
            if mount.split(" ")[2] == f"{os.major(device)}:{os.minor(device)}":
                return source.split(" ")[0] in NETWORKED
    return False


def is_shared(path: Path) -> bool:
    """Whether it lies on such a disk, or would."""
    try:
        return is_networked(path.stat().st_dev)
    except OSError:
        return path != path.parent and is_shared(path.parent)


def look_again(path: Path) -> None:
    """Learn whether another host has made, replaced or removed it."""
    with suppress(OSError):  # the working folder may be gone
        for folder in path.absolute().parents:
            if _reopen(folder):
                return


def follow(path: str | Path) -> None:
    """The same for the file that a link leads to."""
    if os.path.islink(path):  # noqa: PTH114
        look_again(Path(os.path.realpath(path)))


def retrace(paths: Iterable[Path]) -> None:
    """The same for each step of some paths, through links, and for all that is in those that are folders."""
    seen = set()

    def walk(path: Path) -> None:
        for step in (*reversed(path.parents), path):
            if step not in seen:
                seen.add(step)
                if step.is_symlink():
                    walk(Path(os.path.realpath(step.parent)) / step.readlink())
                _reopen(step)

    for path in paths:
        with suppress(OSError):  # its reader will say what is wrong
            walk(path.absolute())


def _reopen(folder: Path) -> bool:
    try:
        os.scandir(folder).close()
    except OSError:
        return False
    return True


def status_of(path: str | Path) -> os.stat_result:
    """As it is now."""
    status = os.stat(path)  # noqa: PTH116
    if S_ISREG(status.st_mode) and is_networked(status.st_dev):
        with suppress(PermissionError), io.FileIO(path) as file:  # it may never have to be read
            return os.fstat(file.fileno())
    return status


def read(file: Path, attempts: int = 20) -> bytes:
    """A file that another host replaces meanwhile is lost to its reader, who has to start again."""
    look_again(file)
    try:
        return file.read_bytes()
    except OSError as error:
        if error.errno != errno.ESTALE or attempts == 1:
            raise
    return read(file, attempts - 1)
