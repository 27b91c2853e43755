"""The store's note of the files that a run has checked, which spares the next from reading them."""

from collections.abc import Iterable
from typing import NamedTuple

from lowbow.storage import records
from lowbow.storage.files import Location
from lowbow.storage.formats import Groups
from lowbow.storage.forms import Form, from_record
from lowbow.storage.stamps import Stamp

NAME = "sources.json"


class Entry(NamedTuple):
    stamp: Stamp
    content: str  # the digest of its bytes
    form: Form
    groups: Groups


def read(store: Location) -> dict[str, Entry]:
    """By absolute path. A note that is missing or damaged has none."""
    note = records.read(store / NAME) or {}
    forms = [from_record(x) for x in note.get("forms", [])]
    return {
        path: Entry(Stamp(size, version), content, forms[form], groups)
        for path, size, version, content, form, groups in note.get("entries", [])
    }


def write(store: Location, entries: Iterable[tuple[str, Entry]]) -> None:
    numbers: dict[Form, int] = {}
    rows = [(path, *x.stamp, x.content, numbers.setdefault(x.form, len(numbers)), x.groups) for path, x in entries]
    records.overwrite(store / NAME, {"entries": rows, "forms": [form.record() for form in numbers]})
