"""Zarr v3 arrays, as lowbow lays them out."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_BYTES = 32 << 20


def create(path: Path, shape: tuple[int, ...], dtype: Any, chunks: tuple[int, ...], **options: Any) -> Any:
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    # Integers pack several times over; float32 hardly at all. No compressor notices a flipped bit.
    packing: list[Any] = [] if np.dtype(dtype).kind == "f" else [BloscCodec(cname="lz4", shuffle="shuffle")]
    return zarr.create_array(
        zarr.storage.LocalStore(path),
        shape=shape,
        dtype=dtype,
        chunks=tuple(max(1, length) for length in chunks),
        compressors=[*packing, Crc32cCodec()],
        config={"write_empty_chunks": True},
        **options,
    )


def write(path: Path, array: NDArray[Any]) -> None:
    pieces = max(1, -(-array.nbytes // CHUNK_BYTES))  # equal chunks, as Zarr pads the last one
    stored = create(path, array.shape, array.dtype, (-(-len(array) // pieces), *array.shape[1:]))
    if prod(array.shape):
        stored[...] = array


def read(path: Path) -> NDArray[Any]:
    import zarr

    return np.asarray(zarr.open_array(zarr.storage.LocalStore(path, read_only=True), mode="r", zarr_format=3)[...])
