"""Compare documents as curves of local word histograms."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lowbow.errors import InputError, LowbowError, StoreBusyError
from lowbow.version import __version__

if TYPE_CHECKING:
    from lowbow.api.running import run
    from lowbow.api.segmenting import segment
    from lowbow.api.store import Store, open_store
    from lowbow.estimators.classifiers import (
        CurveDensity,
        CurveDensityClassifier,
        CurveLogisticRegression,
        CurveNeighborsClassifier,
        CurveSVC,
    )
    from lowbow.estimators.vectorizer import LowbowVectorizer
    from lowbow.geometry import calculus, simplex
    from lowbow.geometry.curves import Curves
    from lowbow.geometry.distances import pairwise_distances
    from lowbow.geometry.neighbors import nearest_neighbors
    from lowbow.geometry.warping import warped_distances
    from lowbow.report import plots

__all__ = [
    "CurveDensity",
    "CurveDensityClassifier",
    "CurveLogisticRegression",
    "CurveNeighborsClassifier",
    "CurveSVC",
    "Curves",
    "InputError",
    "LowbowError",
    "LowbowVectorizer",
    "Store",
    "StoreBusyError",
    "__version__",
    "calculus",
    "nearest_neighbors",
    "open_store",
    "pairwise_distances",
    "plots",
    "run",
    "segment",
    "simplex",
    "warped_distances",
]

# Loaded on first use, so that `import lowbow` and `lowbow --help` wait for neither Dask nor numba.
_HOMES = {
    "CurveDensity": "lowbow.estimators.classifiers",
    "CurveDensityClassifier": "lowbow.estimators.classifiers",
    "CurveLogisticRegression": "lowbow.estimators.classifiers",
    "CurveNeighborsClassifier": "lowbow.estimators.classifiers",
    "CurveSVC": "lowbow.estimators.classifiers",
    "Curves": "lowbow.geometry.curves",
    "LowbowVectorizer": "lowbow.estimators.vectorizer",
    "Store": "lowbow.api.store",
    "nearest_neighbors": "lowbow.geometry.neighbors",
    "open_store": "lowbow.api.store",
    "pairwise_distances": "lowbow.geometry.distances",
    "run": "lowbow.api.running",
    "segment": "lowbow.api.segmenting",
    "warped_distances": "lowbow.geometry.warping",
}


def __getattr__(name: str) -> Any:
    if name in ("calculus", "simplex"):
        return import_module(f"lowbow.geometry.{name}")
    if name == "plots":
        return import_module("lowbow.report.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'lowbow' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
