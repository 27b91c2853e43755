"""The exact search for a large k, which starts from guessed radii."""

import json
from pathlib import Path

import pytest

import lowbow
from corpus import messages, run, topical, write
from lowbow.api.running import dry_run
from lowbow.geometry import search
from lowbow.job.loading import load_job
from lowbow.stages import radii


def facts(store, task):
    receipts = (json.loads(path.read_text()) for path in Path(store).glob("receipts/neighbors/*.json"))
    return [receipt["facts"] for receipt in receipts if receipt["task"] == task]


def neighbors(store):
    return lowbow.open_store(store).neighbors()


def in_waves(monkeypatch, source, **settings):
    with monkeypatch.context() as patch:
        patch.setattr(radii, "choose_survey", lambda *_: None)
        run(source, "waves", **settings)
    return neighbors("waves")


def tied():
    """Copies, form letters, empty documents, and some that share a word with few others."""
    columns = messages(240)
    for row in range(0, 240, 6):
        columns["text"][row : row + 3] = columns["text"][0], f"dear n{row // 12} thanks", f"u{row // 18}"
    columns["text"][7:9] = None, ""
    return columns


def check_against_waves(monkeypatch, rank, **settings):
    """Returns how many lists were searched again."""
    expected = in_waves(monkeypatch, write("a.parquet", tied()), until="neighbors", neighbors__k=20, **settings)
    monkeypatch.setattr(radii, "choose_survey", lambda *_: radii.Survey(40, rank))
    run("a.parquet", "radii", until="neighbors", neighbors__k=20, **settings)
    assert neighbors("radii") == expected
    return sum(x["short"] for x in facts("radii", "complete_lists"))


@pytest.mark.parametrize("rank", [1, 5])
def test_radii_that_are_too_short_change_no_result(rank, route, cut_small, monkeypatch):
    cut_small(BLOCK_VALUES=8000, BLOCK_KEYS=1000)
    assert check_against_waves(monkeypatch, rank) > 10


@pytest.mark.parametrize(
    "settings",
    [
        {"neighbors__queries": "test", "neighbors__against": "train"},
        {"neighbors__queries": "test"},
        {"neighbors__against": "train"},
        {"distance__metric": "euclidean"},
    ],
)
@pytest.mark.parametrize("rank", [4, 39])
def test_radii_change_no_result_for_any_roles(settings, rank, cut_small, monkeypatch):
    cut_small(BLOCK_VALUES=8000, BLOCK_KEYS=1000)
    assert (check_against_waves(monkeypatch, rank, **settings) > 0) == (rank == 4)


def test_a_large_k_gets_radii_which_are_seldom_short_and_save_measurements(cut_small, monkeypatch):
    cut_small(BLOCK_VALUES=1 << 20, BLOCK_KEYS=40_000, TEXT_BYTES=1 << 20, CURVE_VALUES=1 << 20, FAN_IN=8)
    measured, search_leg = [], search.search_leg

    def counting(*arguments, **named):
        measured.append((share := search_leg(*arguments, **named)).measured)
        return share

    monkeypatch.setattr(search, "search_leg", counting)
    expected = in_waves(monkeypatch, write("a.parquet", topical(2000)), neighbors__k=250)
    before = sum(measured)
    planned = dry_run(load_job("a.parquet", {"store": "radii", "neighbors.k": 250}), None, False)["stages"]
    summary = run("a.parquet", "radii", neighbors__k=250)
    assert neighbors("radii") == expected
    assert sum(measured) - before < 0.85 * before
    assert [x["short"] for x in facts("radii", "complete_lists")] == [0] * 13
    assert planned["neighbors"]["tasks_to_run"] == summary["stages"]["neighbors"]["tasks_run"]


@pytest.mark.parametrize("k", [10, 299, 1000])
def test_a_small_k_or_one_that_takes_everyone_gets_no_radii(k, cut_small):
    cut_small(BLOCK_VALUES=12_000, BLOCK_KEYS=20_000)
    run(write("a.parquet", topical(300)), "s", neighbors__k=k)
    assert len(facts("s", "search_blocks")) > 1
    assert not facts("s", "guess_radii")


def test_an_append_starts_from_the_lists_that_radii_gave(cut_small, monkeypatch):
    cut_small(BLOCK_VALUES=1 << 20, BLOCK_KEYS=40_000, TEXT_BYTES=1 << 20, CURVE_VALUES=1 << 20)
    for day, rows in (1, 2000), (2, 20):
        write(f"data/{day}.parquet", topical(rows, day, 2000 * day))
        run("data", "radii", neighbors__k=250)
        assert neighbors("radii") == in_waves(monkeypatch, "data", neighbors__k=250)
        assert len(facts("radii", "guess_radii")) == 13
