"""Multiply by X X', where X holds the `features` of some curves. Neither matrix is ever made.

The entries are sorted by word. A word's share of the product then needs only its own entries, which are read once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lowbow.geometry import vectors as v
from lowbow.geometry.curves import Curves
from lowbow.geometry.jit import compiled
from lowbow.geometry.kinds import Metric
from lowbow.geometry.metrics import embed
from lowbow.geometry.panel import aligned_zeros

Floats = NDArray[np.float64]

LANES = v.DOUBLES
"""So many vectors take as long as one."""


class Gram(NamedTuple):
    starts: NDArray[np.int64]  # of each word's entries
    documents: NDArray[np.int32]
    values: NDArray[np.float32]  # [entry, sample]

    def times(self, vectors: list[Floats]) -> list[Floats]:
        """X X' times each of up to `LANES` vectors. No product depends on the others."""
        samples = self.values.shape[1]
        factors, products = aligned_zeros(np.float64, 2, len(vectors[0]), LANES)
        for lane, vector in enumerate(vectors):
            factors[:, lane] = vector
        unrolled = (0,) * (samples if samples <= v.LARGEST_GROUP else 0)
        _multiply(self, unrolled, factors, aligned_zeros(np.float64, samples, LANES), products)
        return list(products.T[: len(vectors)])

    def combine(self, amounts: Floats) -> NDArray[np.float32]:
        """X' times a matrix of [document, column]."""
        words, samples = len(self.starts) - 1, self.values.shape[1]
        sums = np.empty((words, samples, amounts.shape[1]), np.float32)
        for sample, values in enumerate(self.values.T):
            sums[:, sample] = sparse.csr_array((values, self.documents, self.starts), (words, len(amounts))) @ amounts
        return sums.reshape(words * samples, amounts.shape[1])


def make_gram(curves: Curves, metric: Metric) -> Gram:
    x = embed(curves, metric)
    entries = sparse.csr_array((np.arange(len(x.indices)), x.indices, x.indptr), (len(curves), x.dimensions)).tocsc()
    values = x.values.take(entries.data, axis=0)
    values *= np.sqrt(x.weights, dtype=np.float32)
    return Gram(entries.indptr.astype(np.int64), entries.indices.astype(np.int32), values)


@compiled
def _multiply(gram: Gram, unrolled: tuple[int, ...], factors: Floats, sums: Floats, products: Floats) -> None:
    """A tuple's length is a constant, so with an item for each sample their loops are unrolled. It may be empty."""
    starts, documents, values = gram
    samples, zeros = len(unrolled) or values.shape[1], v.doubles(sums)
    for word in range(len(starts) - 1):
        entries = range(np.uint64(starts[word]), np.uint64(starts[word + 1]))
        for sample in range(samples):
            v.store(sums, sample * LANES, zeros)
        for entry in entries:
            factor = v.load(factors, documents[entry] * LANES, zeros)
            for sample in range(samples):
                total = v.load(sums, sample * LANES, zeros)
                v.store(sums, sample * LANES, v.multiply_add(values[entry, sample], factor, total))
        for entry in entries:
            product = v.load(products, documents[entry] * LANES, zeros)
            for sample in range(samples):
                product = v.multiply_add(values[entry, sample], v.load(sums, sample * LANES, zeros), product)
            v.store(products, documents[entry] * LANES, product)
