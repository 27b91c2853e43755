import errno
import gc
import os
import subprocess
import sys
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client, LocalCluster

import lowbow
from corpus import tables, wait_until
from lowbow import LowbowError
from lowbow.engine import remote, runner, workers
from lowbow.engine.journal import Journal
from lowbow.engine.runner import Runner
from lowbow.engine.task import Stage, Task, Tasks, perform
from lowbow.threads import usable_cores
from services import need
from tasks import add_up, count_threads, die, echo, fail, retire, sign_in

STAGE = Stage("test", 1)


@pytest.fixture
def driver():
    with Journal(Path("store").absolute(), "run") as journal:
        yield journal.driver


@pytest.fixture
def root(driver):
    return driver.root


def test_a_key_covers_stage_version_function_and_inputs(root):
    tasks = [STAGE.task(root, echo, x) for x in (1, 1.0, 1 + 2**-52, "1", [1], 2, {"a": 1}, {"b": 1})]
    tasks += [STAGE.task(root, echo, *x) for x in ((1, 2), (2, 1), (1, 3), ([1, 2],))]
    tasks += [
        Stage("test", 2).task(root, echo, 1),
        Stage("other", 1).task(root, echo, 1),
        STAGE.task(root, fail, 1),
    ]
    assert len({task.part.key for task in tasks}) == len(tasks)
    assert STAGE.task(Path("elsewhere"), echo, 1).part.key == tasks[0].part.key


@pytest.mark.parametrize("own", ["1", "2"])
def test_threads_have_one_blas_thread_each_and_the_caller_gets_its_own_back(own):
    program = """
from threadpoolctl import threadpool_info
from lowbow.engine.workers import in_threads
counts = lambda: sorted({x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"})
with in_threads(None, 2):
    import scipy.linalg
    print(counts(), end=" ")
print(counts())
"""
    if usable_cores() == 1:
        pytest.skip("needs two cores")
    variables = os.environ | {"OPENBLAS_NUM_THREADS": own}
    assert subprocess.check_output([sys.executable, "-c", program], env=variables, text=True) == f"[1] [{own}]\n"


def test_there_are_no_more_threads_than_a_container_has_cores():
    need("unshare", "mount", root=True)
    quota = 'mount -t tmpfs quota /sys/fs/cgroup && echo 100000 100000 > /sys/fs/cgroup/cpu.max && exec "$@"'
    program = "from lowbow.engine.workers import *\nwith in_threads(None, None) as x: print(x.threads(9), x.cores)"
    inside = "unshare", "--mount", "sh", "-c", quota, "-", sys.executable, "-c", program
    assert subprocess.check_output(inside, text=True) == "1 1\n"


def lent(run, root, tasks):
    return {
        part.facts()["threads"] for part in run.run([STAGE.task(root, count_threads, [tasks, x]) for x in range(tasks)])
    }


def test_tasks_share_the_cores_that_would_be_idle(driver, root):
    with Runner(workers.in_threads(driver, 9), []) as run:
        assert [lent(run, root, tasks) for tasks in (1, 3, 4, 5, 20)] == [{runner.MOST_LENT}, {3}, {2}, {1}, {1}]


@pytest.mark.parametrize(("count", "gigabytes", "tasks", "threads"), [(2, 2, 1, 2), (2, 1.9, 1, 1), (None, 3, 5, 3)])
def test_local_workers_share_the_cores_if_they_have_the_memory(
    driver, root, monkeypatch, count, gigabytes, tasks, threads
):
    """In the last case there is memory for one worker, which then has all three cores."""
    monkeypatch.setattr("dask.system.CPU_COUNT", 3)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", int(gigabytes * 2**30))
    with Runner(workers.in_processes(driver, count), []) as run:
        assert lent(run, root, tasks) == {threads}
        assert run.cores == (count or 3)


def test_a_worker_of_a_cluster_keeps_to_its_one_thread(driver, root):
    with (
        LocalCluster(n_workers=4, processes=False, dashboard_address=None) as cluster,
        Client(cluster) as client,
        Runner(remote.on_cluster(client, driver, 60), []) as run,
    ):
        assert lent(run, root, 2) == {1}


def test_tasks_in_flight_are_bounded(driver, root):
    submitted, seen = [], []

    @contextmanager
    def counting():
        with workers.in_threads(driver, 2) as pool:
            yield workers.Workers(lambda tasks: submitted.extend(tasks) or pool.submit(tasks), pool.threads)

    with Runner(counting(), [lambda progress: seen.append(len(submitted) - progress.run)]) as run:
        parts = run.run([STAGE.task(root, echo, number % 40) for number in range(50)])
    assert [part.facts()["number"] for part in parts] == [number % 40 for number in range(50)]
    assert len(submitted) == 40
    assert max(seen) <= 2 * runner.IN_FLIGHT


def test_a_task_waits_for_the_parts_that_it_reads_and_for_no_others(driver, root):
    tasks = Tasks(STAGE, root)
    slow = tasks.add(add_up, [], "quick is done")
    quick = tasks.add(add_up, [tasks.add(echo, 1), tasks.add(echo, 2)], None)
    total = tasks.add(add_up, [slow, quick, quick], None)
    with Runner(workers.in_threads(driver, 3), [lambda _: quick.exists() and Path("quick is done").touch()]) as run:
        run.run(tasks)
    assert total.facts()["number"] == 6


def test_tasks_that_end_while_the_driver_is_busy_are_replaced_together(driver, root):
    counts = []

    def submit(tasks):
        counts.append(len(tasks))
        futures = [Future() for _ in tasks]
        for task, future in zip(tasks, futures, strict=True):
            future.set_result(perform(task, driver))
        return futures

    with Runner(nullcontext(workers.Workers(submit, lambda _: 2)), []) as run:
        run.run([STAGE.task(root, echo, number) for number in range(14)])
    assert counts == [6, 6, 2]


def test_dask_does_not_warn_of_many_large_tasks(driver, root, recwarn):
    tasks = [STAGE.task(root, echo, str(number) * 1_500_000) for number in range(8)]
    with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster, Client(cluster) as client:
        client.gather(workers.submitter(client, driver)(tasks))
    assert all(task.part.exists() for task in tasks)
    assert not [warning for warning in recwarn if "large graph" in str(warning.message)]


@pytest.mark.parametrize("together", [1, 3, 5])
def test_dask_starts_tasks_in_the_order_in_which_they_were_submitted(driver, root, together):
    opened, signed = Path("opened").absolute(), Path("signed").absolute()
    # Of different stages, or the scheduler would hold them back in a queue, which is in order anyway.
    tasks = [Stage(name, 1).task(root, sign_in, name, str(signed)) for name in ("one", "two", "three", "four")]
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None)
    with cluster, Client(cluster) as client:
        submit, tasks = workers.submitter(client, driver), [STAGE.task(root, add_up, [], str(opened)), *tasks]
        futures = [future for first in range(0, 5, together) for future in submit(tasks[first : first + together])]
        wait_until(lambda: len(cluster.workers[0].state.tasks) == len(futures))
        opened.touch()
        client.gather(futures)
    assert signed.read_text() == "one two three four "


def test_a_passing_error_is_retried(driver, root):
    with Runner(workers.in_threads(driver, 1), []) as run:
        assert run.one(STAGE.task(root, fail, 2, errno.EIO)).exists()
    assert len(list(root.glob("parts/test/*"))) == 1


@pytest.mark.parametrize(("code", "attempts"), [(errno.EIO, 3), (errno.ENOSPC, 1)])
def test_a_lasting_error_ends_the_run(driver, root, code, attempts):
    with Runner(workers.in_threads(driver, 1), []) as run, pytest.raises(LowbowError, match=os.strerror(code)):
        run.one(STAGE.task(root, fail, 99, code))
    assert Path("attempts").stat().st_size == attempts


def test_a_worker_checks_its_version_and_its_view_of_the_store(driver, root):
    with pytest.raises(LowbowError, match=r"and the driver 0\.0\.0"):
        perform(STAGE.task(root, echo, 1), replace(driver, version="0.0.0"))
    with Journal(Path("other"), "run"):  # on the worker's host, the driver's path may lead to any of these
        for seen in Path("absent"), Path("other"):
            with pytest.raises(LowbowError, match="cannot see the store"):
                perform(STAGE.task(seen, echo, 1), replace(driver, root=seen))


def test_a_task_that_kills_its_workers_is_named(driver, root):
    with (
        Runner(workers.in_processes(driver, 2), []) as run,
        pytest.raises(LowbowError, match=r"test task \w+ killed each worker"),
    ):
        run.one(STAGE.task(root, die))


def test_a_task_ends_though_dask_never_calls_back(driver, root, monkeypatch):
    """As when the system lets it start no thread. A call may also come late, once the task has been counted."""
    monkeypatch.setattr(runner, "COUNT_SECONDS", 0.01)
    late = []

    def submit(tasks):
        for call in late:
            call()
        [task], future = tasks, Future()
        future.set_result(perform(task, driver))
        future.add_done_callback = lambda callback: late.append(lambda: callback(future))
        return [future]

    tasks = Tasks(STAGE, root)
    total = tasks.add(add_up, [tasks.add(add_up, [tasks.add(echo, 1)], None)], None)
    with Runner(nullcontext(workers.Workers(submit, lambda _: 1)), []) as run:
        run.run(tasks)
    assert (total.facts()["number"], run.stages["test"].run) == (1, 3)


def test_the_driver_does_not_wait_for_ever_once_its_workers_have_gone(driver, root, monkeypatch):
    monkeypatch.setattr(workers, "RESTART_SECONDS", 1)
    with Runner(workers.in_processes(driver, 1), []) as run, pytest.raises(LowbowError, match="Every worker has gone"):
        run.one(STAGE.task(root, retire))


def test_a_finished_task_stays_finished_when_its_worker_leaves(driver, root):
    with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster, Client(cluster) as client:
        task = STAGE.task(root, echo, 1)
        [future] = workers.submitter(client, driver)([task])
        wait_until(future.done)
        cluster.sync(cluster.workers[0].close)
        wait_until(lambda: future.status == "lost")
        assert runner._succeeded(future, task, 1)


@pytest.mark.parametrize("key", [*workers.SETTINGS, *workers.NO_PAGES])
def test_dask_knows_each_setting(key):
    """It would take a misspelt or renamed one without a word."""
    known = dask.config.merge(*dask.config.defaults)
    assert dask.config.get(key, "unknown", config=known) != "unknown"


def test_the_scheduler_keeps_no_finished_task(driver, root):
    def held():
        gc.collect()
        return sum(type(x) is Task and x.part.root == root for x in gc.get_objects())

    with Runner(workers.in_processes(driver, 1), []) as run:
        run.run([STAGE.task(root, echo, number) for number in range(40)])
        wait_until(lambda: held() < 10)  # the last messages are still in variables


def test_local_workers_listen_only_on_loopback(driver, root):
    with Runner(workers.in_processes(driver, 2), []) as run:
        run.one(STAGE.task(root, echo, 1))
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [x for process in family for x in process.net_connections() if x.status == psutil.CONN_LISTEN]
    assert len(sockets) >= 3
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}


def test_a_callers_client_gives_the_same_result_and_stays_open(news, cut_small):
    cut_small()
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        client.run(os.chdir, "/")
        remote = lowbow.run(news, "remote", client=client, settings={"distance.matrix": True})
        again = lowbow.run(news, "again", client=client)  # the same keys, in another store
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count > 0).values())
        matrix = remote.distances().compute()
    threads = lowbow.run(news)
    assert tables(remote) == tables(again) == tables(threads)
    assert (matrix == threads.distances().compute()).all()
