import csv
import json
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lowbow
import reference
from corpus import messages, snapshot, tables, write
from lowbow import InputError
from lowbow.api import tables as module
from lowbow.storage.exports import write_table

COLUMNS = {
    "neighbors": ["id", "rank", "neighbor_id", "distance"],
    "distances": ["id", "other_id", "distance"],
    "vocabulary": ["word", "document_frequency", "weight"],
    "predictions": ["id", "label", "predicted", "score"],
    "skipped": ["id", "file", "row", "reason"],
    "confusion": ["label", "predicted", "count"],
}


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def read_json_lines(path):
    with Path(path).open(encoding="utf-8") as file:
        return [json.loads(line, parse_constant=pytest.fail) for line in file]


@pytest.mark.parametrize("table", [*COLUMNS, "evaluation"])
def test_every_table_in_every_format(table, monkeypatch):
    monkeypatch.setattr(module, "BATCH_ROWS", 70)
    columns = messages(30)
    columns["text"][3] = None
    store = lowbow.run(columns, settings={"curves.sigma": "inf"})
    assert len({store.export(table, f"out.{suffix}") for suffix in ("parquet", "CSV", "jsonl")}) == 1
    expected = pq.read_table("out.parquet")
    assert expected.column_names == COLUMNS.get(table, expected.column_names)
    assert len(expected)
    for other in pd.read_csv("out.CSV"), pd.DataFrame(read_json_lines("out.jsonl")).replace("inf", np.inf):
        filled = (x.dropna(axis=1, how="all") for x in (other, expected.to_pandas()))
        pd.testing.assert_frame_equal(*filled, check_dtype=False)
        assert list(other) == expected.column_names


def test_the_vocabulary_comes_in_batches(news, monkeypatch):
    store = lowbow.run(news)
    whole = store.vocabulary()
    monkeypatch.setattr(module, "BATCH_ROWS", 70)
    assert store.vocabulary().equals(whole)
    assert max(map(len, store.vocabulary().to_batches())) == 70


def test_an_empty_table_still_has_its_columns(news):
    assert lowbow.run(news).export("skipped", "out.csv") == 0
    assert read_csv("out.csv") == [COLUMNS["skipped"]]


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("metric", ["fisher", "euclidean"])
def test_the_matrix_as_array_as_zarr_and_as_pairs(stored, metric, cut_small, monkeypatch):
    cut_small(TILE=8)
    monkeypatch.setattr(module, "BATCH_ROWS", 100)
    documents = [*messages(42)["text"], None]
    store = lowbow.run({"text": documents}, settings={"distance": {"matrix": stored, "metric": metric}})
    assert Path("corpus.lowbow/parts/distances").exists() == stored
    dense = reference.histograms(lowbow.LowbowVectorizer().fit_transform(documents))
    matrix = store.distances().compute()
    assert_allclose(matrix, reference.distances(dense, dense, metric) * (1 - np.eye(43)), rtol=0, atol=1e-5)

    for _ in range(2):  # the second replaces the first
        store.export("distances", "out.zarr")
    assert_array_equal(zarr.open_array("out.zarr")[:], matrix)
    assert np.isnan(zarr.open_array("out.zarr").fill_value)
    store.export("distances", "out.parquet")
    pairs = [tuple(row.values()) for row in pq.read_table("out.parquet").to_pylist()]
    assert pairs == [(a, b, matrix[a, b]) for a, b in combinations(range(43), 2)]


def test_text_stays_text_in_a_spreadsheet():
    ids = ["=SUM(A1)", "@x", "-2+3", "-5", 'a,"b"\nc', "é"]
    store = lowbow.run({"id": ids, "text": ["a"] * 6, "label": [["=x", "é"]] * 6})
    store.export("predictions", "out.csv")
    assert [row[0] for row in read_csv("out.csv")[1:]] == ["'=SUM(A1)", "'@x", "'-2+3", *ids[3:]]
    assert json.loads(read_csv("out.csv")[1][2]) == ["=x", "é"]
    store.export("predictions", "out.jsonl")
    assert [row["id"] for row in read_json_lines("out.jsonl")] == ids


@pytest.mark.parametrize(
    ("table", "path", "message"),
    [
        ("neighbours", "a.csv", 'Did you mean "neighbors"'),
        ("neighbors", "a.zarr", "End its name with one of: .parquet, .csv, .jsonl"),
        ("neighbors", "absent/a.csv", "The folder absent does not exist"),
        ("neighbors", "news.parquet", "a file of the corpus"),
        ("distances", "mine.zarr", "not a matrix that lowbow exported"),
        ("predictions", "old.csv", "has no labels"),
    ],
)
def test_a_refused_export_changes_nothing(news, table, path, message):
    store = lowbow.run(news, settings={"corpus.label": False})
    write("mine.zarr/precious.parquet", {"a": [1]})
    Path("old.csv").write_text("old")
    before = snapshot(".")
    with pytest.raises(InputError, match=message):
        store.export(table, path)
    assert snapshot(".") == before


def test_what_is_too_large_for_the_disk_is_refused_before_the_work(news, monkeypatch):
    store = lowbow.run(news)
    before, usage = tables(store), shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=25_000))
    with pytest.raises(InputError, match=r"The matrix of 120 documents needs .* Set distance\.matrix = false"):
        lowbow.run(news, settings={"distance.matrix": True, "tokens.ngram": 2})
    assert len(list(Path("news.lowbow/receipts/tokens").iterdir())) == 1
    with pytest.raises(InputError, match="The matrix of 120 documents needs"):
        store.export("distances", "out.zarr")
    with pytest.raises(InputError, match=r"Lower neighbors\.k"):
        lowbow.run(news, settings={"neighbors.k": 100})
    assert tables(lowbow.open_store("news.lowbow")) == before


def test_a_data_frame_is_a_corpus(news):
    assert tables(lowbow.run(pd.DataFrame(messages(120)))) == tables(lowbow.run(news))
    with pytest.raises(InputError, match="Cannot read a list as a corpus"):
        lowbow.run(["a text"])


@pytest.mark.parametrize("corpus", ["data", "data/*.parquet", "data/**/*.parquet"])
def test_an_export_cannot_land_in_the_corpus(corpus):
    write("data/a.parquet", messages(30))
    store = lowbow.run(corpus)
    with pytest.raises(InputError, match="a file of the corpus"):
        store.export("neighbors", "data/b.parquet")
    assert store.export("neighbors", "data/_b.parquet") == store.export("neighbors", "b.parquet") == 300


def test_an_export_goes_through_a_link(news):
    store = lowbow.run(news)
    for name in "a.csv", "a.zarr", "a.zarr":
        if not Path(f"link-{name}").is_symlink():
            Path(f"link-{name}").symlink_to(name)
        store.export("distances", f"link-{name}")
        assert Path(f"link-{name}").is_symlink()
        assert Path(name).exists()


def test_json_lines_stay_valid_with_numbers_that_json_lacks():
    lowbow.run({"text": ["a", "a"], "label": [[np.inf], [np.inf]]}).export("predictions", "out.jsonl")
    assert read_json_lines("out.jsonl")[0]["predicted"] == ["inf"]


VALUES = {
    pa.string(): st.text(),
    pa.large_string(): st.text('a"\\/\0\n\x1f\x7f\u2028é😀'),
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.int8(): st.integers(-128, 127),
    pa.bool_(): st.booleans(),
    pa.float32(): st.floats(width=32),
    pa.float64(): st.floats(),
    pa.date32(): st.dates(),
    pa.list_(pa.string()): st.lists(st.text(max_size=3), max_size=2),
    pa.null(): st.none(),
}


@pytest.mark.parametrize("kind", VALUES, ids=str)
@given(st.data())
def test_json_lines_give_each_value_back_with_its_type(kind, data):
    def expected(value):
        if isinstance(value, float):  # a float32 has its shortest spelling
            return float(str(kind.to_pandas_dtype()(value))) if np.isfinite(value) else str(value)
        return str(value) if value and kind == pa.date32() else value

    values = data.draw(st.lists(st.none() | VALUES[kind], max_size=8))
    table = pa.table({'a "key"': pa.array([None, *values], kind)[1:], "n": pa.array(range(len(values)), pa.int64())})
    write_table(Path("out.jsonl"), iter([table[:3], table[:0], table[3:]]))
    rows = [{'a "key"': expected(value), "n": number} for number, value in enumerate(values)]
    assert repr(read_json_lines("out.jsonl")) == repr(rows)
