"""A quick start for processes that are lowbow's alone."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


class _NoPandas:
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def forgo_pandas() -> None:
    """Arrow imports pandas with its first array if it can, which takes a quarter of a second. It tries only once."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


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
