"""Compare documents as curves of local word histograms."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lowbow.errors import InputError, LowbowError, StoreBusyError
from lowbow.version import __version__

if TYPE_CHECKING:
    from lowbow.api.running import run
    from lowbow.api.store import Store, open_store
    from lowbow.estimators.vectorizer import LowbowVectorizer
    from lowbow.geometry.curves import Curves
    from lowbow.geometry.distances import pairwise_distances
    from lowbow.geometry.neighbors import nearest_neighbors

__all__ = [
    "Curves",
    "InputError",
    "LowbowError",
    "LowbowVectorizer",
    "Store",
    "StoreBusyError",
    "__version__",
    "nearest_neighbors",
    "open_store",
    "pairwise_distances",
    "run",
]

# Loaded on first use, so that `import lowbow` and `lowbow --help` wait for neither Dask nor numba.
_HOMES = {
    "Curves": "lowbow.geometry.curves",
    "LowbowVectorizer": "lowbow.estimators.vectorizer",
    "Store": "lowbow.api.store",
    "nearest_neighbors": "lowbow.geometry.neighbors",
    "open_store": "lowbow.api.store",
    "pairwise_distances": "lowbow.geometry.distances",
    "run": "lowbow.api.running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lowbow' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
