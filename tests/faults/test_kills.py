"""Processes that die, stall or lose their network in mid-run."""

import json
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import lowbow
from corpus import exports, run, state, wait_until
from services import end

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def wait_for_tasks(night, driver, count):
    goal = night.receipts() + count
    wait_until(lambda: night.receipts() >= goal or driver.poll() is not None, pause=0.002)


def test_sigkill_at_a_random_moment(night, seed, launch, dask_command, record_property):
    rng, victim = random.Random(seed), ["driver", "worker", "scheduler"][seed % 3]
    night, options, victims = night(1 + seed // 3 % 2), [], []
    if victim != "driver":
        scheduler, workers = dask_command("scheduler"), [dask_command("worker") for _ in range(2)]
        options, victims = ["--scheduler", "scheduler.json"], [scheduler] if victim == "scheduler" else workers
    driver = launch(*night.command(*options, setup="remote.CONNECT_SECONDS = 3"), **PIPES)
    wait_until(lambda: state() == "running" or driver.poll() is not None, pause=0.002)
    wait_for_tasks(night, driver, rng.randint(victim == "scheduler", night.tasks))
    time.sleep(rng.random() / 50)
    assert night.check_reader() != "error" or not night.old
    rng.choice(victims or [driver]).kill()

    log = driver.communicate(timeout=120)[1]
    assert driver.returncode in {"driver": (0, -9), "worker": (0,), "scheduler": (0, 1)}[victim], log
    assert "Traceback" not in log
    assert driver.returncode != 1 or "scheduler" in log.splitlines()[-1]
    seen = night.check_reader()
    assert seen != "error" or not night.old
    record_property("fault", f"{victim}: exit {driver.returncode}, reader saw {seen}")
    if state() == "done":
        assert exports("s.lowbow") == night.new
    else:
        night.check_resumes()


def test_a_scheduler_that_stalls_is_given_up(night, launch, dask_command):
    night, scheduler = night(2), dask_command("scheduler")
    worker = dask_command("worker")
    setup = "from lowbow.engine import workers; workers.ANSWER_SECONDS = remote.CONNECT_SECONDS = 4"
    driver = launch(*night.command("--scheduler", "scheduler.json", setup=setup), **PIPES)
    wait_for_tasks(night, driver, 2)
    scheduler.send_signal(signal.SIGSTOP)
    log = driver.communicate(timeout=100)[1]
    assert (driver.returncode, "does not answer" in log, "Traceback" in log) == (1, True, False)
    end(worker)
    night.check_resumes()


def test_a_local_worker_that_is_killed_is_replaced(night, launch):
    night = night(2)
    driver = launch(*night.command("--workers", "2"), **PIPES)
    wait_for_tasks(night, driver, 5)
    [server] = [child for child in psutil.Process(driver.pid).children() if child.children()]
    server.children()[0].kill()
    assert "Traceback" not in driver.communicate(timeout=120)[1]
    assert exports("s.lowbow") == night.new


def test_of_drivers_that_start_together_one_works(night, launch):
    night = night(1)
    # They meet just before the lock, and the winner waits for the others to leave.
    setup = """import os, time; from lowbow.api import running
def meet(name, count):
    while len([x for x in os.listdir() if x.startswith(name)]) < count: time.sleep(0.001)
enter, drive = journal.Journal.__enter__, running.drive
journal.Journal.__enter__ = lambda self: (open(f"here{os.getpid()}", "w"), meet("here", 3), enter(self))[2]
running.drive = lambda *inputs: (meet("go", 1), drive(*inputs))[1]"""
    drivers = [launch(*night.command(setup=setup)) for _ in range(3)]
    wait_until(lambda: sum(driver.poll() is not None for driver in drivers) >= 2)
    Path("go").touch()
    assert sorted(driver.wait(120) for driver in drivers) == [0, 75, 75]
    assert exports("s.lowbow") == night.new


@pytest.mark.parametrize("moment", ["among its tasks", "as it commits"])
def test_a_driver_that_wakes_after_its_lock_lapsed_overwrites_nothing(night, launch, moment):
    night, setup = night(2), "runs.LEASE_SECONDS, journal.BEAT_SECONDS = 3, 0.2"
    if moment == "as it commits":
        setup += "\nimport os; from lowbow.storage import manifests as m; commit = m.commit"
        setup += f"\nm.commit = lambda *x: (os.kill(os.getpid(), {signal.SIGSTOP.value}), commit(*x))"
    driver = launch(*night.command("--set", "neighbors.k=3", setup=setup), **PIPES)
    if moment == "among its tasks":
        wait_for_tasks(night, driver, 3)
        driver.send_signal(signal.SIGSTOP)
    wait_until(lambda: psutil.Process(driver.pid).status() == psutil.STATUS_STOPPED)
    with pytest.raises(lowbow.StoreBusyError, match="lock lapses in"):
        run("data")
    wait_until(lambda: state() == "stopped")
    night.check_resumes()
    driver.send_signal(signal.SIGCONT)
    log = driver.communicate(timeout=120)[1]
    assert (driver.returncode, "Traceback" in log, state()) == (75, False, "done")
    assert exports("s.lowbow") == night.new


def test_a_driver_that_died_on_another_host_holds_the_store_for_one_lease(night, launch):
    night, setup = night(2), "runs.LEASE_SECONDS, journal.BEAT_SECONDS = 3, 0.2"
    setup += "\nruns.process = lambda pid: {'host': 'node7', 'ids': 'other', 'pid': pid}"
    driver = launch(*night.command(setup=setup))
    wait_for_tasks(night, driver, 3)
    end(driver)
    with pytest.raises(lowbow.StoreBusyError, match="on node7"):
        run("data")
    wait_until(lambda: state() == "stopped")
    assert night.check_resumes()["tasks_run"] <= night.tasks - 3


def test_a_worker_that_is_cut_off_is_done_without(night, new_host, dask_command, launch, monkeypatch):
    night, head, node = night(2), new_host(), new_host()
    for host, *steps in (
        (head, f"link add near type veth peer name far netns {node[-1]}", "addr add 10.9.0.1/24 dev near"),
        (node, "addr add 10.9.0.2/24 dev far", "link set far up"),
        (head, "link set near up"),
    ):
        for step in steps:
            subprocess.run([*host, "ip", *step.split()], check=True)
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL", "5s")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "3s")
    dask_command("scheduler", "--host", "10.9.0.1", on=head)
    far = dask_command("worker", "--host", "10.9.0.2", on=node)
    driver = launch(*head, *night.command("--scheduler", "scheduler.json"), **PIPES)
    wait_for_tasks(night, driver, 4)
    subprocess.run([*node, "ip", "link", "set", "far", "down"], check=True)
    assert night.check_reader() == "old"
    dask_command("worker", "--host", "10.9.0.1", on=head)
    out, log = driver.communicate(timeout=200)
    assert (json.loads(out)["tasks_run"], "Traceback" in log) == (night.tasks, False)
    with suppress(subprocess.TimeoutExpired):  # back on the network, it finds that its work is done
        subprocess.run([*node, "ip", "link", "set", "far", "up"], check=True)
        far.wait(1)
    assert exports("s.lowbow") == night.new
