"""Zarr v3 arrays, as lowbow lays them out.

A part's arrays are always read and written whole, so their codecs are called directly. The zarr package would take
several times as long: it costs milliseconds an array, and copies each chunk three times.
"""

import json
from collections.abc import Mapping
from math import prod
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

CHUNK_BYTES = 32 << 20


def metadata(shape: tuple[int, ...], dtype: Any, chunks: tuple[int, ...], **fields: Any) -> bytes:
    """The content of zarr.json."""
    kind = np.dtype(dtype)
    # Integers pack several times over; float32 hardly at all. No compressor notices a flipped bit.
    blosc = {"typesize": kind.itemsize, "cname": "lz4", "clevel": 5, "shuffle": "shuffle", "blocksize": 0}
    packing = [] if kind.kind == "f" else [{"name": "blosc", "configuration": blosc}]
    document = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": kind.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [max(1, length) for length in chunks]}},
        "chunk_key_encoding": {"name": "default"},
        "fill_value": 0,
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, *packing, {"name": "crc32c"}],
    }
    return json.dumps({**document, **fields}).encode()


def encode(array: NDArray[Any]) -> dict[str, Any]:
    """The bytes of an array's files, by name."""
    from numcodecs import blosc

    rows = -(-len(array) // max(1, -(-array.nbytes // CHUNK_BYTES)))  # equal chunks, as the last one is padded
    files: dict[str, Any] = {"zarr.json": metadata(array.shape, array.dtype, (rows, *array.shape[1:]))}
    for number, start in enumerate(range(0, len(array), rows) if array.size else ()):
        chunk = array[start : start + rows]
        if len(chunk) < rows:
            chunk = np.concatenate([chunk, np.zeros((rows - len(chunk), *chunk.shape[1:]), chunk.dtype)])
        chunk = np.ascontiguousarray(chunk, array.dtype.newbyteorder("<")).reshape(-1)
        packed = chunk if array.dtype.kind == "f" else blosc.compress(chunk, b"lz4", 5, blosc.SHUFFLE)
        data = np.frombuffer(packed, np.uint8)
        files[_chunk_name(number, array.ndim)] = b"".join([data.data, google_crc32c.value(data).to_bytes(4, "little")])
    return files


def decode(files: Mapping[str, bytes]) -> NDArray[Any]:
    """Of files that `encode` made, and whose checksums hold. An array of floats may be read-only."""
    from numcodecs import blosc

    document = json.loads(files["zarr.json"])
    shape, dtype = document["shape"], np.dtype(document["data_type"]).newbyteorder("<")
    chunks = [memoryview(files[_chunk_name(number, len(shape))])[:-4] for number in range(len(files) - 1)]
    if dtype.kind == "f":
        values = np.frombuffer(chunks[0] if len(chunks) == 1 else b"".join(chunks), dtype)
    else:
        values = np.empty((len(chunks), prod(document["chunk_grid"]["configuration"]["chunk_shape"])), dtype)
        for chunk, room in zip(chunks, values, strict=True):
            blosc.decompress(chunk, room)
    return values.reshape(-1)[: prod(shape)].reshape(shape).astype(document["data_type"], copy=False)


def _chunk_name(number: int, dimensions: int) -> str:
    return f"c/{number}" + "/0" * (dimensions - 1)
