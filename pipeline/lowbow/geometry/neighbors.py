"""Nearest neighbours of curves in memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.blocks import Block, make_block
from lowbow.geometry.copies import fingerprints, thin
from lowbow.geometry.curves import Curves
from lowbow.geometry.kinds import Metric
from lowbow.geometry.lookup import look_up
from lowbow.geometry.metrics import check_comparable, embed
from lowbow.geometry.ranking import NOBODY, checked_k, distances_of, places_of
from lowbow.threads import threads_for

Found = tuple[NDArray[np.float32], NDArray[np.int64]]


def nearest_neighbors(
    queries: Curves,
    corpus: Curves | None = None,
    k: int = 10,
    n_jobs: int | None = 1,
    *,
    metric: Metric = "fisher",
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The exact k nearest documents of `corpus` to each query: (distances, indices), both [query, k].

    Without a corpus the queries are joined with themselves, and none is its own neighbour. Ties go to the
    earlier document. A document without a curve has no neighbours and is nobody's; a missing neighbour is
    index -1 at distance inf. `n_jobs` counts threads, and -1 takes every core that the process may use.
    """
    check_comparable(queries, corpus, metric)
    return _nearest(queries, None if corpus is None else Searchable(corpus), k, n_jobs, metric)


class Searchable:
    """A corpus that keeps its layout from one search to the next. To lay it out takes far longer than a query."""

    def __init__(self, curves: Curves) -> None:
        self.curves = curves
        self._kept: dict[tuple[int, Metric], Block] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Searchable, (self.curves,)  # a copy of an array would lack the room after it, which the kernel reads

    def nearest(self, queries: Curves, k: int, n_jobs: int | None, metric: Metric) -> Found:
        """As `nearest_neighbors`, for comparable curves."""
        return _nearest(queries, self, k, n_jobs, metric)

    def block(self, k: int, metric: Metric) -> Block:
        if (block := self._kept.get((k, metric))) is None:
            offering = np.diff(self.curves.indptr) > 0
            block = _block(self.curves, thin(fingerprints(self.curves), offering, offering, k).against, metric, -np.inf)
            self._kept = {(k, metric): block}
        return block


def _nearest(queries: Curves, corpus: Searchable | None, k: int, n_jobs: int | None, metric: Metric) -> Found:
    k, threads, asking = checked_k(k), threads_for(n_jobs), np.diff(queries.indptr) > 0
    searched, _, sources = thin(fingerprints(queries), asking, np.zeros_like(asking) if corpus else asking, k)
    held = _block(queries, searched, metric, np.inf)
    streamed = corpus.block(k, metric) if corpus else held

    keys = np.full((len(queries) + 1, k), NOBODY)  # the last row answers for source -1
    if len(held.places) and len(streamed.places):
        keys[held.places] = look_up(held, streamed, k, threads)
    keys = keys[sources]
    return distances_of(keys), places_of(keys).astype(np.int64)


def _block(curves: Curves, chosen: NDArray[np.bool_], metric: Metric, limit: float) -> Block:
    places = np.flatnonzero(chosen)
    return make_block(embed(curves[places], metric), places, limit)
