"""Where the reading of a text table can start. Its stretches are to it what row groups are to Parquet."""

from collections.abc import Sequence
from typing import NamedTuple

SIZE, ROWS = 1 << 20, 1 << 14
"""A stretch ends at either. Only the text column counts, so a new label moves no cut and tokenizes nothing."""

Groups = Sequence[Sequence[int]]
"""Of each part of a file that can be read alone, the fields of a `Stretch`. The last two may be left out."""


class Stretch(NamedTuple):
    rows: int
    size: int  # of its text column
    position: int = 0  # of a page, as the file's `tell` gave it
    lines: int = 0  # from there to its first row. Only the first stretch has none


def joined(groups: Groups) -> Stretch:
    """Of some that follow each other."""
    return Stretch(sum(x[0] for x in groups), sum(x[1] for x in groups), *(groups[0][2:] if groups else ()))


class Cutter:
    """It is told of a file's pages and rows as they go by. If it hears of no page, the file is one stretch."""

    def __init__(self) -> None:
        self._ended: list[Stretch] = []
        self._rows = self._size = 0
        self._start = 0, 0
        self._page: tuple[int, int] | None = None

    def turn(self, position: int, lines: int) -> None:
        """To the page that comes after so many lines."""
        self._page = position, lines

    def add(self, size: int, line: int) -> None:
        """A row that ends with this line, which is on the present page."""
        self._rows, self._size = self._rows + 1, self._size + size
        if (self._size >= SIZE or self._rows >= ROWS) and self._page:
            self._ended.append(Stretch(self._rows, self._size, *self._start))
            self._rows, self._size, self._start = 0, 0, (self._page[0], line - self._page[1])

    def stretches(self) -> list[Stretch]:
        return self._ended + [Stretch(self._rows, self._size, *self._start)] * bool(self._rows)
