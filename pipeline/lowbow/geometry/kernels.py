"""Smoothing kernels: where a curve is sampled, and how much each token weighs there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lowbow.ragged import STRETCH

Kernel = Literal["gaussian", "beta"]
Positions = Literal["midpoints", "endpoints"]


@dataclass(frozen=True)
class Sample:
    """One point of a curve: a kernel at position `mu` with scale `sigma`, and its weight in a distance."""

    kernel: Kernel
    mu: float
    sigma: float
    weight: float


BAG = (Sample("gaussian", 0.5, inf, 1.0),)
"""The samples of the plain bag of words."""


def even_samples(kernel: Kernel, sigma: float, count: int, positions: Positions) -> tuple[Sample, ...]:
    """`count` evenly spaced samples of equal weight."""
    places = [(i + 0.5) / count if positions == "midpoints" else i / (count - 1) for i in range(count)]
    return tuple(Sample(kernel, mu, sigma, 1 / count) for mu in places)


def attention(samples: tuple[Sample, ...], cells: int) -> NDArray[np.float64]:
    """How much each of some equal stretches of a document counts in a distance. The mean is one."""
    masses = [token_weights(sample, np.array([cells])) for sample in samples]
    return np.asarray(cells * sum(x.weight * mass / mass.sum() for x, mass in zip(samples, masses, strict=True)))


def distinct_samples(samples: tuple[Sample, ...]) -> dict[int, Sample]:
    """The samples that differ, by their index. All with sigma = inf are one point: the bag of words."""
    bags = [index for index, sample in enumerate(samples) if sample.sigma == inf]
    distinct = {index: sample for index, sample in enumerate(samples) if sample.sigma != inf}
    if bags:
        distinct[bags[0]] = replace(BAG[0], weight=sum(samples[index].weight for index in bags))
    return dict(sorted(distinct.items()))


def token_weights(sample: Sample, lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """The kernel's integral over each token of a document of each length, one document after another.

    Token i of N weighs F(i / N) - F((i - 1) / N), up to a factor that is the same for the whole document.
    """
    if sample.sigma == inf:
        return np.ones(lengths.sum())
    if sample.kernel == "beta":
        from lowbow.geometry.beta import beta_weights  # which loads SciPy

        return beta_weights(sample.mu / sample.sigma, (1 - sample.mu) / sample.sigma, lengths)
    from lowbow.geometry.gaussian import gaussian_weights  # which loads numba

    return gaussian_weights(sample.mu, sample.sigma, lengths)


def stretches(sample: Sample, length: int) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """The `token_weights` of one document in pieces, each with its first token. Those left out weigh nothing."""
    if sample.sigma == inf:
        return ((start, np.ones(min(STRETCH, length - start))) for start in range(0, length, STRETCH))
    if sample.kernel == "beta":
        from lowbow.geometry.beta import beta_stretches

        return beta_stretches(sample.mu / sample.sigma, (1 - sample.mu) / sample.sigma, length, STRETCH)
    from lowbow.geometry.gaussian import gaussian_stretches

    return gaussian_stretches(sample.mu, sample.sigma, length, STRETCH)
