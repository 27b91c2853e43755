import json
import os
import signal
import subprocess
import sys
import time
from itertools import cycle
from pathlib import Path

import psutil
import pytest

import lowbow
from corpus import messages, tables, wait_until, write

# The command line, with parts small enough that a kill lands between the tasks of a stage.
SMALL_PARTS = """
from lowbow.cli import main
from lowbow.stages import sizes
sizes.READ_BYTES, sizes.BLOCK_VALUES = 20_000, 15_000
main()
"""

# A search that never ends, and says when it has begun.
STUCK = """
import pathlib, threading
from lowbow import interrupts
from lowbow.stages import exact
def search_blocks(*_):
    pathlib.Path("stuck").touch()
    threading.Event().wait()
exact.search_blocks, interrupts.GRACE_SECONDS = search_blocks, 0.3
"""

# Ctrl-C comes in the middle of a method, which says if it got to its end.
DURING = """
import pathlib, signal, distributed
from lowbow import interrupts
method, interrupts.GRACE_SECONDS = distributed.{0}, 300
def interrupted(*arguments, **options):
    signal.raise_signal(signal.SIGINT)
    method(*arguments, **options)
    pathlib.Path("ended").touch()
distributed.{0} = interrupted
"""

# Ctrl-C comes just as a future's lock has been taken, which the thread that runs its task needs too.
LOCKED = """
import concurrent.futures, signal, threading
from lowbow.engine import workers
taken, perform, method = threading.Event(), workers.perform, concurrent.futures.Future.add_done_callback
workers.perform = lambda *arguments: (taken.wait(), perform(*arguments))
def interrupted(future, callback):
    future._condition.acquire()
    taken.set()
    signal.raise_signal(signal.SIGINT)
    future._condition.release()
    method(future, callback)
concurrent.futures.Future.add_done_callback = interrupted
"""

# Ctrl-C comes where Python drops an exception, or where a library puts another in its place.
HIDDEN = """
import signal, weakref
from lowbow.stages import curves
def dropped():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
def replaced():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ValueError from None
plan = curves.plan
def interrupted(*arguments):
    {0}()
    return plan(*arguments)
curves.plan = interrupted
"""


def start(store, *options, prelude="", ctrl_c=signal.SIG_DFL):
    arguments = [
        sys.executable,
        "-c",
        prelude + SMALL_PARTS,
        "run",
        "news.parquet",
        "--store",
        store,
        "--json",
        *options,
    ]
    return subprocess.Popen(
        arguments,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, ctrl_c),  # a shell's background job ignores it
    )


def finish(store):
    return json.loads(start(store).communicate(timeout=300)[0])


def wait_while_running(process, condition):
    wait_until(lambda: condition() or process.poll() is not None, seconds=300, pause=0.002)
    assert condition()


def wait_for_receipts(process, stage):
    wait_while_running(process, lambda: len(list(Path("s.lowbow/receipts", stage).glob("[0-9a-f]*.json"))) >= 2)


@pytest.fixture(scope="module")
def clean():
    return {}


@pytest.fixture(autouse=True)
def _corpus(clean, _in_scratch_folder):
    write("news.parquet", messages(700), row_group_size=50)
    if not clean:
        clean.update(summary=finish("clean"), tables=tables(lowbow.open_store("clean")))


def assert_resumes(clean, state="stopped"):
    assert lowbow.open_store("s.lowbow").status()["run"]["state"] == state
    summary, expected = finish("s.lowbow"), clean["summary"]
    assert summary["tasks_run"] > 0
    assert summary["tasks_reused"] > 0
    assert summary["tasks_run"] + summary["tasks_reused"] == expected["tasks_run"]
    assert all(summary[name] == expected[name] for name in ("documents", "skipped", "words", "evaluation"))
    assert tables(lowbow.open_store("s.lowbow")) == clean["tables"]
    assert lowbow.open_store("s.lowbow").status()["run"]["state"] == "done"


@pytest.mark.parametrize("stage", ["corpus", "tokens", "vocabulary", "curves", "neighbors", "evaluate"])
def test_a_killed_run_resumes_to_a_clean_runs_totals(clean, stage):
    process = start("s.lowbow")
    wait_for_receipts(process, stage)
    process.kill()
    process.communicate()
    assert_resumes(clean)


def test_workers_do_not_outlive_a_killed_driver(clean):
    process = start("s.lowbow", "--workers", "2")
    wait_for_receipts(process, "curves")
    assert lowbow.open_store("s.lowbow").status()["run"]["state"] == "running"
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate(timeout=60)  # the pipes close when the last worker has gone
    assert len(children) >= 2
    assert_resumes(clean)


@pytest.mark.parametrize("options", [[], ["--workers", "2"]])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_says_so_and_resumes(clean, number, options):
    process = start("s.lowbow", *options)
    wait_for_receipts(process, "curves")
    os.killpg(process.pid, number)  # as a terminal or a batch system does
    _, log = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "Traceback" not in log
    assert "Interrupted" in log
    assert_resumes(clean, "interrupted")


@pytest.mark.parametrize("options", [[], ["--workers", "2"]])
def test_repeated_interrupts_do_not_cut_the_tidying_short(clean, options):
    patient = "from lowbow import interrupts; interrupts.GRACE_SECONDS = 300"
    process, numbers = start("s.lowbow", *options, prelude=patient), cycle([signal.SIGINT, signal.SIGTERM])
    wait_for_receipts(process, "curves")
    while process.poll() is None:
        process.send_signal(next(numbers))
        time.sleep(0.002)
    _, log = process.communicate(timeout=120)
    assert "Traceback" not in log
    assert log.splitlines()[-1].startswith("Interrupted")
    assert_resumes(clean, "interrupted")


def test_an_interrupt_leaves_no_lock_taken_that_a_task_would_wait_for():
    process = start("s.lowbow", prelude=LOCKED)
    try:
        assert process.communicate(timeout=60)[1].splitlines()[-1].startswith("Interrupted")
    finally:
        process.kill()


def test_a_later_ctrl_c_ends_a_run_whose_task_goes_on(clean):
    process = start("s.lowbow", prelude=STUCK)
    wait_while_running(process, Path("stuck").exists)
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        time.sleep(0.05)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == -signal.SIGINT
    assert_resumes(clean)


def test_a_background_job_stays_deaf_to_ctrl_c():
    process = start("s.lowbow", ctrl_c=signal.SIG_IGN)
    wait_for_receipts(process, "curves")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=300)
    assert process.returncode == 0


@pytest.mark.parametrize("method", ["LocalCluster.__init__", "Client.__init__", "Client.__exit__"])
def test_an_interrupt_waits_while_dask_starts_or_stops(method):
    process = start("s.lowbow", "--workers", "2", prelude=DURING.format(method))
    _, log = process.communicate(timeout=300)
    assert process.returncode == 130
    assert log.splitlines()[-1].startswith("Interrupted")
    assert Path("ended").exists()


@pytest.mark.parametrize("fate", ["dropped", "replaced"])
def test_an_interrupt_is_not_lost_with_its_exception(clean, fate):
    process = start("s.lowbow", prelude=HIDDEN.format(fate))
    assert "Traceback" not in process.communicate(timeout=300)[1]
    assert process.returncode == 130
    assert_resumes(clean, "interrupted")


def test_sigterm_ends_a_run_whose_dask_never_starts():
    hang = """
import signal, time, distributed
from lowbow import interrupts
def never(*_, **__):
    signal.raise_signal(signal.SIGTERM)
    while True:
        time.sleep(0.01)
distributed.LocalCluster, interrupts.GRACE_SECONDS = never, 0.3
"""
    process = start("s.lowbow", "--workers", "2", prelude=hang)
    assert process.communicate(timeout=120)[1].splitlines()[-1].startswith("Interrupted")
