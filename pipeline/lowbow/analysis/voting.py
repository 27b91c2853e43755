"""The k-nearest-neighbour vote."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.labels import LabelSets, from_pairs

Vote = Literal["equal", "distance"]


class Votes(NamedTuple):
    winners: LabelSets
    scores: NDArray[np.float64]  # NaN where there is no answer


def say_of(distances: NDArray[np.float32], how: Vote) -> NDArray[np.float64]:
    """What each neighbour counts for. By "distance" that is how much nearer it is than the farthest (Dudani's rule)."""
    there = np.isfinite(distances)
    if how == "equal":
        return there.astype(np.float64)
    known = np.where(there, distances, 0).astype(np.float64)
    leads = np.where(there, known.max(axis=1, keepdims=True) - known, 0)
    return np.where(leads.any(axis=1, keepdims=True), leads, there)


def vote(
    neighbors: NDArray[np.integer[Any]], labels: LabelSets, lists: bool, says: NDArray[np.float64] | None = None
) -> Votes:
    """What each row's neighbours say. They come nearest first, and -1 is nobody. Each has an equal say by default.

    With single labels the class with the most votes wins, and the score is its share. With lists each class is a
    vote of its own, for or against, and the score is the share of the narrowest majority. A tie goes to the
    side that has the nearest neighbour.
    """
    rows, ranks = np.nonzero(neighbors >= 0)
    weights = np.ones(len(rows)) if says is None else says[rows, ranks]
    voters = np.bincount(rows, weights, len(neighbors))
    ballots, codes = labels.of(neighbors[rows, ranks])
    pairs, first, cast_for = np.unique(rows[ballots] << 32 | codes, return_index=True, return_inverse=True)
    row, nearest = pairs >> 32, ranks[ballots[first]]
    shares = np.bincount(cast_for, weights[ballots]) / voters[row]

    scores = np.where(voters > 0, 1.0, np.nan)
    if lists:
        won = np.flatnonzero((shares > 0.5) | ((shares == 0.5) & (nearest == 0)))
        np.minimum.at(scores, row, np.maximum(shares, 1 - shares))
    else:
        order = np.lexsort((nearest, -shares, row))
        won = order[np.diff(row[order], prepend=-1) > 0]
        scores[row[won]] = shares[won]
    return Votes(from_pairs(pairs[won], len(neighbors)), scores)
