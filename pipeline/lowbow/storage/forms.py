"""How a file of a corpus is read. A million files have a few forms between them, so each exists once."""

import base64
import json
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from lowbow.storage import records
from lowbow.storage.records import Record


@dataclass(frozen=True, eq=False)
class Form:
    schema: pa.Schema  # one object for all forms with the same columns
    text: str  # the column that the job names
    layout: Record  # all else that a text file's rows depend on
    spelled: str  # the layout, as it goes into a digest

    def record(self) -> Record:
        return {"schema": base64.b64encode(self.schema.serialize()).decode(), "text": self.text, "layout": self.layout}


def form_of(schema: pa.Schema, text: str, layout: Record) -> Form:
    return _form(schema.serialize().to_pybytes(), text, records.spell(layout))


def from_record(record: Record) -> Form:
    return _form(base64.b64decode(record["schema"]), record["text"], records.spell(record["layout"]))


@cache
def _form(schema: bytes, text: str, layout: str) -> Form:
    return Form(_schema(schema), text, json.loads(layout), layout)


@cache
def _schema(serialized: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(serialized))
