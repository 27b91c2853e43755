"""What changes when a file of the corpus does, and costs no reading."""

import os
from stat import S_ISREG
from typing import NamedTuple

from lowbow.errors import LowbowError, unreadable
from lowbow.storage import files, mounts, parquet, s3
from lowbow.storage.files import Location


class Stamp(NamedTuple):
    size: int
    version: str


def stamp_of(path: Location) -> Stamp:
    if isinstance(path, files.Fetched):
        return _on_disk(path.status)
    with parquet.reading(path):
        if isinstance(path, s3.Url):
            if path.content is not None:
                return Stamp(len(path.content), path.etag)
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


def fetched(path: Location, stamp: Stamp, most: int) -> Location:
    """A small file, or an object of at most so many bytes, unchanged. To read or check it again then costs nothing."""
    if not isinstance(path, s3.Url):
        mounts.follow(path)
    if stamp.size > (most if isinstance(path, s3.Url) else files.WHOLE_BYTES):
        return path
    try:
        path = s3.fetch(path) if isinstance(path, s3.Url) else files.fetch(path)
    except OSError as error:
        raise unreadable(path, error) from error
    check_unchanged(path, stamp)
    return path


def check_unchanged(path: Location, stamp: Stamp) -> None:
    if stamp_of(path) != stamp:
        raise LowbowError(f"{path} changed while lowbow was reading the corpus. Run again once it is complete.")
