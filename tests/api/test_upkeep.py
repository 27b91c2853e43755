"""`export --new`, `verify`, `gc` and the dry run."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lowbow
from corpus import command, exports, messages, run, snapshot, tables, topical, write
from lowbow import InputError, StoreBusyError
from lowbow.api import running
from lowbow.api.collecting import collect
from lowbow.api.running import dry_run
from lowbow.api.verifying import verify
from lowbow.engine.journal import Journal
from lowbow.job.loading import load_job
from lowbow.stages import distances, lists, sizes
from lowbow.storage import files, manifests
from lowbow.storage.parts import Draft, Part

ROOT = Path("s.lowbow")


def new_ids(table="neighbors", **options):
    lowbow.open_store(ROOT).export(table, "out.parquet", **(options or {"new": True}))
    return sorted(set(pq.read_table("out.parquet")["id"].to_pylist()))


def test_new_rows_are_those_that_the_last_run_added_or_corrected():
    rows = pa.table(messages(40)).to_pylist()
    write("data/b.parquet", pa.Table.from_pylist(rows))
    run("data")
    assert len(new_ids()) == 40
    rows[3]["text"], rows[2]["label"], rows[4]["split"] = "w1 w2", None, "test"
    write("data/b.parquet", pa.Table.from_pylist(rows[:-1]))
    write("data/a.parquet", messages(1, 1, 77))
    run("data", until="curves")
    run("data")
    assert new_ids() == new_ids("predictions") == ["m00002", "m00003", "m00004", "m00077"]
    assert new_ids("skipped") == []
    run("data")
    assert (new_ids(), len(new_ids(since=1))) == ([], 4)
    run("data", neighbors__k=3)
    assert (new_ids(), len(new_ids(since=1)), new_ids(since=4)) == ([], 4, [])
    for table, options, message in ("vocabulary", {"new": True}, "no new rows"), ("neighbors", {"since": 9}, "1 to 4"):
        with pytest.raises(InputError, match=message):
            new_ids(table, **options)


@pytest.mark.parametrize("more", [0, 1])
def test_rows_stay_new_if_their_run_died_after_its_commit(monkeypatch, more):
    run(write("data/a.parquet", messages(40)))
    write("data/b.parquet", messages(1, 1, 50))
    with monkeypatch.context() as patch, pytest.raises(NameError):
        patch.delattr(running, "warn_of_problems"), run("data")
    write("data/c.parquet", pa.table(messages(1, 1, 60))[:more])
    run("data", until="tokens")
    run("data")
    assert new_ids() == ["m00050", "m00060"][: 1 + more]


def test_a_result_that_stopped_early_has_no_new_neighbours_and_hides_none():
    run(write("data/a.parquet", messages(40)))
    write("data/b.parquet", messages(1, 1, 50))
    run("data", until="curves")
    with pytest.raises(InputError, match="stopped after curves"):
        new_ids()
    run("data")
    assert new_ids(since=2) == new_ids() == ["m00050"]


@pytest.mark.parametrize("idle", [False, True])
def test_a_repair_leaves_the_new_rows_as_they_were_though_it_must_search_afresh(idle):
    run(write("data/a.parquet", messages(40)))
    write("data/b.parquet", messages(1, 1, 50))
    for _ in range(1 + idle):
        run("data")
    collect(ROOT, 1, False)
    manifests.current(ROOT)[0].parts(ROOT, "neighbors")[0].receipt_path.unlink()
    assert run("data")["result"] == 3
    assert new_ids() == ([] if idle else ["m00050"])


def test_many_small_appends_leave_few_parts_and_the_same_result(monkeypatch):
    write("data/00.parquet", messages(60))
    run("data")
    run("data", "loose")
    for day in range(1, 12):
        write(f"data/{day:02}.parquet", messages(3, day, 100 * day))
        assert run("data")["stages"]["tokens"]["tasks_reused"] < sizes.SMALL_READS
    assert run("data")["tasks_run"] == 0
    run("data", "loose")
    assert tables(lowbow.open_store(ROOT)) == tables(lowbow.open_store("loose"))


@pytest.mark.parametrize(
    "settings",
    [
        {"neighbors__queries": "test", "neighbors__against": "train", "curves__sigma": "inf"},
        {"curves__kernel": "beta", "curves__positions": "endpoints", "distance__metric": "hellinger"},
        {"curves__smoothing": 1e-3, "distance__metric": "cosine", "distance__matrix": True},
        {"curves__weighting": "none", "distance__metric": "euclidean", "neighbors__k": 500},
    ],
)
def test_verify_agrees_with_a_sound_store(settings, cut_small):
    cut_small(BLOCK_KEYS=5000)
    columns = messages(60)
    columns["text"][:3] = None, "", "unheard"
    write("data/b.parquet", columns)
    run("data", **settings)
    write("data/a.parquet", messages(10, 1, 60))
    run("data", **settings)
    findings = verify(ROOT)
    assert (findings["sound"], findings["bytes"]) == (True, sum(files.sizes(ROOT / "parts").values()))
    assert findings["pairs"] > 200


@pytest.mark.parametrize("fault", ["distance", "omission", "tile"])
def test_verify_finds_numbers_that_were_wrong_when_they_were_written(news, monkeypatch, fault):
    read, compute = lists.Found.read, distances.Matrix.compute
    if fault == "tile":
        monkeypatch.setattr(distances.Matrix, "compute", lambda *x: compute(*x) * np.float32(1.001))
    elif fault == "distance":
        monkeypatch.setattr(lists, "distances_of", lambda x, real=lists.distances_of: real(x) * np.float32(1.001))
    else:
        monkeypatch.setattr(lists.Found, "read", lambda *x: read(*x)[:, [*range(1, 10), 9]])
    run(news, until="distances", distance__matrix=True)
    done = command("verify", ROOT)
    assert (done.returncode, "computed wrongly" in done.stdout, "damaged" in done.stdout) == (1, True, False)


def test_gc_frees_exactly_what_the_kept_results_do_not_use(news):
    for sigma in 0.05, 0.1, 0.2:
        run(news, curves__sigma=sigma)
    Draft(Part(ROOT, "curves", "abandoned")).array("a", np.arange(9))
    expected, before = exports(ROOT), sum(files.sizes(ROOT / "parts").values())
    freed = json.loads(command("gc", ROOT, "--json").stdout)
    assert (freed["results_kept"], freed["results_removed"]) == ([2, 3], [1])
    assert before - freed["bytes_freed"] == freed["bytes_kept"] == verify(ROOT)["bytes"]
    assert (exports(ROOT), collect(ROOT, 2, False)["parts_removed"]) == (expected, 0)
    assert [run(news, curves__sigma=x)["tasks_run"] > 0 for x in (0.1, 0.05, 0.2)] == [False, True, False]
    assert collect(ROOT, 1, False)["results_kept"] == collect(ROOT, 9, False)["results_kept"] == [6]
    fresh = run(news, "fresh")
    assert len(list(ROOT.glob("parts/*/*"))) == len(list(ROOT.glob("receipts/*/*"))) == fresh["tasks_run"]


def test_gc_keeps_the_pinned_vocabulary_and_what_an_append_starts_from():
    for day in range(4):
        write(f"data/{day}.parquet", messages(30, day, 100 * day))
        assert run("data")["tasks_run"] == run("data", "kept")["tasks_run"]
        collect(ROOT, 1, False)
        assert exports(ROOT) == exports("kept")


@pytest.mark.parametrize("counted", [200, 1 << 20])
def test_a_lost_pinned_vocabulary_is_chosen_again_from_its_counts(cut_small, counted):
    cut_small(TEXT_BYTES=3000, COUNTED_WORDS=counted)
    for day in range(2):
        write(f"data/{day}.parquet", messages(60, day, 100 * day))
        run("data")
    collect(ROOT, 1, False)
    before, [manifest] = exports(ROOT), manifests.current(ROOT)
    manifest.parts(ROOT, "vocabulary")[0].receipt_path.unlink()
    assert run("data")["tasks_run"] == 1
    assert exports(ROOT) == before
    for part in *manifest.parts(ROOT, "vocabulary"), Part(ROOT, "vocabulary", manifest.fit["counts"][-1]):
        part.receipt_path.unlink()
    with pytest.raises(InputError, match=r"pinned vocabulary.*--refit"):
        run("data")


def test_gc_takes_the_lock_and_spares_work_that_can_be_resumed(news, monkeypatch):
    run(news)
    with monkeypatch.context() as patch, pytest.raises(AttributeError):
        patch.delattr(Journal, "confirm"), run(news, curves__sigma=0.1)
    run(news, until="tokens")
    spared = collect(ROOT, 1, False)
    assert (spared["bytes_freed"], spared["bytes_unfinished"] > 0) == (0, True)
    with Journal(ROOT, "run"), pytest.raises(StoreBusyError):
        collect(ROOT, 1, True)
    assert collect(ROOT, 1, True)["bytes_freed"] == spared["bytes_unfinished"]


def test_a_reader_whose_result_was_freed_gets_an_error(news):
    store = lowbow.run(news, ROOT)
    run(news, curves__sigma=0.1)
    collect(ROOT, 1, False)
    with pytest.raises(lowbow.LowbowError, match="open the store anew"):
        store.neighbors()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"neighbors.queries": "unlabeled", "neighbors.against": "train", "corpus.label": "topic"},
        {"neighbors.method": "approximate"},
        {"distance.matrix": True},
    ],
)
def test_a_dry_run_writes_nothing_and_is_near_the_real_one(settings, cut_small):
    blocks = {"BLOCK_VALUES": 100_000, "SKETCHED_VALUES": 100_000, "BLOCK_KEYS": 20_000, "APPROXIMATE_FROM": 10}
    cut_small(READ_BYTES=90_000, TEXT_BYTES=1 << 20, CURVE_VALUES=1 << 20, FAN_IN=8, SUMMANDS=8, TILE=700, **blocks)
    job = load_job("data", {"store": str(ROOT), **settings})
    for day, rows in (1, 2000), (2, 100):
        columns = topical(rows, day, 10_000 * day)
        write(
            f"data/{day}.parquet",
            {**columns, "topic": pa.array(columns["topic"], mask=np.arange(rows) >= 1800 * (2 - day))},
            row_group_size=250,
        )
        before, old = snapshot("."), set(ROOT.glob("receipts/*/*"))
        guess = dry_run(job, None, False)
        assert snapshot(".") == before
        summary = run("data", **settings)
        receipts = [json.loads(x.read_text()) for x in set(ROOT.glob("receipts/*/*")) - old]
        pairs = sum(x["facts"]["pairs"] for x in receipts if x["task"] == "lay_out")
        assert guess["tasks_to_run"] == pytest.approx(summary["tasks_run"], rel=0.25)
        assert guess["disk_bytes"] == pytest.approx(sum(x["bytes"] for x in receipts), rel=0.5)
        assert "distance.matrix" in settings or guess["pairs"] == pytest.approx(pairs, rel=0.1)
        assert dry_run(job, None, False)["tasks_to_run"] == 0
    Path("data/1.parquet").unlink()
    assert dry_run(job, None, False)["pairs"] > 0
