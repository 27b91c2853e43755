"""Free what no kept result uses."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TypeVar

from lowbow.api import following
from lowbow.engine.journal import Journal
from lowbow.storage import files, manifests, records
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part, all_parts
from lowbow.storage.records import Record

BATCH = 200
"""Removals between two looks at the lock."""

Doomed = TypeVar("Doomed")


def collect(root: Location, keep: int, unfinished: bool) -> Record:
    """Manifests go first, then receipts, then data, so a store is sound wherever this is cut short."""
    with Journal(root, "gc") as journal:

        def remove(function: Callable[[Doomed], None], doomed: Sequence[Doomed]) -> None:
            for start in range(0, len(doomed), BATCH):
                journal.confirm()
                files.each(root, function, doomed[start : start + BATCH])

        parts = all_parts(root)
        results, numbers, used = _kept(root, keep, set(parts))
        receipts = dict(zip(parts, files.each(root, lambda x: records.read(x.receipt_path), parts), strict=True))
        cut_short = set() if unfinished else {record["number"] for record in following.unfinished(root)}
        resumable = {part for part, x in receipts.items() if x and x["run"] in cut_short} - used
        spared = {part: receipt for part, receipt in receipts.items() if part in used or part in resumable}
        folders = {receipt["folder"] for receipt in spared.values() if receipt}
        sizes = _folder_sizes(root)
        freed = sorted(sizes.keys() - folders)

        old = sorted(set(manifests.numbers(root)) - numbers)
        remove(lambda number: manifests.remove(root, number), old)
        remove(files.remove, [part.receipt_path for part in parts if part not in spared])
        remove(files.remove_all, [root / name for name in freed])
        remove(files.remove, _drafts(root))
        outcome = {
            "results_kept": results,
            "results_removed": old,
            "parts_removed": len(freed),
            "bytes_freed": sum(sizes[name] for name in freed),
            "bytes_kept": sum(sizes[name] for name in folders),
            "bytes_unfinished": sum(x["bytes"] for part, x in spared.items() if x and part in resumable),
        }
        journal.say(f"Freed {outcome['bytes_freed']:,} bytes in {len(freed):,} parts.")
    return {"store": str(root), **outcome}


def _kept(root: Location, keep: int, stored: set[Part]) -> tuple[list[int], set[int], set[Part]]:
    """The results that stay whole, the manifests that stay, and the parts that they use."""
    current = manifests.current(root)

    def counts(manifest: Manifest) -> bool:
        """Not if it stopped earlier than the newest that exports read, or has been freed in part."""
        outputs = (part for name in manifest.outputs for part in manifest.parts(root, name))
        return manifest.reaches(current[-1].until) and all(part in stored for part in outputs)

    older = (manifests.read(root, x) for x in manifests.numbers(root) if x < current[-1].number)
    whole = [*current, *islice(filter(counts, filter(None, older)), keep - 1)]
    used = {part for manifest in whole for part in manifest.planned(root)}
    numbers = {manifest.number for manifest in whole}
    results = sorted(numbers)
    for manifest in current:
        if previous := manifests.read(root, manifest.previous):  # `export --new` compares with its catalog
            numbers.add(previous.number)
            used.update(previous.planned(root, "corpus"))
    return results, numbers, used


def _folder_sizes(root: Location) -> Counter[str]:
    stages = files.names(root / "parts")
    sizes = Counter({f"parts/{stage}/{name}": 0 for stage in stages for name in files.names(root / f"parts/{stage}")})
    for name, size in files.sizes(root / "parts").items():
        sizes["/".join(["parts", *name.split("/")[:2]])] += size
    return sizes


def _drafts(root: Location) -> list[Location]:
    """Of records whose writers were killed. Those in `runs` and `logs` may be our own, so they stay."""
    folders = [root, *(root / x for x in manifests.FOLDERS)]
    folders += [root / f"receipts/{stage}" for stage in files.names(root / "receipts")]
    return [folder / name for folder in folders for name in files.names(folder) if name.startswith(files.UNFINISHED)]
