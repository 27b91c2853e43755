"""Score classifiers on draws of the examples. All draws and all votes share their curves and distances."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.classifier import FOLDS, Classifier
from lowbow.analysis.scores import Scores, score
from lowbow.analysis.voting import Votes, say_of, vote
from lowbow.estimators import models
from lowbow.experiments.draws import Draw, folds
from lowbow.experiments.examples import Examples, Geometry
from lowbow.geometry.curves import Curves
from lowbow.geometry.distances import pairwise_distances
from lowbow.geometry.kinds import Metric
from lowbow.geometry.neighbors import nearest_neighbors
from lowbow.geometry.ranking import NOBODY, Keys, best, distances_of, keys_of, places_of

BATCH_KEYS = 8 << 20


def trials(
    examples: Examples,
    geometry: Geometry,
    base: NDArray[np.float64],
    classifiers: Sequence[Classifier],
    draws: Sequence[Draw],
) -> Iterator[list[Scores]]:
    """For each draw, the scores of each classifier. Word weights from labels are learned anew on each draw."""
    k = min(max(x.k or 0 for x in classifiers), max(len(draw.train) for draw in draws))
    step = 1 if geometry.label_power else 1 + BATCH_KEYS // (1 + k * max(len(draw.test) for draw in draws))
    untaught = geometry.curves(examples.tokens, base)
    for start in range(0, len(draws), step):
        some = draws[start : start + step]
        curves = geometry.taught(examples, untaught, some[0].train)
        lists = _nearest(curves, geometry.metric, some, k) if k else [np.empty((0, 0), np.int64)] * len(some)
        for draw, keys in zip(some, lists, strict=True):
            truth = examples.labels.take(draw.test)
            votes = (_predict(x, examples, curves, geometry.metric, draw, keys) for x in classifiers)
            yield [score(truth, x.winners, ~np.isnan(x.scores)) for x in votes]


def _predict(
    classifier: Classifier, examples: Examples, curves: Curves, metric: Metric, draw: Draw, keys: Keys
) -> Votes:
    if classifier.vote:
        keys = keys[:, : classifier.k]
        return vote(places_of(keys), examples.labels, examples.lists, say_of(distances_of(keys), classifier.vote))
    decisions = np.full((len(curves), examples.classes), np.nan)
    inside = np.isin(draw.test, draw.train)
    turns = folds(examples.lots, FOLDS, draw.train) if inside.any() else []
    for train, test in [Draw(draw.train, draw.test[~inside]), *turns]:
        if len(test) and np.diff(curves.indptr)[train].any():
            labels = examples.labels.take(train)
            model = models.fit(classifier, metric, curves[train], labels, examples.classes, examples.lists)
            decisions[test] = models.decide(model, curves[test])
    return models.verdicts(classifier, decisions[draw.test], examples.lists)


def _nearest(curves: Curves, metric: Metric, draws: Sequence[Draw], k: int) -> list[Keys]:
    """Each draw's lists of training rows. Where draws overlap much, each distance is computed once."""
    queries, voters = (np.unique(np.concatenate(rows)) for rows in ([x.test for x in draws], [x.train for x in draws]))
    if len(queries) * len(voters) >= sum(len(draw.test) * len(draw.train) for draw in draws):
        return [search(curves, metric, draw, k) for draw in draws]
    lists, empty = [np.full((len(draw.test), k), NOBODY) for draw in draws], np.diff(curves.indptr) == 0
    step, held = 1 + BATCH_KEYS // len(voters), curves[voters]
    for start in range(0, len(queries), step):
        rows = queries[start : start + step]
        keys = keys_of(pairwise_distances(curves[rows], held, metric), voters)
        keys[empty[rows]] = keys[:, empty[voters]] = keys[rows[:, None] == voters] = NOBODY
        for draw, own in zip(draws, lists, strict=True):
            asking = np.flatnonzero((draw.test >= rows[0]) & (draw.test <= rows[-1]))
            own[asking] = best([keys[np.ix_(rows.searchsorted(draw.test[asking]), voters.searchsorted(draw.train))]], k)
    return lists


def search(curves: Curves, metric: Metric, draw: Draw, k: int) -> Keys:
    """One more is found than is needed, as a row may find itself."""
    distances, found = nearest_neighbors(curves[draw.test], curves[draw.train], k + 1, metric=metric)
    keys = keys_of(distances, draw.train[found])
    keys[(found < 0) | (draw.train[found] == draw.test[:, None])] = NOBODY
    return best([keys], k)
