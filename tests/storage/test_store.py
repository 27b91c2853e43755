import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import lowbow
from corpus import messages, run, snapshot, tables, write
from lowbow import InputError, StoreBusyError
from lowbow.api import driving
from lowbow.engine.journal import CancelledError, Journal
from lowbow.storage import arrays, files, folder, manifests, records, runs
from lowbow.storage.parts import Draft, Part


@pytest.mark.parametrize(
    "theirs", [{"notes.txt": "mine"}, {"lowbow.json": "{}"}, {"manifests/1.json": "{}", "lock": "x"}]
)
def test_a_folder_that_is_not_a_store_is_left_alone(news, theirs):
    for name, content in theirs.items():
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text(content)
    before = snapshot("mine")
    with pytest.raises(InputError, match="mine exists and is not a lowbow store"):
        lowbow.run(news, "mine")
    with pytest.raises(InputError, match="mine is not a lowbow store"):
        lowbow.open_store("mine")
    assert snapshot("mine") == before


def test_a_newer_format_is_refused_by_name(news):
    run(news)
    Path("s.lowbow/lowbow.json").write_text('{"lowbow_format": 2}')
    for attempt in lambda: run(news), lambda: lowbow.open_store("s.lowbow"):
        with pytest.raises(InputError, match=r"store format 2, and this lowbow reads up to 1\. Upgrade"):
            attempt()


def test_one_driver_works_at_a_time(news):
    with Journal(Path("s.lowbow"), "run"), pytest.raises(StoreBusyError):
        run(news)
    assert run(news)["documents"] == 120


def test_a_manifest_is_never_overwritten(news):
    run(news)
    [stale] = manifests.current(Path("s.lowbow"))
    run(news, neighbors__k=3)
    stale.number = 2
    with pytest.raises(StoreBusyError):
        manifests.commit(Path("s.lowbow"), stale)
    assert len(lowbow.open_store("s.lowbow").neighbors()) == 360


def test_of_two_attempts_the_first_to_publish_counts():
    part = Part(Path("store"), "stage", "key")
    first, second = Draft(part), Draft(part)
    first.array("a", np.arange(3))
    second.array("a", np.arange(4))
    assert not part.exists()
    second.publish("test", 1, {})
    first.publish("test", 1, {})
    assert part.array("a").tolist() == [0, 1, 2, 3]
    assert len(list(Path("store/parts/stage").iterdir())) == 1


def test_whatever_a_record_vouches_for_is_on_the_disk_before_it_appears(news, monkeypatch):
    """A test cannot cut the power, so it watches the calls."""
    synced, linked, fsync, link = set(), [], os.fsync, os.link

    def watched_link(draft, file):
        folder = Path("s.lowbow", json.loads(Path(draft).read_bytes()).get("folder", "none"))
        assert all(x.stat().st_ino in synced for x in (Path(draft), *folder.rglob("*")))
        link(draft, file)
        synced.discard(file.parent.stat().st_ino)
        linked.append(file.parent)

    lowbow.run(news, "s.lowbow", until="tokens")
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino) or fsync(descriptor))
    monkeypatch.setattr(os, "link", watched_link)
    run(news)
    assert {"curves", "neighbors", "manifests"} <= {folder.name for folder in linked}
    assert all(folder.stat().st_ino in synced for folder in linked)


def test_a_run_that_is_cancelled_after_its_last_task_commits_nothing(news, monkeypatch):
    def cancel(_, number):
        files.overwrite(runs.cancel_path(Path("s.lowbow"), number), b"")

    monkeypatch.setattr(driving, "_check_tables", cancel)
    with pytest.raises(CancelledError):
        run(news)
    assert not manifests.numbers(Path("s.lowbow"))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("shape", [(0,), (3, 0), (1,), (101,), (37, 5), (2, 90, 3)])
def test_the_zarr_package_reads_the_arrays_that_we_write(dtype, shape, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 200)
    array, draft = (200 * np.random.default_rng(0).random(shape[::-1])).astype(dtype).T, Draft(Part(Path(), "a", "b"))
    draft.array("x", array)
    draft.publish("test", 1, {})
    for found in draft.part.array("x"), zarr.open_array(next(Path().glob("parts/a/*/x.zarr")))[...]:
        np.testing.assert_array_equal(found, array, strict=True)


def test_a_reader_keeps_its_result_while_another_is_committed(news):
    store = lowbow.run(news)
    before = tables(store)
    assert tables(lowbow.run(news, settings={"curves.sigma": 0.05})) != before
    assert tables(store) == before


def test_the_store_is_plain_zarr_and_parquet():
    columns = messages(50)
    lowbow.run(write("news.parquet", columns))
    root = Path("news.lowbow")
    manifest = json.loads((root / "manifests/1.json").read_text())

    def receipt(name):
        return json.loads((root / "receipts" / f"{name}.json").read_text())

    census = receipt(manifest["outputs"]["census"][0])
    curves = root / receipt(f"curves/{census['facts']['parts'][0]}")["folder"]
    indptr, indices, values = (zarr.open_array(curves / f"{name}.zarr") for name in ("indptr", "indices", "values"))
    words = pq.read_table(root / receipt(manifest["outputs"]["vocabulary"][0])["folder"] / "words.parquet")["word"]
    assert (manifest["format"], values.metadata.zarr_format, values.shape) == (1, 3, (indptr[50], 5))
    assert set(words.take(indices[: indptr[1]]).to_pylist()) == set(columns["text"][0].split()) & set(words.to_pylist())
    np.testing.assert_allclose(values[: indptr[1]].sum(axis=0), 1, atol=1e-6)


def test_a_table_written_in_pieces_reads_whole_or_as_numbers():
    values = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, (150_000, 2), endpoint=True)
    table, part = pa.table({"a": values[:, 0], "b": values[:, 1]}), Part(Path("store").absolute(), "test", "key")
    draft = Draft(part)
    draft.pieces("both", iter([table[:7], table[7:7], table[7:]]))
    draft.publish("test", 1, {})
    assert part.table("both") == table
    assert np.array_equal(part.numbers("both", ["b", "a"], np.int64), values[:, ::-1])


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        ((1, "é", None, 0.5), [1, "é", None, 0.5]),
        ([float("inf")], ["inf"]),
        (Part(Path(), "a", "b"), {"stage": "a", "key": "b"}),
    ],
)
def test_a_record_is_strict_json_and_one_that_is_not_is_damaged(value, stored):
    records.overwrite(path := Path("record.json"), {"value": value, "number": 1e300})
    assert records.read(path) == {"value": stored, "number": 1e300}
    path.write_text(path.read_text().replace("e+300", "e+900"))
    assert records.read(path) is None


def test_each_file_is_read_in_turn_and_a_missing_one_is_its_readers_error(monkeypatch):
    monkeypatch.setattr(files, "EXPECTED_FILES", 2)
    for name in "abcde":
        Path(name).write_text(name * 2)
    read = []
    assert files.each_file(Path(), lambda x: Path(x).read_text(), [*"edcba"]) == ["ee", "dd", "cc", "bb", "aa"]
    with pytest.raises(FileNotFoundError):
        files.each_file(Path(), lambda x: read.append(Path(x).read_text()), [*"axb"])
    assert read == ["aa"]


def test_links_in_a_circle_and_a_lost_working_folder_are_left_to_the_reader():
    Path("d").mkdir()
    Path("d/a").symlink_to("../d/a/b")
    files.retrace(Path("d/a/c"))
    assert not files.exists(Path("d/a/c"))
    Path("gone").mkdir()
    os.chdir("gone")
    Path("../gone").rmdir()
    with pytest.raises(InputError, match=r"x\.lowbow does not exist"):
        folder.require_store(Path("x.lowbow"))
