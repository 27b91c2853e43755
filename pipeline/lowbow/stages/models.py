"""Fit a model on the training rows, store it as plain arrays, and let it predict the asked rows.

Without a split column a labelled row is predicted by a model that was fitted without its fifth of the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis import labels as label_sets
from lowbow.analysis.classifier import FOLDS, Classifier
from lowbow.engine.task import Tasks
from lowbow.experiments.examples import lots_of
from lowbow.geometry.kinds import Metric
from lowbow.stages import sizes
from lowbow.stages.catalog import Labels, Selection
from lowbow.stages.curves import read_curves, read_entries, rows_of, space_of, values_per_entry, write_curves
from lowbow.stages.evaluate import write_predictions
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record


@dataclass(frozen=True)
class Training:
    census: Part
    rows: Selection
    labels: Labels
    classifier: Classifier
    metric: Metric
    seed: int

    def folds(self) -> NDArray[np.int64]:
        """By place. A row that does not train is in the last, whose model has all training rows."""
        return np.where(self.rows.mask(), lots_of(self.rows.text_hashes(), self.seed) % FOLDS, FOLDS)

    def places(self, folds: list[int], entries: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
        """Of the rows that each fold's model is fitted on, given every place's entries."""
        usable, own = self.rows.mask() & (entries > 0), self.folds()
        return (np.flatnonzero(usable & (own != fold)) for fold in folds)


def folds_of(train: Selection, asked: Selection, split: bool) -> list[int]:
    return [*range(0 if split else FOLDS), *([FOLDS] if split or asked.rows > train.rows else [])]


def plan(tasks: Tasks, training: Training, folds: list[int], asked: Selection) -> list[Part]:
    """Returns the parts of predictions."""
    rows, values = rows_of(training.census), training.census.facts()["entries"] * values_per_entry(training.census)
    models = [(fold, tasks.add(fit_model, training, fold)) for fold in folds]
    step = max(1, 2 * sizes.BLOCK_VALUES * rows // values)
    return [tasks.add(apply_models, training, models, asked, start, start + step) for start in range(0, rows, step)]


def fit_model(draft: Draft, training: Training, fold: int) -> Record:
    from lowbow.estimators import models

    [places], known = training.places([fold], read_entries(training.census)), training.labels.read()
    if not len(places) or not len(classes := label_sets.classes_of(known)):
        return {"rows": 0}
    curves = read_curves(training.census, training.rows.slots()[places])
    labels, lists = label_sets.encode(known.take(places), classes), label_sets.are_lists(known)
    model = models.fit(training.classifier, training.metric, curves, labels, len(classes), lists, draft.threads)
    draft.array("coefficients", model.coefficients)
    draft.array("intercepts", model.intercepts)
    if model.support:
        write_curves(draft, model.support)
    return {"rows": len(places), "support": bool(model.support), "gamma": model.gamma, "shift": model.shift}


def apply_models(
    draft: Draft, training: Training, fitted: list[tuple[int, Part]], asked: Selection, start: int, stop: int
) -> Record:
    from lowbow.estimators import models

    places, known = start + np.flatnonzero(asked.mask()[start:stop]), training.labels.read()
    folds, slots = training.folds()[places], asked.slots()[places]
    decisions = np.full((len(places), max(1, len(label_sets.classes_of(known)))), np.nan)
    for fold, part in fitted:
        if (facts := part.facts())["rows"] and (rows := folds == fold).any():
            support = space_of(training.census).curves(part) if facts["support"] else None
            arrays = part.array("coefficients"), part.array("intercepts")
            model = models.Model(training.classifier, training.metric, *arrays, support, facts["gamma"])
            decisions[rows] = models.decide(model, read_curves(training.census, slots[rows]))
    votes = models.verdicts(training.classifier, decisions, label_sets.are_lists(known))
    return write_predictions(draft, places, votes, known)
