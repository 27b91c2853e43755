"""Clusters of near copies, test rows that leak, and doubtful labels: all from the stored neighbours."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import cos, inf, sin, sqrt

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis import labels as label_sets
from lowbow.analysis.voting import vote
from lowbow.api.result import Result
from lowbow.errors import InputError
from lowbow.stages.catalog import labels_of, select
from lowbow.stages.curves import read_prints
from lowbow.stages.lists import read_each

Places = NDArray[np.int64]

NEAR = 0.65
"""The Fisher distance of near copies: see docs/benchmarks.md."""

LIMITS = {"fisher": NEAR, "hellinger": sqrt(2) * sin(NEAR / 2), "cosine": 1 - cos(NEAR)}
"""The same angle in each metric that has one."""

MOST_CROWDED, TILE = 50_000, 2500
FEWEST_VOTERS, MAJORITY = 5, 0.8
ENOUGH_TOKENS, ENOUGH_SHARE = 20, 0.75


def clusters_of(result: Result, max_distance: float | None) -> Places:
    """By place: a number that each document shares with all that a chain of near copies leads to."""
    settings = result.manifest.settings
    metric, limit = result.metric, max_distance
    if (settings["neighbors"]["queries"], settings["neighbors"]["against"]) != ("all", "all"):
        raise InputError(
            'Duplicates need every document\'s neighbours. Run with neighbors.queries and against = "all".'
        )
    if (limit := LIMITS.get(metric) if limit is None else limit) is None:
        raise InputError(f"Near copies have no usual {metric} distance. Give --max-distance.")
    if not 0 <= limit < inf:
        raise InputError(f"--max-distance is {limit}. Give a distance, 0 or more.")

    thin, catalog = _thin(result), result.part("catalog")
    alone = np.flatnonzero(thin)
    clusters, _ = _join_equal(np.arange(len(thin)), alone, select(catalog, "all").text_hashes()[alone])
    crowded = []
    for places, neighbors, distances in read_each(result.parts("neighbors")):
        near = (distances <= limit) & ~thin[places, None]
        rows, ranks = np.nonzero(near & ~thin[neighbors])
        clusters = _joined(clusters, places[rows], neighbors[rows, ranks])
        crowded.append(places[near[:, -1]])
    return _join_crowded(result, clusters, np.concatenate(crowded), limit)


def _thin(result: Result) -> NDArray[np.bool_]:
    """By place: whether a curve has too little of its text to speak for it, as when only "of" is left of a title."""
    counts = result.part("census").table("documents", ["tokens", "known_tokens"])
    tokens, known = (column.fill_null(0).to_numpy() for column in counts)
    return np.asarray((known > 0) & (known < ENOUGH_TOKENS) & (known < ENOUGH_SHARE * tokens))


def _join_equal(clusters: Places, places: Places, marks: NDArray[np.uint64]) -> tuple[Places, Places]:
    """Also returns one place for each different mark."""
    _, firsts, kinds = np.unique(marks, axis=0, return_index=True, return_inverse=True)
    return _joined(clusters, places, places[firsts][kinds]), places[firsts]


def _join_crowded(result: Result, clusters: Places, places: Places, limit: float) -> Places:
    """A near pair can be missing from the lists only if both are full of near copies. So those are compared again."""
    from lowbow.geometry.distances import pairwise_distances

    if len(np.unique(clusters[places])) < 2:
        return clusters
    clusters, places = _join_equal(clusters, places, read_prints(result.part("census"))[places])
    if len(places) > MOST_CROWDED:
        raise InputError(
            f"{len(places):,} different documents have only near copies in their lists, and at most {MOST_CROWDED:,} "
            "can be compared again. Lower --max-distance, or run with a higher neighbors.k."
        )
    places = places[np.argsort(result.slots[places])]
    tiles = [places[start : start + TILE] for start in range(0, len(places), TILE)]
    for these, those in combinations_with_replacement(tiles, 2):
        if len(np.unique(clusters[np.append(these, those)])) > 1:
            curves = result.curves(these), result.curves(those)
            rows, columns = np.nonzero(pairwise_distances(*curves, result.metric) <= limit)
            clusters = _joined(clusters, these[rows], those[columns])
    return clusters


def _joined(clusters: Places, first: Places, second: NDArray[np.integer]) -> Places:
    from scipy import sparse

    links = sparse.coo_array((np.ones(len(first), bool), (clusters[first], clusters[second])), (len(clusters),) * 2)
    return np.asarray(sparse.csgraph.connected_components(links, directed=False)[1][clusters], np.int64)


def _numbered(clusters: Places) -> tuple[Places, Places]:
    """The places that have a near copy, and their clusters, from 1 in corpus order."""
    places = np.flatnonzero(np.bincount(clusters)[clusters] > 1)
    _, firsts, numbers = np.unique(clusters[places], return_index=True, return_inverse=True)
    return places, 1 + np.argsort(np.argsort(firsts))[numbers]


def duplicates(result: Result, max_distance: float | None = None) -> Iterator[pa.Table]:
    places, numbers = _numbered(clusters_of(result, max_distance))
    order = np.argsort(numbers, kind="stable")
    yield pa.table({"id": places[order], "cluster": numbers[order]})


def leaks(result: Result, max_distance: float | None = None) -> Iterator[pa.Table]:
    if "split" not in result.manifest.corpus["columns"]:
        raise InputError(f"{result.root} has no test rows, so none can leak. Set corpus.split, or export duplicates.")
    places, numbers = _numbered(clusters_of(result, max_distance))
    trains, tests = (select(result.part("catalog"), role).mask()[places] for role in ("train", "test"))
    taught, firsts = np.unique(numbers[trains], return_index=True)
    leaking = tests & np.isin(numbers, taught)
    sources = places[trains][firsts][taught.searchsorted(numbers[leaking])]
    yield pa.table({"id": places[leaking], "cluster": numbers[leaking], "train_id": sources})


def doubts(result: Result) -> Iterator[pa.Table]:
    """Every labelled neighbour has a say here, test rows too, as nothing is scored."""
    if not result.part("catalog").facts()["labels"]:
        raise InputError(f"{result.root} has no labels to doubt. Set corpus.label, and run again.")
    known = labels_of(result.part("catalog")).read()
    classes, lists = label_sets.classes_of(known), label_sets.are_lists(known)
    sets, labelled = (
        label_sets.encode(known, classes),
        np.append(known.is_valid().to_numpy(zero_copy_only=False), False),
    )
    for places, neighbors, _ in read_each(result.parts("neighbors")):
        neighbors = np.where(labelled[neighbors], neighbors, -1)
        votes, voters = vote(neighbors, sets, lists), (neighbors >= 0).sum(axis=1)
        disputed = np.setxor1d(votes.winners.pairs(), sets.take(places).pairs(), assume_unique=True)
        differs = np.isin(np.arange(len(places)), disputed >> 32)
        rows = np.flatnonzero(differs & labelled[places] & (voters >= FEWEST_VOTERS) & (votes.scores >= MAJORITY))
        said = label_sets.decode(votes.winners.take(rows), classes, np.ones(len(rows), bool), lists)
        own = {"id": places[rows], "label": known.take(places[rows])}
        yield pa.table({**own, "predicted": said, "score": votes.scores[rows], "voters": voters[rows]})
