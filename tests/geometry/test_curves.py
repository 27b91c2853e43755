import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import reference
from lowbow import LowbowVectorizer, pairwise_distances
from lowbow.geometry import curves as module
from lowbow.geometry.curves import build_curves
from lowbow.geometry.kernels import Sample, even_samples, token_weights

WORDS = 6
documents = st.lists(st.integers(0, WORDS - 1), min_size=1, max_size=40)
kernels = st.sampled_from(["gaussian", "beta"])
sigmas = st.sampled_from([1e-6, 1e-3, 0.05, 0.2, 1.0, 30.0, 1e300, np.inf])
positions = st.sampled_from(["midpoints", "endpoints"])
word_weights = st.lists(st.floats(0.1, 50), min_size=WORDS, max_size=WORDS).map(np.array)


def build(documents, samples, weights=None, smoothing=0.0):
    offsets = np.cumsum([0, *map(len, documents)])
    tokens = np.array([token for document in documents for token in document], np.int32)
    return build_curves(offsets, tokens, np.ones(WORDS) if weights is None else weights, samples, smoothing)


@pytest.mark.parametrize("case", range(18))
def test_golden_curves_and_distances(shared, case):
    golden = json.loads(shared("golden/curves.json").read_text())
    assert len(golden["cases"]) == 18
    case = golden["cases"][case]
    settings = {name: case[name] for name in ("sigma", "positions", "smoothing")}
    vectorizer = LowbowVectorizer(**settings, samples=5, weighting="none", min_df=1)
    curves = vectorizer.fit_transform(golden["texts"])
    columns = [list(vectorizer.get_feature_names_out()).index(word) for word in golden["vocabulary"]]
    assert_allclose(curves.toarray()[:, :, columns], case["curves"], rtol=0, atol=1e-6)
    assert_allclose(pairwise_distances(curves), case["fisher"], rtol=0, atol=1e-5)


@given(st.lists(documents, min_size=1, max_size=4), kernels, st.floats(0.02, 5), word_weights, st.floats(0, 1))
def test_curves_follow_the_definition(documents, kernel, sigma, weights, smoothing):
    curves = build(documents, even_samples(kernel, sigma, 3, "endpoints"), weights, smoothing)
    expected = [reference.curve(tokens, weights, [0, 0.5, 1], sigma, kernel, smoothing) for tokens in documents]
    assert_allclose(curves.toarray(), expected, rtol=0, atol=1e-6)


@given(documents, kernels, sigmas, positions, word_weights, st.floats(0, 2))
def test_curves_lie_in_the_simplex(document, kernel, sigma, positions, weights, smoothing):
    dense = build([document], even_samples(kernel, sigma, 5, positions), weights, smoothing).toarray()
    assert dense.min() >= 0
    assert_allclose(dense.sum(axis=2), 1, rtol=0, atol=1e-6)


@given(documents, kernels, positions, st.sampled_from([1e7, 1e15, 1e300, np.inf]))
def test_a_wide_kernel_gives_the_bag_of_words(document, kernel, positions, sigma):
    """Theorem 2."""
    bag = np.bincount(document, minlength=WORDS) / len(document)
    assert_allclose(build([document], even_samples(kernel, sigma, 4, positions)).toarray()[0], [bag] * 4, atol=1e-6)


@given(documents, kernels, st.sampled_from([0.05, 0.2, 1.0]), st.floats(0, 1), st.floats(-0.05, 0.05))
def test_a_curve_is_no_faster_than_its_kernel(document, kernel, sigma, mu, step):
    """Theorem 3, with the kernel's complexity (Definition 8) by quadrature."""
    tau = float(np.clip(mu + step, 0, 1))
    mus, t = np.linspace(0, 1, 101)[:, None], (np.arange(200) + 0.5) / 200
    if kernel == "gaussian":
        density = stats.truncnorm.pdf(t, -mus / sigma, (1 - mus) / sigma, mus, sigma)
    else:
        density = stats.beta.pdf(t, 1 + mus / sigma, 1 + (1 - mus) / sigma)
    complexity = np.sqrt(WORDS) * (np.abs(np.diff(density, axis=0)).max(axis=0) * 100).mean()
    a, b = build([document], (Sample(kernel, mu, sigma, 0.5), Sample(kernel, tau, sigma, 0.5))).toarray()[0]
    assert np.linalg.norm(a - b) <= abs(mu - tau) * complexity + 1e-6


@given(documents, kernels, sigmas, positions, word_weights)
def test_reversing_a_document_reverses_its_curve(document, kernel, sigma, positions, weights):
    forward, backward = build([document, document[::-1]], even_samples(kernel, sigma, 5, positions), weights).toarray()
    assert_allclose(forward, backward[::-1], rtol=0, atol=1e-6)


def test_each_sample_may_have_its_own_kernel_and_weight():
    samples = (Sample("gaussian", 0.5, np.inf, 0.75), Sample("gaussian", 0.0, 0.05, 0.25))
    curves = build([[0] * 5 + [1] * 5, [1] * 5 + [0] * 5], samples)
    # The bags are equal, and the starts share no word.
    assert pairwise_distances(curves)[0, 1] == pytest.approx(0.25 * np.pi / 2, abs=1e-5)


@pytest.mark.parametrize("kernel", ["gaussian", "beta"])
@pytest.mark.parametrize("sigma", [1e-300, 1e-3, 0.02, 0.2, 1e300, np.inf])
@pytest.mark.parametrize("stretch", [1, 100, 128])
def test_a_long_document_in_stretches_changes_no_bit(kernel, sigma, stretch, monkeypatch):
    rng, weights = np.random.default_rng(0), np.array([1, 0, 2.5, 0.1, 7, 3])
    documents = [rng.integers(WORDS, size=length) for length in (3, 0, 20, 129, 0, 1001, 0)]
    samples = even_samples(kernel, sigma, 4, "endpoints")
    whole = build(documents, samples, weights)
    monkeypatch.setattr(module, "BATCH_TOKENS", 7)
    monkeypatch.setattr("lowbow.geometry.kernels.STRETCH", stretch)
    for name in "indptr", "indices", "values":
        assert_array_equal(getattr(build(documents, samples, weights), name), getattr(whole, name), strict=True)


def test_batches_change_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    documents = [rng.integers(WORDS, size=length) for length in [0, 0, *rng.integers(30, size=50), 0]]
    samples = even_samples("gaussian", 0.2, 5, "midpoints")
    whole = build(documents, samples)
    monkeypatch.setattr(module, "BATCH_TOKENS", 7)
    for name in "indptr", "indices", "values":
        assert_array_equal(getattr(build(documents, samples), name), getattr(whole, name))


@pytest.mark.parametrize("rows", [slice(1, 3), slice(None, None, -1), [3, 0, 0], [True, False, True, True], [], -1])
def test_rows_are_chosen_as_in_numpy(rows):
    curves = build([[0, 1], [], [2, 2, 3], [4]], even_samples("beta", 0.2, 2, "midpoints"))
    assert_array_equal(curves[rows].toarray(), curves.toarray()[rows].reshape(-1, 2, WORDS))


@pytest.mark.parametrize("rows", [2, [2], np.array([2, 3]), [False, False, True, False], [3, 0]])
def test_a_few_chosen_rows_do_not_keep_the_others_in_memory(rows):
    curves = build([[0, 1], [], [2, 2, 3], [4]], even_samples("beta", 0.2, 2, "midpoints"))
    chosen = curves[rows]
    assert not np.may_share_memory(chosen.indices, curves.indices)
    assert not np.may_share_memory(chosen.values, curves.values)


@pytest.mark.parametrize("kernel", ["gaussian", "beta"])
@pytest.mark.parametrize("sigma", [1e-300, 1e-5, 1e-3, 0.05, 0.2, 3, 1e6])
@pytest.mark.parametrize("mu", [0, 0.003, 0.37, 0.5, 1])
def test_token_weights_are_the_integrals_at_any_length(mu, sigma, kernel):
    sample, lengths = Sample(kernel, mu, sigma, 1), [1, 2, 3, 30, 31, 44, 62, 65, 81, 129, 460, 30_000, 3]
    together = token_weights(sample, np.array(lengths))
    for length, weights in zip(lengths, np.split(together, np.cumsum(lengths)[:-1]), strict=True):
        assert_array_equal(weights, token_weights(sample, np.array([length])))
        expected = reference.token_weights(length, mu, sigma, kernel)
        assert_allclose(weights / weights.sum(), expected, rtol=1e-8 if sigma < 10 else 1e-4, atol=1e-14)


def test_a_point_between_two_tokens_weighs_both():
    for edge in range(1, 100):  # 0.29 * 100 is below 29, and 0.07 * 100 above 7
        weights = token_weights(Sample("gaussian", edge / 100, 1e-300, 1), np.array([100]))
        assert_array_equal(weights / weights.sum(), np.isin(np.arange(100), [edge - 1, edge]) / 2)
