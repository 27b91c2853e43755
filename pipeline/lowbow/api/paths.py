"""The neighbourhood-graph distance (17.3.2): the shortest way that steps only between stored neighbours."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lowbow.api.tables import Result
from lowbow.errors import InputError
from lowbow.stages.lists import read_lists

MOST_PAIRS = 100_000_000


def graph_distances(result: Result, ids: Any) -> pa.Table:
    """A step may go either way, so the distance is symmetric."""
    from scipy import sparse

    ids, size = [ids] if isinstance(ids, str) or not np.iterable(ids) else ids, len(result.ids)
    try:
        wanted = pa.array(ids).cast(result.ids.type)
    except (pa.ArrowException, TypeError, OverflowError) as error:
        raise InputError(f"These are no ids of {result.root}: {error}. Give ids of its corpus.") from None
    if len(wanted) * size > MOST_PAIRS:
        raise InputError(f"That would be more than {MOST_PAIRS:,} pairs. Give {MOST_PAIRS // size:,} ids at a time.")
    if (sources := pc.index_in(wanted, result.ids)).null_count:
        raise InputError(f'{result.root} has no document "{wanted.filter(sources.is_null())[0]}". Check the id.')

    _, *lists = zip(*map(read_lists, result.parts("neighbors")), strict=True)
    neighbors, steps = map(np.concatenate, lists)
    rows, ranks = np.nonzero(neighbors >= 0)
    graph = sparse.csr_array((steps[rows, ranks].astype(np.float64), (rows, neighbors[rows, ranks])), (size, size))
    lengths = sparse.csgraph.dijkstra(graph, directed=False, indices=sources.to_numpy())
    lengths[np.arange(len(wanted)), sources.to_numpy()] = np.inf
    rows, others = np.nonzero(np.isfinite(lengths))
    columns = {"id": wanted.take(rows), "other_id": result.ids.take(others), "distance": lengths[rows, others]}
    return result.as_in_corpus(pa.table(columns))
