"""Which rows train, and which are scored."""

from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.analysis.labels import are_lists, classes_of
from lowbow.errors import InputError, choices, listing
from lowbow.ragged import offsets_of
from lowbow.storage.columns import TEXT

Classes = int | list[str | int | bool] | None

HELD_OUT = 5
"""Without a split column, one text in so many is kept from tuning, and scores what was tuned."""


def _tidied(labels: pa.Array) -> pa.Array:
    """Without outer spaces, and in NFC. An empty cell of a spreadsheet often arrives as an empty string."""
    if are_lists(labels) and labels.type.value_type == TEXT:
        return pa.LargeListArray.from_arrays(labels.offsets, _tidied(labels.values), mask=labels.is_null())
    if labels.type != TEXT:
        return labels
    labels = pc.utf8_normalize(pc.utf8_trim_whitespace(labels), "NFC")
    return pc.if_else(pc.equal(labels, ""), None, labels)


def alike_classes(labels: pa.Array) -> list[str]:
    """The first two that differ only in letter case, width or a full stop."""
    seen: dict[str, str] = {}
    classes = classes_of(labels) if labels.null_count < len(labels) else pa.nulls(0)
    for name in classes.to_pylist() if classes.type == TEXT else ():
        if (other := seen.setdefault(normalize("NFKC", name).casefold().rstrip("."), name)) != name:
            return [other, name]
    return []


def labels_and_roles(
    rows: pa.Table, files: list[str], classes: Classes = None
) -> tuple[pa.Array, dict[str, NDArray[np.bool_]]]:
    labels = _tidied(rows["label"].combine_chunks()) if "label" in rows.column_names else pa.nulls(len(rows))
    splits = pc.utf8_lower(pc.utf8_trim_whitespace(rows["split"])) if "split" in rows.column_names else None
    labelled = labels.is_valid().to_numpy(zero_copy_only=False)
    everyone = np.ones(len(labels), bool)
    train = labelled if labelled.any() else everyone
    if splits is None:
        fit, test, scored = everyone, ~everyone, labelled
    else:
        marked, test = (pc.equal(splits, name).fill_null(False).to_numpy() for name in ("train", "test"))
        fit = train = train & marked
        scored = labelled & test
        if not train.any():
            seen = listing((f'"{value}"' for value in splits.unique().drop_null().to_pylist()), 8) or "only nulls"
            raise InputError(
                f'No {"labelled " if labelled.any() else ""}row of {listing(files, 1)} has the split "train". '
                f"The split column holds {seen}. Mark the training rows, or set corpus.split = false."
            )
    if classes and labelled.any():
        labels = _narrow(labels, classes, train, files)
        train, scored = (rows & labels.is_valid().to_numpy(zero_copy_only=False) for rows in (train, scored))
    unseen = scored
    if splits is None:
        unseen = scored & (rows["text_hash"].to_numpy() % HELD_OUT == 0)
    return labels, {
        "all": everyone,
        "fit": fit,
        "train": train,
        "test": test,
        "unlabeled": ~labelled,
        "scored": scored,
        "asked": scored | ~labelled,
        "seen": train & ~unseen,
        "unseen": unseen,
    }


def _narrow(labels: pa.Array, classes: Classes, train: NDArray[np.bool_], files: list[str]) -> pa.Array:
    """Other classes leave a list, and make a single label null."""
    known = labels.filter(train).flatten() if are_lists(labels) else labels.filter(train)
    counts = pa.Table.from_struct_array(known.drop_null().value_counts())
    ranked = counts.sort_by([("counts", "descending"), ("values", "ascending")])["values"].combine_chunks()
    if isinstance(classes, list):
        names = {name: number for number, x in enumerate(ranked.to_pylist()) for name in (x, str(x))}
        for wanted in classes:
            if wanted not in names and str(wanted) not in names:
                raise InputError(
                    f'evaluate.classes has "{wanted}", and no training row of {listing(files, 1)} has that label. '
                    + choices(wanted, map(str, ranked.to_pylist()))
                )
        kept = ranked.take([names[x if x in names else str(x)] for x in classes])
    else:
        kept = ranked[:classes]
    if not are_lists(labels):
        return pc.if_else(pc.is_in(labels, kept), labels, None)
    inside = pc.is_in(labels.flatten(), kept).to_numpy(zero_copy_only=False)
    lengths = np.bincount(pc.list_parent_indices(labels).to_numpy()[inside], minlength=len(labels))
    return pa.LargeListArray.from_arrays(offsets_of(lengths), labels.flatten().filter(inside), mask=labels.is_null())
