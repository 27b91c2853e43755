"""The geodesic Gaussian exp(-gamma d^2) (17.5), and the density estimate that has one on each training row (17.6).

Its normaliser is taken to be the same everywhere, as it is on the whole sphere, so it drops out of all odds.
"""

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.classifier import Classifier
from lowbow.geometry.curves import Curves, concatenate
from lowbow.geometry.distances import pairwise_distances
from lowbow.geometry.features import mean_curve
from lowbow.geometry.kinds import Metric

Floats = NDArray[np.float64]

PROBE_PAIRS = 4 << 20
"""Of training rows with centres, on which gamma is chosen."""


def fit(
    classifier: Classifier, metric: Metric, curves: Curves, members: NDArray[np.bool_], lists: bool
) -> tuple[Curves, Floats, float]:
    """The Gaussians' centres, the mass of each for and then against each class, and gamma."""
    centres, masses = _centres(classifier, curves, members, lists)
    if classifier.gamma:
        return centres, masses, classifier.gamma
    if classifier.model == "density" or len(curves) < 3:
        (rows, distances), judged = probe(curves, centres, metric), masses
    else:  # a row is far too near to a mean that it has a part in
        rows = np.random.default_rng(0).permutation(len(curves))[: min(2000, len(curves) // 3)]
        rest = np.setdiff1d(np.arange(len(curves)), rows)
        means, judged = _centres(classifier, curves[rest], members[rest], lists)
        distances = pairwise_distances(curves[rows], means, metric)
    signs, unit = np.where(members[rows], 1, -1), 1 / spread(distances)

    def brier(gamma: float) -> float:
        return float(np.square(1 - np.tanh(signs * log_odds(distances, judged, gamma) / 2)).sum())

    return centres, masses, min((unit * 2.0**power for power in range(-4, 11)), key=brier)


def _centres(classifier: Classifier, curves: Curves, members: NDArray[np.bool_], lists: bool) -> tuple[Curves, Floats]:
    if classifier.model == "density":
        return curves, np.hstack([members, ~members]).astype(np.float64)
    groups = np.hstack([members, ~members]) if lists else members
    filled = np.flatnonzero(groups.any(axis=0))
    centres = concatenate([mean_curve(curves[groups[:, group]]) for group in filled])
    masses = np.diag(groups.sum(axis=0).astype(np.float64))[filled]
    return centres, masses if lists else np.hstack([masses, masses.sum(axis=1, keepdims=True) - masses])


def probe(curves: Curves, centres: Curves, metric: Metric) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Some training rows, and their distances to the centres. A row that is a centre is left out of its own."""
    rows = np.random.default_rng(0).permutation(len(curves))[: min(2000, max(200, PROBE_PAIRS // len(centres)))]
    distances = pairwise_distances(curves[rows], centres, metric)
    if centres is curves and len(curves) > 1:
        distances[np.arange(len(rows)), rows] = np.inf
    return rows, distances


def spread(distances: NDArray[np.float32]) -> float:
    """How much less the squared distance to the nearest centre is than to a typical one."""
    squares = distances.astype(np.float64) ** 2
    return float(squares[np.isfinite(squares)].mean() - squares.min(axis=1).mean()) or 1.0


def log_odds(distances: NDArray[np.float32], masses: NDArray[np.floating], gamma: float) -> Floats:
    squares = distances.astype(np.float64) ** 2
    heights = np.exp(-gamma * (squares - squares.min(axis=1, keepdims=True)))
    in_favour, against = np.hsplit(np.log(heights @ masses + 1e-300), 2)
    return np.asarray(in_favour - against)
