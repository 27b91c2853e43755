"""Corpora as people really store them."""

import os
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lowbow
from corpus import messages, run, tables, worked, write
from lowbow import InputError
from lowbow.storage import files, parquet, rows, sources, stamps
from lowbow.storage.formats import Decoding

CLEAN = pa.table(messages(40))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return tables(lowbow.run(CLEAN, tmp_path_factory.mktemp("clean")))


def pair(**columns):
    return {"text": ["a b", "a b c"], **columns}


@pytest.mark.parametrize(
    "kind",
    [
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.large_binary(),
        pa.dictionary(pa.int32(), pa.string()),
    ],
)
def test_every_kind_of_string_column(clean, kind):
    stored = pa.table([column.cast(kind) for column in CLEAN.columns], CLEAN.column_names)
    assert tables(lowbow.run(write("a.parquet", stored))) == clean


def test_names_and_splits_in_any_letter_case(clean):
    stored = CLEAN.set_column(3, "split", [[f" {split.title()}" for split in CLEAN["split"].to_pylist()]])
    assert tables(lowbow.run(write("a.parquet", stored.rename_columns(["ID", "Text ", "LABEL", "Split"])))) == clean


def test_columns_of_other_names(clean):
    write("a.parquet", CLEAN.rename_columns(["key", "body.text", "queue", "fold"]))
    names = {"id": "key", "text": "body.text", "label": "queue", "split": "fold"}
    assert tables(lowbow.run("a.parquet", settings={"corpus": names})) == clean


@pytest.mark.parametrize("corpus", ["data", "data/**/*", "data/*", "data/../data/"])
def test_a_folder_with_the_clutter_of_real_writers(clean, corpus, caplog):
    write("data/a/000000_0", CLEAN[:10])
    write("data/b.PARQUET", CLEAN[10:25].select(["text", "split", "label", "id"]))
    write("data/c.snappy", CLEAN[25:])
    write("data/d.parquet", {"other": pa.array([], pa.int8())})
    for hidden in "_temporary/0/x.parquet", ".x.parquet", "a/_x.parquet":
        write(f"data/{hidden}", CLEAN)
    for other in "README.md", "LICENSE", "_SUCCESS":
        Path("data", other).write_text("hello")
    assert tables(lowbow.run(corpus, "data/inside")) == clean
    assert "LICENSE, README.md" in caplog.text
    assert run(corpus, "data/inside")["tasks_run"] == 0


def test_a_file_whose_name_does_not_say_is_looked_at_again_once_it_changes():
    Path("data").mkdir()
    Path("data/1").write_text("a cat")
    assert run("data", "other", until="tokens")["rows"] == 1
    write("data/1", CLEAN)
    assert run("data", "other", until="tokens")["rows"] == len(CLEAN)
    Path("data/1").write_text("a dog")
    assert run("data", "other", until="tokens")["rows"] == 1


def test_links_are_followed_but_not_in_circles(clean):
    write("elsewhere/a.parquet", CLEAN)
    Path("data").mkdir()
    Path("data/linked").symlink_to("../elsewhere")
    Path("data/loop").symlink_to(".")
    assert tables(lowbow.run("data")) == clean


@pytest.mark.parametrize("suffix", [".parquet", ".txt"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (os.mkfifo, "is a pipe, a socket or a device"),
        (lambda path: path.symlink_to("nowhere"), "No such file"),
    ],
)
def test_what_is_no_file_is_refused_only_if_its_name_is_of_the_corpus(suffix, make, message):
    Path("data").mkdir()
    write("data/a.parquet", CLEAN) if suffix == ".parquet" else Path("data/a.txt").write_text("a cat")
    make(Path("data/b.log"))
    assert [x.name for x in sources.find_sources(Path("data"), Path("none"), False, Decoding())] == [f"a{suffix}"]
    make(Path(f"data/b{suffix}"))
    with pytest.raises(InputError, match=rf"data/b\{suffix}.* {message}"):
        lowbow.run("data")


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ("locked", "Cannot list locked/inner: Permission denied"),
        ("linked", "Cannot read linked/more: Permission denied"),
        ("circle", "Cannot read circle/more: Too many levels"),
    ],
)
def test_what_is_out_of_reach_is_named_and_never_left_out(corpus, message, monkeypatch):
    for name in "locked", "linked", "circle":
        write(f"data/{name}/a.parquet", CLEAN)
    monkeypatch.chdir("data")
    Path("locked/inner").mkdir(0)
    Path("linked/more").symlink_to("../locked/inner/more")
    Path("circle/more").symlink_to("more")
    user = os.geteuid()
    os.seteuid(user or 65534)  # root may enter any folder
    try:
        with pytest.raises(InputError, match=message):
            sources.find_sources(Path(corpus), Path("none"), False, Decoding())
        with pytest.raises(InputError, match="Cannot read linked/more: Permission denied"):
            stamps.stamp_if_file("linked/more")
    finally:
        os.seteuid(user)
        Path("locked/inner").rmdir()


def test_many_new_files_are_announced_once(monkeypatch, caplog):
    monkeypatch.setattr(sources, "SLOW_FILES", 1)
    caplog.set_level("INFO", "lowbow")
    for name in "ab":
        write(f"data/{name}.parquet", {"text": ["a cat"]})
    for _ in range(2):
        run("data", until="tokens")
    assert [x for x in caplog.messages if "Checking" in x] == ["Checking 2 new files, 0 MB."]


def test_a_name_that_looks_like_a_glob(clean):
    write("data [1]/a[2].parquet", CLEAN)
    assert tables(lowbow.run("data [1]/a[2].parquet")) == tables(lowbow.run("data [1]/*.parquet")) == clean


def test_hive_folders_are_columns():
    labels = [
        "a/b c" if label == "cats" else None if label == "fish" else label for label in CLEAN["label"].to_pylist()
    ]
    pq.write_to_dataset(CLEAN.set_column(2, "label", [labels]), "data", partition_cols=["split", "label"])
    predictions = lowbow.run("data", settings={"vocabulary.min_df": 1}).predictions().sort_by("id").to_pylist()
    asked = [
        (row["id"], label)
        for row, label in zip(CLEAN.to_pylist(), labels, strict=True)
        if row["split"] == "test" or not label
    ]
    assert [(row["id"], row["label"]) for row in predictions] == asked
    assert {row["predicted"] for row in predictions} - {None} == {"a/b c", "dogs"}


def test_a_renamed_hive_folder_is_a_new_label():
    write("data/label=1/a.parquet", pair(id=[1, 2]))
    assert lowbow.run("data").predictions()["label"].to_pylist() == [1, 1]
    Path("data/label=1").rename("data/label=07")
    assert lowbow.run("data").predictions()["label"].to_pylist() == ["07", "07"]


@pytest.mark.parametrize(
    "ids",
    [
        pa.array(["007", "7"]),
        pa.array([5, 3], pa.int16()),
        pa.array([2**64 - 1, 1], pa.uint64()),
        pa.array([3, 4], pa.date32()),
    ],
)
def test_ids_keep_their_type(ids):
    assert lowbow.run(write("a.parquet", pair(id=ids))).neighbors()["id"].combine_chunks() == ids


def test_uuids_become_their_usual_spelling():
    ids = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
    write("a.parquet", pair(id=pa.array([x.bytes for x in ids], pa.uuid())))
    assert lowbow.run("a.parquet").neighbors()["id"].to_pylist() == list(map(str, ids))


def test_files_may_differ_in_width_and_hold_only_nulls():
    write("data/a.parquet", pair(id=pa.array([1, 2], pa.int8()), label=[1, 1]))
    write("data/b.parquet", {"id": [2**40], "text": [None], "label": [None]})
    write("data/c.parquet", {"id": [4], "text": ["a"], "label": [float("nan")]})
    store = lowbow.run("data")
    assert store.skipped().to_pylist() == [{"id": 2**40, "file": "b.parquet", "row": 0, "reason": "null text"}]
    assert store.predictions().to_pylist()[-1] == {"id": 4, "label": None, "predicted": 1, "score": 1}


def test_nan_in_a_list_of_labels_is_no_class():
    labels = [[1.0, float("nan")], [float("nan"), 1.0], None]
    store = lowbow.run(write("a.parquet", {"text": ["a b", "a b b", "a a b"], "label": labels}))
    assert store.predictions()["predicted"].to_pylist() == [[1.0]] * 3


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (pair(id=["007", "8"]), 'Column "id" holds int64 in data/a.parquet but string in data/b.parquet'),
        (pair(id=[3.0, 4.0]), 'Column "id" holds int64 in data/a.parquet but double in data/b.parquet'),
        (
            {"id": [3], "body": ["x"]},
            'data/b.parquet has no column "text". It has: id, body. Other files have it',
        ),
        (pair(), 'data/b.parquet has no column "id"'),
        (pair(id=[3, 4], label=["x", "y"]), 'data/a.parquet has no column "label"'),
        (pair(id=[3, None]), r'b.parquet, row 1 \(from 0\): column "id" is null'),
        (
            pair(id=[3, 1]),
            'The id "1" is in data/a.parquet, row 0, and again in data/b.parquet, row 1.*on_duplicate_id',
        ),
        ({"id": [3], "text": [5]}, 'Column "text" of data/b.parquet holds int64'),
        ({"id": [3], "TEXT": ["a"], "Text": ["b"]}, 'more than one column that could be "text": TEXT, Text'),
    ],
)
def test_a_file_that_does_not_fit_the_others_is_named(second, message):
    write("data/a.parquet", pair(id=[1, 2]))
    write("data/b.parquet", second)
    with pytest.raises(InputError, match=message):
        lowbow.run("data")


@pytest.mark.parametrize("name", ["b.parquet", "000001_0"])
@pytest.mark.parametrize("damage", [lambda x: x[:-20], lambda x: b"", lambda x: x[:4] + b"\xff" * 300 + x[304:]])
def test_a_damaged_file_is_never_passed_over(name, damage):
    write("data/a.parquet", CLEAN[:20])
    path = Path(write(f"data/{name}", CLEAN[20:]))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name} is damaged or is not Parquet"):
        lowbow.run("data")


@pytest.mark.parametrize("column", ["text", "id", "label"])
def test_invalid_utf8_is_named_by_file_and_row_or_replaced_on_request(column):
    columns = messages(1500)
    raw = [value.encode() for value in columns[column]]
    raw[1234] = b"caf\xe9 w1"
    write("a.parquet", {**columns, column: pa.array(raw).view(pa.string())}, row_group_size=700)
    with pytest.raises(InputError, match=rf'a.parquet, row 1234 \(from 0\): column "{column}" is not valid UTF-8'):
        run("a.parquet")
    assert run("a.parquet", until="curves", corpus__on_invalid_utf8="replace")["documents"] == 1500


def test_small_files_are_converted_together_and_keep_their_own_rows(monkeypatch):
    table = CLEAN.set_column(CLEAN.column_names.index("text"), "text", [[*CLEAN["text"].to_pylist()[:38], None, ""]])
    whole = lowbow.run(table, "whole")
    for start in range(0, 40, 4):
        write(f"data/{start:02}.parquet", table[start : start + 4], row_group_size=3)
    lengths, convert = [], rows._convert
    monkeypatch.setattr(rows, "_convert", lambda array, *rest: lengths.append(len(array)) or convert(array, *rest))
    store = lowbow.run("data")
    assert set(lengths) == {40}
    assert store.skipped().select(["file", "row"]).to_pydict() == {"file": ["36.parquet"] * 2, "row": [2, 3]}
    assert store.neighbors() == whole.neighbors()


def test_small_files_whose_categories_together_outgrow_their_index():
    for file in "abc":
        names = pd.Categorical([f"{file}{number}" for number in range(100)])
        write(f"data/{file}.parquet", pa.table({"id": pa.array(names), "text": ["a b"] * 100}))
    assert pq.read_schema("data/a.parquet").field("id").type.index_type == pa.int8()
    ids = lowbow.run("data", settings={"neighbors.k": 1}).neighbors()["id"].to_pylist()
    assert ids == [f"{file}{number}" for file in "abc" for number in range(100)]


def test_a_document_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(rows, "LARGEST_TEXT", 4)
    with pytest.raises(InputError, match=r"row 1 .*more than 4 bytes"):
        lowbow.run(write("a.parquet", pair()))


def test_batches_are_bounded_by_bytes():
    write("a.parquet", {"text": [f"{row:8}" * 25_000 for row in range(200)]})
    sizes = [
        batch.nbytes
        for batch in parquet.batches(Path("a.parquet"), Path("a.parquet").stat().st_size, range(1), ["text"])
    ]
    assert sum(sizes) > 40e6
    assert max(sizes) < 1.1 * parquet.BATCH_BYTES


def test_an_unchanged_corpus_is_not_read_again(news, monkeypatch):
    run(news)
    monkeypatch.delattr(files, "opened")
    assert run(news)["tasks_run"] == 0


def test_an_edit_that_keeps_size_and_modification_time_is_noticed():
    before = Path(write("a.parquet", pair(id=["x", "y"]))).stat()
    lowbow.run("a.parquet")
    os.utime(write("a.parquet", pair(id=["x", "z"])), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("a.parquet").stat().st_size == before.st_size
    assert lowbow.run("a.parquet").neighbors()["id"].to_pylist() == ["x", "z"]


def test_a_file_replaced_during_the_run_is_not_stored_under_its_old_digest(news, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sources, "note_sources", lambda *_: write(news, messages(120, seed=1)))
        with pytest.raises(lowbow.LowbowError, match=r"news\.parquet changed while"):
            run(news)
    assert not list(Path("s.lowbow").glob("receipts/*/*"))


@pytest.mark.parametrize("index", [pd.RangeIndex(101, 141, name="id"), pd.RangeIndex(80, 0, -2, name="ID")])
def test_a_pandas_index_is_a_column_though_only_the_footer_has_it(index, cut_small):
    cut_small(READ_BYTES=2000)
    frame = pd.DataFrame({"text": ["a b"] * 40}, index)
    frame.to_parquet("a.parquet", row_group_size=7)
    for corpus in "a.parquet", frame:
        assert lowbow.run(corpus, settings={"neighbors.k": 1}).neighbors()["id"].to_pylist() == list(index)


def test_a_frame_may_have_other_columns_of_any_kind():
    frame = pd.DataFrame(pair(bucket=pd.cut([1, 2], 2), mixed=[1, "a"], empty=[{}, {}]))
    assert len(lowbow.run(frame).neighbors()) == 2
    with pytest.raises(InputError, match="Cannot store a column of the table"):
        lowbow.run(frame, settings={"corpus.label": "empty"})
    with pytest.raises(InputError, match=r'^the table has no column "text"\. It has: body'):
        lowbow.run({"body": ["a"]})
    assert not Path("corpus.lowbow/table.parquet").exists()


def with_embeddings(columns):
    vectors = np.random.default_rng(0).random((len(columns["id"]), 200))
    return {"embedding": list(vectors), "meta": [{"text": str(x)} for x in vectors], **columns}


@pytest.mark.parametrize("name", ["text", " Text"])
def test_columns_that_are_not_read_make_no_more_tasks(name, cut_small):
    cut_small()
    columns = messages(120)
    columns[name] = columns.pop("text")
    plain = run(write("a.parquet", columns, row_group_size=5), "plain")
    assert 1 < plain["stages"]["corpus"]["tasks_run"] < 24
    write("a.parquet", with_embeddings(columns), row_group_size=5)
    assert run("a.parquet")["tasks_run"] == plain["tasks_run"]
    assert worked(run("a.parquet", "plain")) == {"corpus"}


def test_reads_are_cut_anew_for_another_text_column(cut_small):
    cut_small()
    write("a.parquet", {**messages(120), "title": [f"a b {x}" for x in range(120)]}, row_group_size=5)
    run("a.parquet", corpus__text="title")
    assert run("a.parquet")["tasks_run"] == run("a.parquet", "fresh")["tasks_run"]


def test_a_batch_is_as_long_as_the_columns_that_are_read_allow(monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_BYTES", 50_000)
    path = Path(write("a.parquet", with_embeddings({"id": range(120)})))
    for columns, batches in (["id"], 1), (["id", "embedding"], 5):
        assert len(list(parquet.batches(path, path.stat().st_size, range(1), columns))) == batches


def test_odd_file_names():
    write("~data/a.parquet", {"text": ["a", "a", None]})
    Path("~data/a.parquet").rename(os.fsdecode(b"~data/caf\xe9.parquet"))
    lowbow.run("~data")
    assert lowbow.open_store("~data.lowbow").skipped()["file"].to_pylist() == ["caf\ufffd.parquet"]
