"""Run a job from its corpus to a committed result."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pyarrow as pa

from lowbow.api.store import Store
from lowbow.api.summary import run_summary, warn_of_problems
from lowbow.engine import remote, workers
from lowbow.engine.journal import Journal
from lowbow.engine.runner import Listener, Runner
from lowbow.errors import InputError, choices
from lowbow.job.loading import load_job
from lowbow.job.schema import Job, is_address
from lowbow.stages.plan import Run, run_stages
from lowbow.storage import columns, folder, manifests, memory, sources
from lowbow.storage.listing import expanded
from lowbow.storage.manifests import STAGES, Manifest
from lowbow.storage.records import Record, plain

SMALL_ROWS, SMALL_BYTES = 50_000, 200_000_000
"""Up to both of these, threads finish before worker processes would have paid for their start."""


def run(
    corpus: Any,
    store: str | os.PathLike[str] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    until: str | None = None,
    refit: bool = False,
    client: Any = None,
) -> Store:
    """Do whatever the store lacks of a job, and return the store.

    `corpus` is a Parquet file, folder or glob, a job file (.toml), or an Arrow table or data frame. `settings`
    are job-file keys, as in {"curves.sigma": 0.1}. `until` names the last stage to run, and `refit` fits the
    vocabulary again on a corpus that has changed. The work is done in threads, or on the Dask `client`.
    """
    settings = {**(settings or {}), **({} if store is None else {"store": os.fspath(store)})}
    if isinstance(corpus, str | os.PathLike):
        job = load_job(os.fspath(corpus), settings)
        execute(job, until=until, refit=refit, client=client)
    else:
        job = load_job(None, settings)
        named = [getattr(job.corpus, role) or role for role in columns.ROLES[1:]]
        execute(job, rows=memory.as_table(corpus, job.corpus.text, named), until=until, refit=refit, client=client)
    return Store(store_of(job))


def store_of(job: Job) -> Path:
    assert job.store is not None, "load_job gives every job a store"
    return job.store


def execute(
    job: Job,
    *,
    rows: pa.Table | None = None,
    until: str | None = None,
    refit: bool = False,
    client: Any = None,
    processes: bool = False,
    listeners: Sequence[Listener] = (),
) -> Record:
    """Run a job, on `rows` if it has no path, and return its summary. `processes` allows local Dask workers."""
    started, root = time.perf_counter(), store_of(job).absolute()
    until = STAGES[-1] if until is None else until
    if until not in STAGES[1:]:
        raise InputError(f'There is no stage "{until}". {choices(until, STAGES[1:])}')
    if refit and until == "tokens":
        raise InputError("--refit fits the vocabulary, and --until tokens stops before it. Drop one of them.")
    folder.check_usable(store_of(job))
    if rows is None:
        found = _inspect(job, root)  # before the store is made: bad input leaves nothing behind
        with folder.locked(store_of(job)):
            sources.remember(found[0], root)
            manifest, runner = _work(job, *found, until, refit, _workers(job, found[0], client, processes), listeners)
    else:
        with folder.locked(store_of(job)), memory.as_file(rows, root) as path:
            found = _inspect(job, root, path)
            manifest, runner = _work(job, *found, until, refit, _workers(job, found[0], client, processes), listeners)
    warn_of_problems(root, manifest)
    return run_summary(store_of(job), manifest, runner.stages.values(), time.perf_counter() - started)


def _inspect(job: Job, root: Path, path: Path | None = None) -> tuple[list[sources.Source], columns.Columns]:
    path = path or job.corpus.path
    assert path is not None, "load_job refuses a job file without a corpus"
    files = sources.find_sources(path, root)
    filled = [file for file in files if file.rows]
    if not filled:
        raise InputError(f"{path} has no rows. Give a corpus with at least one document.")
    if sum(file.rows for file in filled) >= 2**31:
        raise InputError(f"{path} has more than {2**31 - 1:,} rows, the limit. Split it among several stores.")
    found = columns.resolve(filled, {role: getattr(job.corpus, role) for role in columns.ROLES})
    if job.neighbors.queries == "test" and "split" not in found.names:
        raise InputError(f'neighbors.queries = "test" needs a split column, and {path} has none. Set corpus.split.')
    return files, found


def _workers(
    job: Job, files: list[sources.Source], client: Any, processes: bool
) -> AbstractContextManager[workers.Workers]:
    root, scheduler = store_of(job).absolute(), job.cluster.scheduler
    if client is not None:
        return remote.on_cluster(client, root)
    if scheduler:
        return remote.on_scheduler(scheduler if is_address(scheduler) else expanded(scheduler), root)
    groups = [group for file in files for group in file.groups]
    large = sum(rows for rows, _ in groups) > SMALL_ROWS or sum(size for _, size in groups) > SMALL_BYTES
    if processes and (job.cluster.workers or large):
        return workers.in_processes(job.cluster.workers, "lowbow.stages.preload")
    return workers.in_threads(job.cluster.workers)


def _work(
    job: Job,
    files: list[sources.Source],
    found: columns.Columns,
    until: str,
    refit: bool,
    pool: AbstractContextManager[workers.Workers],
    listeners: Sequence[Listener],
) -> tuple[Manifest, Runner]:
    root = store_of(job).absolute()
    earlier = manifests.current(root)
    settings = job.model_dump(exclude={"store": True, "cluster": True, "corpus": {"path"}})
    settings["corpus"].update({role: found.names.get(role, False) for role in columns.ROLES})
    corpus = {
        "path": job.corpus.path and str(job.corpus.path.absolute()),
        "files": [{"name": file.name, "digest": file.digest, "rows": file.rows} for file in files],
        "columns": found.names,
        "large_strings": any(field.type == columns.TEXT for field in files[0].schema),
    }
    manifest = Manifest(earlier[0].number + 1 if earlier else 1, plain(settings), until, corpus)
    with Journal(root) as journal, Runner(pool, [journal, *listeners]) as runner:
        run_stages(Run(root, job, files, found, [] if refit else earlier, runner, manifest))
        manifest.tasks = {stage: list(progress.keys) for stage, progress in runner.stages.items()}
        if not earlier or not manifest.repeats(earlier[0]):
            manifests.commit(root, manifest)
    return manifest, runner
