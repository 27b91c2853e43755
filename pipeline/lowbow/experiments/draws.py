"""Which examples train, and which are scored."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lowbow.errors import InputError
from lowbow.experiments.examples import Examples, Rows


class Draw(NamedTuple):
    """Rising rows. One that is in both is left out of its own training."""

    train: Rows
    test: Rows


def folds(lots: Rows, count: int, rows: Rows) -> list[Draw]:
    """Each part of `rows` in turn is scored by the others. Copies of a text stay together."""
    draws = (Draw(rows[lots[rows] % count != fold], rows[lots[rows] % count == fold]) for fold in range(count))
    return [draw for draw in draws if len(draw.train) and len(draw.test)]


@dataclass(frozen=True)
class Recipe:
    """A draw depends on this and the examples alone, so every setting meets the same rows."""

    size: int | None  # None for as many as there are
    repeat: int
    balanced: bool
    seed: int

    def draw(self, examples: Examples) -> Draw:
        train, test = np.flatnonzero(examples.trains), np.flatnonzero(examples.tests)
        rng = np.random.default_rng([self.seed, self.size or 0, self.repeat])
        if self.balanced:
            train = _balanced(examples, rng.permutation(train), self.size)
        elif self.size:
            if self.size > len(train):
                raise InputError(
                    f"train_sizes has {self.size:,}, and there are {len(train):,} training rows. Lower it."
                )
            train = np.sort(rng.permutation(train)[: self.size])
        if len(rest := np.setdiff1d(test, train)) and self.size:
            if self.balanced and len(np.setdiff1d(examples.labels.of(test)[1], examples.labels.of(rest)[1])):
                raise InputError(
                    f"train_sizes has {self.size:,}, which leaves a class no row to be scored on. Lower it."
                )
            test = rest
        return Draw(train, _balanced(examples, rng.permutation(test), None) if self.balanced else test)


def _balanced(examples: Examples, shuffled: Rows, size: int | None) -> Rows:
    """As many of each class. A size that the classes do not divide gives the first ones drawn a row more."""
    if examples.lists:
        raise InputError("evaluate.balanced needs one label a row, and these are lists. Set it to false.")
    codes = examples.labels.codes[shuffled]
    order = np.argsort(codes, kind="stable")
    _, starts, counts = np.unique(codes[order], return_index=True, return_counts=True)
    turns = np.empty(len(codes), np.int64)
    turns[order] = np.arange(len(codes)) - np.repeat(starts, counts)
    most = int(counts.min()) * len(counts)
    if size and size > most:
        raise InputError(
            f"train_sizes has {size:,}, and the smallest of {len(counts)} classes has {counts.min():,} training rows, "
            f"so a balanced set has at most {most:,}. Lower it, or leave that class out with evaluate.classes."
        )
    return np.sort(shuffled[np.argsort(turns, kind="stable")[: size or most]])
