"""Find the header of a CSV or TSV file. It tells the separator, and whatever stands above it is a title."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from lowbow.storage.decoding import LARGEST_TEXT, TextFile
from lowbow.storage.records import Record

SEPARATORS = ",\t;|"
TITLE_ROWS, PROBE_ROWS = 50, 100
"""Rows that may stand above the header, and rows below it by which it is judged."""

_OTHER_ROLES = {"id", "label", "split"}


class _Candidate(NamedTuple):
    separator: str
    skip: int  # the lines up to its end
    names: list[str]
    named: bool  # it has the text column
    fits: bool  # most rows below it are as wide

    def rank(self) -> tuple[int, ...]:
        filled = sum(map(bool, self.names))
        return self.named, self.fits, filled if self.named else min(filled, 2), -self.skip, filled


def reader(lines: Iterable[str], separator: str, strict: bool, quoted: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_TEXT))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)


def find_header(file: TextFile, text: str) -> Record:
    """The row that names the text column and is as wide as the rows below it. Or else the first that is as wide."""
    lines, size = [], 0
    with file.opened() as opened:
        for line in islice(file.lines(opened), TITLE_ROWS + 4 * PROBE_ROWS):
            lines.append(line[:100_000])
            if (size := size + len(line)) > LARGEST_TEXT:
                break
    found = [x for separator in SEPARATORS for x in _candidates(lines, separator, text.strip().casefold())]
    # Under a wrong separator, each line of a document is a row of one cell.
    table = min((x.skip for x in found if x.fits and sum(map(bool, x.names)) > 1), default=len(lines))
    best = max((x for x in found if len(x.names) > 1 or x.skip <= table), key=_Candidate.rank, default=None)
    return {"separator": best.separator, "skip": best.skip, "names": best.names} if best else {}


def _candidates(lines: list[str], separator: str, text: str) -> Iterator[_Candidate]:
    parsed, rows, ends = reader(lines, separator, strict=False), [], []
    for cells in islice(parsed, TITLE_ROWS + PROBE_ROWS):
        rows.append([x.strip() for x in cells])
        ends.append(parsed.line_num)
    for number, names in enumerate(rows[:TITLE_ROWS]):
        if any(names):
            below = [x for x in rows[number + 1 :] if any(x)][:PROBE_ROWS]
            named = _names_text(names, text, rows[:number], below)
            fits = 2 * sum(len(x) == len(names) for x in below) >= len(below) and (named or bool(below))
            yield _Candidate(separator, ends[number], names, named, fits)
            if named and fits and all(names):
                return


def _names_text(names: list[str], text: str, above: list[list[str]], below: list[list[str]]) -> bool:
    """A row of data may hold the word too, as under "type". It then has rows like it above, or the word comes again."""
    folded = [x.casefold() for x in names]
    if text not in folded:
        return False
    if len(names) == 1 or _OTHER_ROLES & set(folded) or not any(len(x) == len(names) for x in above):
        return True
    column, alike = folded.index(text), [x for x in above + below if len(x) == len(names) and x != names]
    continues = any(len(x) == len(names) and all(x) for x in takewhile(any, reversed(above)))
    return not continues and all(x[column].casefold() != text for x in alike)
