"""Nearest neighbours of curves in memory."""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.blocks import Block, make_block
from lowbow.geometry.copies import fingerprints, thin
from lowbow.geometry.curves import Curves
from lowbow.geometry.kinds import Metric
from lowbow.geometry.metrics import check_comparable, embed
from lowbow.geometry.ranking import NOBODY, best, checked_k, distances_of, places_of
from lowbow.geometry.teams import search_in_team
from lowbow.threads import threads_for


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
    k, threads = checked_k(k), threads_for(n_jobs)

    asking = np.diff(queries.indptr) > 0
    if corpus is None:
        searched, _, sources = thin(fingerprints(queries), asking, asking, k)
        held = streamed = _block(queries, searched, metric, np.inf)
    else:
        searched, _, sources = thin(fingerprints(queries), asking, np.zeros_like(asking), k)
        offering = np.diff(corpus.indptr) > 0
        held = _block(queries, searched, metric, np.inf)
        streamed = _block(corpus, thin(fingerprints(corpus), offering, offering, k).against, metric, -np.inf)

    keys = np.full((len(queries) + 1, k), NOBODY)  # the last row answers for source -1
    if len(held.places) and len(streamed.places):
        keys[held.places] = best([search_in_team(held, streamed, k, threads)[0]], k)
    keys = keys[sources]
    return distances_of(keys), places_of(keys).astype(np.int64)


def _block(curves: Curves, chosen: NDArray[np.bool_], metric: Metric, limit: float) -> Block:
    places = np.flatnonzero(chosen)
    return make_block(embed(curves[places], metric), places, limit)
