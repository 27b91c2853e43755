"""A square matrix as a lazy Dask array."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def tiled_array(name: str, size: int, tile: int, make: Callable[[int, int], NDArray[np.float32]]) -> Any:
    """The array whose chunk (i, j) is `make(i, j)`."""
    import dask.array

    def chunk(block_id: tuple[int, int]) -> NDArray[np.float32]:
        return make(*block_id)

    lengths = tuple(min(tile, size - start) for start in range(0, size, tile))
    return dask.array.map_blocks(chunk, name=name, chunks=(lengths, lengths), meta=np.empty((0, 0), np.float32))
