"""How the inner loops are compiled."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code allocates nothing, so it can do without reference counts, which cost an atomic operation for
# each array that a helper receives.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# numba's cache notices a change only in the file that defines a function, not in the files of its helpers.
# It names its entries after the function, so a digest of the whole package goes into that name.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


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


def compiled(function: Function) -> Function:
    """A serial loop that Python calls. It releases the GIL, and is cached where there is a place to write."""
    function.__qualname__ += "_" + _SOURCES.hexdigest()[:12]
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """A step of a compiled loop, which becomes part of its caller."""
    return cast(Function, numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function))


def called(function: Function) -> Function:
    """A rare or long step of a compiled loop, which stays a function."""
    return cast(Function, numba.njit(**_OPTIONS, no_cpython_wrapper=True)(function))
