"""The compiled steps that stand in for NumPy's sorting and indexing, against those."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lowbow.geometry.gathering import gather
from lowbow.geometry.jit import compiled
from lowbow.geometry.ranking import NOBODY
from lowbow.geometry.standings import absorb, insert, make_standings, pack
from lowbow.ragged import offsets_of


@compiled
def insert_all(standings, keys):
    for document in range(len(keys)):
        for slot in range(keys.shape[1]):
            insert(standings, document, keys[document, slot])


def least(keys, width):
    return np.array([[*np.unique(row), *[NOBODY] * width][:width] for row in keys])


def offers(seed):
    """Lists of up to 40 keys, with repeats and with key 0."""
    rng = np.random.default_rng(seed)
    keys = rng.integers(12, size=(200, 40)) << 32 | rng.integers(4, size=(200, 40))
    return np.where(rng.random((200, 40)) < rng.random((200, 1)) ** 2, keys, NOBODY)


@pytest.mark.parametrize("room", [1, 7, 8, 9, 22, 50])
def test_a_list_keeps_the_least_keys_in_order_and_once(room):
    def shortened(keys):
        return np.where(keys == NOBODY, 2**32 - 1, keys >> 4 | keys & 3).astype(np.uint32)

    for form in np.asarray, shortened:
        standings = make_standings(200, room, form(np.array([NOBODY]))[0])
        insert_all(standings, form(offers(room)))
        assert_array_equal(standings[:, :room], form(least(offers(room), room)))


@pytest.mark.parametrize("width", [1, 10, 30])
def test_packed_lists_merge_without_repeats(width):
    first, second = least(offers(0), width), least(offers(1), 32)
    merged = np.full((200, width), NOBODY)
    absorb(merged, *pack(first, width))
    assert_array_equal(merged, first)
    absorb(merged, *pack(second, width))
    assert_array_equal(merged, least(np.hstack([first, second]), width))


@pytest.mark.parametrize(("number", "entry"), [(np.uint16, ()), (np.int32, ()), (np.float32, (5,))])
def test_rows_of_any_length_are_gathered_and_nothing_after_them_is_touched(number, entry):
    rng = np.random.default_rng(0)
    offsets = offsets_of(np.arange(40))
    source, rows = rng.integers(1, 60_000, (offsets[-1], *entry)).astype(number), rng.integers(40, size=100)
    expected = np.concatenate([*(source[offsets[x] : offsets[x + 1]] for x in rows), np.zeros((20, *entry), number)])
    target = np.zeros_like(expected)
    gather(source, offsets, rows, target)
    assert_array_equal(target, expected)
