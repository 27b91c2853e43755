"""Copy some rows of a ragged array, several times as fast as NumPy's indexing by entry."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry import vectors as v
from lowbow.geometry.jit import compiled


def gather(source: NDArray[Any], offsets: NDArray[np.int64], rows: NDArray[np.int64], target: NDArray[Any]) -> None:
    """Fill the start of `target` with the rows, end to end. It is contiguous, and has entries like the source's."""
    flat = np.ascontiguousarray(source, target.dtype).reshape(-1).view(np.uint16)
    flat.flags.writeable = False  # one compiled version then serves all
    size = len(flat) // max(1, len(source))
    _copy(flat, offsets[rows] * size, offsets[rows + 1] * size, target.reshape(-1).view(np.uint16))


@compiled
def _copy(
    source: NDArray[np.uint16], starts: NDArray[np.int64], stops: NDArray[np.int64], target: NDArray[np.uint16]
) -> None:
    like, end = v.shorts(source), 0
    for row in range(len(starts)):
        v.prefetch(source, starts[min(row + 8, len(starts) - 1)])
        start, length = starts[row], stops[row] - starts[row]
        if length < v.size(like):
            for place in range(length):
                target[end + place] = source[start + place]
        else:
            for step in range(0, length, v.size(like)):
                place = min(step, length - v.size(like))  # the last vector overlaps the one before
                v.store(target, end + place, v.load(source, start + place, like))
        end += length
