"""The kinds of file that a corpus can be made of, and their batches. A Parquet file has no request and no layout."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from lowbow.errors import InputError
from lowbow.storage import delimited, jsonlines, parquet
from lowbow.storage.decoding import LARGEST_TEXT, TextFile, inner_suffix
from lowbow.storage.files import Location
from lowbow.storage.records import Record

TABLES = {".csv": "delimited", ".tsv": "delimited", ".tab": "delimited", ".jsonl": "jsonl", ".ndjson": "jsonl"}
ALONE = {**TABLES, ".txt": "delimited", ".json": "jsonl"}
"""A file that is the whole corpus can only be a table."""

SPLITS = ("train", "test", "validation", "valid", "val", "dev")

TEXTS = (".txt", ".text", ".md", ".rst", ".eml")

Cells = dict[str, bytes | None]
"""A document's one row."""

_READ = 1 << 16
"""Characters of a document at a time. Python makes room for all that it is asked for."""

_NO_SUFFIX = re.compile(r"\.\d+|")
_SPREADSHEETS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")


@dataclass(frozen=True)
class Decoding:
    """The settings that reading a text file depends on."""

    text: str = "text"
    encoding: str = "utf-8"
    replace_invalid: bool = False


class Description(NamedTuple):
    schema: pa.Schema
    groups: list[tuple[int, int]]  # the rows and bytes of each stretch that can be read alone
    layout: Record  # all else that the rows depend on


def is_table(name: str) -> bool:
    return inner_suffix(name) in TABLES


def is_document(name: str) -> bool:
    return (suffix := inner_suffix(name)) in TEXTS or bool(_NO_SUFFIX.fullmatch(suffix))


def format_of(path: Location) -> str:
    """Of a file that is the whole corpus."""
    if inner_suffix(path.name) in _SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet's own file. Save its sheet as CSV, in UTF-8.")
    return ALONE.get(inner_suffix(path.name), "parquet")


def requests(formats: Mapping[str, str], decoding: Decoding) -> dict[str, Record]:
    """By name: what a file's description depends on, beside its content.

    A document's id is its name, and its label is its folder. The top folders may be `train` and `test`.
    """
    folders = {
        name: [x for x in name.split("/")[:-1] if "=" not in x] for name, x in formats.items() if x == "document"
    }
    tops = {own[0].lower() for own in folders.values() if own}
    split = "train" in tops and ("test" in tops or tops <= {*SPLITS})
    labelled = any(len(own) > split for own in folders.values())
    found: dict[str, Record] = {}
    for name, kind in formats.items():
        found[name] = {} if kind == "parquet" else {"format": kind, **vars(decoding)}
        if (own := folders.get(name)) is not None:
            cells = {"id": name} | ({"label": "/".join(own[split:]) or None} if labelled else {})
            found[name]["cells"] = cells | ({"split": own[0] if own else None} if split else {})
    return found


def splits(formats: Mapping[str, str]) -> dict[str, str | None]:
    """By name, if there are tables such as train.csv and test-001.parquet, or in folders of those names."""
    start = re.compile(rf"(?:^|/)({'|'.join(SPLITS)})(?![a-z])", re.IGNORECASE)
    tables = (name for name, kind in formats.items() if kind != "document")
    found = {name: match[1].lower() if (match := start.search(name)) else None for name in tables}
    return found if {"train", "test"} <= set(found.values()) else {}


def _text_file(path: Location, size: int, request: Record) -> TextFile:
    return TextFile(path, size, request["encoding"], request["replace_invalid"])


@cache
def _document_schema(*cells: str) -> pa.Schema:
    """One object for all documents."""
    return pa.schema((name, pa.large_binary()) for name in ("text", *cells))


def describe_text(path: Location, size: int, request: Record) -> Description:
    file, layout = _text_file(path, size, request), {"request": request}
    if request["format"] == "document":
        schema, rows, length = _document_schema(*request["cells"]), 1, size
    elif request["format"] == "jsonl":
        schema, rows, length = jsonlines.describe(file)
    else:
        schema, rows, length, found = delimited.describe(file, request["text"])
        layout |= found
    return Description(schema, [(rows, length)], layout)


def batches(
    path: Location, size: int, schema: pa.Schema, layout: Record, groups: range, columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    if not layout:
        return parquet.batches(path, size, groups, columns)
    if holds_document(layout):
        return iter([pa.RecordBatch.from_pylist([read_document(path, size, layout)], schema)])
    file = _text_file(path, size, layout["request"])
    if layout["request"]["format"] == "jsonl":
        return jsonlines.batches(file, schema, columns)
    return delimited.batches(file, layout, schema, columns)


def holds_document(layout: Record) -> bool:
    return bool(layout) and layout["request"]["format"] == "document"


def read_document(path: Location, size: int, layout: Record) -> Cells:
    request = layout["request"]
    with _text_file(path, size, request).opened() as file:  # a little too much is enough to be refused
        text = "".join(islice(iter(partial(file.read, _READ), ""), LARGEST_TEXT // _READ + 2))
    cells = {**request["cells"], "text": text.removeprefix("\ufeff")}
    return {name: None if x is None else x.encode(errors="surrogateescape") for name, x in cells.items()}
