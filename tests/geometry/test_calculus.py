from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from corpus import texts
from lowbow import InputError, LowbowVectorizer, calculus, pairwise_distances, simplex, warped_distances
from lowbow.geometry.curves import Curves
from lowbow.geometry.kernels import even_samples


def curves_of(rows, **settings):
    return LowbowVectorizer(**{"min_df": 1, "weighting": "none", "positions": "endpoints", **settings}).fit_transform(
        rows
    )


def test_a_small_circle_has_its_known_speed_length_and_curvature():
    radius, turns = 0.3, np.linspace(0, 2, 101)
    centre, east = np.ones(3) / np.sqrt(3), np.array([1, -1, 0]) / np.sqrt(2)
    ring = np.outer(np.cos(turns), east) + np.outer(np.sin(turns), np.cross(centre, east))
    values = ((np.cos(radius) * centre + np.sin(radius) * ring) ** 2).T.astype(np.float32)
    circle = Curves(
        np.array([0, 3]), np.arange(3, dtype=np.int32), values, 3, even_samples("gaussian", 1, 101, "endpoints")
    )
    assert calculus.speed(circle) == pytest.approx(np.full((1, 100), 2 * np.sin(radius)), rel=1e-3)
    assert calculus.length(circle) == pytest.approx([2 * np.sin(radius)], rel=1e-3)
    assert calculus.curvature(circle) == pytest.approx(np.full((1, 99), 1 / np.tan(radius)), rel=1e-2)
    assert calculus.total_curvature(circle) == pytest.approx([0.99 * 2 * np.cos(radius)], rel=1e-2)


@pytest.mark.parametrize("smoothing", [0, 0.01])
def test_sparse_figures_agree_with_the_dense_geometry(smoothing):
    curves = curves_of(["a b b c a d", "e f", "", "g"], samples=200, smoothing=smoothing)
    dense = curves.toarray()[0]
    steps = [simplex.distance(a, b) for a, b in pairwise(dense)]
    assert calculus.speed(curves)[0] == pytest.approx(np.array(steps) * 199, rel=1e-3)
    field = calculus.tangents(curves)[0, 100]
    assert np.sqrt(simplex.inner_product(dense[100], field, field)) / 2 == pytest.approx(199 * steps[100], rel=0.02)
    assert np.isnan(calculus.length(curves)[2])
    assert (calculus.length(curves)[3], calculus.total_curvature(curves)[3]) == (0, 0)


def test_a_document_that_goes_back_and_forth_is_more_complex_and_smoothing_undoes_that():
    rows = ["a a a a b b b b", "a a b b a a b b"]
    straight, winding = calculus.total_curvature(curves_of(rows, samples=60, sigma=0.1))
    assert (straight, winding) == pytest.approx((0, 2 * np.pi), abs=0.05)
    assert calculus.total_curvature(curves_of(rows, samples=60, sigma=np.inf)).tolist() == [0, 0]


@pytest.mark.parametrize("kernel", ["gaussian", "beta"])
def test_no_curve_is_faster_than_the_kernels_complexity(kernel):
    """Theorem 3."""
    bounds = []
    for sigma in 0.05, 0.2, 1:
        curves = curves_of(["w0 w1", *texts(20, words=2)], samples=101, sigma=sigma, kernel=kernel)
        bounds.append(calculus.kernel_complexity(sigma, 2, kernel))
        assert bounds[-1] / 30 < np.linalg.norm(calculus.tangents(curves), axis=2).max() < bounds[-1]
    assert bounds == sorted(bounds, reverse=True)


def test_too_few_samples_are_refused():
    with pytest.raises(InputError, match="3 or more samples"):
        calculus.curvature(curves_of(["a b"], samples=2))


@pytest.mark.parametrize("metric", ["fisher", "hellinger", "euclidean", "cosine"])
@pytest.mark.parametrize("samples", [5, [{"sigma": np.inf, "weight": 9}, {"mu": 0, "sigma": 0.05}]])
def test_warping_within_no_window_is_the_plain_distance(metric, samples):
    curves = curves_of([*texts(12, words=20), ""], smoothing=0.001, samples=samples)
    plain = pairwise_distances(curves, metric=metric)
    assert warped_distances(curves, metric=metric, window=0) == pytest.approx(plain, abs=2e-5)
    assert (warped_distances(curves, metric=metric) <= plain + 2e-5).all()


def test_warping_takes_the_cheapest_alignment():
    curves = curves_of(texts(2, words=5, seed=3), samples=6)
    costs = simplex.distance(curves.toarray()[0][:, None], curves.toarray()[1])

    @cache
    def least(i, j):
        if min(i, j) < 0:
            return 0 if i == j else np.inf
        return costs[i, j] + min(least(i - 1, j), least(i, j - 1), least(i - 1, j - 1) + costs[i, j])

    assert warped_distances(curves[0], curves[1])[0, 0] == pytest.approx(least(5, 5) / 12, abs=1e-5)


def test_warping_forgives_the_length_of_sections_and_not_their_order():
    curves = curves_of(["a " * 20 + "b " * 80, "a " * 80 + "b " * 20, "b " * 80 + "a " * 20], samples=40, sigma=0.03)
    assert pairwise_distances(curves)[0, 1] > 0.8
    assert warped_distances(curves)[0, 1] < 0.03 < 0.3 < warped_distances(curves)[0, 2]
