"""Find the files of a corpus: one file, a folder or a glob."""

import glob
import logging
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path

from lowbow.errors import InputError, listing
from lowbow.storage import folder, parquet

log = logging.getLogger(__name__)

_PATTERN = re.compile(r"[*?\[]")


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. `Path.expanduser` would fail on a name such as ~draft.parquet."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def split_pattern(path: Path) -> tuple[Path, str]:
    """The fixed start of a path, and the glob after it. A path that exists is never a glob."""
    fixed = path
    while not fixed.exists() and fixed != fixed.parent:
        fixed = fixed.parent
    rest = path.relative_to(fixed).parts
    literal = list(takewhile(lambda part: not _PATTERN.search(part), rest))
    return fixed.joinpath(*literal), "/".join(rest[len(literal) :])


def list_files(corpus: Path) -> tuple[Path, list[str]]:
    """The corpus's root folder, and its files below that, in corpus order."""
    if corpus.is_file():
        return corpus.parent, [corpus.name]
    root, pattern = split_pattern(corpus)
    if not root.exists():
        raise InputError(f"{root} does not exist. Give the path of a Parquet file, a folder of them, or a glob.")
    if not pattern and folder.is_store(root):
        raise InputError(f"{root} is a lowbow store, not a corpus. Give the Parquet corpus, and name the store apart.")
    matches = glob.glob(pattern, root_dir=root, recursive=True) if pattern else [""]  # noqa: PTH207
    names: list[str] = []
    others: list[str] = []
    for name in sorted({name for match in matches for name in _expand(root, Path(match))}):
        (names if parquet.claims(root / name) else others).append(name)
    if not names:
        found = f" It has: {listing(others, 5)}." if others else ""
        raise InputError(
            f"{corpus} has no Parquet file.{found} Check the path, or convert the files to Parquet. "
            "Names that start with _ or . are skipped."
        )
    if others:
        log.warning("Left out of %s, as they are not Parquet: %s.", corpus, listing(others, 5))
    return root, names


def would_list(corpus: Path, path: Path) -> bool:
    """Whether a Parquet file at `path` would be part of the corpus."""
    root, pattern = split_pattern(corpus)
    for spelling in path.parent.resolve() / path.name, path.resolve():
        if spelling.is_relative_to(root.resolve()):
            name = spelling.relative_to(root.resolve())
            patterns = {pattern or "*", pattern.replace("**/", "")}
            if not _skipped(root, name) and any(
                fnmatch(x.as_posix(), y) for x in (name, *name.parents) for y in patterns
            ):
                return True
    return False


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
    if path.resolve() in above or _marked(path):
        return
    try:
        entries = [entry for entry in os.scandir(path) if not _hidden(entry.name)]
    except OSError as error:
        raise InputError(f"Cannot list {path}: {error.strerror}. Make it readable, or move it out.") from error
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", (*above, path.resolve()))
        else:
            yield prefix + entry.name


def _hidden(name: str) -> bool:
    """Writers keep their bookkeeping under such names: _SUCCESS, _temporary, .crc."""
    return name.startswith(("_", ".")) and name != ".."


def _marked(path: Path) -> bool:
    """A store may lie inside its corpus, and is full of Parquet files."""
    return (path / folder.MARKER).exists() and (path / "parts").exists()
