"""Find the files of a corpus: one file, a folder or a glob."""

import glob
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatch
from functools import partial, reduce
from itertools import takewhile
from operator import truediv
from pathlib import Path
from typing import NoReturn

from lowbow.errors import InputError, listing, unreadable
from lowbow.storage import files, folder, formats, parquet, s3
from lowbow.storage.decoding import inner_suffix
from lowbow.storage.files import Location
from lowbow.storage.stamps import Stamp, stamp_if_file, stamp_of

log = logging.getLogger(__name__)

_PATTERN = re.compile(r"[*?\[]")
_ABOUT = re.compile(r"(readme|licen[sc]e|copying|notice|citation|changelog|authors)\b[^/]*", re.IGNORECASE)
"""Files that come with a download."""


def split_pattern(path: Location) -> tuple[Location, str]:
    """The fixed start of a path, and the glob after it. A path that exists on a disk is never a glob."""
    if isinstance(path, s3.Url):
        bucket, *rest = path.path.split("/")
        fixed: Location = s3.Url(bucket)
    else:
        fixed = next((x for x in (path, *path.parents) if x.exists()), path)
        rest = list(path.relative_to(str(fixed)).parts)
    literal = list(takewhile(lambda part: not _PATTERN.search(part), rest))
    return reduce(truediv, literal, fixed), "/".join(rest[len(literal) :])


def list_files(
    corpus: Location, parquet_among: Callable[[Location, dict[str, Stamp]], list[str]]
) -> tuple[Location, dict[str, Stamp], dict[str, str]]:
    """The corpus's root folder, its files below that in corpus order, and the format of each.

    A folder's files are its Parquet files. Without any they are its other tables, or its documents if those are more.
    `parquet_among` is given the root, and the files whose names do not say.
    """
    files.retrace(corpus)
    if corpus.is_file() if isinstance(corpus, Path) else files.exists(corpus):
        return corpus.parent, {corpus.name: stamp_of(corpus)}, {corpus.name: formats.format_of(corpus)}
    root, pattern = split_pattern(corpus)
    found = _on_disk(root, pattern) if isinstance(root, Path) else _on_s3(root, pattern)
    if found is None:
        raise InputError(f"{root} does not exist. Give the path of a file, a folder or a glob.")
    if not pattern and folder.is_store(root):
        raise InputError(f"{root} is a lowbow store, not a corpus. Give the corpus, and name the store apart.")
    names = sorted(found)
    tables = {name: formats.TABLES[inner_suffix(name)] for name in names if formats.is_table(name)}
    named = set(filter(parquet.is_named_so, names))
    stamps = {name: stamp for name in names if (stamp := found[name]) and name not in named and name not in tables}
    unsure = {name: stamp for name, stamp in stamps.items() if stamp.size and inner_suffix(name) not in formats.TEXTS}
    kinds = dict.fromkeys(sorted([*named, *parquet_among(root, unsure)]), "parquet")
    documents = {name: "document" for name in names if formats.is_document(name)}
    texts = [name for name in documents if not _ABOUT.fullmatch(name)]
    kinds = kinds or (tables if tables and len(tables) >= len(texts) else documents)
    others = [name for name in names if name not in kinds]
    if not kinds:
        has = f" It has: {listing(others, 5)}." if others else ""
        raise InputError(
            f"{corpus} has no Parquet, CSV, TSV, JSON Lines or text file.{has} Check the path, or convert the files. "
            "Names that start with _ or . are skipped."
        )
    if others:
        what = "Parquet" if "parquet" in kinds.values() else "tables" if kinds is tables else "text files"
        log.warning("Left out of %s, as they are not %s: %s.", corpus, what, listing(others, 5))
    return root, {name: found[name] or _refuse(root / name) for name in kinds}, kinds


def _refuse(path: Location) -> NoReturn:
    """What is no regular file. To read a pipe would be to wait for ever."""
    stamp_of(path)  # fails if it is a broken link
    raise InputError(
        f"{path} is a pipe, a socket or a device. Save its content as a file, or take it out of the corpus."
    )


def would_list(corpus: Location, path: Location) -> bool:
    """Whether a table at `path` would be part of the corpus."""
    root, pattern = split_pattern(corpus)
    if isinstance(root, s3.Url) or isinstance(path, s3.Url):
        name = str(path).removeprefix(f"{root}/")
        inside = name != str(path) and bool(_matching([name], pattern))
        return path == corpus or (inside and not any(_marked(root / x) for x in _folders(name)))
    for spelling in path.parent.resolve() / path.name, path.resolve():
        if spelling.is_relative_to(root.resolve()):
            below = spelling.relative_to(root.resolve())
            patterns = {pattern or "*", pattern.replace("**/", "")}
            if not _skipped(root, below) and any(
                fnmatch(x.as_posix(), y) for x in (below, *below.parents) for y in patterns
            ):
                return True
    return False


def _on_s3(root: s3.Url, pattern: str) -> Mapping[str, Stamp | None] | None:
    objects = s3.below(root, deep=True)
    marked = [name.removesuffix(folder.MARKER) for name in objects if name.endswith(f"/{folder.MARKER}")]
    stores = tuple(x for x in marked if _marked(root / x.rstrip("/")))
    names = _matching([name for name in objects if not name.startswith(stores)], pattern)
    return {name: Stamp(objects[name]["Size"], objects[name]["ETag"]) for name in names} if objects else None


def _matching(names: list[str], pattern: str) -> list[str]:
    """Those that are not hidden, and match a glob or lie in a folder that does."""
    from fsspec.utils import glob_translate

    steps = (step if step == "**" else re.sub(r"\*+", "*", step) for step in (pattern or "**").split("/"))
    match = re.compile(glob_translate("/".join(steps))).match
    return [x for x in names if not any(map(_hidden, x.split("/"))) and any(map(match, [x, *_folders(x)]))]


def _folders(name: str) -> list[str]:
    return [name[: slash.start()] for slash in re.finditer("/", name)]


def _on_disk(root: Path, pattern: str) -> Mapping[str, Stamp | None] | None:
    if not root.exists():
        return None
    prefix, names = files.prefix(root), [name for match in _glob(root, pattern) for name in _expand(root, Path(match))]
    return dict(zip(names, files.each(root, lambda name: stamp_if_file(prefix + name), names), strict=True))


def _glob(root: Path, pattern: str) -> list[str]:
    """A plain name is looked up without opening its folder, so on a networked disk those are opened first."""
    matching, steps = partial(glob.glob, root_dir=root, recursive=True), pattern.split("/")
    for depth, step in enumerate(steps):
        if depth and not _PATTERN.search(step) and files.is_remote(root):
            files.retrace(*(root / match for match in matching("/".join([*steps[:depth], ""]))))
    return matching(pattern) if pattern else [""]


def _skipped(root: Path, name: Path) -> bool:
    return any(map(_hidden, name.parts)) or any(_marked(root / above) for above in name.parents[:-1])


def _expand(root: Path, match: Path) -> Iterator[str]:
    if _skipped(root, match):
        return
    if (root / match).is_dir():
        yield from _walk(root / match, "".join(f"{part}/" for part in match.parts), ())
    else:
        yield match.as_posix()


def _walk(path: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
    """Links are followed, except back to a folder that we are in."""
    try:
        if path.is_symlink():
            files.retrace(path)
        # Listing it comes first, so that on NFS `_marked` sees a store that another host has just made.
        entries = [entry for entry in os.scandir(path) if not _hidden(entry.name)]
        if (real := path.resolve()) in above or _marked(path):
            return
    except OSError as error:
        raise InputError(f"Cannot list {path}: {error.strerror}. Make it readable, or move it out.") from error
    for entry in entries:
        try:
            is_folder = entry.is_dir()
        except OSError as error:  # a link in a circle, or to what is out of reach
            raise unreadable(Path(entry), error) from error
        if is_folder:
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", (*above, real))
        else:
            yield prefix + entry.name


def _hidden(name: str) -> bool:
    """Writers keep their bookkeeping under such names: _SUCCESS, _temporary, .crc."""
    return name.startswith(("_", ".")) and name != ".."


def _marked(path: Location) -> bool:
    """A store may lie inside its corpus. Its marker may be damaged, and a new store has no parts yet."""
    marker = path / folder.MARKER
    there = marker.exists() if isinstance(marker, Path) else files.exists(marker)  # a glob asks for each of its files
    return there and (bool(files.names(path / "parts")) or folder.is_store(path))
