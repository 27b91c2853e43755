"""Without an id column a row's id is its number. A change that gives an old row a new number is refused."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import xxhash
from numpy.typing import NDArray

from lowbow.errors import InputError
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part


def check_numbering(root: Location, before: Manifest, after: Manifest, corpus: str) -> None:
    [old], [new] = (manifest.parts(root, "catalog") for manifest in (before, after))
    if old == new or "id" in before.corpus["columns"] | after.corpus["columns"] or not new.exists():  # as in a dry run
        return
    start = f"{corpus} has no id column, so ids are row numbers"
    if not old.exists():
        raise InputError(f"{start}, and the record of the old ones is gone. Run with --refit to number them afresh.")
    if move := min([*_moved_files(before, after), *_moved_texts(old, new)], default=None):
        raise InputError(
            f"{start}, and this change would renumber old rows: {move[0]} would become {move[1]}. "
            "Add rows only at the end, add an id column, or run with --refit to renumber."
        )


def _moved_files(before: Manifest, after: Manifest) -> Iterator[tuple[int, int]]:
    """Unchanged files that no longer start at their old number."""

    def starts(manifest: Manifest) -> dict[str, list[int]]:
        found: dict[str, list[int]] = defaultdict(list)
        row = 0
        for file in manifest.corpus["files"]:
            found[file["digest"]] += [row] if file["rows"] else []
            row += file["rows"]
        return found

    new = starts(after)
    for digest, rows in starts(before).items():
        yield from zip(sorted(set(rows) - set(new[digest])), sorted(set(new[digest]) - set(rows)), strict=False)


def _moved_texts(old: Part, new: Part) -> Iterator[tuple[int, int]]:
    """The first text that stands once before and once after, in another place."""

    def singles(catalog: Part) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        hashes = catalog.table("documents", ["text_hash"])["text_hash"].to_numpy()
        values, places, counts = np.unique(hashes, return_index=True, return_counts=True)
        usable = (counts == 1) & (values != 0) & (values != xxhash.xxh3_64_intdigest(b""))
        return values[usable], places[usable]

    (old_texts, old_places), (new_texts, new_places) = singles(old), singles(new)
    _, in_old, in_new = np.intersect1d(old_texts, new_texts, assume_unique=True, return_indices=True)
    was, now = old_places[in_old], new_places[in_new]
    if (was != now).any():
        first = np.flatnonzero(was != now)[was[was != now].argmin()]
        yield int(was[first]), int(now[first])
