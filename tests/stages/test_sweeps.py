from collections import Counter
from math import inf
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import KNeighborsClassifier

import lowbow
from corpus import TOPICS, messages, openings, run, tables, worked, write
from lowbow import InputError
from lowbow.analysis import classifier
from lowbow.experiments.draws import Recipe
from lowbow.stages import sizes
from lowbow.stages.examples import read_examples
from lowbow.storage import manifests

METHODS = ["lowbow", "Fisher bag of words", "tf cosine", "tf Euclidean", "sublinear tf-idf"]


def overall(table="evaluation", store="s.lowbow", **wanted):
    rows = getattr(lowbow.open_store(store), table)().to_pylist()
    return [row for row in rows if all(row[key] == x for key, x in {"class": None, **wanted}.items())]


def test_a_sweep_scores_each_combination_as_a_run_of_its_own_would_and_exports_the_best():
    write("c.parquet", openings(150))
    summary = run("c.parquet", curves__sigma=[inf, 0.2], evaluate__k=[1, 5], distance__metric=["fisher", "cosine"])
    rows = overall(method="lowbow")
    assert len(rows) == 8
    assert [row["sigma"] for row in rows if row["chosen"]] == [summary["settings"]["curves"]["sigma"]] == [0.2]
    for row in rows:
        alone = run(
            "c.parquet", "alone", curves__sigma=row["sigma"], evaluate__k=row["k"], distance__metric=row["metric"]
        )
        assert row["accuracy"] == alone["evaluation"]["accuracy"]
        if row["chosen"]:
            names = "neighbors", "predictions"
            assert tables(lowbow.open_store("s.lowbow"), names) == tables(lowbow.open_store("alone"), names)


def test_a_longer_list_reuses_tokens_and_earlier_trials(news):
    run(news, curves__sigma=[0.2, inf])
    again = run(news, curves__sigma=[0.2, inf, 0.01])
    assert worked(again) == {"tune", "trials"}
    assert (again["stages"]["tune"]["tasks_run"], again["stages"]["trials"]["tasks_run"]) == (1, 2)
    run(news, curves__sigma=again["settings"]["curves"]["sigma"])
    assert len(overall()) == 1


def test_baselines_are_what_their_names_say():
    columns = messages(200)
    run(write("c.parquet", columns), evaluate={"baselines": True, "k": 1})
    texts, labels, train = np.array(columns["text"]), np.array(columns["label"]), np.array(columns["split"]) == "train"
    peers = {
        "tf cosine": {"use_idf": False},
        "tf Euclidean": {"use_idf": False, "norm": "l1"},
        "sublinear tf-idf": {"sublinear_tf": True},
    }
    for method, options in peers.items():
        x = TfidfVectorizer(min_df=2, **options).fit(texts[train]).transform(texts)
        expected = KNeighborsClassifier(1).fit(x[train], labels[train]).score(x[~train], labels[~train])
        assert overall(method=method)[0]["accuracy"] == pytest.approx(expected)
    bag = run("c.parquet", "bag", curves__sigma=inf, evaluate__k=1)["evaluation"]
    [row] = overall(method="Fisher bag of words")
    interval = stats.binomtest(round(bag["accuracy"] * 67), 67).proportion_ci(method="wilson")
    assert (row["accuracy"], row["accuracy_low"], row["accuracy_high"]) == pytest.approx((bag["accuracy"], *interval))


@pytest.mark.parametrize("split", ["split", False])
def test_learning_curves_have_a_row_for_each_size_and_repeat_however_tasks_are_cut(split, cut_small):
    write("c.parquet", openings(240))
    settings = {"corpus__split": split, "evaluate": {"train_sizes": [90, 6], "repeats": 7, "k": 3}}
    run("c.parquet", **settings)
    assert Counter((x["method"], x["train_size"]) for x in overall()) == {(x, n): 7 for x in METHODS for n in (6, 90)}
    assert {x["support"] for x in overall(train_size=90)} == {80 if split else 150}
    small, large = overall("sweep", method="lowbow")
    draws = [x["accuracy"] for x in overall(method="lowbow", train_size=6)]
    assert len(set(draws)) > 3
    expected = np.mean(draws), *stats.t.interval(0.95, 6, np.mean(draws), stats.sem(draws))
    assert (small["accuracy"], small["accuracy_low"], small["accuracy_high"]) == pytest.approx(expected)
    assert large["accuracy_low"] > small["accuracy_high"]
    cut_small(DRAWS=1)  # no two draws then share their distances
    run("c.parquet", "apart", **settings)
    assert overall(store="apart", method="lowbow") == overall(
        method="lowbow"
    )  # the bags have ties, which may fall either way
    run("c.parquet", **{**settings, "evaluate": {**settings["evaluate"], "seed": 1}})
    assert overall(store="apart", method="lowbow") != overall(method="lowbow")


def test_balanced_draws_have_as_many_of_each_class_on_both_sides():
    run(write("c.parquet", messages(200)), corpus__split=False, evaluate={"train_sizes": [30], "balanced": True})
    store = lowbow.open_store("s.lowbow")
    [manifest] = manifests.current(store.path)
    examples, _ = read_examples(*manifest.planned(store.path, "examples"), *manifest.parts(store.path, "vocabulary"))
    train, test = Recipe(30, 0, True, 0).draw(examples)
    assert np.bincount(examples.labels.codes[train]).tolist() == [10, 10, 10]
    assert np.bincount(examples.labels.codes[test]).tolist() == [min(Counter(messages(200)["label"]).values()) - 10] * 3
    assert not set(train) & set(test)
    assert overall()[0]["support"] == len(test)


def test_a_balanced_size_must_leave_each_class_a_row_to_score():
    write("c.parquet", {"text": messages(60)["text"], "label": ["a"] * 10 + ["b"] * 50})
    with pytest.raises(InputError, match="leaves a class no row"):
        run("c.parquet", evaluate={"train_sizes": [20], "balanced": True})
    assert not Path("s.lowbow/receipts/neighbors").exists()


def test_a_later_balanced_draw_that_uses_up_a_class_is_refused_before_the_search():
    write("c.parquet", {"text": messages(21)["text"], "label": ["a"] * 10 + ["b"] * 11})
    settings = {"train_sizes": [19], "balanced": True}  # the odd row goes to either class
    run("c.parquet", "first", evaluate=settings)
    with pytest.raises(InputError, match="leaves a class no row"):
        run("c.parquet", evaluate={**settings, "repeats": 30})
    assert not Path("s.lowbow/receipts/neighbors").exists()


def test_draws_that_are_all_alike_keep_their_own_interval(news):
    run(news, evaluate={"train_sizes": [80], "repeats": 3})
    assert all(row["accuracy_high"] - row["accuracy_low"] > 0.04 for row in overall("sweep"))


def test_a_model_of_a_sweep_that_is_too_large_is_refused_before_any_work(news, monkeypatch):
    monkeypatch.setattr(classifier, "MOST_DENSITY_ROWS", 50)
    with pytest.raises(InputError, match="at most 50"):
        run(news, evaluate__model=["knn", "density"])
    assert not Path("s.lowbow/receipts/tokens").exists()


def test_classes_leave_other_rows_out_of_the_vote_and_rebuild_no_curves(news):
    run(news)
    summary = run(news, evaluate__classes=["cats", "fish"])
    assert worked(summary) == {"corpus", "evaluate"}
    predictions, columns = lowbow.open_store("s.lowbow").predictions().to_pydict(), messages(120)
    assert set(predictions["label"]) == set(predictions["predicted"]) == {"cats", "fish"}
    assert summary["evaluation"]["scored"] == sum(x != "dogs" for x in columns["label"][::3])


def test_a_number_of_classes_keeps_the_most_frequent_in_lists():
    columns = messages(90)
    columns["label"] = [[x, "all"] if row % 9 else ["rare"] for row, x in enumerate(columns["label"])]
    run(write("c.parquet", columns), evaluate={"classes": 4, "train_sizes": [20]})
    store = lowbow.open_store("s.lowbow")
    assert set(pc.unique(store.sweep()["class"]).to_pylist()) == {None, "all", *TOPICS}
    assert store.predictions()["label"][0].as_py() == []


def test_a_large_corpus_is_tried_on_a_sample(monkeypatch):
    monkeypatch.setattr(sizes, "EXAMPLES", (60, 10**6))
    monkeypatch.setattr(sizes, "VALIDATION", (40, 10**6))
    summary = run(write("c.parquet", messages(300)), evaluate__k=[1, 3])
    assert (summary["choice"]["rows"], summary["evaluation"]["scored"]) == (40, 100)
    assert {(x["train_size"], x["support"]) for x in overall()} == {(60, 60)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"curves__sigma": []}, "lists 0 values"),
        ({"curves__sigma": [0.1, -1]}, "curves.sigma cannot be -1"),
        ({"curves__sigma": list(range(1, 41)), "evaluate__k": list(range(1, 41))}, "1,600 combinations"),
        ({"curves__sigma": [1, 2], "corpus__label": False}, "need labels"),
        ({"evaluate__train_sizes": [81]}, "there are 80 training rows"),
        ({"evaluate__train_sizes": [80], "evaluate__balanced": True}, "a balanced set has at most"),
        ({"evaluate__repeats": 2}, "same rows"),
        ({"evaluate__classes": ["cat"]}, 'Did you mean "cats"'),
    ],
)
def test_what_cannot_be_tried_is_refused(news, settings, message):
    with pytest.raises(InputError, match=message):
        run(news, **settings)
    assert not Path("s.lowbow/receipts/neighbors").exists()
