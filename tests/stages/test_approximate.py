import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import lowbow
from corpus import command, run, topical, write
from lowbow.analysis import effort
from lowbow.stages import neighbors, sizes
from lowbow.storage import manifests

APPROXIMATE = {"neighbors__method": "approximate"}


@pytest.fixture
def small(monkeypatch):
    """Makes a few thousand documents worth approximating, in several blocks."""
    for name, value in {"APPROXIMATE_FROM": 3, "SKETCHED_VALUES": 150_000, "RECALL_SAMPLE": 200}.items():
        monkeypatch.setattr(sizes, name, value)
    monkeypatch.setattr(effort, "MOST_PROBED", 5)


def lists(store):
    found = {}
    for row in lowbow.open_store(store).neighbors().to_pylist():
        found.setdefault(row["id"], {})[row["neighbor_id"]] = row["distance"]
    return found


def true_recall(store, exact):
    found, true = lists(store), lists(exact)
    assert found.keys() <= true.keys()
    hits = sum(x <= max(true[name].values()) for name, mine in found.items() for x in mine.values())
    return hits / sum(map(len, true.values()))


def tasks_of(store):
    return [json.loads(path.read_text())["task"] for path in Path(store).glob("receipts/neighbors/*.json")]


@pytest.mark.parametrize("target", [0.7, 0.95])
def test_the_recall_reaches_its_target_and_is_reported_truly(small, target):
    write("a.parquet", topical(4000))
    summary = run("a.parquet", neighbors__recall=target, **APPROXIMATE)
    assert run("a.parquet", "exact")["recall"] == 1
    recall, search = true_recall("s.lowbow", "exact"), summary["search"]
    assert target <= recall < min(1, target + 0.2)
    assert summary["recall"] == pytest.approx(recall, abs=4 * search["error"])
    assert (search["method"], search["sample"]) == ("approximate", 200)
    assert tasks_of("s.lowbow").count("index_block") > 2
    assert lowbow.open_store("s.lowbow").status()["recall"] == summary["recall"]


@pytest.mark.parametrize(
    "settings",
    [{}, {"distance__metric": "cosine"}, {"curves__sigma": "inf"}, {"curves__smoothing": 1e-5}, {"neighbors__k": 40}],
)
def test_reported_distances_are_exact_and_in_order(small, settings):
    write("a.parquet", topical(2000))
    summary = run("a.parquet", neighbors__recall=0.8, **APPROXIMATE, **settings)
    assert summary["search"]["method"] == "approximate"
    store = lowbow.open_store("s.lowbow")
    found = {name: np.array(values) for name, values in store.neighbors().to_pydict().items()}
    assert_allclose(found["distance"], store.distances().compute()[found["id"], found["neighbor_id"]], atol=1e-5)
    assert len(set(zip(found["id"], found["neighbor_id"], strict=True))) == 2000 * settings.get("neighbors__k", 10)
    assert (found["id"] != found["neighbor_id"]).all()
    assert (np.diff(found["distance"].reshape(2000, -1)) >= 0).all()


@pytest.mark.parametrize(("count", "method"), [(30, "exact"), (3000, "approximate")])
def test_a_short_list_is_complete_and_has_no_placeholder(small, count, method):
    columns = topical(count)
    columns["text"][5:9] = ["alone", "odd " * 300 + "faint", "", "apart"]
    columns["text"][-1] = "even " * 300 + "faint"  # in another block, and too faint for a signpost
    assert run(write("a.parquet", columns), vocabulary__min_df=1, **APPROXIMATE)["search"]["method"] == method
    found, odd = lists("s.lowbow"), {5, 6, 7, 8, count - 1}
    assert {row: list(found[row]) for row in odd if row in found} == {6: [count - 1], count - 1: [6]}
    assert not any(mine.keys() & odd for row, mine in found.items() if row not in odd)


def test_short_lists_are_completed_in_every_block(small):
    columns, odd = topical(3000), range(0, 3000, 100)
    for row in odd:
        columns["text"][row] = f"only{row} " * 300 + f"faint{row % 1500}"
    assert run(write("a.parquet", columns), vocabulary__min_df=1, **APPROXIMATE)["search"]["method"] == "approximate"
    found = lists("s.lowbow")
    assert tasks_of("s.lowbow").count("index_block") > 2
    assert [list(found[row]) for row in odd] == [[(row + 1500) % 3000] for row in odd]


def test_documents_with_few_related_ones_do_not_all_meet_every_cell(small):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"t{topic}w{x}" for x in rng.integers(9, size=4)) for topic in rng.integers(400, size=16_000)]
    assert run(write("a.parquet", {"text": texts}), **APPROXIMATE)["search"]["method"] == "approximate"
    receipts = [json.loads(path.read_text()) for path in Path("s.lowbow").glob("receipts/neighbors/*.json")]
    assert sum(x["facts"].get("short", 0) for x in receipts) < 1600


def test_copies_are_searched_once_and_all_find_each_other(small):
    columns = topical(2000)
    columns["text"][100:400] = [columns["text"][0]] * 300
    assert run(write("a.parquet", columns), **APPROXIMATE)["search"]["method"] == "approximate"
    assert lists("s.lowbow")[399] == dict.fromkeys([0, *range(100, 109)], 0)


def test_each_copy_of_a_query_counts_in_the_recall(small):
    columns = {**topical(3000), "split": ["train", "test"] * 1500}
    wanted = {"neighbors__queries": "test", "neighbors__against": "train"}
    run(write("a.parquet", columns), "first", neighbors__recall=0.7, **wanted, **APPROXIMATE)
    run("a.parquet", "exact", **wanted)
    found, true = lists("first"), lists("exact")
    worst = min(true, key=lambda row: len(true[row].keys() & found[row].keys()))
    texts = columns["text"] + [columns["text"][worst]] * 3000
    write("b.parquet", {"text": texts, "split": columns["split"] + ["test"] * 3000})
    summary = run("b.parquet", neighbors__recall=0.7, **wanted, **APPROXIMATE)
    run("b.parquet", "whole", **wanted)
    assert 0.7 <= true_recall("s.lowbow", "whole") == pytest.approx(summary["recall"], abs=0.03)


def test_long_documents_make_a_smaller_sample(small, monkeypatch):
    monkeypatch.setattr(sizes, "SKETCHED_VALUES", 12_000)
    assert 50 < run(write("a.parquet", topical(600)), neighbors__recall=0.5, **APPROXIMATE)["search"]["sample"] < 150


def test_old_approximate_lists_are_not_kept_for_a_search_too_small_to_sample(small):
    write("a.parquet", {**topical(3000), "split": ["train"] * 2999 + ["test"]})
    assert run("a.parquet", neighbors__recall=0.5, **APPROXIMATE)["recall"] < 1
    summary = run("a.parquet", neighbors__recall=0.5, neighbors__queries="test", **APPROXIMATE)
    run("a.parquet", "exact", neighbors__queries="test")
    assert (summary["search"], lists("s.lowbow")) == ({"method": "exact"}, lists("exact"))


def test_queries_that_all_lack_a_curve_leave_nothing_to_sample(small):
    columns = {**topical(500), "split": ["train"] * 498 + ["test"] * 2}
    columns["text"][-2:] = "", "?"
    summary = run(write("a.parquet", columns), neighbors__queries="test", **APPROXIMATE)
    assert (summary["search"], lists("s.lowbow")) == ({"method": "exact"}, {})


def test_the_seed_decides_the_result_and_files_and_workers_do_not(small):
    table = pa.table(topical(2000))
    run(write("a.parquet", table), "first", cluster__workers=1, **APPROXIMATE)
    for start in 0, 700, 1400:
        write(f"data/{start:04}.parquet", table[start : start + 700], row_group_size=90)
    run("data", "again", cluster__workers=3, **APPROXIMATE)
    run("data", "other", neighbors__seed=1, **APPROXIMATE)
    assert lists("first") == lists("again") != lists("other")


def test_a_search_that_lost_tasks_does_only_those_and_what_they_feed(small):
    first = run(write("a.parquet", topical(2000)), **APPROXIMATE)
    expected, lost = lists("s.lowbow"), 0
    manifests.remove(Path("s.lowbow"), 1)
    for path in sorted(Path("s.lowbow").glob("receipts/neighbors/*.json"))[::2]:
        path.unlink()
        lost += 1
    again = run("a.parquet", **APPROXIMATE)
    assert (again["tasks_run"], again["search"], lists("s.lowbow")) == (lost, first["search"], expected)
    assert run("a.parquet", **APPROXIMATE)["tasks_run"] == 0


def test_a_higher_target_keeps_the_indexes_and_the_samples(small):
    run(write("a.parquet", topical(2000)), **APPROXIMATE)
    before = tasks_of("s.lowbow")
    run("a.parquet", neighbors__recall=0.95, **APPROXIMATE)
    assert all(tasks_of("s.lowbow").count(x) == before.count(x) for x in ("index_block", "draw_sample"))


def test_an_append_is_searched_exactly_and_the_recall_measured_again(small):
    write("data/a.parquet", topical(3000))
    run("data", neighbors__recall=0.8, **APPROXIMATE)
    run("data", "exact")
    before = tasks_of("s.lowbow")
    write("data/b.parquet", topical(40, seed=1, first=3000))
    summary = run("data", neighbors__recall=0.8, **APPROXIMATE)
    run("data", "exact")
    found, true = lists("s.lowbow"), lists("exact")
    assert all(found[row] == true[row] for row in range(3000, 3040))
    assert all(other in found[row] for row in true for other in true[row] if other >= 3000)
    assert tasks_of("s.lowbow").count("probe_blocks") == before.count("probe_blocks")
    assert summary["recall"] == pytest.approx(true_recall("s.lowbow", "exact"), abs=4 * summary["search"]["error"])
    assert summary["recall"] < 1

    write("data/c.parquet", topical(2000, seed=2, first=4000))  # too many for that
    assert "probes" in run("data", neighbors__recall=0.8, **APPROXIMATE)["search"]


def test_test_rows_are_searched_among_training_rows_and_vote(small):
    columns = {**topical(4000), "split": ["train", "test"] * 2000}
    wanted = {"corpus__label": "topic", "neighbors__queries": "test", "neighbors__against": "train"}
    summary, exact = run(write("a.parquet", columns), **wanted, **APPROXIMATE), run("a.parquet", "exact", **wanted)
    assert summary["search"]["method"] == "approximate"
    assert all(row % 2 and not other % 2 for row, mine in lists("s.lowbow").items() for other in mine)
    assert 0.9 <= true_recall("s.lowbow", "exact") < 1
    assert summary["evaluation"]["accuracy"] == pytest.approx(exact["evaluation"]["accuracy"], abs=0.01)


@pytest.mark.parametrize("target", [0.99999, 1])
def test_a_target_that_a_sample_cannot_vouch_for_is_met_by_exact_search(small, target):
    summary = run(write("a.parquet", topical(2000)), neighbors__recall=target, **APPROXIMATE)
    run("a.parquet", "exact")
    assert (summary["search"], summary["recall"], lists("s.lowbow")) == ({"method": "exact"}, 1, lists("exact"))


def test_a_recall_below_the_target_is_a_warning(small, monkeypatch, caplog):
    monkeypatch.setattr(effort, "CAUTION", -30)
    assert run(write("a.parquet", topical(2000)), **APPROXIMATE)["recall"] < 0.9
    assert "below its target of 0.9" in caplog.text


def test_only_a_plan_of_hours_suggests_the_other_method(news, monkeypatch, caplog):
    run(news)
    assert "approximate" not in caplog.text
    monkeypatch.setattr(neighbors, "PAIR_SECONDS", 1.0)
    run(news, "slow", until="neighbors", cluster__workers=1)
    assert 'may take 2.0 hours on one core. neighbors.method = "approximate"' in caplog.text


def test_on_real_passages_dask_workers_reach_the_default_recall(shared):
    texts = pq.read_table(shared("corpora/20news.parquet"))["text"].to_pylist()
    pieces = [" ".join(words[x : x + 60]) for words in map(str.split, texts) for x in range(0, len(words), 60)]
    write("a.parquet", {"text": pieces[:60_000]})
    done = command("run", "a.parquet", "--workers", 2, "--set", "neighbors.method=approximate")
    search = lowbow.open_store("a.lowbow").status()["search"]
    assert f"{search['recall']:.3f} ± {search['error']:.3f}, measured on 512 documents" in done.stdout
    run("a.parquet", "exact")
    assert 0.9 <= true_recall("a.lowbow", "exact") == pytest.approx(search["recall"], abs=3 * search["error"])


@pytest.mark.parametrize(("weighting", "share"), [("idf", 0.11), ("none", 0.18)])
def test_real_stories_probe_few_cells_with_word_weights_or_without(shared, monkeypatch, weighting, share):
    monkeypatch.setattr(sizes, "APPROXIMATE_FROM", 3)
    write("a.parquet", {"text": pq.read_table(shared("corpora/reuters21578.parquet"))["text"].to_pylist()})
    summary = run("a.parquet", curves__weighting=weighting, **APPROXIMATE)
    assert summary["recall"] >= 0.9
    assert summary["search"]["probes"] < share * summary["documents"] / 64


def test_its_kernels_load_without_the_rest_of_the_compiler():
    write("a.parquet", topical(2000))
    script = """
import sys, lowbow
from lowbow.analysis import effort
from lowbow.stages import sizes
sizes.APPROXIMATE_FROM, effort.MOST_PROBED = 3, 5
store = lowbow.run("a.parquet", sys.argv[1], settings={"neighbors.method": "approximate", "neighbors.recall": 0.8})
print(store.status()["recall"] < 1, "numba.np.arraymath" in sys.modules)
"""
    said = [subprocess.check_output([sys.executable, "-c", script, store], text=True) for store in ("first", "second")]
    assert said[1] == "True False\n"


def test_a_large_k_is_searched_exactly_and_its_warning_suggests_a_lower_one(small, monkeypatch, caplog):
    monkeypatch.setattr(sizes, "APPROXIMATE_K", 10)
    monkeypatch.setattr(neighbors, "LONG_SECONDS", 0)
    write("a.parquet", topical(1500))
    found = [run("a.parquet", neighbors__k=k, neighbors__recall=0.5, **APPROXIMATE)["search"] for k in (10, 40)]
    assert [search["method"] for search in found] == ["approximate", "exact"]
    assert caplog.text.count("may be much faster") == caplog.text.count("A lower neighbors.k may be much faster") == 1
