"""The catalog puts the rows that were read into corpus order, checks their ids and gives each its roles.

A row's *place* is its number in corpus order. Its *slot* is its number in the order in which the parts hold
it. The two differ once files have been added between old ones.
"""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from lowbow.engine.task import Task
from lowbow.errors import InputError
from lowbow.stages.corpus import STAGE, Unit
from lowbow.stages.roles import Classes, alike_classes, labels_and_roles
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Draft, Part, present, read_tables
from lowbow.storage.records import Record
from lowbow.storage.sources import Source


@dataclass(frozen=True)
class Selection:
    """The rows with one role. Only which rows they are goes into a key, not what their labels say.

    The roles are `all`, `fit` (the vocabulary is theirs), `train` (they vote), `test`, `unlabeled`, `scored`
    (labelled, and held out or left out in turn), `asked` (scored or unlabelled), `seen` (tuning may read their labels)
    and `unseen` (scored, and not seen).
    """

    catalog: Part = field(compare=False)
    role: str = field(compare=False)
    rows: int
    digest: str

    def mask(self) -> NDArray[np.bool_]:
        """By place."""
        return np.asarray(self.catalog.table("roles", [self.role])[self.role].to_numpy())

    def among(self, start: int, stop: int) -> NDArray[np.bool_]:
        """By slot, for some slots."""
        return np.asarray(self.catalog.table("slot_roles", [self.role])[self.role][start:stop].to_numpy())

    def text_hashes(self) -> NDArray[np.uint64]:
        """Of every place."""
        return self.catalog.numbers("documents", ["text_hash"], np.uint64).ravel()

    def slots(self) -> NDArray[np.int64]:
        """The slot of every place, selected or not."""
        return self.catalog.numbers("slots", ["slot"], np.int64).ravel()


@dataclass(frozen=True)
class Labels:
    catalog: Part = field(compare=False)
    digest: str

    def read(self) -> pa.Array:
        return self.catalog.table("labels")["label"].combine_chunks()


@dataclass(frozen=True)
class _Names:
    """For messages."""

    files: list[str] = field(compare=False)


def select(catalog: Part, role: str) -> Selection:
    return Selection(catalog, role, **catalog.facts()["roles"][role])


def labels_of(catalog: Part) -> Labels:
    return Labels(catalog, catalog.facts()["labels"])


def plan(
    root: Location, parts: list[Part], reads: list[list[Unit]], sources: list[Source], keep_last: bool, classes: Classes
) -> Task:
    files = [[unit.file for unit in read] for read in reads]
    return STAGE.task(root, catalog, parts, files, keep_last, classes, _Names([source.shown for source in sources]))


def plan_again(root: Location, manifest: Manifest) -> Task | None:
    """The task that made an earlier result's catalog, if its inputs are still there."""
    names, parts = [file["name"] for file in manifest.corpus["files"]], manifest.parts(root, "texts")
    numbers = {name: number for number, name in enumerate(names)}
    files = [[numbers[unit["name"]] for unit in read] for read in manifest.corpus["reads"]]
    keep_last = manifest.settings["corpus"]["on_duplicate_id"] == "last"
    task = STAGE.task(
        root, catalog, parts, files, keep_last, manifest.settings["evaluate"].get("classes"), _Names(names)
    )
    return task if all(present(root, parts)) else None


def catalog(
    draft: Draft, parts: list[Part], files: list[list[int]], keep_last: bool, classes: Classes, names: _Names
) -> Record:
    rows = pa.concat_tables(map(_with_files, read_tables(parts, "rows"), files))
    slots = np.lexsort((rows["row"].to_numpy(), rows["file"].to_numpy()))
    rows = in_order(rows, slots)
    read = len(rows)

    if "id" not in rows.column_names:
        rows = rows.append_column("id", pa.array(np.arange(read)))
    elif (kept := _last_of_each_id(rows, keep_last, names)) is not None:
        rows, slots = rows.take(kept), slots[kept]
    draft.table("documents", rows.select(["id", "file", "row", "text_hash"]))
    rows = rows.drop_columns(["id", "file", "row"])

    labels, roles = labels_and_roles(rows, names.files, classes)
    draft.table("roles", pa.table(roles))
    place_of = np.full(read, -1)  # stays so for a row that was replaced, which has no role
    place_of[slots] = np.arange(len(slots))
    draft.table("slot_roles", pa.table({role: np.append(mask, False)[place_of] for role, mask in roles.items()}))
    order = draft.table("slots", pa.table({"slot": slots}))
    return {
        "rows": len(rows),
        "replaced": read - len(rows),
        "labels": draft.table("labels", pa.table({"label": labels})) if labels.null_count < len(labels) else None,
        "alike": alike_classes(labels),
        "roles": {
            role: {
                "rows": int(mask.sum()),
                "digest": xxhash.xxh3_128_hexdigest(order.encode() + mask.tobytes()),
            }
            for role, mask in roles.items()
        },
    }


def _with_files(rows: pa.Table, files: list[int]) -> pa.Table:
    return rows.drop_columns("member").append_column("file", pa.array(files, pa.int32()).take(rows["member"]))


def in_order(table: pa.Table, rows: NDArray[np.int64]) -> pa.Table:
    """Some distinct rows. Mostly they are all, in the order that they have, and then nothing is copied."""
    return table if len(rows) == len(table) and (rows[1:] > rows[:-1]).all() else table.take(rows)


def new_rows(old: Part, new: Part) -> NDArray[np.bool_]:
    """By place in `new`: whether a row was added, or had its text, its label or its split changed."""
    before, after = (part.table("documents", ["id", "text_hash"]) for part in (old, new))
    was = places_in(before["id"], after["id"])
    same = (was >= 0) & (before["text_hash"].to_numpy()[was] == after["text_hash"].to_numpy())
    same &= select(old, "test").mask()[was] == select(new, "test").mask()
    old_labels, labels = (
        labels_of(x).read().to_pylist() if x.facts()["labels"] else [None] * x.facts()["rows"] for x in (old, new)
    )
    return np.asarray(~(same & [old_labels[place] == label for place, label in zip(was.tolist(), labels, strict=True)]))


def places_in(old_ids: pa.ChunkedArray, ids: pa.ChunkedArray) -> NDArray[np.int64]:
    """Where each id was, or -1. A new file may have widened their type."""
    try:
        old_ids = old_ids.cast(ids.type)
    except pa.ArrowException:
        return np.full(len(ids), -1)
    if ids[: len(old_ids)].equals(old_ids):  # an append, which needs no hash table of them all
        return np.append(np.arange(len(old_ids)), np.full(len(ids) - len(old_ids), -1))
    return np.asarray(pc.index_in(ids, old_ids).fill_null(-1).to_numpy(), np.int64)


def _last_of_each_id(rows: pa.Table, keep_last: bool, names: _Names) -> NDArray[np.int64] | None:
    """None if no id is repeated."""
    ranks = pc.rank(rows["id"], tiebreaker="dense").to_numpy()  # a hash table of them would be ten times as large
    if ranks.max() == len(ranks):
        return None
    codes, last = ranks.view(np.int64) - 1, np.zeros(ranks.max(), np.int64)
    np.maximum.at(last, codes, np.arange(len(codes)))
    if not keep_last:
        index = int(np.argmax(last[codes] != np.arange(len(codes))))
        first, again = rows.take([index, last[codes[index]]]).to_pylist()
        raise InputError(
            f'The id "{first["id"]}" is in {names.files[first["file"]]}, row {first["row"]}, and again in '
            f"{names.files[again['file']]}, row {again['row']} (from 0). Repeated rows: {len(codes) - len(last):,}. "
            'Make the ids unique, or set corpus.on_duplicate_id = "last".'
        )
    return np.sort(last)
