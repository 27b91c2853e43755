import numpy as np
import pytest
from scipy import optimize, sparse, special

from corpus import texts
from lowbow import LowbowVectorizer
from lowbow.geometry.features import histograms_at
from lowbow.geometry.volume import log_normalizer, volume_weights


def by_recursion(weights):
    m, k = len(weights), len(weights) // 2
    sums, c = [(weights**r).sum() for r in range(k + 1)], [1.0]
    for j in range(1, k + 1):
        c.append(1.5 / j * sum(sums[r] * c[j - r] for r in range(1, j + 1)))
    return special.gammaln(k + 1) + m * special.gammaln(1.5) + np.log(c[k]) - special.gammaln(k + 1.5 * m)


def test_the_normalizer_of_four_words():
    assert np.exp(log_normalizer(np.array([0.1, 0.2, 0.3, 0.4]))[0]) == pytest.approx(3.304555045e-4, rel=1e-8)


@pytest.mark.parametrize(("words", "spread"), [(2, 1), (6, 0), (40, 1), (200, 0.3), (200, 3)])
def test_the_normalizer_and_its_gradient_agree_with_the_recursion(words, spread):
    logs = spread * np.random.default_rng(words).normal(size=words)
    logs -= logs.max()
    value, gradient = log_normalizer(np.exp(logs))
    assert value == pytest.approx(by_recursion(np.exp(logs)), rel=1e-9)
    assert gradient == pytest.approx(optimize.approx_fprime(logs, lambda x: by_recursion(np.exp(x)), 1e-6), abs=1e-4)


@pytest.mark.parametrize("heavy", [1, 2, 4, 6, 12])
def test_a_few_heavy_words_do_not_wrap_around(heavy):
    weights = np.r_[np.ones(heavy), np.full(600 - heavy, 1e-3)]
    value, gradient = log_normalizer(weights)
    assert value == pytest.approx(by_recursion(weights), abs=1e-9, rel=0)
    assert gradient.sum() == pytest.approx(300, rel=1e-10)  # Z is homogeneous, of degree k


def test_it_finds_the_weights_that_drew_the_documents():
    rng, true = np.random.default_rng(0), np.array([0.1, 0.2, 0.3, 0.4])
    proposed = rng.dirichlet(np.full(4, 1.5), 200_000)
    drawn = sparse.csr_array(proposed[rng.random(len(proposed)) < (proposed @ true / 0.4) ** 2])
    free, held = (volume_weights(drawn, np.ones(4), penalty) for penalty in (0, 1000))
    assert free / free.sum() == pytest.approx(true, abs=0.01)
    assert held == pytest.approx(np.ones(4), abs=0.001)


def test_a_step_far_out_has_a_finite_cost_and_slope(monkeypatch):
    def minimize(cost, guess, **options):
        value, slope = cost(np.array([-1200.0, -1200, 400, 0]))
        assert cost(guess)[0] < value < np.inf
        assert np.isfinite(slope).all()
        return searching(cost, guess, **options)

    searching = optimize.minimize
    monkeypatch.setattr(optimize, "minimize", minimize)
    assert (volume_weights(sparse.csr_array([[0.5, 0.5, 0, 0], [0, 0.2, 0.4, 0.4]]), np.ones(4)) > 0).all()


@pytest.mark.parametrize("power", [0, 2])
def test_on_text_the_search_reaches_the_optimum(power):
    x = histograms_at(LowbowVectorizer(sigma=np.inf, weighting="none").fit_transform(texts(500, words=3000)), 0)
    x = x[np.flatnonzero(x.sum(axis=1))][:, : x.shape[1] // 2 * 2].astype(float)
    start = (1 + np.log(len(x.indptr) / np.bincount(x.indices))) ** power
    weights = volume_weights(x, start)
    draws = len(start) / 2 * (weights * x / (x @ weights)[:, None]).mean(axis=0)
    assert log_normalizer(weights)[1] + np.log(weights / start) == pytest.approx(draws, abs=0.02)
