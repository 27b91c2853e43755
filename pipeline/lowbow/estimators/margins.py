"""Two classes on the two sides of a boundary: the SVM, and logistic regression with the Fisher margin (17.7)."""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from lowbow.analysis.classifier import Classifier
from lowbow.estimators.descent import Descent, Vector, descend, dot, minimize
from lowbow.geometry import hinge
from lowbow.geometry.curves import Curves
from lowbow.geometry.features import features
from lowbow.geometry.gram import LANES, Gram, make_gram
from lowbow.geometry.kinds import Metric
from lowbow.threads import threaded_map

Floats = NDArray[np.float64]
Fitted = tuple[NDArray[np.float32], Floats]

NEGLIGIBLE = 1e-3
"""An eigenvalue no lower than minus this may come from the rounding of the distances."""

EDGE = 1 - 1e-6
"""The arcsine is infinitely steep at one."""

SHORTEST = 1e-6
"""Of the weights. Below it, rounding would decide their direction."""


def fit_linear(
    classifier: Classifier, metric: Metric, curves: Curves, members: NDArray[np.bool_], threads: int = 1
) -> Fitted:
    """The coefficients of the features, and the intercept, for each column of `members`."""
    assert classifier.C is not None
    if classifier.model == "logistic":
        gram = make_gram(curves, metric)
        return _fit_logistic(gram, members, classifier.C, is_spherical(classifier, metric), threads)
    if not classifier.needs_features:
        return hinge.fit_hinge(curves, metric, members, classifier.C, threads)
    from sklearn.svm import LinearSVC

    x = features(curves, metric)
    coefficients, intercepts = np.zeros((x.shape[1], members.shape[1]), np.float32), np.zeros(members.shape[1])
    for code, column in enumerate(members.T):
        machine = LinearSVC(C=classifier.C, dual=False).fit(x, column)
        coefficients[:, code], intercepts[code] = machine.coef_[0], machine.intercept_[0]
    return coefficients, intercepts


def fit_kernel(classifier: Classifier, kernel: Floats, members: NDArray[np.bool_], threads: int) -> Fitted:
    """The same, with a coefficient for each training row."""
    from sklearn.svm import SVC

    duals, intercepts = np.zeros(members.shape, np.float32), np.zeros(members.shape[1])

    def fit_one(code: int) -> None:
        machine = SVC(C=classifier.C, kernel="precomputed").fit(kernel, members[:, code])
        duals[machine.support_, code], intercepts[code] = machine.dual_coef_[0], machine.intercept_[0]

    threaded_map(fit_one, range(members.shape[1]), threads)
    return duals, intercepts


def kernel_of(classifier: Classifier, distances: NDArray[np.float32], gamma: float) -> NDArray[np.float32]:
    """exp(-gamma d^2) or exp(-gamma d), in place."""
    if classifier.svm_kernel == "diffusion":
        distances *= distances
    distances *= -gamma
    return np.exp(distances, out=distances)


def gram_of(classifier: Classifier, distances: NDArray[np.float32]) -> tuple[Floats, float, float]:
    """The training rows' kernel, its gamma, and the shift of its diagonal that makes it positive definite.

    By default gamma is one over the mean of what it multiplies. The diffusion kernel can have negative eigenvalues,
    and then the SVM's problem has no single optimum. The shift is doubled until it mends that.
    """
    typical = float(np.mean(distances**2 if classifier.svm_kernel == "diffusion" else distances, dtype=np.float64))
    gamma = classifier.gamma or 1 / (typical or 1)
    kernel, shift = kernel_of(classifier, distances, gamma), NEGLIGIBLE
    while classifier.svm_kernel == "diffusion" and not _is_definite(kernel, shift):
        shift *= 2
    gram = kernel.astype(np.float64)
    if shift == NEGLIGIBLE:
        return gram, gamma, 0.0
    gram.flat[:: len(gram) + 1] += shift
    return gram, gamma, shift


def _is_definite(kernel: NDArray[np.float32], shift: float) -> bool:
    shifted = kernel.astype(np.float64)
    shifted.flat[:: len(kernel) + 1] += shift
    return not linalg.lapack.dpotrf(shifted.T, overwrite_a=True, clean=False)[1]


def is_spherical(classifier: Classifier, metric: Metric) -> bool:
    return classifier.model == "logistic" and metric == "fisher"


def on_sphere(dots: Any, lengths: Any) -> Any:
    """|w| asin(<x, w> / |w|): the arc from x to the great circle with normal w, times the model's steepness |w|."""
    return lengths * np.arcsin(np.clip(dots / np.maximum(lengths, 1e-30), -EDGE, EDGE))


def logistic_cost(signs: Floats, strength: float, spherical: bool, point: Vector) -> tuple[float, Floats]:
    """C times the negative log likelihood, plus |w|^2 / 2. It is a `descent.Cost` of the point."""
    (amounts, dots), intercept = point[:, :-1], point[0, -1]
    length = np.sqrt(abs(dot(amounts, dots)) + SHORTEST**2)
    if spherical:
        sines = np.clip(dots / length, -EDGE, EDGE)
        arcs, secants = np.arcsin(sines), 1 / np.sqrt(1 - sines**2)
    logs = special.log_expit(signs * ((length * arcs if spherical else dots) + intercept))
    pulls = strength * signs * np.expm1(logs)
    if spherical:
        slope = pulls * secants + amounts * (1 + dot(pulls, arcs - sines * secants) / length)
    else:
        slope = pulls + amounts
    return length**2 / 2 - strength * logs.sum(), np.append(slope, pulls.sum())


def _fit_logistic(gram: Gram, members: NDArray[np.bool_], strength: float, spherical: bool, threads: int) -> Fitted:
    def descent(signs: Floats) -> Descent:
        amounts = (signs - signs.mean()) / len(signs)  # at w = 0 the sphere's margin has no slope
        start = np.append(amounts, 2 * np.arctanh(signs.mean()))  # and the class's log odds
        return descend(partial(logistic_cost, signs, strength, spherical), start)

    def fit_some(columns: NDArray[np.bool_]) -> list[Floats]:
        return minimize(gram, (descent(np.where(column, 1.0, -1.0)) for column in columns))

    shares = np.array_split(members.T, np.clip(-(-members.shape[1] // LANES), 1, threads))
    amounts = np.reshape([*chain(*threaded_map(fit_some, shares, threads))], (-1, len(members) + 1)).T
    return gram.combine(amounts[:-1]), amounts[-1]
