"""Labelled documents that one task can hold, and their curves in any geometry."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.labels import LabelSets
from lowbow.analysis.relevance import relevance
from lowbow.analysis.weighing import bags_of
from lowbow.geometry.curves import Curves, build_curves, reweighted
from lowbow.geometry.kernels import Sample
from lowbow.geometry.kinds import Metric
from lowbow.text.tokens import Tokens

Mask = NDArray[np.bool_]
Rows = NDArray[np.int64]


def lots_of(text_hashes: NDArray[np.integer], seed: int) -> Rows:
    """A random number for each text. Copies get the same, and no other row changes it."""
    x = text_hashes.astype(np.uint64) ^ np.random.SeedSequence(seed).generate_state(1, np.uint64)
    x = (x ^ x >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((x ^ x >> np.uint64(29)) >> np.uint64(1)).astype(np.int64)


@dataclass(frozen=True)
class Quota:
    rows: int
    tokens: int
    least: int = 30  # rows, however long they are

    def fill(self, among: Mask, lots: Rows, lengths: Rows) -> Mask:
        """The rows with the lowest lots."""
        rows = np.flatnonzero(among)
        rows = rows[np.argsort(lots[rows], kind="stable")]
        count = min(self.rows, int(np.searchsorted(np.cumsum(lengths[rows]), self.tokens, "right")))
        chosen = np.zeros(len(among), bool)
        chosen[rows[: max(count, self.least)]] = True
        return chosen


@dataclass(frozen=True)
class Examples:
    """In corpus order. The tokens are numbered by the vocabulary."""

    tokens: Tokens
    labels: LabelSets
    classes: int
    lists: bool
    lots: Rows
    trains: Mask
    tests: Mask
    seen: Mask  # those whose labels may shape the word weights

    def within(self, quota: Quota) -> Examples:
        rows = np.flatnonzero(quota.fill(self.trains, self.lots, np.diff(self.tokens.offsets)))
        columns = {name: getattr(self, name)[rows] for name in ("lots", "trains", "tests", "seen")}
        return replace(self, tokens=self.tokens.take(rows), labels=self.labels.take(rows), **columns)


@dataclass(frozen=True)
class Geometry:
    samples: tuple[Sample, ...]
    metric: Metric = "fisher"
    smoothing: float = 0.0
    label_power: float = 0.0
    sublinear: bool = False  # the baseline that counts a word 1 + ln(its count) times

    def taught(self, examples: Examples, curves: Curves, train: Rows) -> Curves:
        """With the word weights that the labels of some training rows give."""
        if not self.label_power:
            return curves
        return reweighted(curves, relevance(curves, examples.labels, train[examples.seen[train]]) ** self.label_power)

    def curves(self, tokens: Tokens, weights: NDArray[np.float64]) -> Curves:
        if not self.sublinear:
            return build_curves(tokens.offsets, tokens.ids, weights, self.samples, self.smoothing)
        bags = bags_of(tokens)
        owners = np.repeat(np.arange(len(bags)), np.diff(bags.indptr))
        masses = (1 + np.log(np.round(bags.values[:, 0] * np.diff(tokens.offsets)[owners]))) * weights[bags.indices]
        return replace(bags, values=(masses / np.bincount(owners, masses)[owners]).astype(np.float32)[:, None])
