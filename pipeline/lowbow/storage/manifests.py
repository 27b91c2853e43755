"""Numbered manifests. Creating the next one commits a run."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from lowbow.errors import StoreBusyError
from lowbow.storage import folder, records
from lowbow.storage.parts import Part
from lowbow.storage.records import Record
from lowbow.version import __version__

STAGES = ("corpus", "tokens", "vocabulary", "curves", "neighbors", "distances", "evaluate")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass
class Manifest:
    """One result: the settings and files that it came from, and the parts that hold it."""

    number: int
    settings: Record
    until: str  # the last stage that was asked for
    corpus: Record = field(default_factory=dict)
    fit: Record = field(default_factory=dict)  # what the vocabulary was fitted with
    searches: Record = field(default_factory=dict)  # by stage: what was searched, and how it was found
    outputs: dict[str, list[str]] = field(default_factory=dict)  # stage/key of the parts that readers need
    tasks: dict[str, list[str]] = field(default_factory=dict)  # the keys of all parts, by stage
    created: str = field(default_factory=now)
    lowbow: str = __version__
    format: int = folder.FORMAT

    def reaches(self, stage: str) -> bool:
        return STAGES.index(self.until) >= STAGES.index(stage)

    def add(self, name: str, *parts: Part) -> None:
        self.outputs[name] = [f"{part.stage}/{part.key}" for part in parts]

    def parts(self, root: Path, name: str) -> list[Part]:
        return [Part(root, *path.split("/")) for path in self.outputs.get(name, [])]

    def repeats(self, other: "Manifest") -> bool:
        """Whether `other` already holds all of this result."""
        return (
            other.reaches(self.until)
            and (self.settings, self.corpus) == (other.settings, other.corpus)
            and all(other.outputs.get(name) == parts for name, parts in self.outputs.items())
        )


def history(root: Path) -> Iterator[Manifest]:
    """The manifests, newest first."""
    numbers = [int(path.stem) for path in (root / "manifests").glob("*.json") if path.stem.isdecimal()]
    for number in sorted(numbers, reverse=True):
        path = root / "manifests" / f"{number}.json"
        record = records.read(path, "Delete it to go back to the result before, then run the job again.")
        folder.check_format(record["format"], path)
        yield Manifest(**record)


def current(root: Path) -> list[Manifest]:
    """The newest manifest and, if that run stopped early on request, those back to the last whole one."""
    manifests = []
    for manifest in history(root):
        manifests.append(manifest)
        if manifest.reaches(STAGES[-1]):
            break
    return manifests


def commit(root: Path, manifest: Manifest) -> None:
    if not records.create(root / "manifests" / f"{manifest.number}.json", asdict(manifest)):
        raise StoreBusyError(
            f"Another run committed a result to {root} while this one worked. Run again: finished tasks are kept."
        )
