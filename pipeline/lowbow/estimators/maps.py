"""Documents as points in a plane."""

import numpy as np
from numpy.typing import NDArray

from lowbow.geometry.curves import Curves
from lowbow.geometry.distances import pairwise_distances
from lowbow.geometry.kinds import Metric

FEWEST = 5


def plane(curves: Curves, metric: Metric) -> NDArray[np.float64]:
    """By t-SNE, which keeps near documents near and says little of far ones."""
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(curves) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, metric="precomputed", init="random", max_iter=500, random_state=0)
    return np.asarray(tsne.fit_transform(pairwise_distances(curves, metric=metric)), np.float64)
