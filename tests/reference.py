"""The definitions in plain, dense NumPy. None of it shares code with lowbow."""

import numpy as np
from scipy import sparse, special
from scipy.spatial.distance import cdist

LARGEST = {"fisher": np.pi / 2, "hellinger": 1, "euclidean": np.sqrt(2), "cosine": 1}


def token_weights(length, mu, sigma, kernel="gaussian"):
    if sigma == np.inf:
        return np.full(length, 1 / length)
    edges = np.linspace(0, 1, length + 1)
    if kernel == "gaussian":
        mass = np.diff(special.ndtr((edges - mu) / sigma))
    else:
        mass = np.diff(special.betainc(1 + mu / sigma, 1 + (1 - mu) / sigma, edges))
    return mass / mass.sum()


def curve(tokens, weights, mus, sigma, kernel="gaussian", smoothing=0):
    """[sample, word] for a document given as word numbers."""
    p = np.array([np.bincount(tokens, token_weights(len(tokens), mu, sigma, kernel), len(weights)) for mu in mus])
    p = p * weights / (p @ weights)[:, None]
    return (p + smoothing) / (1 + smoothing * len(weights))


def histograms(curves):
    """[document, sample, word] of stored curves, renormalised in float64."""
    p = np.zeros(curves.shape)
    p[np.repeat(np.arange(len(p)), np.diff(curves.indptr)), :, curves.indices] = curves.values
    total = p.sum(axis=2, keepdims=True)
    smoothed = (p / np.where(total, total, 1) + curves.smoothing) / (1 + curves.smoothing * p.shape[2])
    return smoothed * (total > 0)


def distances(a, b, metric="fisher"):
    """Between two stacks of dense curves. All zeros is a document without a curve."""
    matrix = np.full((len(a), len(b)), float(LARGEST[metric]))
    rows, columns = a.any(axis=(1, 2)), b.any(axis=(1, 2))
    x, y = a[rows], b[columns]
    if metric == "cosine":
        x, y = (z / np.linalg.norm(z, axis=2, keepdims=True) for z in (x, y))
    elif metric != "euclidean":
        x, y = np.sqrt(x), np.sqrt(y)
    chords = np.array([cdist(x[:, sample], y[:, sample]) for sample in range(a.shape[1])])
    if metric == "fisher":
        points = 2 * np.arcsin(chords / 2)
    else:
        points = {"hellinger": chords / np.sqrt(2), "euclidean": chords, "cosine": chords**2 / 2}[metric]
    matrix[np.ix_(rows, columns)] = points.mean(axis=0)
    return matrix


def nearest(matrix, k):
    """(distances, indices) by the rule: round to float32, then the earlier wins. inf rules a pair out."""
    rounded = np.pad(matrix.astype(np.float32), ((0, 0), (0, k)), constant_values=np.inf)
    last = np.partition(rounded, k - 1, axis=1)[:, [k - 1]]
    order = np.argsort(np.where(rounded <= last, rounded, np.inf), axis=1, kind="stable")[:, :k]  # equals sort quickly
    found = np.take_along_axis(rounded, order, axis=1)
    return found, np.where(np.isinf(found), -1, order)


def neighbors(queries, corpus=None, k=10, metric="fisher"):
    a = histograms(queries)
    b = a if corpus is None else histograms(corpus)
    matrix = distances(a, b, metric)
    matrix[~a.any(axis=(1, 2))] = matrix[:, ~b.any(axis=(1, 2))] = np.inf
    if corpus is None:
        np.fill_diagonal(matrix, np.inf)
    return nearest(matrix, k)


def sparse_roots(documents, weights, mus, sigma):
    """For each sample, the float64 square roots of all documents' histograms, as a sparse matrix."""
    rows = np.repeat(np.arange(len(documents)), [len(tokens) for tokens in documents])
    for mu in mus:
        table = {length: token_weights(length, mu, sigma) for length in set(map(len, documents)) - {0}}
        mass = np.concatenate([table[len(tokens)] * weights[tokens] for tokens in documents if len(tokens)])
        mass /= np.bincount(rows, mass)[rows]
        yield sparse.csr_array((mass, (rows, np.concatenate(documents))), (len(documents), len(weights))).sqrt()
