"""Learn where in a document the label lies: the weights of samples at several places and scales.

This is neighbourhood components analysis on a few numbers. A held-out row picks one of its near training rows, with
odds exp(-sum of weight x distance at each sample), and the weights make it likeliest to pick its own class.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from lowbow.experiments.draws import Draw
from lowbow.experiments.examples import Examples, Geometry, Rows
from lowbow.geometry.curves import Curves
from lowbow.geometry.distances import pairwise_distances
from lowbow.geometry.kernels import Kernel, Sample
from lowbow.geometry.kinds import Metric
from lowbow.threads import threaded_map

PLACES = (
    (0.5, inf),
    *((end, sigma) for end in (0.0, 1.0) for sigma in (0.02, 0.05, 0.15, 0.4)),
    *((mu, 0.2) for mu in (0.25, 0.5, 0.75)),
)
"""(mu, sigma). The narrow ones are at the two ends, as only there do documents of any length line up."""

MOST_SAMPLES = 5
"""So that a tuned search costs no more than a default one."""

QUERIES, VOTERS, SHORTLIST = 1000, 4000, 150
"""Held-out rows and training rows of each fold, and the nearest of those that a row may pick."""

SLIGHT = 0.03
DOUBT = 0.1
"""Added to each row's chance, so that a mislabelled row does not rule the weights."""


def weigh(
    examples: Examples,
    geometry: Geometry,
    kernel: Kernel,
    base: NDArray[np.float64],
    draws: Sequence[Draw],
    threads: int,
) -> list[Sample]:
    """The samples that matter, with weights in whole percent."""
    samples = tuple(Sample(kernel, mu, sigma, 1 / len(PLACES)) for mu, sigma in PLACES)
    untaught = replace(geometry, samples=samples).curves(examples.tokens, base)
    pieces = [
        _shortlists(examples, geometry.taught(examples, untaught, x.train), geometry.metric, x, threads) for x in draws
    ]
    width = min(alike.shape[1] for _, alike in pieces)
    distances, alike = (np.concatenate([piece[side][:, :width] for piece in pieces]) for side in (0, 1))
    if not alike.size:
        return [replace(samples[0], weight=1.0)]
    kept = np.arange(len(samples))
    while True:
        weights = _fit(np.ascontiguousarray(distances[..., kept]), alike)
        if len(kept) <= MOST_SAMPLES and weights.min() >= SLIGHT:
            return [replace(samples[x], weight=round(float(w), 2)) for x, w in zip(kept, weights, strict=True)]
        kept = kept[(weights > 0) & (np.arange(len(kept)) != weights.argmin())]


def _shortlists(
    examples: Examples, curves: Curves, metric: Metric, draw: Draw, threads: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """[query, candidate, sample] distances, and how alike the labels of each pair are."""
    train, test = (rows[np.diff(curves.indptr)[rows] > 0] for rows in draw)
    train, test = (
        x[np.argsort(examples.lots[x], kind="stable")[:most]] for x, most in ((train, VOTERS), (test, QUERIES))
    )
    if not len(train) or not len(test):
        return np.empty((0, SHORTLIST, len(PLACES)), np.float32), np.empty((0, SHORTLIST), np.float32)
    sides = curves[test], curves[train]

    def at_sample(number: int) -> NDArray[np.float32]:
        one = (replace(curves.samples[number], weight=1.0),)
        queries, voters = (replace(x, values=x.values[:, [number]], samples=one) for x in sides)
        return pairwise_distances(queries, voters, metric)

    layers = threaded_map(at_sample, range(len(curves.samples)), threads)
    width = min(SHORTLIST, len(train))
    found = np.argpartition(sum(layers[1:], layers[0]), width - 1, axis=1)[:, :width]
    distances = np.stack([np.take_along_axis(layer, found, 1) for layer in layers], axis=-1)
    return distances, _overlap(examples, np.repeat(test, width), train[found.ravel()]).reshape(found.shape)


def _overlap(examples: Examples, first: Rows, second: Rows) -> NDArray[np.float32]:
    """The share of two rows' classes that both have. Two empty lists are alike."""
    ours, theirs = examples.labels.take(first), examples.labels.take(second)
    shared = np.bincount(np.intersect1d(ours.pairs(), theirs.pairs(), assume_unique=True) >> 32, minlength=len(first))
    either = np.diff(ours.offsets) + np.diff(theirs.offsets) - shared
    return np.where(either, shared / np.maximum(either, 1), 1).astype(np.float32)


def _fit(distances: NDArray[np.float32], alike: NDArray[np.float32]) -> NDArray[np.float64]:
    """Weights that sum to one. Their scale, which is the pick's sharpness, is fitted with them and then dropped."""
    count = distances.shape[2]
    distances = distances - distances.mean(axis=1, keepdims=True)
    distances /= distances.mean(axis=2).std() or 1

    def cost(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        odds = special.softmax(
            -(distances.reshape(-1, count) @ weights.astype(np.float32)).reshape(alike.shape), axis=1
        )
        right = (odds * alike).sum(axis=1, keepdims=True)
        slope = (odds * (alike - right) / (right + DOUBT)).ravel() @ distances.reshape(-1, count)
        return -float(np.log(right + DOUBT).mean(dtype=np.float64)), slope.astype(np.float64) / len(alike)

    start, bounds = np.full(count, 2 / count), [(0, 1000)] * count
    weights = optimize.minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 40, "ftol": 1e-6}).x
    return np.asarray(weights / weights.sum() if weights.any() else np.eye(count)[0])
