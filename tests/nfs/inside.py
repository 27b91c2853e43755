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
from lowbow import open_store
from lowbow.api.collecting import collect
from lowbow.api.verifying import verify
from lowbow.engine.journal import CancelledError, Journal
from lowbow.errors import InputError, LowbowError, StoreBusyError
from lowbow.job.loading import load_job
from lowbow.storage import files, manifests, parquet, records, runs, stamps
from lowbow.storage.weights import read_weights
from services import LOOPBACK, _launcher

STORE = Path("s.lowbow")


def tick():
    """Version 3 knows a change by its time, so two need a tick of the server's clock between them."""
    time.sleep(0.02)


def two_nights(**settings):
    for night in range(2):
        write(f"data/{night}.parquet", messages(60, night, 60 * night))
        run("data", **settings)


def rows_read():
    return manifests.current(STORE)[0].parts(STORE, "catalog")[0].facts()["rows"]


@pytest.fixture(params=["3", "4"])
def there(request, tmp_path, _in_scratch_folder):
    here = Path("/run/here", request.param, tmp_path.name)
    here.mkdir()
    os.chdir(here)
    tick()
    return Path("/run/there", request.param, tmp_path.name)


@pytest.fixture(scope="module")
def scheduler():
    """Its address. It has one worker, which finds the other client under the paths that we use."""
    with ExitStack() as stack:
        loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
        cluster = stack.enter_context(LocalCluster(n_workers=0, **loopback))
        elsewhere = "unshare", "--mount", "sh", "-c", 'mount --rbind /run/there /run/here && exec "$@"', "-"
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


@pytest.mark.parametrize("corpus", ["data", "data/in/*.csv", "data/*/1.csv", "data/in/1.csv"])
def test_a_corpus_is_read_as_it_is_now(there, corpus):
    with pytest.raises(InputError, match="does not exist"):
        run(corpus, until="tokens")
    for rows in 1, 2, 3:
        tick()
        (there / "data/in").mkdir(parents=True, exist_ok=True)
        if rows == 3:
            (there / "data/in/1.csv").rename(there / "kept.csv")
        (there / "data/in/1.csv").write_text("text\n" + "one two\n" * rows)
        run(corpus, until="tokens")
        assert rows_read() == rows


def test_a_glob_finds_a_file_that_was_missing_from_its_folder(there):
    write("data/1/t.parquet", messages(5))
    Path("data/2").mkdir()
    run("data/*/t.parquet", until="tokens")
    tick()
    write(there / "data/2/t.parquet", messages(7, 1, 5))
    run("data/*/t.parquet", until="tokens")
    assert rows_read() == 12


@pytest.mark.parametrize(
    ("link", "target", "moved"),
    [("data", "a/b/in", "a/b/in"), ("data/in", "../a/b/in", "a/b/in"), ("data/x", "../a/b/in/x", "a/b/in/x")],
)
def test_a_link_leads_to_what_was_put_in_its_target_s_place(there, link, target, moved):
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(target)
    for rows in 5, 7:
        write(there / "a/b/in/x", messages(rows))
        run("data", until="tokens")
        assert rows_read() == rows
        tick()
        (there / moved).rename(there / f"{moved}~{rows}")


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("in/w.csv", "word,weight\none,{}", lambda path: read_weights(path)["one"]),
        ("in/j.toml", "corpus.path = 'x'\nneighbors.k = {}", lambda path: load_job(str(path), {}).neighbors.k),
    ],
    ids=["weights", "job"],
)
def test_settings_are_read_as_an_editor_left_them(there, name, text, read):
    (there / "in").mkdir()
    for number in 1, 2:
        (there / name).write_text(text.format(number))
        assert read(Path(name)) == number
        tick()
        (there / name).rename(there / f"{name}~")


def test_an_export_does_not_replace_a_copy_of_the_corpus_that_has_just_come(there, news):
    run(news, until="vocabulary")
    Path("a/b").mkdir(parents=True)
    store = open_store(STORE)
    assert not Path("a/b", news).exists()
    tick()
    shutil.copy(news, there / "a/b")
    with pytest.raises(InputError, match="or a copy of one"):
        store.export("vocabulary", f"a/b/{news}")


def test_a_file_is_made_in_a_folder_that_the_other_has_just_made(there):
    assert not Path("a/b").exists()
    (there / "a/b").mkdir(parents=True)
    assert records.create(Path("a/b/x"), {"n": 1})
    assert records.read(there / "a/b/x") == {"n": 1}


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
    all_there, fetch = threading.Barrier(files.REQUESTS, timeout=60), stamps._from_disk
    turns = []
    monkeypatch.setattr(stamps, "_from_disk", lambda file: turns.append(all_there.wait()) or fetch(file))
    run("data", until="tokens")
    assert len(turns) == 2 * files.REQUESTS
    assert (files.is_remote(Path("not/yet")), files.is_remote(Path("/run/disk"))) == (True, False)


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


def test_a_worker_elsewhere_gives_the_exports_of_one_machine(there, scheduler):
    two_nights(cluster__scheduler=scheduler)
    assert exports(STORE) == exports(os.environ["LOCAL_STORE"])


def test_a_worker_reads_the_files_that_were_put_in_others_places(there, scheduler):
    Path("data").mkdir()
    Path("data/2.parquet").symlink_to("../a/b/2.parquet")
    for rows in 20, 30:
        write("data/in/1.parquet", messages(rows))
        write("a/b/2.parquet", messages(rows, 1, rows))
        run("data", until="tokens", cluster__scheduler=scheduler)
        assert rows_read() == 2 * rows
        tick()
        Path("data/in").rename(f"kept-{rows}")
        Path("a/b/2.parquet").rename(f"a/b/kept-{rows}")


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
