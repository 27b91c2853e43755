"""Workers and drivers as jobs of a real SLURM. For PBS, LSF and SGE, the scripts alone."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import lowbow
from corpus import altered, command, exports, messages, run, state, wait_until, write
from lowbow import InputError, LowbowError
from lowbow.api.clusters import request_of
from lowbow.engine import batch
from lowbow.engine.journal import Journal
from lowbow.engine.runner import Runner
from lowbow.engine.task import Stage
from lowbow.job.loading import load_job
from services import queue, slurm_says
from tasks import add_up

WORKFLOWS = Path(__file__).parents[2] / "workflows"
STAGE = Stage("test", 1)


def request(kind="slurm", **keys):
    return request_of(load_job("a.parquet", {"cluster": {"kind": kind, **keys}}).cluster)


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("slurm", "#SBATCH -p long|#SBATCH -A lab|#SBATCH --cpus-per-task=4|#SBATCH --mem=8G|#SBATCH -t 36:00:30"),
        ("pbs", "#PBS -q long|#PBS -A lab|#PBS -l select=1:ncpus=4:mem=8192MB|#PBS -l walltime=36:00:30"),
        ("lsf", '#BSUB -q long|#BSUB -P "lab"|#BSUB -n 4|#BSUB -W 36:01'),
        ("sge", "#$ -q long|#$ -P lab|#$ -l h_rt=36:00:30|#$ -pe smp 4"),
    ],
)
def test_a_jobs_script_asks_for_what_was_set_and_keeps_paths_as_text(kind, lines, monkeypatch):
    Path(odd := "a $(touch x) 'b").mkdir()
    monkeypatch.chdir(odd)
    Path("python").write_text('#!/bin/sh\nprintf "%s\\n" "$READY" "$DASK_CONFIG" "$@"\n')
    Path("python").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(Path("python").absolute()))
    keys = {"queue": "long", "account": "lab", "cores": 4, "memory": "8G", "walltime": "1-12:00:30", "interface": "ib0"}
    wanted = request(kind, **keys, setup=["READY=yes; export READY"], directives=["-pe smp 4"])
    script = batch.make_job(wanted, "tls://head:1", "job0", Path("logs")).job_script()
    assert set(lines.split("|")) <= set(script.splitlines())
    said = subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True).stdout.splitlines()
    assert said[:2] == ["yes", str(Path("logs/dask.json").absolute())]
    assert all(x in shlex.join(said) for x in ("--nthreads 1", "--nworkers 4", "--interface ib0", "tls://head:1"))
    assert not Path("x").exists()


def test_settings_that_cannot_work_are_refused():
    for keys, message in (
        ({"cores": 8, "memory": "2GB"}, "for a whole job"),
        ({"workers": 2, "min_workers": 3}, "above workers"),
        ({"kind": "sge", "cores": 2}, "-pe NAME 2"),
        ({"scheduler": "tcp://a:1"}, "one place"),
    ):
        with pytest.raises(InputError, match=message):
            request(**keys)


@pytest.fixture
def on_slurm(slurm, monkeypatch):
    """Runs tasks that last until there is a file `go`."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    with Journal(Path("store").absolute(), "run") as journal:

        def work(wanted, *waves):
            """A wave is a number of tasks, and what to call while they run."""
            listeners = []
            with Runner(batch.on_queue(wanted, journal.driver), listeners) as runner:
                for number, (count, watch) in enumerate(waves):
                    listeners[:] = [lambda _, n=number, watch=watch: watch(runner) and Path(f"go{n}").touch()]
                    runner.run([STAGE.task(journal.root, add_up, [], f"{'./' * x}go{number}") for x in range(count)])

        yield work


def test_the_example_job_goes_on_with_the_workers_that_arrive_and_gives_the_rest_back(slurm, news):
    done = command(
        "run", WORKFLOWS / "slurm.toml", f"--set=corpus.path={news}", "--store=q", "--set=cluster.min_workers=8"
    )
    assert done.returncode == 0, done.stderr
    run(news)
    assert exports("q") == exports("s.lowbow")
    assert len(queue("--states=all")) == 4  # the node holds two
    assert not queue("--states=pending,running")
    assert not list(Path().glob(".lowbow-workers-*"))


def test_an_adaptive_cluster_grows_shrinks_and_replaces_a_cancelled_job(on_slurm, monkeypatch):
    monkeypatch.setattr(batch, "IDLE_SECONDS", 1)
    monkeypatch.setattr(batch, "GONE_SECONDS", 1)
    cancelled, sockets = [], []

    def grown(runner):
        if runner.threads == 2 and not sockets:
            family = [int(x.split()[0]) for x in slurm_says("scontrol", "listpids").splitlines()[1:]]
            for process in filter(psutil.pid_exists, [*family, os.getpid()]):
                sockets.extend(x for x in psutil.Process(process).net_connections() if x.status == psutil.CONN_LISTEN)
        return runner.threads == 2

    def shrunk_and_replaced(runner):
        jobs = queue("--states=pending,running")
        if len(jobs) == 1 and not cancelled:
            cancelled.extend(jobs)
            slurm_says("scancel", *jobs)
        return cancelled and jobs and jobs != cancelled

    on_slurm(request(workers=2, min_workers=0, interface="lo"), (5, grown), (1, shrunk_and_replaced))
    assert len(sockets) >= 5
    assert {x.laddr.ip for x in sockets} == {"127.0.0.1"}


def test_a_job_that_ends_before_its_worker_comes_is_replaced(on_slurm, monkeypatch):
    monkeypatch.setattr(batch, "ASK_SECONDS", 1)
    on_slurm(request(wait="90s", setup="mkdir first && exit 1"), (1, lambda _: True))
    assert Path("first").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"queue": "closed"}, r"SLURM gave no worker for 00:00:03\. Its jobs may still be queued"),
        ({"setup": "echo no such module >&2; exit 1"}, 'ends with "no such module"'),
        ({"queue": "absent"}, "sbatch did not take a worker's job .*invalid partition"),
        ({"interface": "absent0"}, 'cluster.interface cannot be "absent0"'),
    ],
)
def test_a_run_that_gets_no_worker_says_why(on_slurm, keys, message):
    with pytest.raises(LowbowError, match=message):
        on_slurm(request(wait="3s", **keys), (1, lambda _: True))
    assert not queue("--states=pending,running")
    assert not list(Path().glob(".lowbow-workers-*/dask.*"))


def submit(corpus, *options):
    done = command("submit", corpus, "--store=a 100%j.lowbow", "--set=cluster.kind=slurm", "--json", *options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_submitted_driver_waits_in_the_queue_is_cancelled_and_resumes_after_scancel(slurm):
    corpus = write("it's $(news).parquet", messages(120))
    store = submit(corpus, "--set=cluster.queue=closed")["store"]
    assert "is queued" in command("status", store).stdout
    assert command("submit", corpus, "--store", store).returncode == 75
    assert "cancelled" in command("cancel", store).stdout
    assert not queue()

    job = submit(corpus, "--set=cluster.cores=4")["slurm_job"]  # its worker cannot start beside it
    wait_until(lambda: state(store) == "running" and len(queue()) == 2)
    slurm_says("scancel", job)
    wait_until(lambda: not queue(), pause=0.2)
    assert state(store) == "interrupted"

    output = Path(submit(corpus)["output"])
    assert command("logs", store, "--follow").stdout.endswith(" done\n")
    wait_until(lambda: "tasks run" in output.read_text())
    run(corpus)
    assert exports(store) == exports("s.lowbow")


def test_the_batch_script_resumes_after_pre_emption_and_past_its_wall_time(slurm, monkeypatch):
    write("news.parquet", messages(700), row_group_size=50)
    # This `lowbow` stalls before the curves, until there is a file `go`.
    setup = """import os, time; from lowbow.stages import curves
sizes.READ_BYTES, plan = 20_000, curves.plan
def stalled(*inputs):
    open("stalled", "w").close()
    while not os.path.exists("go"): time.sleep(0.05)
    return plan(*inputs)
curves.plan = stalled"""
    Path("lowbow").write_text(f'#!/bin/sh\nexec {shlex.join(altered(setup))} "$@"\n')
    Path("lowbow").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    job = slurm_says("sbatch", "--parsable", "-c2", WORKFLOWS / "resume.sbatch", "news.parquet", "--store=q")
    pre_empt = "sbatch", "--partition=urgent", "-c4", "--mem=1G", "--output=/dev/null", "--wrap=true"
    for cut in pre_empt, ("scancel", "--batch", f"--signal={signal.SIGUSR1.name}", job):
        wait_until(Path("stalled").exists)
        Path("stalled").unlink()
        slurm_says(*cut)
        wait_until(lambda: job in queue("--states=pending"), pause=0.2)
        time.sleep(2)  # it refuses a launch in the second in which it ended the last
        slurm_says("scontrol", "update", f"JobId={job}", "StartTime=now")  # SLURM would wait two minutes
    Path("go").touch()
    wait_until(lambda: not queue(), pause=0.2)
    last = lowbow.open_store("q").status()["run"]
    assert (last["number"], last["state"], last["stages"]["tokens"]["tasks_run"]) == (3, "done", 0)
    run("news.parquet")
    assert exports("q") == exports("s.lowbow")
