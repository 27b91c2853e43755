"""The store's note of the files that a run has checked, which spares the next from reading them."""

from collections.abc import Iterable
from threading import Lock
from time import monotonic
from typing import NamedTuple

from lowbow.storage import folder, records
from lowbow.storage.files import Location
from lowbow.storage.forms import Form, from_record
from lowbow.storage.stamps import Stamp
from lowbow.storage.stretches import Groups

NAME = "sources.json"

PAUSE_SECONDS, PAUSE_SHARE = 30, 0.1
"""Between two notes of one check, at least. A note is written whole, so the pauses grow with the time so far."""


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
    forms: dict[Form, int] = {}
    rows = [(path, *x.stamp, x.content, forms.setdefault(x.form, len(forms)), x.groups) for path, x in entries]
    records.overwrite(store / NAME, {"entries": rows, "forms": [form.record() for form in forms]})


class Growing:
    """A note that is written now and then as entries come, so that a kill or a bad file loses little of a long check.

    It keeps the entries that it had: the check may be of another corpus, and may never end.
    """

    def __init__(self, store: Location, entries: dict[str, Entry]) -> None:
        self._store, self._entries = store, dict(entries)
        self._started = self._noted = monotonic()
        self._lock = Lock()

    def add(self, path: str, entry: Entry) -> None:
        with self._lock:
            self._entries[path] = entry
            now = monotonic()
            if now - self._noted >= max(PAUSE_SECONDS, PAUSE_SHARE * (now - self._started)):
                folder.make(self._store)
                write(self._store, self._entries.items())
                self._noted = monotonic()
