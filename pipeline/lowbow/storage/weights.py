"""Read a file of word weights: a table with the columns `word` and `weight`, as `export vocabulary` writes."""

import csv
import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from lowbow.errors import InputError
from lowbow.storage.files import retrace

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".jsonl")
LARGEST_BYTES = 256 << 20
LIGHTEST, HEAVIEST = 1e-30, 1e30

_GUARD = re.compile(r"^'(?=\s*[=+@-])")
"""What a CSV export puts before a word that a spreadsheet would run."""

_SHAPE = 'Give it the columns "word" and "weight".'


def read_weights(path: Path) -> dict[str, float]:
    weights: dict[str, float] = {}
    retrace(path)
    try:
        if path.stat().st_size > LARGEST_BYTES:
            raise InputError(f"{path} has more than {LARGEST_BYTES >> 20} MB, the limit. List fewer words.")
        for where, word, cell in _text_rows(path) if path.suffix.lower() in SUFFIXES[:3] else _table_rows(path):
            weight = _number(cell, f'{path}, {where}: the weight of "{word}"')
            if weights.setdefault(word, weight) != weight:
                raise InputError(f'{path}, {where}: "{word}" has another weight above. Keep one of the two.')
    except OSError as error:
        raise InputError(f"Cannot read the word weights {path}: {error.strerror or error}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (see byte {error.start}). Save it as UTF-8.") from error
    except (pa.ArrowException, csv.Error) as error:
        raise InputError(f"Cannot read the word weights {path}: {error}. Save the file again.") from error
    if not weights:
        raise InputError(f"{path} lists no word. Add some, or set curves.weighting otherwise.")
    *others, (last, total) = weights.items()
    if len(others) > 1 and last.casefold() in ("total", "sum") and math.isclose(total, sum(x for _, x in others)):
        raise InputError(f'{path}: the last row, "{last}", looks like the sum of the others. Remove it, or move it up.')
    return weights


def _number(cell: str, what: str) -> float:
    try:
        weight = float(cell)
    except ValueError:
        weight = -1
    if weight and not LIGHTEST <= weight <= HEAVIEST:
        raise InputError(f'{what} is "{cell}". Write 0, or a number such as 2.5 from {LIGHTEST} to {HEAVIEST}.')
    return weight


def _table_rows(path: Path) -> Iterator[tuple[str, str, str]]:
    table = pq.read_table(path) if path.suffix.lower() == ".parquet" else pyarrow.json.read_json(path)
    if not (columns := _columns(table.column_names)):
        raise InputError(f"{path} has the columns {', '.join(table.column_names)}. {_SHAPE}")
    for row, (word, weight) in enumerate(zip(*(table[x].to_pylist() for x in columns), strict=True), 1):
        if word is not None or weight is not None:
            yield f"row {row}", str(word), "" if weight is None else str(weight)


def _text_rows(path: Path) -> Iterator[tuple[str, str, str]]:
    separator, rows = _under_header(path)
    commas = separator != "," and any("," in weight for _, _, weight in rows)
    for where, word, weight in rows:
        if commas and ("." in weight or (separator != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", weight))):
            raise InputError(
                f'{path}, {where}: "{weight}" may have a decimal mark or a thousands mark. '
                "Write all weights with a decimal point, and no other mark."
            )
        yield where, word, weight.replace(",", ".") if commas else weight


def _under_header(path: Path) -> tuple[str, list[tuple[str, str, str]]]:
    """The header tells the separator, and whatever stands above it is a title."""
    lines, found = io.StringIO(path.read_text("utf-8-sig")), []
    for above, line in enumerate(iter(lines.readline, ""), 1):
        for separator in ",;\t|":
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if not (columns := _columns(header)):
                continue
            for cells in (rows := csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)):
                word = cells[columns[0]] if len(cells) > columns[0] else ""  # n-grams of characters can end in a space
                where, cells = f"line {above + rows.line_num}", [x.strip() for x in cells] + [""] * len(header)
                if any(cells[len(header) :]):
                    raise InputError(
                        f'{path}, {where}: there are more cells than columns. Quote those with "{separator}".'
                    )
                if any(cells) and _columns(cells) != columns:
                    found.append((where, _GUARD.sub("", word), cells[columns[1]]))
            return separator, found
    raise InputError(f"{path} has no header. {_SHAPE}")


def _columns(names: list[str]) -> list[int]:
    names = [name.strip().casefold() for name in names]
    return [names.index(name) for name in ("word", "weight")] if {"word", "weight"} <= set(names) else []
