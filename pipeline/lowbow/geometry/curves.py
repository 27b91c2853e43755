"""Documents as sampled curves in the simplex."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.errors import InputError
from lowbow.geometry.kernels import Sample
from lowbow.ragged import batches, offsets_of, spans, without

BATCH_TOKENS = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """One curve a document, as CSR rows whose entries are vectors over the samples.

    Document `i` has the words `indices[indptr[i]:indptr[i + 1]]`, in rising order, and `values[e, l]` is the
    probability of entry `e` at sample `l`, before smoothing. A document with no known token has no entries.
    """

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float32]
    n_words: int
    samples: tuple[Sample, ...]
    smoothing: float = 0.0
    _digest: str = ""
    """Of the words and their weights, where it is known."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Documents, samples and words."""
        return len(self), len(self.samples), self.n_words

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __repr__(self) -> str:
        sigmas, empty = {sample.sigma for sample in self.samples}, int(np.sum(np.diff(self.indptr) == 0))
        scale = f"sigma {min(sigmas):g}" + f" to {max(sigmas):g}" * (len(sigmas) > 1)
        counts = "{:,} documents, {:,} samples, {:,} words".format(*self.shape)
        return f"<Curves: {counts}; {scale}{f'; {empty:,} without a curve' * bool(empty)}>"

    def __getitem__(self, rows: Any) -> Curves:
        """The curves of some documents: by number, slice, list of numbers or mask."""
        if isinstance(rows, tuple) and rows[1:] == (...,):  # as scikit-learn indexes
            rows = rows[0]
        starts = np.atleast_1d(self.indptr[:-1][rows])
        lengths = np.atleast_1d(self.indptr[1:][rows]) - starts
        if len(starts) and np.array_equal(starts[1:], (starts + lengths)[:-1]):
            run = slice(starts[0], starts[-1] + lengths[-1])
            indices, values = self.indices[run], self.values[run]
            if not isinstance(rows, slice) and len(starts) < len(self):  # a view would keep the other rows in memory
                indices, values = indices.copy(), values.copy()
        else:
            entries = spans(starts, lengths)
            indices, values = self.indices[entries], self.values.take(entries, axis=0)
        return replace(self, indptr=offsets_of(lengths), indices=indices, values=values)

    def toarray(self) -> NDArray[np.float64]:
        """The smoothed histograms, dense: [document, sample, word]. A document without a curve is zeros."""
        lengths = np.diff(self.indptr)
        dense = np.zeros(self.shape)
        dense[np.repeat(np.arange(len(self)), lengths), :, self.indices] = self.values
        dense[lengths > 0] += self.smoothing
        dense /= 1 + self.smoothing * self.n_words
        return dense


def positions_of(curves: Curves, fewest: int) -> NDArray[np.float64]:
    if not isinstance(curves, Curves):
        raise InputError(f"Expected curves, not {type(curves).__name__}. Make them with LowbowVectorizer.")
    positions = np.array([sample.mu for sample in curves.samples])
    if len(positions) < fewest or (np.diff(positions) <= 0).any():
        raise InputError(f"This needs {fewest} or more samples, in order. Use LowbowVectorizer(samples=50).")
    return positions


def concatenate(pieces: Sequence[Curves]) -> Curves:
    """The documents of several sets of curves, which share their words and samples."""
    if len(pieces) == 1:
        return pieces[0]
    return replace(
        pieces[0],
        indptr=offsets_of(np.concatenate([np.diff(piece.indptr) for piece in pieces])),
        indices=np.concatenate([piece.indices for piece in pieces]),
        values=np.concatenate([piece.values for piece in pieces]),
    )


def reweighted(curves: Curves, factors: NDArray[np.float64]) -> Curves:
    """As if the word weights had been multiplied by some positive factors."""
    values, lengths = (
        curves.values * (factors / factors.max()).astype(np.float32)[curves.indices, None],
        np.diff(curves.indptr),
    )
    if len(values):
        values /= np.repeat(np.add.reduceat(values, curves.indptr[:-1][lengths > 0]), lengths[lengths > 0], axis=0)
    return replace(curves, values=values)


def build_curves(
    offsets: NDArray[np.int64],
    tokens: NDArray[np.int32],
    word_weights: NDArray[np.float64],
    samples: tuple[Sample, ...],
    smoothing: float,
) -> Curves:
    """The curves of documents, of which the i-th is the word numbers `tokens[offsets[i]:offsets[i + 1]]`.

    At each sample p(j) is the kernel's integral over the tokens of word j, times the word's weight, scaled to
    sum to one. A word of weight 0 is left out, as a stop word is.
    """
    from lowbow.geometry.histograms import histograms, long_histograms  # which loads numba

    offsets, tokens = without(offsets, tokens, word_weights == 0)
    pieces = []
    for start, stop in list(batches(offsets, BATCH_TOKENS)) or [(0, 0)]:
        lengths, words = np.diff(offsets[start : stop + 1]), tokens[offsets[start] : offsets[stop]]
        if lengths.max(initial=0) > BATCH_TOKENS:
            arrays = long_histograms(words, word_weights, samples)
        else:
            arrays = histograms(lengths, words, word_weights, samples)
        pieces.append(Curves(*arrays, len(word_weights), samples, smoothing))
    return concatenate(pieces)
