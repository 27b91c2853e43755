"""The kinds of file that a corpus can be made of, and their batches. A Parquet file has no request and no layout."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, islice

import pyarrow as pa

from lowbow.errors import InputError
from lowbow.storage import delimited, jsonlines, parquet
from lowbow.storage.decoding import LARGEST_TEXT, TextFile, inner_suffix
from lowbow.storage.files import Location, Readable
from lowbow.storage.forms import Form, form_of
from lowbow.storage.records import Record
from lowbow.storage.stretches import Groups, Stretch

TABLES = {".csv": "delimited", ".tsv": "delimited", ".tab": "delimited", ".jsonl": "jsonl", ".ndjson": "jsonl"}
ALONE = {**TABLES, ".txt": "delimited", ".json": "jsonl"}
"""A file that is the whole corpus can only be a table."""

SPLITS = ("train", "test", "validation", "valid", "val", "dev")

TEXTS = (".txt", ".text", ".md", ".rst", ".eml")

Cells = dict[str, bytes | None]
"""A document's one row."""

Describer = Callable[[Readable, int], tuple[Form, Groups]]
"""Is given a file and its size."""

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
    """For each format among some files: what a file's description depends on, beside its content.

    A document's id is its name, and its label is its folder. The top folders may be `train` and `test`.
    """
    found = {kind: {} if kind == "parquet" else {"format": kind, **vars(decoding)} for kind in set(formats.values())}
    if "document" in found:
        folders = {_folders(name) for name, kind in formats.items() if kind == "document"}
        tops = {own[0].lower() for own in folders if own}
        split = "train" in tops and ("test" in tops or tops <= {*SPLITS})
        labelled = any(len(own) > split for own in folders)
        found["document"]["cells"] = list(compress(("id", "label", "split"), (True, labelled, split)))
    return found


def _folders(name: str) -> tuple[str, ...]:
    return tuple(x for x in name.split("/")[:-1] if "=" not in x)


def splits(formats: Mapping[str, str]) -> dict[str, str | None]:
    """By name, if there are tables such as train.csv and test-001.parquet, or in folders of those names."""
    start = re.compile(rf"(?:^|/)({'|'.join(SPLITS)})(?![a-z])", re.IGNORECASE)
    tables = (name for name, kind in formats.items() if kind != "document")
    found = {name: match[1].lower() if (match := start.search(name)) else None for name in tables}
    return found if {"train", "test"} <= set(found.values()) else {}


def _text_file(path: Readable, size: int, request: Record) -> TextFile:
    return TextFile(path, size, request["encoding"], request["replace_invalid"])


def describer(request: Record, text: str) -> Describer:
    if not request:
        return partial(_describe_parquet, text)
    if request["format"] != "document":
        return partial(_describe_table, request)
    schema = pa.schema((name, pa.large_binary()) for name in ("text", *request["cells"]))
    form = form_of(schema, text, {"request": request})
    return lambda _, size: (form, ((1, size),))


def _describe_parquet(text: str, path: Readable, size: int) -> tuple[Form, Groups]:
    with parquet.opened(path, size) as file:
        schema, groups = parquet.footer(file, text)
    return form_of(schema, text, {}), groups


def _describe_table(request: Record, path: Readable, size: int) -> tuple[Form, Groups]:
    file, layout = _text_file(path, size, request), {"request": request}
    if request["format"] == "jsonl":
        schema, stretches = jsonlines.describe(file, request["text"])
    else:
        schema, stretches, found = delimited.describe(file, request["text"])
        layout |= found
    return form_of(schema, request["text"], layout), stretches


def batches(
    path: Readable,
    name: str,
    size: int,
    schema: pa.Schema,
    layout: Record,
    groups: range,
    stretch: Stretch,
    columns: Sequence[str],
) -> Iterator[pa.RecordBatch]:
    """Parquet is read by its row `groups`, and a text table by the `stretch`."""
    if not layout:
        return parquet.batches(path, size, groups, columns)
    if holds_document(layout):
        return iter([pa.RecordBatch.from_pylist([read_document(path, name, size, layout)], schema)])
    file = _text_file(path, size, layout["request"])
    if layout["request"]["format"] == "jsonl":
        return jsonlines.batches(file, schema, stretch, columns)
    return delimited.batches(file, layout, schema, stretch, columns)


def holds_document(layout: Record) -> bool:
    return bool(layout) and layout["request"]["format"] == "document"


def read_document(path: Readable, name: str, size: int, layout: Record) -> Cells:
    request = layout["request"]
    with _text_file(path, size, request).opened() as file:  # a little too much is enough to be refused
        text = "".join(islice(iter(partial(file.read, _READ), ""), LARGEST_TEXT // _READ + 2))
    folders, split = _folders(name), "split" in request["cells"]
    cells = {"id": name, "label": "/".join(folders[split:]), "split": "".join(folders[:1])}
    known = {column: cells[column].encode(errors="surrogateescape") or None for column in request["cells"]}
    return known | {"text": text.removeprefix("\ufeff").encode(errors="surrogateescape")}
