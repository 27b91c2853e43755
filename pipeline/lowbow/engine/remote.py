"""A Dask cluster that someone else started: by its scheduler's address or file, or through the caller's client."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lowbow.engine import workers
from lowbow.engine.task import Driver, check_worker
from lowbow.engine.workers import Workers, count_threads, submitter
from lowbow.errors import LowbowError, clause, listing
from lowbow.storage import files
from lowbow.version import __version__

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
"""For a scheduler's file to appear, and again for the scheduler to answer. Dask would wait for the file for ever."""


@contextmanager
def on_scheduler(scheduler: str | Path, driver: Driver, wait: int) -> Iterator[Workers]:
    """TLS certificates come from Dask's own configuration."""
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    address = scheduler if isinstance(scheduler, str) else _address_in(scheduler)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        if address.startswith("tls://"):
            fix = "and that distributed.comm.tls in Dask's configuration names its authority and a client's certificate"
        else:
            fix = "and that the scheduler runs"
        cause = clause(error)
        raise LowbowError(f"Cannot reach the scheduler at {address} ({cause}). Check the address, {fix}.") from error
    # Dask logs a traceback for each broken connection, and the run says what that comes to.
    with silence_logging_cmgr(logging.CRITICAL), client, on_cluster(client, driver, wait) as pool:
        yield pool


def _address_in(file: Path) -> str:
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return str(json.loads(files.read(file))["address"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            if time.monotonic() > deadline:
                problem = error.strerror if isinstance(error, OSError) else "It names no address"
                raise LowbowError(
                    f"Cannot read the scheduler file {file}: {problem}. "
                    "Give the file of `dask scheduler --scheduler-file`, or an address such as tcp://host:8786."
                ) from error
        time.sleep(0.1)


@contextmanager
def on_cluster(client: Any, driver: Driver, wait: int) -> Iterator[Workers]:
    """Workers that are unfit are named before any task. One that joins later is found out by its first task."""

    async def ask() -> Any:
        return await client.run(check_worker, driver, on_error="return")

    try:
        answers = client.sync(ask, callback_timeout=workers.ANSWER_SECONDS)
    except OSError as error:  # a timeout is one
        raise LowbowError(workers.SILENT) from error
    unfit = defaultdict(list)
    for address, answer in sorted(answers.items()):
        if isinstance(answer, LowbowError):
            unfit[str(answer)].append(address)
        elif answer is not None and not isinstance(answer, OSError):  # one that is leaving gives an OSError
            unfit[f"lowbow {__version__} does not load there ({answer}). Install it."].append(address)
    if unfit:
        raise LowbowError(" ".join(f"Worker {listing(names, 5)}: {problem}" for problem, names in unfit.items()))
    log.info("Working on a cluster of %s." if answers else "Waiting for workers: the cluster has %s.", len(answers))
    absence = f"The cluster has had no worker for {wait:,} seconds. Start some, or raise cluster.wait."
    yield Workers(submitter(client, driver), lambda _: count_threads(client), wait, lambda: absence)
