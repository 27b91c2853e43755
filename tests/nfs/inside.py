"""The tests that test_nfs.py runs in its guest. The working folder is on one client, and `there` is it on the other."""

import json
import os
import shutil
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import LocalCluster

from corpus import exports, messages, run, texts, write
from lowbow.api.collecting import collect
from lowbow.api.verifying import verify
from lowbow.engine.journal import CancelledError, Journal
from lowbow.errors import InputError, LowbowError, StoreBusyError
from lowbow.storage import files, manifests, parquet, records, runs
from services import LOOPBACK, _launcher

STORE = Path("s.lowbow")


def tick():
    """Version 3 knows a change by its time, so two need a tick of the server's clock between them."""
    time.sleep(0.02)


@pytest.fixture(params=["3", "4"])
def there(request, tmp_path, _in_scratch_folder):
    here = Path("/mnt/here", request.param, tmp_path.name)
    here.mkdir()
    os.chdir(here)
    tick()
    return Path("/mnt/there", request.param, tmp_path.name)


@pytest.fixture(scope="module")
def scheduler():
    """Its address. It has one worker, which finds the other client under the paths that we use."""
    with ExitStack() as stack:
        loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
        cluster = stack.enter_context(LocalCluster(n_workers=0, **loopback))
        elsewhere = "unshare", "--mount", "sh", "-c", 'mount --rbind /mnt/there /mnt/here && exec "$@"', "-"
        worker = sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--nthreads=1", "--no-nanny"
        _launcher(stack)(*elsewhere, *worker, *LOOPBACK, cwd="/run")
        yield cluster.scheduler_address


def test_a_client_does_remember_names(there):
    Path("old").touch()
    assert (Path("old").exists(), Path("new").exists()) == (True, False)
    (there / "old").rename(there / "new")
    assert (Path("old").exists(), Path("new").exists()) == (True, False)


@pytest.mark.parametrize("name", ["x", "a/b/x"])
@pytest.mark.parametrize("sees", [files.exists, lambda x: bool(records.read(x)), lambda x: bool(files.names(x.parent))])
def test_a_file_is_seen_to_come_and_go(there, name, sees):
    assert not sees(Path(name))
    tick()
    records.create(there / name, {"n": 1})
    assert sees(Path(name))
    tick()
    files.remove(there / name)
    assert not sees(Path(name))


def test_a_record_is_read_whole_while_it_is_renewed(there):
    records.overwrite(there / "run", {"n": 0})
    renewing = threading.Thread(target=lambda: [records.overwrite(there / "run", {"n": x}) for x in range(150)])
    renewing.start()
    seen = []
    while renewing.is_alive():
        seen.append(records.read(Path("run"))["n"])
    assert seen == sorted(seen)
    assert records.read(Path("run")) == {"n": 149}


@pytest.mark.parametrize("corpus", ["data", "data/*.csv", "data/1.csv"])
def test_a_corpus_is_read_as_it_is_now(there, corpus):
    with pytest.raises(InputError, match="does not exist"):
        run(corpus, until="tokens")
    for rows in 1, 2, 3:
        tick()
        (there / "data").mkdir(exist_ok=True)
        if rows == 3:
            (there / "data/1.csv").rename(there / "kept.csv")
        (there / "data/1.csv").write_text("text\n" + "one two\n" * rows)
        run(corpus, until="tokens")
        assert manifests.current(STORE)[0].corpus["files"][0]["rows"] == rows


def test_a_large_file_that_is_rewritten_while_it_is_read_is_named(there, news, monkeypatch):
    def rewriting(*arguments, batches=parquet.batches):
        yield from batches(*arguments)
        write(there / news, messages(130))

    monkeypatch.setattr(files, "WHOLE_BYTES", 0)
    monkeypatch.setattr(parquet, "batches", rewriting)
    with pytest.raises(LowbowError, match=r"news\.parquet changed while"):
        run(news, until="tokens")


def test_small_files_are_asked_for_together(there, monkeypatch):
    """By the driver, and again by the task that copies them."""
    Path("data").mkdir()
    for number in range(files.REQUESTS):
        Path(f"data/{number}.txt").write_text("one two")
    all_there, fetch = threading.Barrier(files.REQUESTS, timeout=60), files.fetch
    turns = []
    monkeypatch.setattr(files, "fetch", lambda file: turns.append(all_there.wait()) or fetch(file))
    run("data", until="tokens")
    assert len(turns) == 2 * files.REQUESTS
    assert (files.is_remote(Path("not/yet")), files.is_remote(Path("/mnt/disk"))) == (True, False)


def test_the_lock_holds_and_a_request_to_cancel_is_seen(there, news):
    with Journal(there / STORE, "run") as journal:
        journal.confirm()
        with pytest.raises(StoreBusyError):
            run(news)
        tick()
        files.overwrite(runs.cancel_path(STORE, 1), b"")
        with pytest.raises(CancelledError):
            journal.confirm()
    assert run(news, until="tokens")["tasks_run"]


def test_a_scheduler_file_is_seen_when_it_comes(there, news, scheduler):
    assert not Path("scheduler.json").exists()
    tick()
    (there / "scheduler.json").write_text(json.dumps({"address": scheduler}))
    assert run(news, until="tokens", cluster__scheduler="scheduler.json")["tasks_run"]


def test_a_worker_elsewhere_gives_the_exports_of_one_machine(there, scheduler, tmp_path):
    for night in range(2):
        write(f"data/{night}.parquet", messages(60, night, 60 * night))
        run("data", cluster__scheduler=scheduler)
        run("data", str(tmp_path / "local"))
    assert exports(STORE) == exports(there / STORE) == exports(tmp_path / "local")


def test_a_worker_reads_the_file_that_was_put_in_another_s_place(there, scheduler):
    for rows in 20, 30:
        write("data/in/1.parquet", messages(rows))
        run("data", until="tokens", cluster__scheduler=scheduler)
        assert manifests.current(STORE)[0].parts(STORE, "catalog")[0].facts()["rows"] == rows
        Path("data/in").rename(f"kept-{rows}")


def test_renumbering_is_refused(there, scheduler):
    write("data/2.parquet", {"text": texts(20)})
    run("data", until="tokens", cluster__scheduler=scheduler)
    write("data/1.parquet", {"text": texts(20, 1)})
    with pytest.raises(InputError, match="would renumber old rows"):
        run("data", until="tokens", cluster__scheduler=scheduler)


def test_a_worker_makes_again_a_part_that_it_found_damaged(there, news, scheduler):
    run(news, until="tokens", cluster__scheduler=scheduler)
    [part] = manifests.current(STORE)[0].parts(STORE, "tokens")
    shutil.rmtree(STORE / part.receipt["folder"])
    run(news, until="vocabulary", cluster__scheduler=scheduler)
    assert verify(STORE)["sound"]


def test_a_worker_makes_again_what_was_freed(there, news, scheduler):
    for least in 2, 3, 2:
        summary = run(news, until="vocabulary", vocabulary__min_df=least, cluster__scheduler=scheduler)
        assert summary["stages"]["vocabulary"]["tasks_run"]
        assert not any("damaged" in log.read_text() for log in STORE.glob("logs/*"))
        collect(STORE, 1, False)


def test_a_worker_follows_a_store_that_was_put_in_another_s_place(there, news, scheduler):
    first = run(news, until="tokens", cluster__scheduler=scheduler)
    STORE.rename("kept.lowbow")
    assert run(news, until="tokens", cluster__scheduler=scheduler)["tasks_run"] == first["tasks_run"]
