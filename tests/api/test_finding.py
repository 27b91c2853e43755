import json
import pickle
import shutil
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csgraph

import lowbow
from corpus import command, messages, run, texts, write
from lowbow import InputError
from lowbow.api import duplicates, searching
from lowbow.api.verifying import verify
from lowbow.geometry import teams


def pairs(table):
    return list(zip(table["id"].to_pylist(), table["distance"].to_pylist(), strict=True))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"curves": {"label_power": 1, "smoothing": 1e-4}, "tokens": {"ngram": [1, 2]}, "distance.metric": "cosine"},
        {"neighbors.against": "train", "curves.sigma": inf},
    ],
)
def test_a_search_by_id_text_or_corpus_finds_the_stored_neighbours(settings, cut_small, monkeypatch):
    cut_small()
    monkeypatch.setattr(searching, "KEPT_BLOCKS", 100 * (not settings))
    columns = messages(120)
    write("c/b.parquet", {name: x[50:] for name, x in columns.items()})
    lowbow.run("c", settings=settings)
    write("c/a.parquet", {name: x[:50] for name, x in columns.items()})
    store = lowbow.run("c", settings=settings)
    stored, text_of = store.neighbors().to_pylist(), dict(zip(columns["id"], columns["text"], strict=True))
    pd.DataFrame(columns)[::-30].to_csv("q.csv")
    together = store.search(corpus="q.csv", k=11).to_pylist()
    for name in columns["id"][::-30]:
        expected = [(row["neighbor_id"], row["distance"]) for row in stored if row["id"] == name]
        by_text = store.search(text_of[name], k=11)
        assert pairs(store.search(id=name)) == expected == [x for x in pairs(by_text) if x[0] != name][:10]
        assert [{"query_id": name, **row} for row in by_text.to_pylist()] == [
            x for x in together if x["query_id"] == name
        ]
    assert all(row["text"] == text_of[row["id"]][:200] for row in together)
    assert pickle.loads(pickle.dumps(store)).search(id=name) == store.search(id=name)


def test_the_commands_show_hits_and_reasons_and_text_stays_text():
    rows = ["\x1b[2Jred fox\nsleeps " + "zz " * 60, "red fox runs", "blue whale sleeps", "runs fox red", None]
    run(write("c.parquet", {"id": [10, 20, 30, 40, 50], "text": rows}), vocabulary__min_df=1)
    shown = command("search", "s.lowbow", "--text", "red fox sleeps zz", "-k", 2).stdout
    assert ("\x1b" not in shown, r"\x1b[2Jred fox sleeps zz" in shown, len(shown.splitlines())) == (True, True, 4)
    hits = json.loads(command("search", "s.lowbow", "--id", "20", "-k", 99, "--json").stdout)["hits"]
    assert [hit["id"] for hit in hits] == [40, 10, 30]
    assert "first       red" in command("explain", "s.lowbow", 20, 40).stdout
    assert json.loads(command("explain", "s.lowbow", 20, 40, "--json").stdout)["distance"] == pytest.approx(
        hits[0]["distance"]
    )
    for arguments, message in [
        (["search", "s.lowbow"], "Give a text, an id or a corpus"),
        (["search", "s.lowbow", "--id", "x"], 'no document "x"'),
        (["explain", "s.lowbow", "10", "60"], 'no document "60"'),
    ]:
        done = command(*arguments)
        assert (done.returncode, message in done.stderr) == (2, True)
    store = lowbow.open_store("s.lowbow")
    for call, message in [
        (lambda: store.search(id=50), "has no curve"),
        (lambda: store.explain(10, 50), '"50" has no curve'),
        (lambda: store.search("unheard"), "No word of the text"),
        (lambda: store.search("fox", 0), "1 or more"),
        (lambda: store.search(["fox"]), "one text"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert repr(store).endswith("result 1, 4 documents, 1 skipped, 8 words>")


@pytest.mark.parametrize("metric", ["fisher", "hellinger", "euclidean", "cosine"])
def test_an_explanation_adds_up_to_the_distance_and_shows_where_documents_part(metric):
    rows = ["dear sir " * 10 + "cats " * 20, "dear sir " * 10 + "dogs " * 20, "other"]
    curves = {"samples": [{"mu": 0, "sigma": 0.05, "weight": 3}, {"mu": 1, "sigma": 0.05}], "smoothing": 0.001}
    store = lowbow.run({"text": rows}, settings={"curves": curves, "vocabulary.min_df": 1, "distance.metric": metric})
    start, end = store.explain(0, 1).to_pylist()
    assert 0.75 * start["distance"] + 0.25 * end["distance"] == pytest.approx(pairs(store.search(id=0))[0][1], abs=1e-5)
    assert (start["weight"], start["distance"] < 1e-4) == (0.75, True)
    assert [x["word"] for x in start["shared"]] == ["dear", "sir"]
    assert [(x["word"], round(x["share"], 2)) for x in end["first"] + end["second"]] == [("cats", 0.5), ("dogs", 0.5)]


def clusters(store, *limit):
    table = store.duplicates(*limit).to_pandas()
    return [sorted(ids) for _, ids in table.groupby("cluster")["id"]]


def test_copies_in_several_files_are_one_cluster_though_k_is_ten(cut_small):
    cut_small(BLOCK_VALUES=15_000)
    rng, rows = np.random.default_rng(0), [f"u{x} {text}" for x, text in enumerate(texts(300, longest=200))]
    words = [f"w{x}" for x in range(100, 200)]
    for row in range(0, 300, 2):  # ten knots of fifteen, each nearer to itself than to the others
        rows[row] = " ".join(
            [*words[: row % 20 * 4], f"k{row % 20}", *words[row % 20 * 4 :], *["w150"] * rng.integers(3)]
        )
    rows[7] = rows[3]
    for part in range(3):
        write(f"c/{part}.parquet", {"id": range(100 * part, 100 * part + 100), "text": rows[100 * part :][:100]})
    store = lowbow.run("c")
    assert clusters(store) == [list(range(0, 300, 2)), [3, 7]]
    assert all(len({rows[x] for x in some}) == 1 for some in clusters(store, 0))
    done = command("export", "c.lowbow", "duplicates", "d.csv", "--max-distance", 0)
    assert done.stdout == f"Wrote {sum(rows.count(x) > 1 for x in rows)} rows to d.csv\n"


def test_an_open_store_shows_texts_that_a_repair_has_written_elsewhere(cut_small):
    cut_small()
    corpus, other = write("a.parquet", messages(120)), messages(120)["id"][-1]
    store = lowbow.run(corpus, "s.lowbow")
    expected = lowbow.open_store("s.lowbow").search(id=other, k=119)
    store.search(id=other, k=1)
    shutil.rmtree("s.lowbow/parts/corpus")
    assert not verify(Path("s.lowbow"))["sound"]
    lowbow.run(corpus, "s.lowbow")
    assert store.search(id=other, k=119) == expected


def test_a_search_is_right_though_another_fills_the_stores_memory_meanwhile(news, cut_small, monkeypatch):
    cut_small(BLOCK_VALUES=1500)
    monkeypatch.setattr(searching, "KEPT_BLOCKS", 100)
    expected, store, ahead = lowbow.run(news).search("cats1 w3"), lowbow.open_store("news.lowbow"), searching.ahead

    def overtaken(*arguments):
        monkeypatch.setattr(searching, "ahead", ahead)
        store.search("dogs1")
        assert len(store._finder._kept) > 1
        del store._finder._kept[1]  # as if that search had not come so far
        return ahead(*arguments)

    monkeypatch.setattr(searching, "ahead", overtaken)
    assert store.search("cats1 w3") == expected


@pytest.mark.parametrize("limit", [0.2, 0.35, 0.5])
def test_clusters_are_the_connected_parts_of_all_near_pairs(limit, monkeypatch):
    monkeypatch.setattr(duplicates, "TILE", 20)
    store = lowbow.run({"text": texts(150, words=4, longest=8)}, settings={"neighbors.k": 2})
    _, parts = csgraph.connected_components(store.distances().compute() <= limit)
    expected = [np.flatnonzero(parts == part).tolist() for part in np.unique(parts)]
    assert clusters(store, limit) == [some for some in expected if len(some) > 1]


def test_short_texts_are_not_copies_for_their_one_known_word():
    titles = [f"{x}a of {x}b" for x in range(30)] + ["Of", "of", "OF", "odd of words", "odd of words", "of"]
    splits = ["train"] * 33 + ["test"] * 3
    assert clusters(lowbow.run({"text": titles, "split": splits})) == [[30, 31, 32, 35], [33, 34]]


def test_the_rows_of_a_corpus_are_searched_for_on_several_cores(news, monkeypatch):
    store, counts, plain = lowbow.run(news), [], teams.search
    alone = store.search(corpus=news)
    monkeypatch.setattr(teams, "THREAD_WORK", 1)
    monkeypatch.setattr(teams, "search", lambda *x: counts.append(x[3]) or plain(*x))
    monkeypatch.setattr(searching, "usable_cores", lambda: 64)
    assert store.search(corpus=news) == alone
    assert counts == [searching.MOST_THREADS]


def test_a_second_corpus_has_its_own_encoding_and_columns():
    Path("old.csv").write_bytes("text\nété déjà\nhiver froid\n".encode("cp1252"))
    store = lowbow.run("old.csv", settings={"corpus.encoding": "cp1252", "vocabulary.min_df": 1})
    Path("new.csv").write_text("text\nété déjà\n", "utf-8")
    assert store.search(corpus="new.csv", k=1)["distance"].to_pylist() == [0]
    Path("other.csv").write_text("n,body\nq,été déjà\n", "utf-16")
    keys = "--set", "corpus.encoding=utf-16", "--set", "corpus.text=body", "--set", "corpus.id=n"
    assert command("search", "old.lowbow", "--corpus", "other.csv", *keys).stdout.startswith("q:\n   1  0.000  0")
    with pytest.raises(InputError, match="only the settings"):
        store.search(corpus="new.csv", settings={"curves.sigma": 1})


def test_leaks_are_test_rows_with_a_copy_in_training_and_doubts_are_rows_against_their_neighbours():
    columns = messages(150)
    columns["text"] = [
        f"{label}0 {label}1 " * 9 + text for label, text in zip(columns["label"], texts(150, longest=200), strict=True)
    ]
    for copy, original in (3, 4), (6, 9):
        columns["text"][copy], columns["label"][copy] = columns["text"][original], columns["label"][original]
    true, columns["label"][20] = columns["label"][20], "birds"
    store = lowbow.run(columns, settings={"curves": {"weighting": "none"}})
    assert store.leaks(0.01).to_pylist() == [{"id": "m00003", "cluster": 1, "train_id": "m00004"}]
    assert [(x["id"], x["label"], x["predicted"], x["voters"]) for x in store.doubts().to_pylist()] == [
        ("m00020", "birds", true, 10)
    ]
    lists = lowbow.run(
        {**columns, "label": [[x, "all"] for x in columns["label"]]}, settings={"curves.weighting": "none"}
    )
    assert [(x["id"], x["predicted"]) for x in lists.doubts().to_pylist()] == [("m00020", ["all", true])]


@pytest.mark.parametrize(
    ("settings", "table", "limit", "message"),
    [
        ({"neighbors.against": "train"}, "duplicates", None, "every document's neighbours"),
        ({"distance.metric": "euclidean"}, "duplicates", None, "Give --max-distance"),
        ({}, "duplicates", -1, "0 or more"),
        ({}, "neighbors", 0.1, "is for duplicates and leaks"),
        ({"corpus.split": False}, "leaks", None, "no test rows"),
        ({"corpus.label": False}, "doubts", None, "no labels"),
    ],
)
def test_what_the_store_cannot_tell_is_refused(news, settings, table, limit, message):
    with pytest.raises(InputError, match=message):
        lowbow.run(news, settings=settings).export(table, "out.csv", max_distance=limit)
    assert not Path("out.csv").exists()
