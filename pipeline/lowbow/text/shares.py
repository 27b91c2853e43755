"""Counts of more words than one task should hold. Each word falls into a *bucket* by its hash.

In a table that is in the order of its buckets, a *share* of the words is a slice. So is a share small enough for the
cache, whose words are added up three times as fast.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lowbow.text.hashing import hashes_of
from lowbow.text.vocabulary import add_counts

BUCKETS = 1 << 16

CACHED_WORDS = 1 << 16


class Share(NamedTuple):
    """Some buckets. They are a power of two, so a share lies within one share of any coarser cut."""

    start: int = 0
    stop: int = BUCKETS

    def cut(self, shares: int) -> list["Share"]:
        """Its own, of so many shares of all words."""
        width = BUCKETS // shares
        return [Share(start, start + width) for start in range(self.start, self.stop, width)]


def count_shares(words: int, most: int) -> int:
    """The fewest that have about the `most` words each, or fewer."""
    return min(BUCKETS, 1 << (max(0, words - 1) // most).bit_length())


def split(counts: pa.Table, shares: Sequence[Share]) -> list[pa.Table]:
    """Into consecutive shares. Counts that stay whole are not hashed."""
    if shares == [Share()]:
        return [counts]
    if "bucket" not in counts.column_names:
        counts = _in_order(counts.append_column("bucket", [(hashes_of(counts["word"])[0] % BUCKETS).astype(np.int32)]))
    starts = counts["bucket"].to_numpy().searchsorted(np.array([share.start for share in shares], np.int32))
    return [counts[start:stop] for start, stop in pairwise([*starts.tolist(), len(counts)])]


def add_shares(tables: Sequence[pa.Table], share: Share) -> pa.Table:
    """The sum of one share of several counts."""
    if share == Share():
        return add_counts(tables)
    in_all = sum(map(len, tables)) * BUCKETS // (share.stop - share.start)
    pieces = share.cut(max(count_shares(in_all, CACHED_WORDS), BUCKETS // (share.stop - share.start)))
    cut = zip(*(split(table, pieces) for table in tables), strict=True)
    return pa.concat_tables(_in_order(add_counts(some)) for some in cut)


def _in_order(counts: pa.Table) -> pa.Table:
    return counts.take(np.argsort(counts["bucket"].to_numpy().astype(np.uint16), kind="stable"))  # a radix sort
