import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from lowbow import InputError, simplex

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def points(rng, count, words=None):
    return rng.dirichlet(np.ones(words or rng.integers(2, 7)) * 2, count)


def tangent(rng, words):
    u = rng.normal(size=words)
    return u - u.mean()


def morphism(rng, words):
    owners = rng.permutation([*range(words), *rng.integers(words, size=rng.integers(1, 6))])
    q = (np.arange(words)[:, None] == owners) * rng.uniform(0.1, 1, len(owners))
    return q / q.sum(axis=1, keepdims=True)


def test_distances_of_known_points():
    assert simplex.distance([1, 0], [[0, 1], [0.5, 0.5], [1, 0]]) == pytest.approx([np.pi / 2, np.pi / 4, 0])
    assert simplex.product_distance([[1, 0], [1, 0]], [[0, 1], [1, 0]]) == pytest.approx(np.pi / 2 / np.sqrt(2))
    assert simplex.maximum_likelihood([2, 0, 1, 2, 0]) == pytest.approx([0.4, 0, 0.2, 0.4, 0])  # (17.13)
    assert simplex.maximum_posterior([3, 0], 1) == pytest.approx([0.8, 0.2])
    assert simplex.reweight([0.5, 0.5], [3, 1]) == pytest.approx([0.75, 0.25])


@given(seeds, st.floats(0, 1))
def test_a_geodesic_moves_evenly_and_the_maps_undo_each_other(rng, t):
    p, q = points(rng, 2)
    middle, whole, u = simplex.geodesic(p, q, t), simplex.distance(p, q), simplex.log_map(p, q)
    assert simplex.distance([p, q], middle) == pytest.approx([t * whole, (1 - t) * whole], abs=1e-9)
    assert simplex.exp_map(p, t * u) == pytest.approx(middle)
    assert np.sqrt(simplex.inner_product(p, u, u)) == pytest.approx(2 * whole)
    assert simplex.from_sphere(simplex.to_sphere(p)) == pytest.approx(p)


@given(seeds)
def test_congruent_embeddings_keep_the_fisher_metric_and_not_the_euclidean(rng):
    p, other = points(rng, 2)
    q, u, v = morphism(rng, len(p)), tangent(rng, len(p)), tangent(rng, len(p))
    moved = [simplex.congruent_embedding(x, q) for x in (p, u, v, other)]
    assert simplex.inner_product(*moved[:3]) == pytest.approx(simplex.inner_product(p, u, v))
    assert simplex.distance(moved[0], moved[3]) == pytest.approx(simplex.distance(p, other))
    assert np.linalg.norm(moved[1]) < np.linalg.norm(u)


@given(seeds)
def test_congruent_embeddings_keep_campbells_metrics(rng):
    x, (u, v) = rng.uniform(0.1, 3, 4), rng.normal(size=(2, 4))
    q, expected = morphism(rng, 4), np.sin(x.sum()) * u.sum() * v.sum() + x.sum() ** 3 * (u * v / x).sum()
    for arguments in (x, u, v), (x @ q, u @ q, v @ q):
        assert simplex.cone_inner_product(*arguments, np.sin, np.square) == pytest.approx(expected)


@given(seeds)
def test_the_product_metric_survives_a_split_of_rows_and_of_each_rows_words(rng):
    x, (u, v) = rng.uniform(0.1, 3, (3, 4)), rng.normal(size=(2, 3, 4))
    rows, q = morphism(rng, 3), morphism(rng, 4)
    own = [q[:, rng.permutation(q.shape[1])] for _ in range(3)]
    moved = [rows.T @ np.array([row @ split for row, split in zip(z, own, strict=True)]) for z in (x, u, v)]
    functions = np.cos, np.sqrt, np.square
    before = simplex.product_inner_product(x, u, v, *functions)
    assert simplex.product_inner_product(*moved, *functions) == pytest.approx(before)


@given(seeds)
def test_no_point_is_nearer_to_all_than_the_frechet_mean(rng):
    some, weights = points(rng, 6, 4), rng.uniform(0.1, 1, 6)
    mean = simplex.frechet_mean(some, weights)
    assert weights @ simplex.log_map(mean, some) == pytest.approx(np.zeros(4), abs=1e-9)
    costs = [weights @ simplex.distance(x, some) ** 2 for x in (mean, *points(rng, 20, 4))]
    assert np.argmin(costs) == 0


def test_empirical_bayes_finds_the_prior_that_made_the_counts():
    rng, prior = np.random.default_rng(0), np.array([4.0, 2.0, 1.0, 0.5])
    counts = np.array([rng.multinomial(20, p) for p in stats.dirichlet.rvs(prior, 3000, random_state=rng)])
    assert simplex.empirical_bayes(counts) == pytest.approx(simplex.maximum_posterior(counts, prior), abs=0.01)


@given(seeds)
def test_the_margin_is_the_distance_to_the_nearest_point_of_the_boundary(rng):
    [p], u = points(rng, 1, 3), np.array([rng.uniform(0.1, 1), -rng.uniform(0.1, 1), rng.uniform(0.1, 1)])
    ends = np.array([[-u[1], u[0], 0], [0, u[2], -u[1]]])  # of the boundary, on two edges of the triangle

    def away(t):
        return simplex.distance(p, simplex.maximum_likelihood(((1 - t) * ends[0] + t * ends[1]) ** 2))

    nearest = min(optimize.minimize_scalar(away, bounds=(0, 1), options={"xatol": 1e-9}).fun, away(0), away(1))
    on_sphere = np.arcsin(np.sqrt(p) @ u / np.linalg.norm(u))
    assert simplex.margin(p, u) == pytest.approx(np.sign(on_sphere) * nearest, abs=1e-6)
    assert nearest >= abs(on_sphere) - 1e-9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simplex.distance([2, 1], [0.5, 0.5]), "sums to one"),
        (lambda: simplex.to_sphere([np.nan, 1]), "finite"),
        (lambda: simplex.log_map([1, 0], [0.5, 0.5]), "infinite"),
        (lambda: simplex.exp_map([0.5, 0.5], [3, -3]), "leaves the simplex"),
        (lambda: simplex.maximum_likelihood([0, 0]), "no histogram"),
        (lambda: simplex.congruent_embedding([1, 0], [[0.5, 0.5], [0.5, 0.5]]), "Markov"),
        (lambda: simplex.margin([0.5, 0.5], [1, 1]), "both signs"),
    ],
)
def test_what_has_no_answer_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
