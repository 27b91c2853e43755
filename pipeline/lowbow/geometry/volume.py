"""Word weights without labels: those whose pull-back metric gives the documents the most inverse volume (17.3.2).

With m words and k = m / 2, the normalised inverse volume at a histogram x is <weights, x>^k prod sqrt(x) / Z.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, optimize, special

Floats = NDArray[np.float64]

PENALTY = 1.0
"""On half of the squared change in each log weight. Without it a few frequent words take nearly all weight."""

FADED = -36
"""The logarithm of a term that float64 would lose beside one."""


def log_normalizer(weights: Floats) -> tuple[float, Floats]:
    """log Z for an even number of words, and its gradient by the log weights.

    Z = k! Gamma(3/2)^m c_k / Gamma(k + 3m/2), where c_j is the coefficient of t^j in prod (1 - weight t)^(-3/2). At
    the saddle point t these terms are the law of a sum of negative binomials with mean k, so one FFT gives them all.
    The FFT wraps that law's tail around. Where a few words make the tail long, a smaller t damps it.
    """
    m, k = len(weights), len(weights) // 2
    shares = weights / weights.max()
    t = optimize.brentq(lambda t: 1.5 * (shares * t / (1 - shares * t)).sum() - k, 0, (k + 0.5) / (k + 2))
    size = fft.next_fast_len(6 * (k + 2), real=True)
    t = min(t, np.exp(FADED / size))
    logs = np.log(shares * t)

    def powers() -> Any:
        """Blocks of (share t)^r, for the words whose terms have not died out. Those past r = k leave c_k as it is."""
        first = 1
        while first <= k and len(alive := np.flatnonzero(logs * first > FADED)):
            exponents = np.arange(first, min(k, first + first // 4) + 1)
            yield alive, exponents, np.exp(np.outer(logs[alive], exponents))
            first = exponents[-1] + 1

    series = np.zeros(size)
    for _, exponents, block in powers():
        series[exponents] = 1.5 * block.sum(axis=0) / exponents
    total = series.sum()
    law = fft.irfft(np.exp(fft.rfft(series) - total), size)[: k + 1]
    gradient = np.zeros(m)
    for alive, exponents, block in powers():
        gradient[alive] += block @ law[k - exponents] * (1.5 / law[k])
    log_c = np.log(law[k]) + total + k * np.log(weights.max() / t)
    return float(special.gammaln(k + 1) + m * special.gammaln(1.5) - special.gammaln(k + 1.5 * m) + log_c), gradient


def volume_weights(histograms: Any, start: Floats, penalty: float = PENALTY) -> Floats:
    """The likeliest weights near `start`, for sparse [document, word]. An odd word at the end keeps its own."""
    m = len(start) // 2 * 2
    x = histograms[:, :m].astype(np.float64)
    x = x[np.flatnonzero(x.sum(axis=1))]
    if not x.shape[0]:
        return start

    def cost(change: Floats) -> tuple[float, Floats]:
        weights = start[:m] * np.exp(change)
        masses, (log_z, slope) = x @ weights, log_normalizer(weights)
        value = log_z - m / 2 * np.log(masses).mean() + penalty / 2 * change @ change
        return value, slope - m / 2 * weights * (x.T @ (1 / masses)) / len(masses) + penalty * change

    found = optimize.minimize(cost, np.zeros(m), jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return np.append(start[:m] * np.exp(found.x), start[m:])
