"""Word weights from labels: how much a word's presence says about a document's class."""

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.labels import LabelSets
from lowbow.geometry.curves import Curves

PRIOR = 10
"""Documents' worth of doubt, spread evenly over the classes, so that a rare word cannot say much."""

FLOOR = 0.02
"""What a word that says nothing still weighs, where the average word of a document has 1."""


def relevance(curves: Curves, labels: LabelSets, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """For each word, the divergence of its classes from an even mix, among some rows.

    Classes count as if they were of one size. Documents with an empty list of labels are one more class.
    """
    from scipy import sparse

    words = curves.n_words
    holds = sparse.csr_array((np.ones(len(curves.indices)), curves.indices, curves.indptr), (len(curves), words))
    owners, codes = labels.of(rows)
    none = np.flatnonzero(np.diff(labels.offsets)[rows] == 0)
    classes, codes = np.unique(np.append(codes, np.full(len(none), -1)), return_inverse=True)
    members = sparse.csr_array(
        (np.ones(len(codes)), (codes, rows[np.append(owners, none)])), (len(classes), len(curves))
    )
    counts = (members @ holds).tocoo()  # [class, word]
    if len(classes) < 2 or not counts.nnz:
        return np.ones(words)

    size = len(classes)
    masses = counts.data * (counts.data.sum() / size) / np.bincount(counts.row, counts.data)[counts.row]
    totals = np.bincount(counts.col, masses, words) + PRIOR
    present, absent = (masses + PRIOR / size) / totals[counts.col], PRIOR / size / totals
    divergence = np.bincount(counts.col, present * np.log(present * size), words).astype(np.float64)
    divergence += (size - np.bincount(counts.col, minlength=words)) * absent * np.log(absent * size)
    typical = np.average(divergence, weights=np.bincount(counts.col, counts.data, words))
    return np.asarray(FLOOR + np.maximum(divergence, 0) / typical) if typical > 1e-12 else np.ones(words)
