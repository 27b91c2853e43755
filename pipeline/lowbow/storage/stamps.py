"""What changes when a file of the corpus does, and costs no reading."""

import io
import os
from stat import S_ISREG
from typing import NamedTuple

from lowbow.errors import LowbowError, unreadable
from lowbow.storage import mounts, parquet, s3
from lowbow.storage.files import Fetched, Location, Readable


class Stamp(NamedTuple):
    size: int
    version: str


def stamp_of(path: Location) -> Stamp:
    with parquet.reading(path):
        if isinstance(path, s3.Url):
            head = s3.describe(path)
            return Stamp(head["ContentLength"], head["ETag"])
        return _on_disk(mounts.status_of(path))


def stamp_if_file(path: str) -> Stamp | None:
    """On a disk. What is no regular file, such as a broken link, has none."""
    mounts.follow(path)
    try:
        status = mounts.status_of(path)
    except FileNotFoundError:
        return None
    except OSError as error:  # to leave it out could lose its documents
        raise unreadable(path, error) from error
    return _on_disk(status) if S_ISREG(status.st_mode) else None


def _on_disk(status: os.stat_result) -> Stamp:
    # The change time catches an edit that restores the modification time.
    return Stamp(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")


def fetched(folder: Location, name: str, stamp: Stamp, most: int) -> Readable:
    """A file of at most so many bytes, unchanged. To read or check it again then costs nothing."""
    if not isinstance(folder, s3.Url):
        mounts.follow(path := os.path.join(folder, name))  # noqa: PTH118
    if stamp.size > most:
        return folder / name
    try:
        content, now = _from_s3(folder / name) if isinstance(folder, s3.Url) else _from_disk(path)
    except OSError as error:
        raise unreadable(folder / name, error) from error
    if now != stamp:
        raise _changed(folder / name)
    return Fetched(folder, name, content)


def _from_s3(url: s3.Url) -> tuple[bytes, Stamp]:
    content, etag = s3.fetch(url)
    return content, Stamp(len(content), etag)


def _from_disk(path: str) -> tuple[bytes, Stamp]:
    with io.FileIO(path) as file:
        return file.readall(), _on_disk(os.stat(path))  # noqa: PTH116  # on Windows `fstat` gives another change time


def check_unchanged(path: Readable, stamp: Stamp) -> None:
    if not isinstance(path, Fetched) and stamp_of(path) != stamp:
        raise _changed(path)


def _changed(path: Location) -> LowbowError:
    return LowbowError(f"{path} changed while lowbow was reading the corpus. Run again once it is complete.")
