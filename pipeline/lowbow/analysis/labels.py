"""Single labels and lists of labels in one form: a sparse matrix of documents by classes."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.ragged import offsets_of, spans


class LabelSets(NamedTuple):
    """Document i has the classes `codes[offsets[i]:offsets[i + 1]]`, each once and in rising order."""

    offsets: NDArray[np.int64]
    codes: NDArray[np.int64]

    def of(self, documents: NDArray[np.integer[Any]]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Every class of these documents: (index into `documents`, class)."""
        lengths = self.offsets[documents + 1] - self.offsets[documents]
        return np.repeat(np.arange(len(documents)), lengths), self.codes[spans(self.offsets[documents], lengths)]

    def take(self, documents: NDArray[np.integer[Any]]) -> "LabelSets":
        return LabelSets(offsets_of(np.diff(self.offsets)[documents]), self.of(documents)[1])

    def pairs(self) -> NDArray[np.int64]:
        """One rising number for each (document, class)."""
        return np.repeat(np.arange(len(self.offsets) - 1) << 32, np.diff(self.offsets)) | self.codes


def from_pairs(pairs: NDArray[np.int64], documents: int) -> LabelSets:
    return LabelSets(offsets_of(np.bincount(pairs >> 32, minlength=documents)), pairs & 0xFFFFFFFF)


def are_lists(labels: pa.Array) -> bool:
    return bool(pa.types.is_large_list(labels.type))


def classes_of(labels: pa.Array) -> pa.Array:
    return (labels.flatten() if are_lists(labels) else labels).unique().drop_null().sort()


def encode(labels: pa.Array, classes: pa.Array) -> LabelSets:
    if are_lists(labels):
        lengths = pc.list_value_length(labels).fill_null(0).to_numpy()
        documents, labels, count = np.repeat(np.arange(len(labels)), lengths), labels.flatten(), len(labels)
    else:
        documents, count = np.arange(len(labels)), len(labels)
    codes = pc.index_in(labels, classes).fill_null(-1).to_numpy()
    pairs = np.sort((documents << 32 | codes)[codes >= 0])  # `unique` hashes, which is 15 times slower for so many
    return from_pairs(pairs[np.diff(pairs, prepend=-1) > 0], count)


def decode(sets: LabelSets, classes: pa.Array, answered: NDArray[np.bool_], lists: bool) -> pa.Array:
    """Labels again; null where not `answered`."""
    if lists:
        return pa.LargeListArray.from_arrays(sets.offsets, classes.take(sets.codes), mask=pa.array(~answered))
    return classes.take(sets.codes).take(pa.array(sets.offsets[:-1], mask=~answered))
