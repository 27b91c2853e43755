"""Zarr v3 arrays, as lowbow lays them out."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_BYTES = 32 << 20


def create(store: Any, shape: tuple[int, ...], dtype: Any, chunks: tuple[int, ...], **options: Any) -> Any:
    """`store` is a folder's `Path`, or a dict to hold the files."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    # Integers pack several times over; float32 hardly at all. No compressor notices a flipped bit.
    packing: list[Any] = [] if np.dtype(dtype).kind == "f" else [BloscCodec(cname="lz4", shuffle="shuffle")]
    return zarr.create_array(
        store,
        shape=shape,
        dtype=dtype,
        chunks=tuple(max(1, length) for length in chunks),
        compressors=[*packing, Crc32cCodec()],
        config={"write_empty_chunks": True},
        **options,
    )


def encode(array: NDArray[Any]) -> dict[str, Any]:
    """The bytes of an array's files, by name."""
    files: dict[str, Any] = {}
    pieces = max(1, -(-array.nbytes // CHUNK_BYTES))  # equal chunks, as Zarr pads the last one
    stored = create(files, array.shape, array.dtype, (-(-len(array) // pieces), *array.shape[1:]))
    if prod(array.shape):
        stored[...] = array
    return {name: buffer.as_numpy_array().data for name, buffer in files.items()}


def decode(files: Mapping[str, bytes]) -> NDArray[Any]:
    import zarr
    from zarr.buffer.cpu import Buffer

    store = zarr.storage.MemoryStore({name: Buffer.from_bytes(data) for name, data in files.items()}, read_only=True)
    return np.asarray(zarr.open_array(store, mode="r", zarr_format=3)[...])
