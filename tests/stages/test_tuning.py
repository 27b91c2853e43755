import json
import shutil
from math import inf
from pathlib import Path

import numpy as np
import pytest

import lowbow
from corpus import command, messages, openings, run, tables, texts, worked, write
from lowbow import InputError
from lowbow.api.collecting import collect
from lowbow.api.running import dry_run
from lowbow.api.verifying import verify
from lowbow.job.loading import load_job
from lowbow.storage import manifests


def root():
    return Path("s.lowbow").absolute()


def first_word(count, seed=0, first=0):
    """The label is the first word alone. The same words are strewn over the rest."""
    rng, columns = np.random.default_rng(seed), messages(count, seed, first)
    rows = [" ".join([label, *rng.choice(["cats", "dogs", "fish", "and"], 40)]) for label in columns["label"]]
    return {**columns, "text": rows}


def test_it_finds_where_the_label_lies_and_draws_it():
    write("c.parquet", first_word(300))
    assert run("c.parquet", "plain")["evaluation"]["accuracy"] < 0.8
    done = command("run", "c.parquet", "--tune", "--store", "s.lowbow", "--workers", 2)
    assert "label lies  start █" in done.stdout
    store = lowbow.open_store("s.lowbow")
    assert store.status()["evaluation"]["accuracy"] > 0.97
    weights = store.positions()["weight"].to_numpy()
    assert (weights.mean(), weights[:10].sum() > 50) == (pytest.approx(1), True)
    assert verify(root())["sound"]
    assert json.loads(command("status", "s.lowbow", "--json").stdout)["choice"]["settings"]["curves.samples"]


@pytest.mark.parametrize("model", ["knn", "svm"])
def test_test_rows_have_no_part_in_the_choice_and_the_choice_is_a_job_like_any(model):
    columns, other = openings(150), messages(150, seed=5)
    first = run(write("a.parquet", columns), evaluate={"tune": True, "model": model})
    for name in "text", "label":
        columns[name][::3] = other[name][::3]
    second = run(write("b.parquet", columns), "b", evaluate={"tune": True, "model": model})
    assert first["choice"] == second["choice"]
    assert lowbow.open_store("b").vocabulary() == lowbow.open_store("s.lowbow").vocabulary()
    again = lowbow.run("a.parquet", settings={"evaluate.model": model, **first["choice"]["settings"]})
    names = "neighbors", "predictions"
    assert tables(again, names) == tables(lowbow.open_store("s.lowbow"), names)


@pytest.mark.parametrize("settings", [{"evaluate__tune": True}, {"curves__label_power": 3}])
def test_without_a_split_random_labels_score_as_chance(settings):
    labels = np.random.default_rng(0).integers(2, size=600)
    scores = run(write("c.parquet", {"text": texts(600, words=3000), "label": labels}), **settings)["evaluation"]
    assert (scores["protocol"], 90 < scores["scored"] < 150) == ("held-out", True)
    assert scores["accuracy"] < 0.62


def test_a_pinned_result_never_scores_the_rows_that_taught_it(caplog):
    columns = {
        "id": range(600),
        "text": texts(600, words=3000),
        "label": np.random.default_rng(0).integers(2, size=600),
    }
    write("c.parquet", {**columns, "split": ["train"] * 400 + ["test"] * 200})
    run("c.parquet", curves__label_power=2)
    write("c.parquet", {**columns, "split": ["test"] * 200 + ["train"] * 300 + ["test"] * 100})
    moved = run("c.parquet", curves__label_power=2, evaluate__baselines=True)["evaluation"]
    assert (moved["scored"] <= 105, moved["accuracy"] < 0.65, "are not scored" in caplog.text) == (True, True, True)
    assert moved["compared"][0]["accuracy"] < 0.65

    write("c.parquet", {**columns, "split": ["train"] * 600})
    run("c.parquet", "all", curves__label_power=2)
    unsplit = [run("c.parquet", x, curves__label_power=2, corpus__split=False)["evaluation"] for x in ("all", "fresh")]
    assert unsplit[0] == unsplit[1]


def test_new_labels_under_pinned_weights_and_a_refit_that_ends_tuning_are_told_of(caplog):
    columns = messages(90)
    run(write("c.parquet", columns), evaluate__tune=True)
    assert run(write("c.parquet", {**columns, "label": columns["label"][::-1]}))["pinned"]
    assert "another label now. Run with --refit --tune" in caplog.text
    assert "choice" not in run("c.parquet", refit=True)
    assert "Add --tune" in caplog.text


def test_what_the_job_sets_is_left_alone():
    write("c.parquet", openings(120))
    settings = run("c.parquet", evaluate={"tune": True, "k": 7}, curves={"sigma": inf, "weighting": "none"})["settings"]
    assert [settings["curves"][x] for x in ("sigma", "samples", "label_power")] == ["inf", 5, 0]
    assert settings["evaluate"]["k"] == 7
    even = run("c.parquet", evaluate__tune=True, curves__samples=3)["settings"]["curves"]
    assert (even["samples"], even["sigma"] != "inf") == (3, True)
    swept = run("c.parquet", evaluate={"tune": True, "k": [2, 4]}, curves__sigma=[inf, 0.25])["settings"]
    assert (swept["curves"]["sigma"], swept["evaluate"]["k"] in (2, 4)) == (0.25, True)


def test_the_choice_stays_pinned_through_appends_and_gc_until_a_refit():
    write("c/1.parquet", first_word(150))
    chosen = run("c", evaluate__tune=True)["choice"]["settings"]
    assert not worked(run("c"))
    write("c/2.parquet", messages(450, seed=1, first=150))
    for _ in range(2):
        later = run("c")
        assert (later["choice"]["settings"], later["choice"]["pinned"]) == (chosen, True)
        assert not worked(later) & {"tune", "weights"}
        collect(root(), 1, False)
    assert not worked(run("c", evaluate__k=2)) & {"weights", "curves", "neighbors"}
    assert verify(root())["sound"]
    assert run("c", refit=True, evaluate__tune=True)["choice"] == run("c", "fresh", evaluate__tune=True)["choice"]
    assert "choice" not in run("c", evaluate__tune=False)
    assert "choice" not in run("c")


def test_lost_weights_are_rebuilt_from_the_pinned_rows_and_the_loss_of_both_is_named():
    write("c/1.parquet", messages(90))
    run("c", curves__label_power=1)
    write("c/2.parquet", messages(30, seed=1, first=90))
    run("c", curves__label_power=1)
    before, [manifest] = tables(lowbow.open_store("s.lowbow")), manifests.current(root())
    [weights] = manifest.parts(root(), "weights")
    shutil.rmtree(root() / weights.receipt["folder"])
    assert worked(run("c", curves__label_power=1)) == {"weights"}
    assert tables(lowbow.open_store("s.lowbow")) == before
    for part in weights, *manifest.planned(root(), "examples"):
        part.receipt_path.unlink()
    with pytest.raises(InputError, match=r"pinned training rows.*--refit"):
        run("c", curves__label_power=1)


def test_the_approximate_search_and_the_matrix_serve_weighted_samples(cut_small):
    cut_small(APPROXIMATE_FROM=0, RECALL_SAMPLE=64)
    samples = [{"sigma": inf, "weight": 3}, {"mu": 0, "sigma": 0.05}]
    write("c.parquet", openings(300))
    run("c.parquet", curves__samples=samples, distance__matrix=True, neighbors__method="approximate")
    findings = verify(root())
    assert (findings["sound"], findings["pairs"] > 400) == (True, True)


@pytest.mark.parametrize(
    "columns",
    [
        {"text": ["a b"] * 12, "label": [0, 1] * 6},
        {"text": [*texts(11), ""], "label": ["x"] * 12},
        {"text": ["a b", "a c", *[""] * 10], "label": [[], ["x"]] * 6},
    ],
)
@pytest.mark.parametrize("model", ["knn", "svm"])
def test_rows_that_teach_nothing_are_tuned_all_the_same(columns, model):
    write("c.parquet", {**columns, "split": ["train"] * 9 + ["test"] * 3})
    assert run("c.parquet", evaluate={"tune": True, "model": model})["evaluation"]["scored"] == 3


def test_too_few_labels_are_refused():
    with pytest.raises(InputError, match="need 6 labelled training rows"):
        run(write("c.parquet", messages(6)), evaluate__tune=True)


@pytest.mark.parametrize("model", ["knn", "svm"])
def test_a_dry_run_plans_the_tuning_and_writes_nothing(news, model):
    job = load_job(
        news, {"store": "s.lowbow", "evaluate": {"tune": True, "model": model}, "curves.weighting": "volume"}
    )
    assert dry_run(job, None, False)["stages"]["tune"]["tasks_to_run"] >= 4
    assert not root().exists()
    run(news, evaluate={"tune": True, "model": model}, curves__weighting="volume")
    assert dry_run(job, None, False)["tasks_to_run"] == 0
