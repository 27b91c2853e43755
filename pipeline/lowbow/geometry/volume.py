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

HOLD = 10
"""On the weights' scale. It moves no optimum, but sets how soon the search ends."""

LIGHTEST = 1e-100
"""A step that the search tries and takes back can go so far that a weight would be zero."""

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
    """The likeliest weights near `start`, for sparse [document, word]. An odd word at the end keeps its own.

    The heaviest words decide Z nearly alone, and their weights differ only in late digits. So the search is among the
    log odds of weight x t, in which all words curve about alike. The weights' scale is free, and is held where t = 1.
    """
    m, k = len(start) // 2 * 2, len(start) // 2
    x = histograms[:, :m].astype(np.float64)
    x = x[np.flatnonzero(x.sum(axis=1))]
    if not x.shape[0]:
        return start

    def change_of(log_odds: Floats) -> Floats:
        """In the log weights, at the scale that is nearest to `start`."""
        change = special.log_expit(log_odds) - np.log(start[:m])
        return np.asarray(change - change.mean())

    def draws(weights: Floats) -> Floats:
        """How many of k draws from the weighted histograms give each word."""
        return np.asarray(k * weights * (x.T @ (1 / (x @ weights))) / x.shape[0])

    def cost(log_odds: Floats) -> tuple[float, Floats]:
        weights, change = np.maximum(special.expit(log_odds), LIGHTEST), change_of(log_odds)
        (log_z, slope), drift = log_normalizer(weights), special.logsumexp(log_odds) - np.log(k / 1.5)
        value = log_z - k * np.log(x @ weights).mean() + penalty / 2 * change @ change + HOLD / 2 * drift**2
        slope += penalty * change - draws(weights)
        return value, slope * special.expit(-log_odds) + HOLD * drift * special.softmax(log_odds)

    guess = np.log((draws(start[:m]) + 0.5) / 3)  # halfway from equal weights to those that expect these draws
    found = optimize.minimize(cost, guess, jac=True, method="L-BFGS-B", options={"maxiter": 200, "ftol": 1e-12})
    return np.append(start[:m] * np.exp(change_of(found.x)), start[m:])
