"""Leave out of a search the documents that only repeat others."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from lowbow.geometry.curves import Curves


class Thinned(NamedTuple):
    queries: NDArray[np.bool_]  # documents to search for
    against: NDArray[np.bool_]  # documents to search among
    sources: NDArray[np.int64]  # the searched document whose list each one takes; -1 if it gets none


def fingerprints(curves: Curves) -> NDArray[np.uint64]:
    """128 bits for each document, equal for equal curves: [document, 2]."""
    indices, values = (np.ascontiguousarray(x).reshape(-1).data for x in (curves.indices, curves.values))
    digest, seed, samples = xxhash.xxh3_128_digest, xxhash.xxh3_64_intdigest, curves.values.shape[1]
    digests = [
        digest(values[a * samples : b * samples], seed(indices[a:b])) for a, b in pairwise(curves.indptr.tolist())
    ]
    return np.frombuffer(b"".join(digests), np.uint64).reshape(-1, 2)


def _repeated(prints: NDArray[np.uint64]) -> NDArray[np.int64]:
    """The few documents that share the first half of their print with another: by print, then in corpus order."""
    order = np.argsort(prints[:, 0])
    halves = prints[order, 0]
    same = halves[1:] == halves[:-1]
    rows: NDArray[np.int64] = order[(np.append(same, False) | np.append(False, same))[: len(order)]]
    return rows[np.lexsort((rows, prints[rows, 1], prints[rows, 0]))]


def thin(prints: NDArray[np.uint64], queries: NDArray[np.bool_], against: NDArray[np.bool_], k: int) -> Thinned:
    """The part of a search that must be computed, for documents in corpus order.

    Ties go to the earlier document. So of many equal documents only the first k + 1 can be anyone's neighbour,
    and all that cannot be among their own k nearest have the same list.
    """
    order = _repeated(prints)
    new = np.append(True, (prints[order[1:]] != prints[order[:-1]]).any(axis=1))[: len(order)]
    family = np.cumsum(new) - 1
    before: NDArray[np.int64] = np.cumsum(against[order]) - against[order]
    before -= before[new][family]  # earlier copies that can be neighbours

    alike = np.flatnonzero(queries[order] & (~against[order] | (before >= k)))
    _, leaders, leader_of = np.unique(family[alike], return_index=True, return_inverse=True)
    sources = np.where(queries, np.arange(len(queries)), -1)
    sources[order[alike]] = order[alike[leaders[leader_of]]]
    kept = against.copy()
    kept[order[before > k]] = False
    return Thinned(sources == np.arange(len(queries)), kept, sources)
