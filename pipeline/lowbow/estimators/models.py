"""Fit the models other than k-NN, each class against the rest. A fitted model is a few plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from lowbow.analysis.classifier import Classifier
from lowbow.analysis.labels import LabelSets, from_pairs
from lowbow.analysis.voting import Votes
from lowbow.errors import InputError
from lowbow.estimators import densities, margins
from lowbow.geometry.curves import Curves
from lowbow.geometry.distances import pairwise_distances
from lowbow.geometry.features import features
from lowbow.geometry.kinds import Metric

Floats = NDArray[np.float64]

BATCH_PAIRS = 8 << 20


@dataclass(frozen=True)
class Model:
    classifier: Classifier
    metric: Metric
    coefficients: NDArray[np.float32]  # [feature or support row, class]; a density has "for", then "against" columns
    intercepts: Floats  # infinite for a class that no training row has, or that all have
    support: Curves | None = None
    gamma: float = 0.0
    shift: float = 0.0  # what was added to the diagonal of a kernel that was not positive definite

    @cached_property
    def lengths(self) -> NDArray[np.float32]:
        """Of each class's coefficients."""
        return np.asarray(np.linalg.norm(self.coefficients, axis=0))


def fit(
    classifier: Classifier,
    metric: Metric,
    curves: Curves,
    labels: LabelSets,
    classes: int,
    lists: bool,
    threads: int = 1,
) -> Model:
    """Documents without a curve are left out. No result depends on the `threads`."""
    rows = np.flatnonzero(np.diff(curves.indptr))
    if not len(rows):
        raise InputError("No training row has a curve. Lower min_df, or give more training rows.")
    classifier.check_size(len(rows), curves.values.size, curves.n_words * len(curves.samples), classes)
    curves, members = curves[rows], np.zeros((len(rows), classes), bool)
    members[labels.of(rows)] = True
    intercepts = np.select([members.all(axis=0), ~members.any(axis=0)], [np.inf, -np.inf])

    if classifier.model in ("density", "gaussian"):
        support, masses, gamma = densities.fit(classifier, metric, curves, members, lists)
        return Model(classifier, metric, masses.astype(np.float32), intercepts, support, gamma)
    open_ = np.flatnonzero(intercepts == 0)
    fitted = open_[:1] if len(open_) == 2 and not lists else open_  # the second of two is the first's opposite
    if classifier.is_linear:
        some, intercepts[fitted] = margins.fit_linear(classifier, metric, curves, members[:, fitted], threads)
    else:
        kernel, gamma, shift = margins.gram_of(classifier, pairwise_distances(curves, metric=metric, n_jobs=threads))
        some, intercepts[fitted] = margins.fit_kernel(classifier, kernel, members[:, fitted], threads)
    coefficients = some
    if len(fitted) < classes:
        coefficients = np.zeros((len(some), classes), np.float32)
        coefficients[:, fitted] = some
    if len(fitted) < len(open_):
        coefficients[:, open_[1]], intercepts[open_[1]] = -some[:, 0], -intercepts[open_[0]]
    if classifier.is_linear:
        return Model(classifier, metric, coefficients, intercepts)
    used = np.flatnonzero(coefficients.any(axis=1) | (np.arange(len(rows)) == 0))
    return Model(classifier, metric, coefficients[used], intercepts, curves[used], gamma, shift)


def decide(model: Model, curves: Curves) -> Floats:
    """[document, class]: the SVM's margin, or the log odds. NaN for a document without a curve."""
    decisions = np.full((len(curves), len(model.intercepts)), np.nan)
    for rows in batches_of(curves, len(model.intercepts) + len(model.support or ())):
        if model.support is None:
            values = features(curves[rows], model.metric).astype(np.float32) @ model.coefficients
            if margins.is_spherical(model.classifier, model.metric):
                values = margins.on_sphere(values, model.lengths)
        else:
            distances = pairwise_distances(curves[rows], model.support, model.metric)
            if model.classifier.model == "svm":
                values = margins.kernel_of(model.classifier, distances, model.gamma) @ model.coefficients
            else:
                values = densities.log_odds(distances, model.coefficients, model.gamma)
        decisions[rows] = values + model.intercepts
    return decisions


def batches_of(curves: Curves, columns: int) -> Iterator[NDArray[np.int64]]:
    """The documents with a curve, a few at a time."""
    rows, step = np.flatnonzero(np.diff(curves.indptr)), min(4096, 1 + BATCH_PAIRS // columns)
    return (rows[start : start + step] for start in range(0, len(rows), step))


def probabilities(decisions: Floats, lists: bool) -> Floats:
    logs = special.log_expit(decisions)
    return np.asarray(np.exp(logs) if lists else special.softmax(logs, axis=1))


def verdicts(classifier: Classifier, decisions: Floats, lists: bool) -> Votes:
    """The score is the winner's probability, or for an SVM its margin. With lists it is the least sure class's."""
    answered = ~np.isnan(decisions[:, 0])
    if lists:
        (rows, codes), scores = np.nonzero(decisions > 0), np.abs(decisions).min(axis=1)
        scores = scores if classifier.model == "svm" else special.expit(scores)
    else:
        rows, codes = np.flatnonzero(answered), decisions[answered].argmax(axis=1)
        scores = (decisions if classifier.model == "svm" else probabilities(decisions, False)).max(axis=1)
    return Votes(from_pairs(rows << 32 | codes, len(decisions)), np.clip(scores, -1e9, 1e9))
