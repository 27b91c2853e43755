from itertools import chain, pairwise
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lowbow.ragged import batches, distinct, offsets_of, renumbered

rows = st.lists(st.lists(st.integers(0, 4), max_size=12), max_size=8)


def flat(rows):
    return offsets_of(np.array(list(map(len, rows)), np.int64)), np.array(list(chain(*rows)), np.int32)


@given(rows, st.integers(1, 9))
def test_batches_cover_the_rows_and_leave_a_long_one_alone(rows, size):
    ranges = list(batches(flat(rows)[0], size))
    assert [row for start, stop in ranges for row in rows[start:stop]] == rows
    for start, stop in ranges:
        lengths = list(map(len, rows[start:stop]))
        assert len(lengths) == 1 or (max(lengths) <= size and sum(lengths) <= 2 * size)


@given(rows, st.lists(st.integers(-1, 2), min_size=5, max_size=5), st.integers(1, 9))
def test_rows_are_renumbered_across_stretches(rows, numbers, stretch):
    with patch("lowbow.ragged.STRETCH", stretch):
        offsets, items = renumbered(*flat(rows), np.array(numbers, np.int32))
        assert distinct(flat(rows)[1], 5).tolist() == sorted(set(chain(*rows)))
    assert offsets[-1] == len(items)
    expected = [[numbers[x] for x in row if numbers[x] >= 0] for row in rows]
    assert [items[start:stop].tolist() for start, stop in pairwise(offsets)] == expected
