import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reference
from corpus import texts
from lowbow import InputError, LowbowVectorizer, pairwise_distances
from lowbow.geometry import distances

METRICS = list(reference.LARGEST)


def vectorize(documents, **settings):
    return LowbowVectorizer(**{"min_df": 1, "sigma": 0.2, **settings}).fit_transform(documents)


def assert_right(curves, metric="fisher"):
    dense = reference.histograms(curves)
    expected = reference.distances(dense, dense, metric)
    np.fill_diagonal(expected, 0)
    assert_allclose(pairwise_distances(curves, metric=metric), expected, rtol=0, atol=1e-5)


@pytest.fixture
def half_long(monkeypatch):
    """About half of `texts` then count as long, and are multiplied with each other in float64."""
    monkeypatch.setattr(distances, "LONG", 15)


@pytest.fixture
def rulers(monkeypatch):
    """They count the pairs that are measured alone."""
    made, make_ruler = [], distances.make_ruler
    monkeypatch.setattr(distances, "make_ruler", lambda points: made.append(make_ruler(points)) or made[-1])
    return made


@pytest.mark.parametrize("smoothing", [0, 1e-9, 1e-4, 1])
@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_follows_its_definition(metric, smoothing, half_long):
    assert_right(vectorize([*texts(70), "", None, "w1", "w1"], smoothing=smoothing), metric)


@pytest.mark.parametrize("samples", [1, 2, 4, 6, 7, 23])
def test_any_number_of_samples(samples, half_long):
    assert_right(vectorize(texts(70), samples=samples))


@given(
    st.lists(
        st.text("abcd ", min_size=1, max_size=30).map(lambda text: " ".join("a" + text)),
        min_size=3,
        max_size=8,
    ),
    st.sampled_from(["fisher", "hellinger", "euclidean"]),
    st.sampled_from([0.01, 0.2, np.inf]),
    st.sampled_from([0, 0.005]),
)
def test_distances_are_symmetric_and_obey_the_triangle_inequality(documents, metric, sigma, smoothing):
    curves = vectorize(documents, sigma=sigma, smoothing=smoothing)
    matrix = pairwise_distances(curves, curves, metric)
    assert_array_equal(matrix, matrix.T)
    assert_array_equal(np.diag(matrix), 0)
    assert (matrix[:, None, :] <= matrix[:, :, None] + matrix[None, :, :] + 3e-5).all()


@pytest.mark.parametrize("longest", [60, 1500])
def test_an_entry_does_not_depend_on_the_documents_around_it(longest):
    curves = vectorize(texts(700, words=2000, longest=longest))
    whole = pairwise_distances(curves)
    assert_array_equal(pairwise_distances(curves[650:], curves[3:600]), whole[650:, 3:600])


@pytest.mark.parametrize("weighting", ["idf", "none"])
def test_long_documents_are_not_measured_pair_by_pair(weighting, rulers):
    curves = vectorize(texts(40, words=6000, longest=12_000), weighting=weighting)
    assert_right(curves)
    assert 40 <= sum(ruler.uses[0] for ruler in rulers) < 200  # of 820 pairs, 40 are a document and itself


@pytest.mark.parametrize("samples", [100, 1000])
def test_many_samples_are_not_measured_pair_by_pair(samples, rulers):
    assert_right(vectorize(texts(40), samples=samples))
    assert 40 <= sum(ruler.uses[0] for ruler in rulers) < 200


def test_threads_fill_the_same_matrix(half_long, rulers, monkeypatch):
    curves = vectorize([*texts(300), "", "w1", "w1"])
    pairwise_distances(curves, n_jobs=3)
    assert len(rulers) == 3  # one for each kind of pair, as it is too small to share
    monkeypatch.setattr(distances, "THREAD_WORK", 1)
    for other in None, curves[:5], curves[100:]:
        rulers.clear()
        together = pairwise_distances(curves, other, n_jobs=3)
        made = len(rulers)
        assert_array_equal(together, pairwise_distances(curves, other))
        assert made == 3 * (len(rulers) - made)


def test_documents_that_share_only_their_start_are_still_accurate():
    header = " ".join(f"h{word}" for word in range(300))
    bodies = [" ".join(f"b{doc}x{word}" for word in range(900)) for doc in range(5)]
    assert_right(vectorize([f"{header} {body}" for body in bodies], sigma=0.02))


def test_long_near_copies_are_accurate_and_copies_are_at_zero():
    words = [f"w{word}" for word in range(100_000)]
    curves = vectorize([" ".join(words), " ".join(words), " ".join([*words[:-1], "other"]), " ".join(words[::-1])])
    assert_right(curves)
    assert pairwise_distances(curves)[0, 1] == 0


def test_curves_of_different_vectorizers_are_refused():
    with pytest.raises(InputError, match="same fitted LowbowVectorizer"):
        pairwise_distances(vectorize(["a b"]), vectorize(["a b"], sigma=0.1))
    with pytest.raises(InputError, match="same fitted LowbowVectorizer"):
        pairwise_distances(vectorize(["a b"]), vectorize(["x y"]))
    with pytest.raises(InputError, match='Did you mean "fisher"'):
        pairwise_distances(vectorize(["a b"]), metric="fischer")
    with pytest.raises(InputError, match="Expected curves, not ndarray"):
        pairwise_distances(np.eye(3))
