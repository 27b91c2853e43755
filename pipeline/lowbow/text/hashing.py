"""Hashes of words, and an index that finds words by them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

BATCH_WORDS = 1 << 14


def hashes_of(words: pa.Array | pa.ChunkedArray) -> NDArray[np.uint64]:
    """[half, word]: 128 bits each. Arrow hands out no hashes."""
    hashes = np.empty((2, len(words)), np.uint64)
    for start in range(0, len(words), BATCH_WORDS):
        spelled = words.slice(start, BATCH_WORDS).cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        digests = b"".join(map(xxhash.xxh3_128_digest, spelled))
        hashes[:, start : start + BATCH_WORDS] = np.frombuffer(digests, "<u8").reshape(-1, 2).T
    return hashes


class WordIndex(NamedTuple):
    """Of some distinct words. Where they are millions, it is quicker to read and to search than they are."""

    firsts: NDArray[np.uint64]  # the first halves of their hashes, rising
    seconds: NDArray[np.uint64]
    numbers: NDArray[np.int32]

    def find(self, words: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The numbers of those that it has, rising, and where each stands among `words`."""
        firsts, seconds = hashes_of(words)
        rows = np.argsort(firsts)  # so that the search goes through memory in order
        entries = np.minimum(self.firsts.searchsorted(firsts[rows]), len(self.firsts) - 1)
        found = (self.firsts[entries] == firsts[rows]) & (self.seconds[entries] == seconds[rows])
        pairs = np.sort(self.numbers[entries[found]].astype(np.int64) << 32 | rows[found])
        return pairs >> 32, pairs & 0xFFFFFFFF


def index_of(words: pa.Array) -> WordIndex | None:
    """None if two share a first half, as two of ten million do once in 400,000 times."""
    firsts, seconds = hashes_of(words)
    order = np.argsort(firsts).astype(np.int32)
    for half in firsts, seconds:
        half[:] = half[order]
    return None if (firsts[1:] == firsts[:-1]).any() else WordIndex(firsts, seconds, order)
