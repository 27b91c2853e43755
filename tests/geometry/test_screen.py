"""The screen passes every pair that is within a limit, and few others."""

import numpy as np
import pytest

from lowbow import Curves, LowbowVectorizer
from lowbow.geometry.blocks import Leg, Route, make_block, search_leg
from lowbow.geometry.kernels import Sample
from lowbow.geometry.kinds import LARGEST_DISTANCE, METRICS
from lowbow.geometry.metrics import embed
from lowbow.geometry.ranking import distances_of
from lowbow.ragged import offsets_of

NUMBERS = [np.uint16, np.float32]
WEIGHTS = [[1], [1, 1], [1] * 5, [1] * 11, [2, 3], [1, 1, 2, 2, 14]]


def curves_of(masses, weights):
    """From [document, word, sample]."""
    documents, words = np.nonzero(masses.any(axis=2))
    values = (masses / masses.sum(axis=1, keepdims=True))[documents, words].astype(np.float32)
    samples = tuple(Sample("gaussian", x / len(weights), 0.2, y / sum(weights)) for x, y in enumerate(weights))
    return Curves(offsets_of(np.bincount(documents)), words.astype(np.int32), values, masses.shape[1], samples)


def found_within(limits, held, streamed, route):
    """All that the streamed documents have for each held one."""
    rows, others = np.arange(len(held.half_norms)), np.arange(len(streamed.half_norms))
    blocks = make_block(held, rows, limits), make_block(streamed, others, -np.inf)
    found = search_leg(*blocks, len(others), Leg(route, rows))
    return np.sort(found.held), found.measured


def assert_no_pair_is_lost(held, streamed, number):
    """Each document's limit is in turn its distance to each other one that shares a word."""
    everyone, _ = found_within(np.inf, held, streamed, Route(np.float32, False))
    related = distances_of(everyone) < np.float32(LARGEST_DISTANCE[METRICS[held.metric]])
    assert related.mean() > 0.2
    for keys, wanted in zip(everyone.T, related.T, strict=True):
        found, _ = found_within(distances_of(keys), held, streamed, Route(number, True))
        assert (found == keys[:, None]).any(axis=1)[wanted].all()


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize("metric", ["fisher", "hellinger", "cosine"])
@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
def test_no_pair_is_lost_where_the_bound_is_tight(weights, metric, number):
    """Each sample has words of its own. There two documents are equal, nearly equal, partly alike or apart."""
    rng, count = np.random.default_rng(0), len(weights)
    masses = np.zeros((150, count, 4, count))
    for sample in range(count):
        masses[np.arange(150), sample, rng.integers(3, size=150), sample] = 1
        masses[:, sample, 3, sample] = rng.choice([0, 0, 0, 1e-7, 1e-4, 0.1, 1, 10], 150)
    curves = curves_of(masses.reshape(150, -1, count), weights)
    assert_no_pair_is_lost(embed(curves[:100], metric), embed(curves[100:], metric), number)


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize("weights", WEIGHTS, ids=str)
def test_no_pair_is_lost_whatever_the_histograms(weights, number):
    rng = np.random.default_rng(1)
    masses = rng.random((150, 12, len(weights))) ** rng.choice([1, 5, 30], (150, 1, 1))
    masses *= rng.random((150, 12, 1)) < 0.3
    masses[np.arange(150), rng.integers(12, size=150)] += 1e-9
    curves = curves_of(masses, weights)
    assert_no_pair_is_lost(embed(curves[:100], "fisher"), embed(curves[100:], "fisher"), number)


@pytest.mark.parametrize("sigma", [0.2, np.inf])
def test_no_pair_is_lost_to_thousands_of_small_products_in_16_bits(sigma):
    """Each is rounded down, and many to nothing."""
    documents = [" ".join(f"w{word}" for word in range(length)) for length in range(2000, 90_000, 7000)]
    points = embed(LowbowVectorizer(min_df=1, sigma=sigma, weighting="none").fit_transform(documents), "cosine")
    assert_no_pair_is_lost(points, points, np.uint16)


def measured(documents, k, **settings):
    """How many the 16-bit screen leaves for the first document, given the distance of its k-th neighbour."""
    curves = LowbowVectorizer(min_df=1, weighting="none", **settings).fit_transform(documents)
    points = embed(curves[:1], "fisher"), embed(curves[1:], "fisher")
    limit = distances_of(found_within(np.inf, *points, Route(np.float32, False))[0][:, k - 1])
    return found_within(limit, *points, Route(np.uint16, True))[1]


def sharing(count, length):
    """A document of distinct words, of which `count` are spread evenly and the same in all such documents."""
    shared = np.diff(np.arange(length + 1) * count // length)
    return " ".join(f"w{place}" if common else f"own{count}x{place}" for place, common in enumerate(shared))


def test_words_that_are_not_shared_do_not_loosen_the_bound_in_16_bits():
    """A unit for each of 2,000 words would be worth 61 shared ones."""
    assert measured([sharing(count, 2000) for count in (2000, *range(1, 101))], 5, sigma=np.inf) <= 7


def test_documents_that_are_alike_all_along_are_not_taken_to_be_equal_in_places():
    """Were one sample equal and the next nearly so, a share of 27% would make a document as near as the one of 40%."""
    assert measured([sharing(count, 1000) for count in (1000, *range(10, 401, 10))], 1) <= 9
