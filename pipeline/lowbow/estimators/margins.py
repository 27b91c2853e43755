"""Two classes on the two sides of a boundary: the SVM, and logistic regression with the Fisher margin (17.7)."""

import threading
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special
from threadpoolctl import ThreadpoolController

from lowbow.analysis.classifier import Classifier
from lowbow.geometry.kinds import Metric

Floats = NDArray[np.float64]

NEGLIGIBLE = 1e-3
"""An eigenvalue no lower than minus this may come from the rounding of the distances."""

EDGE = 1 - 1e-6
"""The arcsine is infinitely steep at one."""

_LIBLINEAR = threading.Lock()
"""Its dual solver has one random generator for the whole process, so two fits at once would not be repeatable."""

_BLAS = ThreadpoolController()


def fit(classifier: Classifier, metric: Metric, x: Any, members: NDArray[np.bool_]) -> tuple[Floats, float]:
    """The coefficients and the intercept. `x` holds the features, or else the kernel of each pair."""
    assert classifier.C is not None
    if classifier.model == "logistic":
        return _logistic(x, np.where(members, 1.0, -1.0), classifier.C, is_spherical(classifier, metric))
    from sklearn.svm import SVC, LinearSVC

    if classifier.is_linear:
        dual = classifier.C <= 10  # it is three times as quick, but may not converge when errors cost much
        with _LIBLINEAR if dual else nullcontext():
            linear = LinearSVC(C=classifier.C, dual=dual, tol=1e-2 if dual else 1e-4, random_state=0).fit(x, members)
        return linear.coef_[0], linear.intercept_[0]
    machine, duals = SVC(C=classifier.C, kernel="precomputed").fit(x, members), np.zeros(len(x))
    duals[machine.support_] = machine.dual_coef_[0]
    return duals, machine.intercept_[0]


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


def logistic_cost(point: Floats, x: Any, signs: Floats, strength: float, spherical: bool) -> tuple[float, Floats]:
    """C times the negative log likelihood plus |w|^2 / 2, and its gradient. The last number is the intercept."""
    w, dots = point[:-1], x @ point[:-1]
    length = max(float(np.linalg.norm(w)), 1e-30)
    logits = signs * ((on_sphere(dots, length) if spherical else dots) + point[-1])
    pulls = -strength * signs * special.expit(-logits)
    if spherical:
        sines = np.clip(dots / length, -EDGE, EDGE)
        secants = 1 / np.sqrt(1 - sines**2)
        slope = x.T @ (pulls * secants) + w / length * (pulls @ (np.arcsin(sines) - sines * secants))
    else:
        slope = x.T @ pulls
    return length**2 / 2 - strength * special.log_expit(logits).sum(), np.append(slope + w, pulls.sum())


def _logistic(x: Any, signs: Floats, strength: float, spherical: bool) -> tuple[Floats, float]:
    used = np.flatnonzero(np.bincount(x.indices, minlength=x.shape[1]))
    some, coefficients = x[:, used], np.zeros(x.shape[1])
    start = np.append(some.T @ (signs - signs.mean()) / len(signs), 0)  # at w = 0 the sphere's margin has no slope
    options = {"maxiter": 300, "maxcor": 5, "ftol": 1e-6}
    with _BLAS.limit(limits=1, user_api="blas"):  # each step calls NumPy's and SciPy's, whose idle threads spin
        found = optimize.minimize(
            logistic_cost, start, (some, signs, strength, spherical), "L-BFGS-B", True, options=options
        )
    coefficients[used] = found.x[:-1]
    return coefficients, found.x[-1]
