"""Put similar outlines side by side, by spherical k-means."""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.outlines import fixed, outline, pool
from lowbow.geometry.scoring import by_word, likest, scores
from lowbow.geometry.sketches import Sketches
from lowbow.ragged import offsets_of

SIZE, MOST = 128, 1024
"""Documents in a cluster on average, and clusters. Smaller ones would save less probing than they cost."""

TRAINING, ROUNDS = 64, 3
"""Each round draws so many documents for each cluster."""

WORDS = 4096
"""The most frequent, which alone count here."""


def arrange(sketches: Sketches, rng: np.random.Generator) -> NDArray[np.int64]:
    """An order: cluster by cluster, and within one as they were."""
    outlines = outline(sketches, WORDS)
    count = min(-(-len(outlines) // SIZE), MOST)
    centres = outlines[rng.permutation(len(outlines))[:count]]
    for _ in range(ROUNDS):
        training = outlines[np.sort(rng.permutation(len(outlines))[: TRAINING * count])]
        centres = _centres(training, _nearest(training, centres), count)
    return np.argsort(_chain(centres)[_nearest(outlines, centres)], kind="stable")


def _nearest(outlines: Sketches, centres: Sketches) -> NDArray[np.int16]:
    return likest(outlines, by_word(centres, WORDS))


def _centres(members: Sketches, clusters: NDArray[np.int16], count: int) -> Sketches:
    bounds = offsets_of(np.bincount(clusters, minlength=count))
    indptr, words, sums = pool(members[np.argsort(clusters, kind="stable")], bounds)
    squares = np.diff(offsets_of(np.square(sums.astype(np.int64)))[indptr])
    values = fixed(np.divide(sums, np.repeat(np.sqrt(squares).astype(np.float32), np.diff(indptr))))
    return Sketches(indptr, words, values, members.dimensions)


def _chain(centres: Sketches) -> NDArray[np.int16]:
    """Each cluster's turn. The likest of those left goes next, as a cell may take from both."""
    table = np.concatenate([x[:, : len(centres)].astype(np.int32) for _, x in scores(centres, by_word(centres, WORDS))])
    turns, last = np.zeros(len(centres), np.int16), 0
    for turn in range(1, len(centres)):
        table[:, last] = -1
        last = int(table[last].argmax())
        turns[last] = turn
    return turns
