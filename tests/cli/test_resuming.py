import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import lowbow
from corpus import messages, tables, write

# The command line, with parts small enough that a kill lands between the tasks of a stage.
SMALL_PARTS = """
from lowbow.cli import main
from lowbow.stages import sizes
sizes.READ_BYTES, sizes.BLOCK_VALUES = 20_000, 15_000
main()
"""


def start(store, *options):
    arguments = [
        sys.executable,
        "-c",
        SMALL_PARTS,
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
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )


def finish(store):
    return json.loads(start(store).communicate(timeout=300)[0])


def wait_for_receipts(process, stage):
    deadline = time.monotonic() + 300
    while len(list(Path("s.lowbow/receipts", stage).glob("[0-9a-f]*.json"))) < 2:
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.002)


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
