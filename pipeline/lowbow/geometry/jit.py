"""How the inner loops are compiled."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
import xxhash
from llvmlite import binding
from numba.core import event
from numba.core.caching import FunctionCache

from lowbow.geometry.linking import StepCompiler
from lowbow.geometry.vectors import FEATURES

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without reference counts, which cost an atomic operation for
# each array that a helper receives.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_STEP_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": StepCompiler}

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_TARGET = repr((numba.config.CPU_NAME or binding.get_host_cpu_name(), FEATURES, numba.__version__)).encode()


class _Announcer(event.Listener):  # type: ignore[misc]
    """Explains the pause, once. numba sends no event when it loads from its cache."""

    said = False

    def on_start(self, compilation: Any) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            logging.getLogger(__name__).info("Compiling the kernel for this CPU. Later runs reuse it.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


class _Loader:
    """A numba context, as far as loading machine code needs one.

    numba would first `refresh` it, which imports the rest of the compiler and scipy.linalg in a quarter of a second.
    Compiling does that for itself.
    """

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return (lambda: None) if name == "refresh" else getattr(self._context, name)


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        return super().load_overload(sig, _Loader(target_context))


def compiled(function: Function) -> Function:
    """A serial loop that Python calls. It releases the GIL, and is cached where there is a place to write.

    numba's cache has two traps. It notices a change only in the file that defines a function, not in those of its
    helpers. And processes that compile one function for other types or CPUs at once can write to the same file. Its
    files are named after the function, so each version gets a name of its own, from all that it depends on.
    """
    versions: dict[Any, Any] = {}

    def version_for(kinds: Any) -> Any:
        twin = FunctionType(function.__code__, function.__globals__)
        twin.__qualname__ += "_" + xxhash.xxh3_64_hexdigest(_SOURCES + _TARGET + repr(kinds).encode())
        dispatcher = numba.njit(**_OPTIONS)(twin)
        with suppress(RuntimeError):  # no place to write
            dispatcher._cache = _Cache(twin)
        return dispatcher

    @wraps(function)
    def call(*arguments: Any) -> Any:
        kinds = _kind(arguments)
        return (versions.get(kinds) or versions.setdefault(kinds, version_for(kinds)))(*arguments)

    return cast(Function, call)


def _kind(value: Any) -> Any:
    """All that decides numba's type for an argument, at a tenth of what `numba.typeof` takes."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype.str, value.ndim, flags.writeable, flags.c_contiguous or (flags.f_contiguous,)
    return (type(value).__name__, *map(_kind, value)) if isinstance(value, tuple) else type(value).__name__


def inlined(function: Function) -> Function:
    """A step of a compiled loop, which becomes part of its caller."""
    return cast(Function, numba.njit(**_STEP_OPTIONS, forceinline=True)(function))


def called(function: Function) -> Function:
    """A rare or long step of a compiled loop, which stays a function. Unless told, it would inherit `forceinline`."""
    return cast(Function, numba.njit(**_STEP_OPTIONS, forceinline=False)(function))
