"""Where tasks run: in threads, in local Dask worker processes, or on a caller's Dask client."""

import logging
import math
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from threadpoolctl import threadpool_limits

from lowbow.engine import descriptors
from lowbow.engine.forking import ENVIRONMENT, children_deaf_to_ctrl_c, start_fork_server
from lowbow.engine.startup import BLAS_THREADS, hiding_pandas
from lowbow.engine.task import Driver, Task, perform
from lowbow.errors import LowbowError, clause
from lowbow.interrupts import ShieldedStack, postponed
from lowbow.threads import submit, usable_cores

log = logging.getLogger(__name__)

MOST_THREADS = 8
"""Python's own share of a task stops more threads from helping."""

WORKER_BYTES = 2 << 30

SETTINGS: dict[str, Any] = {
    # Workers hold no results, so there is nothing to spill, and one that paused would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.nanny.pre-spawn-environ": ENVIRONMENT,
    "distributed.scheduler.work-stealing-interval": "50ms",  # so that no task waits beside an idle worker
    # Dask measures itself for a dashboard, which is off. At its own pace that takes about 3% of each core.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.scheduler.active-memory-manager.start": False,  # it moves copies of results
    # The scheduler would keep its last thousand messages to each worker: on a large cluster, every task of the run.
    "distributed.admin.low-level-log-length": 0,
}

NO_PAGES: dict[str, Any] = {f"distributed.{server}.http.routes": [] for server in ("scheduler", "worker")}
"""For a local cluster. Nobody is told the ports of these pages, and their modules are slow to import."""

ANSWER_SECONDS = 120
"""For a scheduler. Dask would wait for ever for one that has stalled, and the run would keep its lock."""

SILENT = "The scheduler has gone, or does not answer. Start it and run again: finished tasks are kept."

START_SECONDS = 300
"""For local workers. Dask would wait for ever for one that stalls as it starts."""

RESTART_SECONDS = 120
"""Dask restarts a local worker that dies, but not one that shut itself down."""

_configuring = threading.Lock()
"""Dask's settings are the whole process's. Two runs that changed one at once could leave it changed."""


@dataclass(frozen=True)
class Workers:
    submit: Callable[[list[Task]], list[Any]]  # gives futures with `add_done_callback`, `done`, `result` and `cancel`
    threads: Callable[[int], int]  # how many there are now, given how many tasks could use one
    patience: float = math.inf  # seconds to wait with none
    absence: Callable[[], str] = lambda: "Every worker has gone, most likely for lack of memory."
    cores: int = 1  # that the running tasks may share, if all are on one machine


@contextmanager
def in_threads(driver: Driver, count: int | None) -> Iterator[Workers]:
    cores = count or usable_cores()
    threads = count or min(cores, MOST_THREADS)
    log.info("Working in %s.", "one thread" if threads == 1 else f"{threads} threads")
    if os.environ.get(BLAS_THREADS) != "1":
        import_module("scipy.special")  # SciPy has a BLAS of its own, and only one that is loaded can be limited
    # As in a worker. BLAS threads spin while they wait, and beside ours they make a model's fit several times slower.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads, "lowbow") as pool:
        yield Workers(lambda tasks: [submit(pool, perform, x, driver) for x in tasks], lambda _: threads, cores=cores)


def submitter(client: Any, driver: Driver) -> Callable[[list[Task]], list[Any]]:
    """Tasks go together, as most of what the scheduler spends on a message does not depend on how many it has."""
    import dask

    def send(tasks: list[Task]) -> list[Any]:
        # Dask answers a key that it has seen from memory, but only the store says what is done.
        keys = [f"{task.part.stage}-{task.part.key}{secrets.token_hex(4)}" for task in tasks]
        # It would take a large cluster's first tasks for data, and warn.
        with _configuring, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            # Of messages that come within `fifo_timeout` of each other, it starts the last first.
            return list(client.map(perform, tasks, [driver] * len(tasks), key=keys, pure=False, fifo_timeout=0))

    return send


def count_threads(client: Any) -> int:
    try:
        return sum(client.nthreads(callback_timeout=ANSWER_SECONDS).values())
    except Exception as error:  # Dask has no one class for it
        raise LowbowError(SILENT) from error


def hear_workers(client: Any) -> None:
    """Have lowbow's log on every worker, present or to come, sent here."""
    client.forward_logging("lowbow")
    client.register_worker_callbacks(_log_notices)


@contextmanager
def in_processes(driver: Driver, count: int | None, preload: str = "distributed") -> Iterator[Workers]:
    """`preload` names a module that imports Dask and what the tasks will."""
    forking = start_fork_server(preload)

    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster
    from distributed.system import MEMORY_LIMIT
    from distributed.versions import get_versions

    get_versions()  # the scheduler would look them up while the first worker waits for its answer

    cores = count or CPU_COUNT
    count = count or max(1, min(CPU_COUNT, MEMORY_LIMIT // WORKER_BYTES, descriptors.most_workers(descriptors.LOCAL)))
    if MEMORY_LIMIT // count < WORKER_BYTES // 2:  # further threads could take a worker past its share
        cores = 1
    descriptors.make_room(count, descriptors.LOCAL)
    log.info("Starting %s.", "one Dask worker" if count == 1 else f"{count} Dask workers")
    settings = {
        **SETTINGS,
        **NO_PAGES,
        "distributed.worker.multiprocessing-method": "forkserver" if forking else "spawn",
    }
    with ShieldedStack() as stack:
        stack.enter_context(dask.config.set(settings))
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="lowbow-", ignore_cleanup_errors=True))
        # Dask tries to import each package that a fork server might preload.
        with _explaining_start(), postponed(), children_deaf_to_ctrl_c(), hiding_pandas():
            cluster = LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                local_directory=scratch,
                silence_logs=logging.CRITICAL,
                death_timeout=START_SECONDS,
                # Whoever reaches a scheduler can run code on it, and `host` alone leaves HTTP open to all.
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
            stack.enter_context(cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        stack.callback(_let_restarts_finish, client, count)
        hear_workers(client)
        yield Workers(submitter(client, driver), lambda _: count_threads(client), RESTART_SECONDS, cores=cores)


@contextmanager
def _explaining_start() -> Iterator[None]:
    deadline = time.monotonic() + START_SECONDS
    try:
        yield
    except Exception as error:  # Dask has no one class for it, and may fail again as it tidies up
        first: BaseException = error
        while first.__cause__:
            first = first.__cause__
        cause = f"({clause(first)})" if time.monotonic() < deadline else f"within {START_SECONDS} seconds"
        raise LowbowError(
            f"The workers did not start {cause}. Check your own settings of Dask, if any, and the limits on memory and "
            "on processes (`ulimit -a`). Fewer --workers need less of both."
        ) from error


def _let_restarts_finish(client: Any, count: int) -> None:
    """Dask fails to close a worker that it is just restarting, and its error would take the place of the run's own."""
    with suppress(OSError):  # a timeout is one
        client.wait_for_workers(count, timeout=5)


def _log_notices() -> None:
    logging.getLogger("lowbow").setLevel(logging.INFO)
