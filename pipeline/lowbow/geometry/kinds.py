"""The metrics by name, for code that should not wait for numba to load."""

from math import pi, sqrt
from typing import Literal, get_args

Metric = Literal["fisher", "hellinger", "euclidean", "cosine"]
METRICS: tuple[Metric, ...] = get_args(Metric)
LARGEST_DISTANCE = {"fisher": pi / 2, "hellinger": 1.0, "euclidean": sqrt(2), "cosine": 1.0}
