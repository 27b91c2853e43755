"""Run a job from its corpus to a committed result."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa

from lowbow.api.clusters import choose_workers
from lowbow.api.driving import drive
from lowbow.api.store import Store
from lowbow.api.summary import run_summary, warn_of_problems
from lowbow.engine.journal import Journal
from lowbow.engine.progress import Listener
from lowbow.engine.runner import Runner
from lowbow.errors import InputError, choices
from lowbow.interrupts import unmasked
from lowbow.job.loading import load_job
from lowbow.job.schema import Job
from lowbow.stages.forecast import forecast
from lowbow.stages.learning import files_of, learns_from_labels
from lowbow.stages.run import Corpus
from lowbow.storage import columns, folder, manifests, memory, repair, sources
from lowbow.storage.files import Location
from lowbow.storage.manifests import STAGES
from lowbow.storage.records import Record


def run(
    corpus: Any,
    store: str | os.PathLike[str] | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    until: str | None = None,
    tune: bool = False,
    refit: bool = False,
    client: Any = None,
) -> Store:
    """Do whatever the store lacks of a job, and return the store.

    `corpus` is a file, folder, glob or s3:// URL, a job file (.toml), or an Arrow table or data frame.
    `settings` are job-file keys, as in {"curves.sigma": 0.1}. `until` names the last stage to run, `tune` chooses
    settings on the training rows, and `refit` fits the vocabulary again on a corpus that has changed. The work is done
    in threads, on the Dask `client`, or where the `cluster` settings say.
    """
    settings = {**(settings or {}), **({} if store is None else {"store": os.fspath(store)})}
    settings |= {"evaluate.tune": True} if tune else {}
    if isinstance(corpus, str | os.PathLike):
        job = load_job(os.fspath(corpus), settings)
        execute(job, until=until, refit=refit, client=client)
    else:
        job = load_job(None, settings)
        named = [getattr(job.corpus, role) or role for role in columns.ROLES[1:]]
        execute(job, rows=memory.as_tables(corpus, job.corpus.text, named), until=until, refit=refit, client=client)
    return Store(str(store_of(job)))


def store_of(job: Job) -> Location:
    assert job.store is not None, "load_job gives every job a store"
    return job.store


def execute(
    job: Job,
    *,
    rows: Iterator[pa.Table] | None = None,
    until: str | None = None,
    refit: bool = False,
    client: Any = None,
    processes: bool = False,
    listeners: Sequence[Listener] = (),
    submission: int | None = None,
) -> Record:
    """Run a job, on `rows` if it has no path, and return its summary. `processes` allows local Dask workers."""
    started, root, until = time.perf_counter(), store_of(job).absolute(), last_stage(until, refit)
    # Bad input leaves no store behind, unless its check was long. Where there is one, its log should tell.
    found = None if folder.check_usable(store_of(job)) or rows is not None else inspect(job)
    with Journal(root, "run", submission) as journal, unmasked(), ExitStack() as stack:
        if found:
            sources.note_sources(found.sources, root)
        else:
            found = inspect(job, None if rows is None else stack.enter_context(memory.as_file(rows, root)))
        pool = choose_workers(job, found.sources, journal.driver, client, processes)
        with Runner(pool, [journal, *listeners]) as runner:
            manifest = drive(job, found, until, refit, runner, journal)
        warn_of_problems(root, manifest)
    return run_summary(store_of(job), manifest, runner.stages.values(), time.perf_counter() - started)


def last_stage(until: str | None, refit: bool) -> str:
    until = STAGES[-1] if until is None else until
    if until not in STAGES[1:]:
        raise InputError(f'There is no stage "{until}". {choices(until, STAGES[1:])}')
    if refit and until == "tokens":
        raise InputError("--refit fits the vocabulary, and --until tokens stops before it. Drop one of them.")
    return until


def inspect(job: Job, path: Location | None = None, remember: bool = True) -> Corpus:
    """Check the corpus's files and columns, before any work."""
    path = path or job.corpus.path
    assert path is not None, "load_job refuses a job file without a corpus"
    files = sources.find_sources(path, store_of(job).absolute(), remember, job.corpus.decoding())
    filled = [file for file in files if file.rows]
    if sum(file.rows for file in filled) >= 2**31:
        raise InputError(f"{path} has more than {2**31 - 1:,} rows, the limit. Split it among several stores.")
    found = columns.resolve(filled, {role: getattr(job.corpus, role) for role in columns.ROLES})
    if job.neighbors.queries == "test" and "split" not in found.names:
        raise InputError(f'neighbors.queries = "test" needs a split column, and {path} has none. Set corpus.split.')
    if "label" not in found.names and (job.sweep or learns_from_labels(job)):
        raise InputError(f"Sweeps, --tune and label_power need labels, and {path} has none. Set corpus.label.")
    return Corpus(files, found, files_of(job))


def dry_run(job: Job, until: str | None, refit: bool) -> Record:
    """What `execute` would cost. Nothing is written, and no worker is started."""
    root, until = store_of(job).absolute(), last_stage(until, refit)
    earlier = manifests.current(root) if folder.check_usable(store_of(job)) and not refit else []
    cost = forecast(root, job, inspect(job, remember=False), until, earlier)
    return {
        "store": str(store_of(job)),
        **cost,
        "damaged": len(repair.marked(root)),
        "free_bytes": folder.free_bytes(root),
    }
