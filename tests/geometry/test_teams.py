"""A search in several threads finds what one thread does, for little more work."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import reference
from blocking import block_of
from corpus import texts
from lowbow import LowbowVectorizer, nearest_neighbors
from lowbow.geometry import routes, search, teams
from lowbow.geometry.blocks import search_leg
from lowbow.geometry.ranking import best

LIMITS = st.sampled_from([np.inf, np.pi / 2, 1.3, 0.0])


@pytest.fixture
def shares(monkeypatch):
    """What each thread of each leg found, and of how many threads it was one."""
    seen = []

    def watched(*arguments, shares):
        seen.append((found := search_leg(*arguments, shares=shares), shares))
        return found

    monkeypatch.setattr(search, "search_leg", watched)
    return seen


@pytest.fixture(scope="module")
def mixed():
    """With copies, which tie, and with documents that share no word with any other."""
    documents = [*texts(160, words=300), *["w0 w1"] * 20, *(f"own{x}" for x in range(20))]
    return LowbowVectorizer(min_df=1).fit_transform(np.random.default_rng(0).permutation(documents).tolist())


@settings(max_examples=12)
@given(size=st.integers(1, 200), k=st.sampled_from([1, 3, 250]), threads=st.integers(2, 7), limit=LIMITS)
def test_a_block_is_joined_with_itself_as_by_one_thread(mixed, route, monkeypatch, size, k, threads, limit):
    monkeypatch.setattr(teams, "THREAD_WORK", 1)
    block = block_of(mixed[:size], 7, limit)
    found, same = teams.search_in_team(block, block, k, threads)
    assert found is same
    assert_array_equal(best([found], k), best([search.search(block, block, k)[0]], k))


@settings(max_examples=12)
@given(cut=st.integers(1, 199), threads=st.integers(2, 5), held=LIMITS | st.just(-np.inf), streamed=LIMITS)
def test_two_blocks_meet_as_in_one_thread(mixed, route, monkeypatch, cut, threads, held, streamed):
    monkeypatch.setattr(teams, "THREAD_WORK", 1)
    blocks = block_of(mixed[:cut], 0, held), block_of(mixed[cut:], cut, streamed)
    for found, expected in zip(teams.search_in_team(*blocks, 3, threads), search.search(*blocks, 3), strict=True):
        assert_array_equal(best([found], 3), best([expected], 3))


@pytest.mark.parametrize("smoothing", [0, 1e-4])
@pytest.mark.parametrize("metric", reference.LARGEST)
def test_every_metric_has_the_same_neighbours(metric, smoothing, monkeypatch):
    monkeypatch.setattr(teams, "THREAD_WORK", 1)
    curves = LowbowVectorizer(smoothing=smoothing).fit_transform(texts(150))
    assert_array_equal(*(nearest_neighbors(curves, n_jobs=threads, metric=metric) for threads in (1, 5)))


@pytest.mark.parametrize("joined", [True, False])
def test_the_pairs_that_are_measured_grow_far_slower_than_the_threads(joined, shares, monkeypatch):
    monkeypatch.setattr(teams, "THREAD_WORK", 1)
    monkeypatch.setattr(routes, "TRIAL_WORK", np.inf)
    curves = LowbowVectorizer().fit_transform([f"w0 {text}" for text in texts(2048)])
    asking = block_of(curves)
    blocks = (asking, asking) if joined else (block_of(curves, 2048, -np.inf), asking)
    measured = []
    for threads in 1, 8:
        shares.clear()
        teams.search_in_team(*blocks, 10, threads)
        measured.append(sum(share.measured for share, _ in shares))
        assert max(count for _, count in shares) == threads
    assert measured[1] < (1 + np.log2(8) if joined else 1.1) * measured[0]  # each halving fills the lists again


def test_a_small_search_is_left_to_one_thread(mixed, shares):
    nearest_neighbors(mixed, n_jobs=64)
    assert [count for _, count in shares] == [1]
