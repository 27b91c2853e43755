"""The process that local workers fork from. This module imports nothing heavy, so that it can start first."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker

from lowbow.engine.startup import ARROW_RESERVE

ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    # Dask would have glibc return freed memory at once, and each new array would then wait for fresh pages.
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
    "MALLOC_MMAP_MAX_": "0",  # large arrays reuse that memory too, or they would come on top of it
    "MALLOC_ARENA_MAX": "1",  # or each thread would keep as much for itself
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages where Linux offers them: a search reads all over memory
    **ARROW_RESERVE,
}
"""Of a worker that lowbow starts."""

PRELOAD = "lowbow.stages.preload"


def start_fork_server(preload: str) -> bool:
    """It imports once for all workers, and does so while the driver starts the scheduler. One that runs is kept."""
    if sys.platform != "linux":
        return False
    from multiprocessing import forkserver

    # Left to itself it would look for modules in the working folder first, and not where the driver does.
    before, paths = dict(os.environ), {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    os.environ.update({**ENVIRONMENT, **before, **paths})
    forkserver.set_forkserver_preload([preload])
    try:
        with children_deaf_to_ctrl_c():
            forkserver.ensure_running()
    except OSError:  # a long TMPDIR leaves no room for the name of its socket
        return False
    finally:
        os.environ.clear()
        os.environ.update(before)
    return True


@contextmanager
def children_deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too, and each would print a traceback. The driver stops them."""
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # starting it would undo the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # threads and processes inherit this
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def head_start() -> Iterator[None]:
    """Let the fork server import while the driver does, before it is known whether there will be a task to run."""
    started = start_fork_server(PRELOAD)
    try:
        yield
    finally:
        if started:  # it would finish its imports first, and whoever reads the command's output would wait for that
            from multiprocessing import forkserver

            os.kill(forkserver._forkserver._forkserver_pid, signal.SIGKILL)  # type: ignore[attr-defined]
