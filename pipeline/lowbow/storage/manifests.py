"""Numbered manifests. Creating the next one commits a run.

A manifest holds what cannot be computed again: which vocabulary and training rows are pinned. So each has a spare.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

from lowbow.errors import LowbowError, StoreBusyError
from lowbow.storage import files, folder, records
from lowbow.storage.files import Location
from lowbow.storage.parts import Part
from lowbow.storage.records import Record, now
from lowbow.version import __version__

log = logging.getLogger(__name__)

STAGES = ("corpus", "tokens", "vocabulary", "curves", "neighbors", "distances", "segments", "evaluate")
FOLDERS = ("manifests", "spares")


@dataclass
class Manifest:
    """One result: the settings and files that it came from, and the parts that hold it."""

    number: int
    settings: Record
    until: str  # the last stage that was asked for
    corpus: Record = field(default_factory=dict)
    fit: Record = field(default_factory=dict)  # what the vocabulary was fitted with
    examples: Record = field(default_factory=dict)  # by role: the sample of rows that weights and settings came from
    choice: Record = field(default_factory=dict)  # what a sweep or --tune chose
    searches: Record = field(default_factory=dict)  # by stage: what was searched, and how it was found
    outputs: dict[str, list[str]] = field(default_factory=dict)  # stage/key of the parts that readers need
    tasks: dict[str, list[str]] = field(default_factory=dict)  # the keys of all parts, by stage
    previous: int | None = None  # the result against which rows count as new
    created: str = field(default_factory=now)
    lowbow: str = __version__
    format: int = folder.FORMAT

    def reaches(self, stage: str) -> bool:
        return STAGES.index(self.until) >= STAGES.index(stage)

    def add(self, name: str, *parts: Part) -> None:
        self.outputs[name] = [f"{part.stage}/{part.key}" for part in parts]

    def parts(self, root: Location, name: str) -> list[Part]:
        return [Part(root, *path.split("/")) for path in self.outputs.get(name, [])]

    def planned(self, root: Location, *stages: str) -> list[Part]:
        """The parts of all its tasks, or of those of some stages."""
        return [Part(root, stage, key) for stage in stages or self.tasks for key in self.tasks[stage]]

    def restates(self, other: "Manifest") -> bool:
        """Whether `other` answers the same question, if perhaps by other tasks."""
        words, weights = self.outputs.get("vocabulary"), self.outputs.get("weights")
        same = (self.settings, self.corpus) == (other.settings, other.corpus)
        same = same and weights in (None, other.outputs.get("weights"))
        return same and other.reaches(self.until) and words in (None, other.outputs.get("vocabulary"))

    def repeats(self, other: "Manifest") -> bool:
        """Whether `other` already holds all of this result."""
        return self.restates(other) and all(other.outputs.get(name) == parts for name, parts in self.outputs.items())


def copies(root: Location, number: int) -> list[Location]:
    return [root / f"{name}/{number}.json" for name in FOLDERS]


def numbers(root: Location) -> list[int]:
    """Newest first."""
    return sorted({number for name in FOLDERS for number in records.numbers(root / name)}, reverse=True)


def read(root: Location, number: int | None) -> Manifest | None:
    """None if there is no sound copy."""
    found = (_decode(records.content_of(path), path) for path in (copies(root, number) if number else ()))
    return next(filter(None, found), None)


def _decode(content: bytes, path: Location) -> Manifest | None:
    if record := records.decode(content):
        folder.check_format(record["format"], path)
    return Manifest(**record) if record else None


def history(root: Location) -> Iterator[Manifest]:
    """The manifests, newest first."""
    for number in numbers(root):
        if (manifest := read(root, number)) is None:
            raise LowbowError(
                f"{copies(root, number)[0]} and its spare are damaged. "
                "Run the job again: it goes on from the result before."
            )
        yield manifest


def current(root: Location) -> list[Manifest]:
    """The newest manifest and, if that run stopped early on request, each earlier one that went further."""
    manifests: list[Manifest] = []
    for manifest in history(root):
        if not manifests or not manifests[-1].reaches(manifest.until):
            manifests.append(manifest)
        if manifest.reaches(STAGES[-1]):
            break
    return manifests


def mark_path(root: Location) -> Location:
    """An empty file there tells the next run to check every manifest."""
    return root / "damaged/manifests"


def mend(root: Location) -> int:
    """Restore the newest manifests from their other copies, and drop one that has none. Returns how many."""
    known, mended = numbers(root), 0
    # Two whole results are the newest, and the one that it is compared with.
    most = len(known) if files.exists(mark_path(root)) else 2
    for number in known:
        found = {path: records.content_of(path) for path in copies(root, number)}
        if sound := _first_sound(found):
            content, whole = sound
            for path in [x for x in found if found[x] != content]:
                files.overwrite(path, content)
                mended += 1
            most -= whole
        else:
            log.warning("%s and its spare are damaged, so that result is dropped.", copies(root, number)[0])
            remove(root, number)
            mended += 1
        if not most:
            break
    files.remove(mark_path(root))
    return mended


def _first_sound(contents: dict[Location, bytes]) -> tuple[bytes, bool] | None:
    """Of a manifest's copies, and whether its result is whole. No more is kept, as its list of files may be long."""
    for path, content in contents.items():
        if manifest := _decode(content, path):
            return content, manifest.reaches(STAGES[-1])
    return None


def commit(root: Location, manifest: Manifest) -> None:
    (path, spare), content = copies(root, manifest.number), records.encode(vars(manifest))
    if not files.create(path, content):
        raise StoreBusyError(
            f"Another run committed a result to {root} while this one worked. Run again: finished tasks are kept."
        )
    files.create(spare, content)


def remove(root: Location, number: int) -> None:
    for path in reversed(copies(root, number)):
        files.remove(path)
