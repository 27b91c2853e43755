"""Where a job's tasks run."""

from contextlib import AbstractContextManager
from typing import Any

from lowbow.engine import batch, forking, remote, workers
from lowbow.engine.task import Driver
from lowbow.job.schema import ClusterSettings, Job, is_address
from lowbow.storage.files import expanded
from lowbow.storage.sources import Source

SMALL_ROWS, SMALL_BYTES, SMALL_FILES = 50_000, 200_000_000, 10_000
"""Up to all of these, threads finish before worker processes would have paid for their start.

Reading a small file is all Python, which threads cannot share.
"""

SEGMENTED_BYTES = 20_000_000
"""In place of `SMALL_BYTES` for a job that stores segments, as most of that work is Python too."""


def choose_workers(
    job: Job, files: list[Source], driver: Driver, client: Any, processes: bool
) -> AbstractContextManager[workers.Workers]:
    """They start when the context is entered."""
    cluster = job.cluster
    if client is not None:
        return remote.on_cluster(client, driver, cluster.wait)
    if address := cluster.scheduler:
        return remote.on_scheduler(address if is_address(address) else expanded(address), driver, cluster.wait)
    if cluster.kind != "local":
        return batch.on_queue(request_of(cluster), driver)
    groups = [group for file in files for group in file.groups]
    rows, size = sum(group[0] for group in groups), sum(group[1] for group in groups)
    most = SEGMENTED_BYTES if job.segments.stored else SMALL_BYTES
    large = rows > SMALL_ROWS or size > most or len(files) > SMALL_FILES
    if processes and (cluster.workers or large):
        return workers.in_processes(driver, cluster.workers, forking.PRELOAD)
    return workers.in_threads(driver, cluster.workers)


def request_of(cluster: ClusterSettings) -> batch.Request:
    most = cluster.workers or cluster.cores
    return batch.Request(
        kind=cluster.kind,
        workers=most,
        min_workers=most if cluster.min_workers is None else cluster.min_workers,
        cores=cluster.cores,
        memory=cluster.memory or cluster.cores * workers.WORKER_BYTES,
        walltime=cluster.walltime,
        wait=cluster.wait,
        queue=cluster.queue,
        account=cluster.account,
        interface=cluster.interface,
        setup=tuple(cluster.setup),
        directives=tuple(cluster.directives),
    )
