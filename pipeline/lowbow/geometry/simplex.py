"""The Fisher geometry of histograms. Points and tangents are dense arrays whose last axis is the words.

The square-root map takes the simplex to the unit sphere, where geodesics are great circles. As in both papers, a
`distance` is an arc of that sphere, which is half of the length that `inner_product` gives.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lowbow.errors import InputError

__all__ = [
    "cone_inner_product",
    "congruent_embedding",
    "distance",
    "empirical_bayes",
    "exp_map",
    "frechet_mean",
    "from_sphere",
    "geodesic",
    "inner_product",
    "log_map",
    "margin",
    "maximum_likelihood",
    "maximum_posterior",
    "product_distance",
    "product_inner_product",
    "reweight",
    "to_sphere",
]

Floats = NDArray[np.float64]
OfMass = Callable[[Floats], ArrayLike]


def _measures(x: ArrayLike) -> Floats:
    x = np.asarray(x, np.float64)
    if not x.ndim or not (np.isfinite(x) & (x >= 0)).all():
        raise InputError("Expected an array of finite numbers, none negative, with the words on its last axis.")
    return x


def _points(p: ArrayLike) -> Floats:
    p = _measures(p)
    if not np.allclose(total := p.sum(axis=-1, keepdims=True), 1, atol=1e-4):
        raise InputError("A point of the simplex sums to one. Make one from counts with `maximum_likelihood`.")
    return np.asarray(p / total)


def _length(x: Floats) -> Floats:
    return np.asarray(np.linalg.norm(x, axis=-1, keepdims=True))


def _over(top: Floats, bottom: Floats) -> Floats:
    """0 / 0 is 0: a word that a point lacks adds nothing, as long as no tangent moves it."""
    top, bottom = np.broadcast_arrays(top, bottom)
    if ((bottom == 0) & (top != 0)).any():
        raise InputError("The metric is infinite towards a word that the point lacks. Smooth the point first.")
    return np.divide(top, bottom, out=np.zeros(top.shape), where=bottom != 0)


def to_sphere(p: ArrayLike) -> Floats:
    return np.sqrt(_points(p))


def from_sphere(x: ArrayLike) -> Floats:
    return _points(np.square(x))


def distance(p: ArrayLike, q: ArrayLike) -> Floats:
    """arccos sum sqrt(p q) (17.9), by the chord, which keeps its digits near zero."""
    return np.asarray(2 * np.arcsin(_length(to_sphere(p) - to_sphere(q))[..., 0] / 2))


def product_distance(p: ArrayLike, q: ArrayLike) -> Floats:
    """Between curves [..., sample, word] in the product metric (17.11): the root mean square over the samples."""
    return np.asarray(np.sqrt(np.mean(distance(p, q) ** 2, axis=-1)))


def inner_product(p: ArrayLike, u: ArrayLike, v: ArrayLike) -> Floats:
    """sum u v / p (17.8), for tangents, which sum to zero."""
    return np.asarray(_over(np.multiply(u, v, dtype=np.float64), _points(p)).sum(axis=-1))


def _sphere_log(x: Floats, y: Floats) -> Floats:
    angle = 2 * np.arcsin(_length(y - x) / 2)
    return np.asarray((y - x + 2 * np.sin(angle / 2) ** 2 * x) / np.sinc(angle / np.pi))


def _sphere_exp(x: Floats, w: Floats) -> Floats:
    return np.asarray(np.cos(_length(w)) * x + np.sinc(_length(w) / np.pi) * w)


def geodesic(p: ArrayLike, q: ArrayLike, t: ArrayLike) -> Floats:
    """The point a fraction `t` of the way from `p` to `q`."""
    x = to_sphere(p)
    return _inside(_sphere_exp(x, np.asarray(t, np.float64)[..., None] * _sphere_log(x, to_sphere(q))))


def log_map(p: ArrayLike, q: ArrayLike) -> Floats:
    """The tangent at `p` whose geodesic is at `q` after one unit of time."""
    x, y = to_sphere(p), to_sphere(q)
    _over(y, x)
    return 2 * x * _sphere_log(x, y)


def exp_map(p: ArrayLike, u: ArrayLike) -> Floats:
    """Where the geodesic from `p` with tangent `u` is after one unit of time."""
    x, u = to_sphere(p), np.asarray(u, np.float64)
    if not np.allclose(u.sum(axis=-1), 0, atol=1e-6):
        raise InputError("A tangent of the simplex sums to zero. Subtract its mean.")
    w = _over(u, 2 * x)
    return _inside(_sphere_exp(x, w), bool((_length(w) > np.pi).any()))


def _inside(x: Floats, went_round: bool = False) -> Floats:
    if went_round or (x < -1e-7).any():
        raise InputError("The geodesic leaves the simplex before that. Take a shorter step.")
    return from_sphere(x)


def frechet_mean(points: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """The point with the least weighted sum of squared distances to some, which lie along the first axis."""
    y = to_sphere(points)
    if y.ndim < 2 or not len(y):
        raise InputError("A mean needs at least one point. Give an array of points by words.")
    shares = maximum_likelihood(np.ones(len(y)) if weights is None else weights)
    x = np.tensordot(shares, y, 1)
    x /= _length(x)
    for _ in range(1000):  # each step shrinks the error, as all points lie within a right angle of each other
        step = np.tensordot(shares, _sphere_log(x, y), 1)
        x = _sphere_exp(x, step)
        x /= _length(x)
        if _length(step).max() < 1e-13:
            break
    return from_sphere(x)


def margin(p: ArrayLike, normal: ArrayLike) -> float:
    """The signed distance (17.7) from one point to the boundary of the points q with <sqrt q, normal> = 0.

    It is at least asin <sqrt p, normal / |normal|>, the distance on the whole sphere, whose nearest point may lie
    outside the simplex.
    """
    from scipy import optimize

    x, u = to_sphere(p), np.asarray(normal, np.float64)
    if x.ndim != 1 or u.shape != x.shape or not u.min() < 0 < u.max():
        raise InputError("Give one point, and a normal of its length with entries of both signs.")
    side = np.sign(x @ u)
    u = u * (side or 1) / np.linalg.norm(u)

    def foot(step: float) -> Floats:
        return np.maximum(x - step * u, 0)

    step = optimize.brentq(lambda step: foot(step) @ u, 0, 2 / np.square(u[u < 0]).sum(), xtol=1e-15)
    return float(side * np.arctan2(np.linalg.norm(x - foot(step)), np.linalg.norm(foot(step))))


def maximum_likelihood(counts: ArrayLike) -> Floats:
    """The histogram (17.12)."""
    counts = _measures(counts)
    if not (total := counts.sum(axis=-1, keepdims=True)).all():
        raise InputError("A row of zeros has no histogram. Leave it out, or use `maximum_posterior`.")
    return np.asarray(counts / total)


def maximum_posterior(counts: ArrayLike, alpha: ArrayLike) -> Floats:
    """In proportion to counts + alpha: the mode under the prior Dirichlet(1 + alpha)."""
    return maximum_likelihood(_measures(counts) + _measures(np.atleast_1d(alpha)))


def empirical_bayes(counts: ArrayLike) -> Floats:
    """Each document's posterior mean, under the Dirichlet prior that makes all of [document, word] likeliest."""
    from scipy import optimize, special

    counts = _measures(counts)
    if counts.ndim != 2 or len(counts) < 2:
        raise InputError("The prior is fitted on two or more documents. Give counts as documents by words.")
    overall = maximum_likelihood(counts.sum(axis=0))
    used, totals = overall > 0, counts.sum(axis=1)
    _, words = (entries := np.nonzero(counts[:, used]))
    seen = counts[:, used][entries]

    def cost(logs: Floats) -> tuple[float, Floats]:
        """Of the Dirichlet-multinomial law, and its gradient."""
        alpha = np.exp(logs)
        own, mass = alpha[words], alpha.sum()
        value = (special.gammaln(seen + own) - special.gammaln(own)).sum()
        value -= (special.gammaln(totals + mass) - special.gammaln(mass)).sum()
        slope = np.bincount(words, special.digamma(seen + own) - special.digamma(own), len(alpha))
        return -value, -alpha * (slope - (special.digamma(totals + mass) - special.digamma(mass)).sum())

    prior, start = np.zeros(len(overall)), np.log(overall[used] * totals.mean())
    prior[used] = np.exp(optimize.minimize(cost, start, jac=True, bounds=[(-25, 15)] * len(start)).x)
    return maximum_posterior(counts, prior)


def reweight(p: ArrayLike, weights: ArrayLike) -> Floats:
    """In proportion to p * weights. The distance of two such points is the pull-back metric of those word weights."""
    return maximum_likelihood(_points(p) * _measures(weights))


def congruent_embedding(x: ArrayLike, morphism: ArrayLike) -> Floats:
    """x Q, for a point, a measure or a tangent. Q splits each word among new ones of its own (Definition 17.1)."""
    q = _measures(morphism)
    if q.ndim != 2 or not np.allclose(q.sum(axis=1), 1) or (np.count_nonzero(q, axis=0) != 1).any():
        raise InputError("A Markov morphism has rows that sum to one, and exactly one positive entry in each column.")
    return np.asarray(x, np.float64) @ q


def cone_inner_product(x: ArrayLike, u: ArrayLike, v: ArrayLike, a: OfMass, b: OfMass) -> Floats:
    """Campbell's metrics on measures of any mass |x| (17.10): A(|x|) sum u sum v + |x| B(|x|) sum u v / x."""
    x, u, v = (np.asarray(z, np.float64)[..., None, :] for z in (x, u, v))
    return product_inner_product(x, u, v, a, np.zeros_like, b)


def product_inner_product(x: ArrayLike, u: ArrayLike, v: ArrayLike, a: OfMass, b: OfMass, c: OfMass) -> Floats:
    """The invariant metrics on conditional measures [..., sample, word] (17.11), with functions A, B and C of |x|."""
    x, u, v = _measures(x), np.asarray(u, np.float64), np.asarray(v, np.float64)
    mass = x.sum(axis=(-2, -1))
    whole = u.sum(axis=(-2, -1)) * v.sum(axis=(-2, -1))
    rows = _over(u.sum(axis=-1) * v.sum(axis=-1), x.sum(axis=-1)).sum(axis=-1)
    cells = _over(u * v, x).sum(axis=(-2, -1))
    return np.asarray(np.multiply(a(mass), whole) + mass * (np.multiply(b(mass), rows) + np.multiply(c(mass), cells)))
