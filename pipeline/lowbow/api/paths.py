"""The neighbourhood-graph distance (17.3.2): the shortest way that steps only between stored neighbours."""

from typing import Any

import numpy as np
import pyarrow as pa

from lowbow.api.result import Result
from lowbow.errors import InputError
from lowbow.stages.lists import read_lists

MOST_PAIRS = 100_000_000


def graph_distances(result: Result, ids: Any) -> pa.Table:
    """A step may go either way, so the distance is symmetric."""
    from scipy import sparse

    sources, size = result.places_of([ids] if isinstance(ids, str) or not np.iterable(ids) else ids), len(result.ids)
    if len(sources) * size > MOST_PAIRS:
        raise InputError(f"That would be more than {MOST_PAIRS:,} pairs. Give {MOST_PAIRS // size:,} ids at a time.")
    places, neighbors, steps = map(np.concatenate, zip(*map(read_lists, result.parts("neighbors")), strict=True))
    rows, ranks = np.nonzero(neighbors >= 0)
    ends = places[rows], neighbors[rows, ranks]
    graph = sparse.csr_array((steps[rows, ranks].astype(np.float64), ends), (size, size))
    lengths = sparse.csgraph.dijkstra(graph, directed=False, indices=sources)
    lengths[np.arange(len(sources)), sources] = np.inf
    rows, others = np.nonzero(np.isfinite(lengths))
    columns = {
        "id": result.ids.take(sources[rows]),
        "other_id": result.ids.take(others),
        "distance": lengths[rows, others],
    }
    return result.as_in_corpus(pa.table(columns))
