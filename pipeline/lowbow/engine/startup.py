"""A quick start for processes that are lowbow's alone."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

BLAS_THREADS = "OPENBLAS_NUM_THREADS"

ARROW_RESERVE = {"MIMALLOC_ARENA_RESERVE": "64MiB"}
"""Arrow's allocator would take a gigabyte of addresses at once, which counts against a limit on virtual memory."""


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


@contextmanager
def hiding_pandas() -> Iterator[None]:
    """From a library that would import it if it could, which takes a quarter of a second."""
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def forgo_blas_threads() -> None:
    """Before NumPy is imported. Tasks use none, and new ones spin for a tenth of a second."""
    os.environ[BLAS_THREADS] = "1"


def forgo_pandas() -> None:
    """Arrow tries with its first array, and only then."""
    import pyarrow as pa

    with hiding_pandas():
        pa.array([])


@contextmanager
def preloading() -> Iterator[None]:
    """Around the imports of a process that workers fork from."""
    gc.disable()  # imports make a great many objects and no garbage
    try:
        forgo_pandas()
        import_module("distributed")
        yield
    finally:
        gc.freeze()  # a collection would make each worker copy all of these pages
        gc.enable()
