"""`submit`, `status`, `logs` and `cancel`, each from a shell of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from corpus import altered, command, exports, run, state, wait_until, write


@pytest.fixture
def submit():
    drivers = []

    def submit(*arguments, **options):
        done = command("submit", "--store=s.lowbow", "--json", *arguments, **options)
        assert done.returncode == 0, done.stderr
        drivers.append(psutil.Process(json.loads(done.stdout)["pid"]))

    yield submit
    for driver in filter(psutil.Process.is_running, drivers):
        driver.kill()


def test_a_submitted_run_does_not_take_its_new_store_for_documents(submit):
    for number in range(3):
        Path(f"{number}.txt").write_text(f"a cat {number}")
    submit("--until", "tokens", ".")
    assert command("logs", "s.lowbow", "--follow").stdout.endswith(" done\n")
    assert "Left out" not in command("logs", "s.lowbow").stdout


def test_a_submitted_run_is_followed_cancelled_and_resumed(news, submit, dask_command):
    dask_command("scheduler")
    Path(news).rename(news := "-a $(b).parquet")
    arguments = "--scheduler", "scheduler.json", "--set", "neighbors.k=3", "--", news
    submit(*arguments)
    wait_until(lambda: "Waiting for workers" in command("logs", "s.lowbow").stdout)
    assert "Run 2 is running" in command("status", "s.lowbow").stdout
    assert command("submit", "--store=s.lowbow", *arguments).returncode == 75
    assert command("cancel", "s.lowbow").stdout == "s.lowbow: cancelled. Finished tasks are kept\n"
    assert "no run to cancel" in command("cancel", "s.lowbow").stdout

    dask_command("worker")
    submit(*arguments)
    log = command("logs", "s.lowbow", "--follow").stdout
    assert ("neighbors: 3/3 tasks" in log, log.endswith(" done\n")) == (True, True)
    assert command("logs", "s.lowbow", "--run", "2").stdout.endswith(" cancelled\n")
    timings = json.loads(command("status", "s.lowbow", "--json").stdout)["run"]["stages"]
    assert all(x["tasks_run"] == x["tasks"] and x["seconds"] > 0 for x in timings.values())
    assert timings.keys() == run(f"./{news}", "here", neighbors__k=3)["stages"].keys()
    assert exports("s.lowbow") == exports("here")


def test_bad_input_is_refused_before_anything_is_detached():
    done = command("submit", write("a.parquet", {"body": ["a"]}))
    assert (done.returncode, 'no column "text"' in done.stderr, os.listdir()) == (2, True, ["a.parquet"])  # noqa: PTH208


def test_a_failure_in_the_night_is_in_the_log_as_text(submit):
    submit(write("a.parquet", {"id": ["\x1b[2J\n"] * 2, "text": ["a", "b"]}))
    log = command("logs", "s.lowbow", "--follow").stdout
    assert (state(), "\x1b" in log, r'failed: The id "\x1b[2J " is in' in log) == ("failed", False, True)


def test_a_driver_that_never_began_is_reported_with_its_output(news):
    setup = f"from lowbow.engine import detached; detached.PROGRAM = [{sys.executable!r}, '-m', 'absent']"
    subprocess.run([*altered(setup), "submit", news, "--store=s.lowbow"], check=True)
    wait_until(lambda: state() == "failed")
    assert "No module named absent" in command("logs", "s.lowbow").stdout
    assert run(news)["documents"] == 120
