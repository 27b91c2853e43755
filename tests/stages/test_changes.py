"""After a change, the lists equal those of a whole search with the pinned vocabulary."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import lowbow
from corpus import messages, run, tables, texts, write
from lowbow.stages import neighbors
from lowbow.stages.catalog import places_in


def searched(store, before=()):
    """The layouts of the neighbours that are not among `before`."""
    receipts = [json.loads(path.read_text()) for path in Path(store).glob("receipts/neighbors/*.json")]
    return [x for x in receipts if x["task"] == "lay_out" and x not in before]


def change(rows, rng, fresh):
    """One random edit of a list of rows, among which copies and ties are common."""
    row, other = rng.integers(len(rows), size=2)
    text = rng.choice([rows[other]["text"], rows[0]["text"], "w1", "", texts(1, rng.integers(999))[0]])
    match rng.integers(6):
        case 0:
            rows.insert(row, {**rows[other], "id": fresh, "text": text})
        case 1:
            del rows[row]
        case 2:
            rows[row]["text"] = text
        case 3:
            rows.insert(other, rows.pop(row))
        case 4:
            rows[row]["split"] = rng.choice(["train", "test"])
        case 5:
            rows[row]["label"] = rng.choice(["cats", None])


@pytest.mark.parametrize(
    ("seed", "queries", "against"),
    [(0, "all", "all"), (1, "all", "train"), (2, "unlabeled", "train"), (3, "test", "all")],
)
def test_any_edits_give_what_a_whole_search_would(seed, queries, against, cut_small, monkeypatch):
    cut_small(TEXT_BYTES=1 << 20, READ_BYTES=1 << 20, CURVE_VALUES=1 << 20, BLOCK_VALUES=5000)
    settings = {"neighbors__queries": queries, "neighbors__against": against, "neighbors__k": 4, "evaluate__k": 3}
    rng, rows = np.random.default_rng(seed), pa.table(messages(90, seed)).to_pylist()
    for row in rows[::6]:
        row["text"] = rows[0]["text"]
    for row in rows[::7]:
        row["label"] = None
    run(write("a.parquet", pa.Table.from_pylist(rows)), **settings)
    for step in range(4):
        for number in range(1 + 4 * step):
            change(rows, rng, f"new-{step}-{number}")
        write("a.parquet", pa.Table.from_pylist(rows))
        shutil.copytree("s.lowbow", f"whole-{step}")
        run("a.parquet", **settings)
        with monkeypatch.context() as patch:
            patch.setattr(neighbors, "_earlier", lambda *_: None)
            run("a.parquet", f"whole-{step}", **settings)
        assert tables(lowbow.open_store("s.lowbow")) == tables(lowbow.open_store(f"whole-{step}"))
    assert any(block[-1] for layout in searched("s.lowbow") for block in layout["facts"]["blocks"])


def test_an_append_computes_only_new_pairs():
    write("data/b.parquet", messages(100))
    run("data")
    before = searched("s.lowbow")
    write("data/a.parquet", messages(10, seed=1, first=100))
    run("data")
    assert [x["facts"]["pairs"] for x in searched("s.lowbow", before)] == [10 * 100 + 10 * 10 // 2]
    assert run("data")["tasks_run"] == 0


def test_after_a_deletion_only_the_rows_that_lost_a_neighbour_are_searched():
    table = pa.table(messages(100))
    run(write("a.parquet", table))
    before, lost = searched("s.lowbow"), lowbow.open_store("s.lowbow").neighbors()["neighbor_id"].to_pylist()
    run(write("a.parquet", table[1:]))
    [layout] = searched("s.lowbow", before)
    unsettled = sum(stop - start for start, stop, _, _, settled in layout["facts"]["blocks"] if not settled)
    assert 0 < unsettled == lost.count("m00000")


def test_lists_that_are_gone_are_searched_afresh():
    write("data/a.parquet", messages(50))
    run("data")
    write("data/b.parquet", messages(10, seed=1, first=100))
    run("data")
    expected = tables(lowbow.open_store("s.lowbow"))
    shutil.rmtree("s.lowbow/receipts/neighbors")
    assert run("data")["tasks_run"]
    assert tables(lowbow.open_store("s.lowbow")) == expected


@pytest.mark.parametrize("now", ["abc", "abcde", "ab", "xabc", "abxc", "cab", "xyz"])
def test_an_id_is_found_where_it_was(now):
    old, new = pa.chunked_array([["a"], ["b", "c"]]), pa.chunked_array([list(now[:2]), list(now[2:])], pa.string())
    assert places_in(old, new).tolist() == ["abc".find(letter) for letter in now]
