"""The k-nearest-neighbour vote."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.labels import LabelSets, from_pairs


class Votes(NamedTuple):
    winners: LabelSets
    scores: NDArray[np.float64]  # NaN where nobody voted


def vote(neighbors: NDArray[np.int32], labels: LabelSets, lists: bool) -> Votes:
    """What each row's neighbours say. They come nearest first, and -1 is nobody.

    With single labels the most frequent class wins, and the score is its share. With lists each class is a
    vote of its own, for or against, and the score is the share of the narrowest majority. A tie goes to the
    side that has the nearest neighbour.
    """
    rows, ranks = np.nonzero(neighbors >= 0)
    voters = np.bincount(rows, minlength=len(neighbors))
    ballots, codes = labels.of(neighbors[rows, ranks])
    pairs, first, counts = np.unique(rows[ballots] << 32 | codes, return_index=True, return_counts=True)
    row, nearest = pairs >> 32, ranks[ballots[first]]
    shares = counts / voters[row]

    scores = np.where(voters > 0, 1.0, np.nan)
    if lists:
        won = np.flatnonzero((shares > 0.5) | ((shares == 0.5) & (nearest == 0)))
        np.minimum.at(scores, row, np.maximum(shares, 1 - shares))
    else:
        order = np.lexsort((nearest, -counts, row))
        won = order[np.diff(row[order], prepend=-1) > 0]
        scores[row[won]] = shares[won]
    return Votes(from_pairs(pairs[won], len(neighbors)), scores)
