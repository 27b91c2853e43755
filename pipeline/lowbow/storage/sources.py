"""Identify a corpus's files by content, reading only those that changed."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from urllib.parse import unquote

import pyarrow as pa
import xxhash

from lowbow.errors import InputError, unreadable
from lowbow.storage import files, folder, formats, notes, parquet, s3
from lowbow.storage.files import Location, Readable
from lowbow.storage.formats import Decoding, Describer
from lowbow.storage.forms import Form
from lowbow.storage.listing import list_files
from lowbow.storage.notes import Entry
from lowbow.storage.records import Record
from lowbow.storage.stamps import Stamp, check_unchanged, fetched, stamp_of
from lowbow.storage.stretches import Groups
from lowbow.threads import threaded_map

log = logging.getLogger(__name__)

SLOW_FILES, SLOW_BYTES = 5000, 500_000_000
"""To check more keeps the user waiting before any task can show progress."""


@dataclass(frozen=True, slots=True)
class Source:
    root: Location  # the corpus's folder, absolute
    given: str  # what the paths of its files start with, as the user spelled it
    name: str  # below that
    digest: str  # of its rows
    stamp: Stamp
    content: str  # the digest of its bytes
    form: Form
    groups: Groups
    implied: tuple[tuple[str, str | None], ...] = ()  # the split that its name gives

    @property
    def shown(self) -> str:
        return self.given + self.name

    @property
    def schema(self) -> pa.Schema:
        return self.form.schema

    @property
    def layout(self) -> Record:
        return self.form.layout

    @property
    def rows(self) -> int:
        return sum(group[0] for group in self.groups)

    @property
    def kind(self) -> tuple[object, ...]:
        """The same for files with the same columns, and the same values from their folders and names."""
        above = self.name.rpartition("/")[0]
        return id(self.schema), above if "=" in above else "", self.implied

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that `key=value` folders and its name give."""
        pairs = (part.split("=", 1) for part in self.name.split("/")[:-1] if "=" in part)
        named = {unquote(key): None if x == "__HIVE_DEFAULT_PARTITION__" else unquote(x) for key, x in pairs}
        return named if "split" in map(str.casefold, named) else named | dict(self.implied)


def find_sources(corpus: Location, store: Location, remember: bool, decoding: Decoding) -> list[Source]:
    """Every file of the corpus, checked.

    `remember` saves the next run from reading them again. If there is no store yet, only a long check makes one.
    """
    note = notes.read(store)
    root, stamps, kinds = list_files(corpus, partial(_parquet_among, note))
    requests, text = formats.requests(kinds, decoding), decoding.text
    found = {
        name: entry
        for name, entry in _unchanged(note, root, stamps).items()
        if entry.form.text == text and entry.form.layout.get("request", {}) == requests[kinds[name]]
    }
    new = {name: stamp for name, stamp in stamps.items() if name not in found}
    describers = {kind: formats.describer(request, text) for kind, request in requests.items()}
    absolute, given = root.absolute(), files.prefix(root)
    growing, start = notes.Growing(store, note), files.prefix(absolute)

    def check(name: str) -> None:
        found[name] = _check(root, name, new[name], describers[kinds[name]])
        if remember:
            growing.add(start + name, found[name])

    _check_all(root, new, check)
    sources = [Source(absolute, given, name, _digest_of_rows(name, found[name]), *found[name]) for name in stamps]
    if splits := formats.splits(kinds):
        sources = [replace(x, implied=(("split", splits[x.name]),)) for x in sources]
    if not any(source.rows for source in sources):
        raise InputError(f"{corpus} has no rows. Give a corpus with at least one document.")
    if remember and (new or len(note) != len(sources)) and folder.is_store(store):
        note_sources(sources, store)
    return sources


def note_sources(sources: list[Source], store: Location) -> None:
    start = files.prefix(sources[0].root)
    notes.write(store, ((start + x.name, Entry(x.stamp, x.content, x.form, x.groups)) for x in sources))


def was_read(path: Location, store: Location, digests: Iterable[str]) -> bool:
    """Whether a file has the content of one in the store's corpus, wherever that lay.

    If the note is lost, the `digests` of a result's files still tell a Parquet file.
    """
    size, note = stamp_of(path).size, notes.read(store)
    contents = {entry.content for entry in note.values() if entry.stamp.size == size} if note else set(digests)
    return bool(contents) and _digest_of_bytes(path, size) in contents


def _unchanged(note: dict[str, Entry], root: Location, stamps: dict[str, Stamp]) -> dict[str, Entry]:
    """The entries of some files, by name."""
    prefix = files.prefix(root.absolute())
    return {name: x for name, stamp in stamps.items() if (x := note.get(prefix + name)) and x.stamp == stamp}


def _parquet_among(note: dict[str, Entry], root: Location, stamps: dict[str, Stamp]) -> list[str]:
    known = _unchanged(note, root, stamps)
    new = [name for name in stamps if name not in known]
    starts = files.each_file(root, lambda name: parquet.starts_so(root / name), new)
    return [*compress(new, starts), *(name for name, entry in known.items() if not entry.form.layout)]


def _check_all(root: Location, stamps: dict[str, Stamp], check: Callable[[str], None]) -> None:
    if (size := sum(stamp.size for stamp in stamps.values())) > SLOW_BYTES or len(stamps) > SLOW_FILES:
        count = "one new file" if len(stamps) == 1 else f"{len(stamps):,} new files"
        log.info("Checking %s, %s MB.", count, f"{size / 1e6:,.0f}")
    # On a local disk, threads pay for themselves on large files only: a small one is all Python.
    threaded_map(check, [name for name, x in stamps.items() if x.size > files.WHOLE_BYTES], files.REQUESTS)
    files.each_file(root, check, [name for name, x in stamps.items() if x.size <= files.WHOLE_BYTES])


def _check(root: Location, name: str, stamp: Stamp, describe: Describer) -> Entry:
    copy = fetched(root, name, stamp, s3.WHOLE_BYTES if isinstance(root, s3.Url) else files.WHOLE_BYTES)
    try:
        form, groups = describe(copy, stamp.size)
        return Entry(stamp, _digest_of_bytes(copy, stamp.size), form, groups)
    finally:
        check_unchanged(copy, stamp)  # or the digest would be remembered for other content


def _digest_of_bytes(path: Readable, size: int) -> str:
    digest = xxhash.xxh3_128()
    try:
        with files.opened(path, size) as file:
            while block := file.read(min(size, 8 << 20)):
                digest.update(block)
    except OSError as error:
        raise unreadable(path, error) from error
    return digest.hexdigest()


def _digest_of_rows(name: str, entry: Entry) -> str:
    """Those of a text file also depend on how it is read and cut, and a document's on its name."""
    if not entry.form.layout:
        return entry.content
    own = name if formats.holds_document(entry.form.layout) else ""
    cuts = "".join(f" {group[0]}" for group in entry.groups[:-1])
    return xxhash.xxh3_128_hexdigest((entry.content + entry.form.spelled + own + cuts).encode(errors="surrogatepass"))
