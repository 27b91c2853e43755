"""A text file's lines, and batches of its rows."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from posixpath import splitext
from typing import IO, Any, TypeVar

import pyarrow as pa

from lowbow.errors import InputError, unreadable
from lowbow.storage import files, parquet
from lowbow.storage.files import Readable
from lowbow.storage.stretches import Cutter

LARGEST_TEXT = 100_000_000
"""Bytes in one document, and characters in one line of a file."""

PAGE = 1 << 14
"""Characters that are split into lines at once."""

UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
}

Row = TypeVar("Row")


@dataclass(frozen=True)
class TextFile:
    path: Readable
    size: int
    encoding: str
    replace_invalid: bool

    @property
    def _unpack(self) -> Callable[[IO[bytes]], Any] | None:
        return UNPACKERS.get(splitext(self.path.name.lower())[1])

    @contextmanager
    def opened(self, position: int = 0) -> Iterator[IO[str]]:
        unpack, errors = self._unpack, "replace" if self.replace_invalid else "strict"
        try:
            with files.opened(self.path, self.size) as file:
                text = io.TextIOWrapper(unpack(file) if unpack else file, self.encoding, errors, newline="")
                if position:
                    text.seek(position)
                yield text
        except UnicodeError as error:
            raise InputError(
                f"{self.path} is not {self.encoding} ({getattr(error, 'reason', error)}). "
                'Set corpus.encoding to the file\'s own, such as "cp1252" or "utf-16", or save it as UTF-8.'
            ) from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise unreadable(self.path, error) from error

    def lines(self, file: IO[str], cutter: Cutter | None = None) -> Iterator[str]:
        """With their ends, and without a byte-order mark. Files that were joined have one at each seam."""
        return chain.from_iterable(self.pages(file, cutter))

    def pages(self, file: IO[str], cutter: Cutter | None = None) -> Iterator[list[str]]:
        """The same lines, many at a time. A step of Python for each would take longer than parsing them."""
        # A compressed file cannot be entered in the middle, and ISO 2022 has more state than `tell` can hold.
        number, enterable = 0, not self._unpack and not codecs.lookup(self.encoding).name.startswith("iso2022")
        while True:
            if cutter and enterable:
                cutter.turn(file.tell(), number)
            if not (text := file.read(PAGE)):
                return
            lines = io.StringIO(text, newline="").readlines()
            rest = file.readline(LARGEST_TEXT + 1)  # of the last line, or all of the next
            if not text.endswith(("\r", "\n")) or text[-1] + rest == "\r\n":
                lines[-1] += rest
            elif rest:
                lines.append(rest)
            number += len(lines)
            if len(lines[-1]) > LARGEST_TEXT:
                raise InputError(
                    f"{self.path}, line {number}: it has more than {LARGEST_TEXT:,} characters, the limit. Split it."
                )
            yield [line.removeprefix("\ufeff") for line in lines] if "\ufeff" in text + rest[:1] else lines


def checked_text(text: object) -> str:
    """One that a caller gives."""
    if not isinstance(text, str):
        raise InputError(f"Expected one text, not {type(text).__name__}. Give a string.")
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise InputError(f"The text is not valid Unicode at character {error.start}. Decode it again.") from None
    if size > LARGEST_TEXT:
        raise InputError(f"The text has more than {LARGEST_TEXT:,} bytes, the limit. Split it.")
    return text


def inner_suffix(name: str) -> str:
    """Under that of any compression."""
    stem, suffix = splitext(name.lower())
    return (splitext(stem)[1] if suffix in UNPACKERS else suffix).rstrip(".")


def batched(rows: Iterable[tuple[int, Row]]) -> Iterator[list[Row]]:
    """Of rows that come with their size."""
    batch, total = [], 0
    for size, row in rows:
        batch.append(row)
        total += size
        if total >= parquet.BATCH_BYTES or len(batch) == parquet.BATCH_ROWS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
