"""Curves and distances straight from their definitions, in float64, to check a store against.

It is slow, and shares no code with `geometry`. import-linter holds it to that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Floats = NDArray[np.float64]

TOLERANCE = 2e-5
"""Curves are stored in float32, and the matrix is within 1e-5 of the definition."""


@dataclass(frozen=True)
class Curve:
    words: NDArray[np.int64]
    shares: Floats  # [word, sample], before smoothing
    weights: list[float]  # [sample]


def word_weights(frequencies: NDArray[Any], documents: int, settings: Mapping[str, Any]) -> Floats:
    power = settings["idf_power"] if settings["weighting"] == "idf" else 0
    return np.asarray((1 + np.log((1 + documents) / (1 + frequencies))) ** power)


def samples_of(settings: Mapping[str, Any]) -> list[tuple[float, float, float]]:
    """The position, the sigma and the weight of each."""
    if isinstance(count := settings["samples"], list):
        return [(x["mu"], float(x["sigma"]), x["weight"]) for x in count]
    positions = (np.arange(count) + 0.5) / count if settings["positions"] == "midpoints" else np.linspace(0, 1, count)
    return [(mu, float(settings["sigma"]), 1) for mu in positions]


def curve_of(tokens: Sequence[int], weights: Floats, settings: Mapping[str, Any]) -> Curve:
    """`tokens` are word numbers, and there is at least one."""
    samples, tokens = samples_of(settings), [token for token in tokens if weights[token]]
    edges = np.linspace(0, 1, len(tokens) + 1)
    words, numbers = np.unique(np.asarray(tokens), return_inverse=True)
    shares = np.empty((len(words), len(samples)))
    for sample, (mu, sigma, _) in enumerate(samples):
        if sigma > 1e6:
            below = edges
        elif settings["kernel"] == "gaussian":
            below = stats.norm.cdf(edges, mu, sigma)
        else:
            below = stats.beta.cdf(edges, 1 + mu / sigma, 1 + (1 - mu) / sigma)
        shares[:, sample] = np.bincount(numbers, np.diff(below)) * weights[words]
    return Curve(words, shares / shares.sum(axis=0), [weight for _, _, weight in samples])


def distance(first: Curve, second: Curve, metric: str, smoothing: float, size: int) -> float:
    """`size` is the vocabulary's. The words that neither document has are alike, and stand in one last row."""
    words = np.union1d(first.words, second.words)
    times = np.append(np.ones(len(words)), size - len(words))[:, None]

    def histograms(curve: Curve) -> Floats:
        dense = np.zeros((len(words) + 1, curve.shares.shape[1]))
        dense[np.searchsorted(words, curve.words)] = curve.shares
        return (dense + smoothing) / (1 + smoothing * size)

    def length(vectors: Floats) -> Floats:
        return np.asarray(np.sqrt((times * vectors**2).sum(axis=0)))

    def mean(distances: Floats) -> float:
        return float(np.average(distances, weights=first.weights))

    a, b = histograms(first), histograms(second)
    if metric == "euclidean":
        return mean(length(a - b))
    if metric == "cosine":
        return mean(length(a / length(a) - b / length(b)) ** 2 / 2)
    chord = length(np.sqrt(a) - np.sqrt(b))
    return mean(2 * np.arcsin(chord / 2) if metric == "fisher" else chord / np.sqrt(2))
