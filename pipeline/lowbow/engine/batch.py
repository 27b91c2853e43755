"""Workers as jobs of a batch system, which dask-jobqueue writes and submits.

Its cluster classes are not used. They fail as a whole if the queue refuses one job, never replace an ended job of
several workers, and adapt to the scheduler's backlog, which the runner keeps short.
"""

import json
import logging
import math
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

from lowbow.engine import descriptors, slurm
from lowbow.engine.forking import ENVIRONMENT
from lowbow.engine.task import Driver
from lowbow.engine.workers import SETTINGS, Workers, hear_workers, submitter
from lowbow.errors import InputError, LowbowError, choices
from lowbow.interrupts import ShieldedStack, postponed

log = logging.getLogger(__name__)

GONE_SECONDS = 20
"""A job whose workers have left for so long is over. Dask restarts a worker sooner."""

ASK_SECONDS = 60
"""Between two looks at SLURM's queue, for jobs that ended before their workers came."""

IDLE_SECONDS = 60
"""An adaptive cluster gives back the jobs that it has not needed for so long."""

REFUSED_SECONDS = 60
"""Until the next try, after the queue has refused a job."""


@dataclass(frozen=True)
class Request:
    kind: str
    workers: int
    min_workers: int
    cores: int  # of one job, which has a worker for each
    memory: int  # bytes, of one job
    walltime: int  # seconds
    wait: int
    queue: str | None
    account: str | None
    interface: str | None
    setup: tuple[str, ...]
    directives: tuple[str, ...]


def clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def make_job(request: Request, scheduler: str, name: str, scratch: Path) -> Any:
    """`scratch` is relative, and plainly named: batch systems differ in how a directive may quote a path."""
    kind, seconds = request.kind, request.walltime
    options: dict[str, Any] = {"account" if kind in ("slurm", "pbs") else "project": request.account}
    options["walltime"] = clock(seconds + 59)[:-3] if kind == "lsf" else clock(seconds)  # LSF has no seconds
    where = ["--interface", request.interface] if request.interface else ["--host", "127.0.0.1"]
    lifetime = round(max(0.9 * seconds, seconds - 120))  # a worker that leaves in time is not held against its task
    variables = {**ENVIRONMENT, "DASK_CONFIG": str(scratch.absolute() / "dask.json")}
    return getattr(import_module(f"dask_jobqueue.{kind}"), f"{kind.upper()}Job")(
        scheduler,
        name=name,
        job_name="lowbow-worker",
        queue=request.queue,
        cores=request.cores,
        processes=request.cores,
        memory=request.memory,
        python=f"{shlex.quote(sys.executable)} -P",
        protocol=scheduler.partition("://")[0],
        worker_extra_args=[
            *where,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
            "--lifetime",
            f"{lifetime}s",
        ],
        job_script_prologue=[*request.setup, *(f"export {key}={shlex.quote(x)}" for key, x in variables.items())],
        job_extra_directives=list(request.directives),
        log_directory=str(scratch),
        **options,
    )


class _Fleet:
    """Keeps as many jobs queued or running as the work can use."""

    def __init__(self, request: Request, client: Any, scratch: Path) -> None:
        self._request, self._client, self._scratch = request, client, scratch
        self._jobs: dict[str, Any] = {}
        self._seen: dict[str, float] = {}  # when a job last had a worker
        self._numbers, self._needed, self._refused = count(), time.monotonic(), -math.inf
        self._accepted, self._asked = False, time.monotonic()

    def threads(self, tasks: int) -> int:
        request, now = self._request, time.monotonic()
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        job_of = {address: str(worker["name"]).partition("-")[0] for address, worker in workers.items()}
        self._seen |= {name: now for name in job_of.values() if name in self._jobs}
        self._end([name for name, seen in self._seen.items() if now - seen > GONE_SECONDS])
        unseen = {job.job_id: name for name, job in self._jobs.items() if name not in self._seen}
        if unseen and request.kind == "slurm" and now - self._asked > ASK_SECONDS:
            self._asked, waiting = now, slurm.alive(list(unseen))
            self._end([name for job, name in unseen.items() if waiting is not None and job not in waiting])

        wanted = math.ceil(min(request.workers, max(request.min_workers, tasks)) / request.cores)
        if wanted >= len(self._jobs):
            self._needed = now
        elif now - self._needed > IDLE_SECONDS:
            busy = {job_of.get(address) for address, keys in self._client.processing().items() if keys}
            spare = sorted(self._jobs.keys() - busy, key=self._seen.__contains__)  # those still queued go first
            self._end(spare[: len(self._jobs) - wanted])
        # Submitting a great many takes minutes, in which the first should already get work.
        while len(self._jobs) < wanted and now - self._refused > REFUSED_SECONDS and time.monotonic() - now < 2:
            with postponed():  # or a job might be queued that nobody knows of
                self._submit()
        return len(workers)

    def _submit(self) -> None:
        name = f"job{next(self._numbers)}"
        job = make_job(self._request, self._client.scheduler.address, name, self._scratch)
        try:
            self._client.sync(job.start)
        except (RuntimeError, ValueError, OSError) as error:
            cause = " ".join(str(error).rpartition("stderr:")[2].split()) or "no reason given"
            problem = f"{job.submit_command} did not take a worker's job ({cause})."
            if not self._accepted:
                raise LowbowError(f"{problem} Check [cluster], and run this on a host that can submit.") from error
            log.warning("%s The run goes on with the workers that it has.", problem)
            self._refused = time.monotonic()
        else:
            self._jobs[name], self._accepted = job, True

    def _end(self, names: list[str]) -> None:
        for name in names:
            self._seen.pop(name, None)
            self._client.sync(self._jobs.pop(name).close)

    def close(self) -> None:
        self._end(list(self._jobs))

    def absence(self) -> str:
        request = self._request
        start = f"{request.kind.upper()} gave no worker for {clock(request.wait)}."
        errors = [x for x in self._scratch.iterdir() if not x.name.startswith("dask.") and x.stat().st_size]
        if not errors:
            return f"{start} Its jobs may still be queued: raise cluster.wait, or ask for less."
        last = max(errors, key=lambda x: x.stat().st_mtime)
        said = " ".join(last.read_text(errors="replace").split())[-300:]
        fix = "cluster.setup" if request.interface else "cluster.setup, and set cluster.interface for other hosts"
        return f'{start} {last.absolute()} ends with "{said}". Check {fix}.'


@contextmanager
def on_queue(request: Request, driver: Driver) -> Iterator[Workers]:
    """The scheduler runs in this process. Off loopback it speaks TLS, with a key that is made for the run."""
    import dask
    import psutil
    from distributed import Client, LocalCluster, Security

    if request.interface and request.interface not in (interfaces := psutil.net_if_addrs()):
        raise InputError(
            f'cluster.interface cannot be "{request.interface}" here. {choices(request.interface, interfaces)}'
        )
    descriptors.make_room(math.ceil(request.workers / request.cores) * request.cores, descriptors.QUEUED)
    if not request.interface:
        log.warning("The scheduler listens on loopback. For workers on other hosts, set cluster.interface.")
    security = Security.temporary() if request.interface else None
    where = {"interface": request.interface, "security": security} if security else {"host": "127.0.0.1"}
    with ShieldedStack() as stack:
        scratch = stack.enter_context(_scratch(security))
        stack.enter_context(dask.config.set(SETTINGS))
        with postponed():
            cluster = LocalCluster(
                n_workers=0,
                protocol="tls://" if security else "tcp://",
                silence_logs=logging.CRITICAL,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                **where,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        hear_workers(client)
        fleet = _Fleet(request, client, scratch)
        stack.callback(fleet.close)
        size = f"{'up to ' if request.min_workers < request.workers else ''}{request.workers}"
        log.info("Asking %s for workers: %s. The first may take %s.", request.kind.upper(), size, clock(request.wait))
        yield Workers(submitter(client, driver), fleet.threads, request.wait, fleet.absence)


@contextmanager
def _scratch(security: Any) -> Iterator[Path]:
    """In the working folder, which the jobs share: their settings and their logs. The logs outlast a failure."""
    import dask

    try:
        scratch = Path(Path(tempfile.mkdtemp(prefix=".lowbow-workers-", dir=".")).name)
    except OSError as error:
        raise InputError(
            f"Cannot write to {Path.cwd()}: {error.strerror}. Start in a folder for the jobs' logs."
        ) from None
    settings, nested = dict(SETTINGS), dict[str, Any]()
    if security:
        pems = security.get_tls_config_for_role("worker")
        for name, key in ("ca_file", "ca-file"), ("cert", "worker.cert"), ("key", "worker.key"):
            (file := scratch.absolute() / f"dask.{name}").write_text(pems[name])
            settings[f"distributed.comm.tls.{key}"] = str(file)
    dask.config.set(settings, config=nested)
    (scratch / "dask.json").write_text(json.dumps(nested))
    try:
        yield scratch
    except KeyboardInterrupt:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    except Exception:
        for file in scratch.glob("dask.*"):
            file.unlink()
        with suppress(OSError):
            scratch.rmdir()
        if scratch.exists():
            log.info("The workers' logs are in %s.", scratch.absolute())
        raise
    shutil.rmtree(scratch, ignore_errors=True)
