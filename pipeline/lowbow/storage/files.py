"""The few things that lowbow does with files, alike on a disk and on S3."""

import io
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from lowbow.errors import InputError
from lowbow.storage import mounts, s3
from lowbow.storage.s3 import Url
from lowbow.threads import threaded_map

Location = Path | Url

Item = TypeVar("Item")
Answer = TypeVar("Answer")

UNFINISHED = ".lowbow-"
"""The name of a file that is still being written starts with this."""

REQUESTS = 8
"""To a server at a time, from one call."""

WHOLE_BYTES = 1 << 20
"""A file up to this size is read in one piece."""

EXPECTED_FILES, EXPECTED_BYTES = 256, 64 << 10
"""That a disk is told of at a time, and of each."""


@dataclass(slots=True)
class Fetched:
    """A file that has been read for its reader. It is spelled like a `Path`, to make which costs as much as reading."""

    folder: Location
    below: str
    content: bytes

    def __str__(self) -> str:
        return str(self.folder / self.below)

    @property
    def name(self) -> str:
        return self.below.rpartition("/")[2]


Readable = Location | Fetched


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. `Path.expanduser` would fail on a name such as ~draft.parquet."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def locate(text: "str | os.PathLike[str] | Url") -> Location:
    """A URL that is refused is not quoted, as it may hold a secret."""
    if isinstance(text, Url):
        return text
    scheme, is_url, rest = os.fspath(text).partition("://")
    if not is_url:
        return expanded(text)
    if scheme.lower() == "file":
        return expanded(rest)
    if scheme.lower() not in ("s3", "s3a"):
        raise InputError(f"{scheme[-20:]}:// is a kind of URL that lowbow does not read. Give a path, or an s3:// URL.")
    bucket = rest.partition("/")[0]
    if "@" in bucket or ":" in bucket or any(sign in rest.lower() for sign in ("x-amz-", "signature=", "secret=")):
        raise InputError(
            "An s3:// URL holds no credentials and no host. Write s3://BUCKET/KEY, and set AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY and, for a server of your own, AWS_ENDPOINT_URL."
        )
    if not bucket:
        raise InputError("The s3:// URL names no bucket. Write s3://BUCKET/KEY.")
    return Url("/".join(filter(None, rest.split("/"))))


def prefix(folder: Location) -> str:
    """What the paths of its files start with. For a small file, joining a `Path` costs as much as reading it."""
    return str(folder / "x").removesuffix("x")


def is_remote(place: Location) -> bool:
    """Whether every file there costs a request, whose answer takes far longer than a local disk's."""
    return isinstance(place, Url) or mounts.is_shared(place)


def each(place: Location, function: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """`map`, for a function that waits on a request if `place` is remote."""
    return threaded_map(function, items, REQUESTS if is_remote(place) else 1)


def each_file(folder: Location, read: Callable[[str], Answer], names: Sequence[str]) -> list[Answer]:
    """`each`, for a function that reads small files."""
    return each(folder, read, names) if is_remote(folder) else [read(name) for name in announced(folder, names)]


def announced(folder: Location, names: Sequence[str]) -> Iterator[str]:
    """The names of files that will be read in turn. A local disk that is told of many fetches them far sooner."""
    start, listens = prefix(folder), not is_remote(folder) and hasattr(os, "posix_fadvise")
    for some in (names[first : first + EXPECTED_FILES] for first in range(0, len(names), EXPECTED_FILES)):
        for name in some if listens else ():
            with suppress(OSError), io.FileIO(start + name) as file:  # its reader will say what is wrong
                os.posix_fadvise(file.fileno(), 0, EXPECTED_BYTES, os.POSIX_FADV_WILLNEED)
        yield from some


def retrace(*places: Location) -> None:
    """Before the first look at some files or folders, which another host may have moved or changed."""
    mounts.retrace(place for place in places if isinstance(place, Path))


def exists(file: Location) -> bool:
    if isinstance(file, Path):
        mounts.look_again(file)
        return file.exists()
    with suppress(FileNotFoundError):
        return "/" in file.path and bool(s3.describe(file))
    return False


def read(file: Location) -> bytes:
    return s3.read(file) if isinstance(file, Url) else mounts.read(file)


def read_start(file: Location, size: int) -> bytes:
    """Of a file that is not empty."""
    if isinstance(file, Url):
        return s3.read_start(file, size)
    with file.open("rb", buffering=0) as opened:
        return opened.read(size)


def opened(file: Readable, size: int) -> AbstractContextManager[IO[bytes]]:
    if isinstance(file, Fetched):
        return io.BytesIO(file.content)
    return s3.opened(file, size) if isinstance(file, Url) else file.open("rb")


def names(folder: Location) -> list[str]:
    """Of the files and folders in it. A missing folder has none."""
    if isinstance(folder, Url):
        return list(s3.below(folder, deep=False))
    mounts.look_again(folder / "x")
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def sizes(folder: Location) -> dict[str, int]:
    """Of all files below a folder, by their names from there."""
    if isinstance(folder, Url):
        return {name: entry["Size"] for name, entry in s3.below(folder, deep=True).items()}
    found = {}
    for inner, _, leaves in os.walk(folder):
        for file in (Path(inner, leaf) for leaf in leaves):
            with suppress(FileNotFoundError):
                found[file.relative_to(folder).as_posix()] = file.stat().st_size
    return found


def write_all(folder: Location, contents: Mapping[str, bytes]) -> None:
    """Files that nobody reads yet. On a disk they last once they are synced."""

    def write(name: str) -> None:
        if isinstance(file := folder / name, Url):
            s3.write(file, contents[name])
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(contents[name])

    each(folder, write, contents)


def sync_all(folder: Location, names: Collection[str]) -> None:
    """Some files, and the folders that lead to them."""
    if isinstance(folder, Path) and names:
        steps = {folder / step for name in map(Path, names) for step in (name, *name.parents)}
        each(folder, _sync, [*steps, folder.parent])


def create(file: Location, data: bytes) -> bool:
    """Publish a file unless it exists, in one step: by a hard link, or a conditional put. True if it holds `data`."""
    try:
        if isinstance(file, Url):
            s3.write(file, data, "create")
        else:
            with _draft(file, data) as draft:
                _sync(draft)
                os.link(draft, file)
            _sync(file.parent)
    except FileExistsError:
        return read(file) == data  # it is ours if a request was sent again because its answer was lost
    return True


def overwrite(file: Location, data: bytes) -> None:
    """A reader sees the old content or the new. A crash of the machine may leave neither."""
    if isinstance(file, Url):
        s3.write(file, data)
    else:
        with _draft(file, data) as draft:
            draft.replace(file)


@contextmanager
def replacing(target: Location) -> Iterator[Path]:
    """A path on a disk to write at leisure. What is there at the end takes the target's place, in one step."""
    if isinstance(target, Url):
        with tempfile.TemporaryDirectory(prefix="lowbow-") as scratch:
            yield Path(scratch, "draft")
            s3.upload(target, str(Path(scratch, "draft")))
        return
    target = target.resolve()  # a link stays a link
    draft = _beside(target)
    try:
        yield draft
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def remove(file: Location) -> None:
    if isinstance(file, Url):
        s3.remove(file)
    else:
        file.unlink(missing_ok=True)


def remove_all(folder: Location) -> None:
    if isinstance(folder, Url):
        each(folder, lambda name: s3.remove(folder / name), sizes(folder))
    else:
        shutil.rmtree(folder, ignore_errors=True)


def _beside(path: Path) -> Path:
    """A name next to `path` that no other attempt uses."""
    return path.with_name(UNFINISHED + secrets.token_hex(8))


@contextmanager
def _draft(file: Path, data: bytes) -> Iterator[Path]:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(file)
    try:
        draft.write_bytes(data)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
