import pkgutil
from importlib import import_module
from inspect import isfunction, signature

import numpy as np
import pytest

from corpus import run, write
from lowbow import stages
from lowbow.api.running import dry_run, inspect
from lowbow.job.loading import load_job
from lowbow.stages import neighbors, sampling
from lowbow.stages.forecast import IDLE_BYTES, _Guesses
from lowbow.text.tokenizer import tokenize


def test_every_guess_of_the_dry_run_is_named_after_a_task():
    """A task that is renamed alone would be estimated at nothing."""
    modules = [import_module(f"lowbow.stages.{x.name}") for x in pkgutil.iter_modules(stages.__path__)]
    functions = [x for module in modules for x in vars(module).values() if isfunction(x)]
    tasks = {x.__name__ for x in functions if "draft" in signature(x).parameters}
    guesses = {name for name, x in vars(_Guesses).items() if isfunction(x) and name[0] != "_"}
    assert guesses
    assert guesses <= tasks


def test_the_core_hours_count_each_list_that_starts_empty_once(cut_small, monkeypatch):
    cut_small(BLOCK_VALUES=20_000)
    for name, seconds in {"PAIR_SECONDS": 0, "ENTRY_SECONDS": 0, "LIST_SECONDS": 3600}.items():
        monkeypatch.setattr(neighbors, name, seconds)
    for day, rows in (1, 1000), (2, 30):
        texts = [" ".join(f"w{(row + 7 * day * x) % 500}" for x in range(20)) + f" d{row % 7}" for row in range(rows)]
        write(f"data/{day}.parquet", {"text": texts})
        guess = dry_run(load_job("data", {"store": "s.lowbow"}), None, False)
        assert guess["search_core_hours"] == pytest.approx(21 * rows)
        run("data")


def test_a_pair_of_long_documents_costs_more_than_in_proportion(monkeypatch):
    monkeypatch.setattr(neighbors, "LIST_SECONDS", 0)

    def hours(words):
        texts = [" ".join(f"w{row + x}" for x in range(words)) for row in range(20)]
        return dry_run(load_job(write("a.parquet", {"text": texts}), {}), None, False)["search_core_hours"]

    assert 10 < hours(4000) / hours(1000) < 16


def test_the_core_hours_grow_with_k_and_with_the_samples(monkeypatch):
    for name, seconds in {"PAIR_SECONDS": 0, "ENTRY_SECONDS": 0, "LIST_SECONDS": 3600, "NEIGHBOR_SECONDS": 360}.items():
        monkeypatch.setattr(neighbors, name, seconds)
    write("a.parquet", {"text": [f"a{row % 50} b{row % 7}" for row in range(300)]})

    def hours(settings):
        return dry_run(load_job("a.parquet", settings), None, False)["search_core_hours"] / 300

    asked = {}, {"neighbors.k": 3}, {"neighbors.k": 110}, {"curves.samples": 20}, {"curves.samples": 2}
    assert list(map(hours, asked)) == pytest.approx([2, 2, 12, 8, 2])


def test_a_workers_memory_for_the_vocabulary_is_that_of_a_share_and_the_chosen_words(cut_small):
    write("a.parquet", {"text": [" ".join(f"w{row}x{x}" for x in range(100)) for row in range(1000)]})

    def memory(settings):
        plan = dry_run(load_job("a.parquet", {"vocabulary.min_df": 1, **settings}), "vocabulary", False)
        return plan["worker_memory_bytes"] - IDLE_BYTES

    whole = memory({})
    cut_small(TEXT_BYTES=10_000, COUNTED_WORDS=5000)  # so that tokenizing a part is not the peak
    assert memory({}) == 90 * 100_000  # for each chosen word, as measured in docs/benchmarks.md
    assert whole >= (140 + 40) * 100_000 > 18 * memory({"vocabulary.max_size": 100})


def typical(job):
    return sampling.sample(inspect(job, remember=False), job.tokens.tokenizer(), False)


def long_text(words, seed=0):
    return " ".join(f"w{x}" for x in np.random.default_rng(seed).integers(100, 1000, words))


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [({}, 3000), ({"tokens.kind": "char", "tokens.ngram": 3}, 14_997), ({"tokens.max_tokens": 50}, 50)],
)
def test_documents_longer_than_a_part_are_forecast_from_their_starts(settings, tokens, cut_small, monkeypatch):
    cut_small(TEXT_BYTES=4000, PART_TOKENS=2000)
    write("a.parquet", {"text": [long_text(3000, seed) for seed in range(5)]})
    seen = []
    monkeypatch.setattr(sampling, "tokenize", lambda texts, how: seen.append(texts.nbytes) or tokenize(texts, how))
    job = load_job("a.parquet", settings)
    guess = dry_run(job, None, False)
    assert max(seen) < 3100
    assert guess["stages"]["tokens"]["tasks_to_run"] == 5
    assert typical(job).tokens == pytest.approx(tokens, 0.01)


def test_a_few_long_documents_among_many_short_ones_count_for_their_bytes(cut_small):
    cut_small(READ_BYTES=100_000)
    write("data/notes.parquet", {"text": [f"note n{x}" for x in range(1000, 4000)]}, row_group_size=3000)
    write("data/books.parquet", {"text": [long_text(40_000, seed) for seed in range(3)]}, row_group_size=1)
    job = load_job("data", {})
    assert typical(job).tokens * 3003 == pytest.approx(126_000, 0.1)
    planned = dry_run(job, "tokens", False)["stages"]["tokens"]["tasks_to_run"]
    assert planned == pytest.approx(run("data", until="tokens")["stages"]["tokens"]["tasks_run"], 0.15)


def test_a_workers_memory_counts_a_long_document_that_no_place_holds(cut_small):
    cut_small(READ_BYTES=100_000, TEXT_BYTES=20_000)

    def memory(last):
        write("a.parquet", {"text": [*(f"note n{x}" for x in range(20_000)), last]}, row_group_size=20_001)
        return dry_run(load_job("a.parquet", {}), "tokens", False)["worker_memory_bytes"] - IDLE_BYTES

    assert memory(long_text(400_000)) > 20e6 > 4 * memory("note")


@pytest.mark.parametrize("text", ["", None, "?"])
def test_a_sample_without_tokens_is_forecast(text):
    write("a.parquet", {"text": [text] * 20_000 + ["some words"] * 2, "label": ["a", "b"] * 10_001})
    guess = dry_run(load_job("a.parquet", {"evaluate.model": "logistic"}), None, False)
    assert guess["stages"]["evaluate"]["tasks_to_run"] >= 1


def test_a_workers_memory_counts_long_lists():
    write("a.parquet", {"text": [f"a{row % 50} b{row % 41}" for row in range(1000)]})
    plans = [dry_run(load_job("a.parquet", {"neighbors.k": k}), None, False) for k in (10, 1000)]
    assert plans[1]["worker_memory_bytes"] - plans[0]["worker_memory_bytes"] > 8 * 1000 * 1000


def test_a_workers_memory_counts_a_matrix_of_features_only_where_one_is_built(cut_small):
    texts = [" ".join(f"w{(row + x) % 200}" for x in range(100)) for row in range(2000)]
    write("a.parquet", {"text": texts, "label": ["a", "b"] * 1000})
    cut_small(TEXT_BYTES=30_000, BLOCK_VALUES=30_000)

    def memory(C):
        plan = dry_run(load_job("a.parquet", {"evaluate.model": "svm", "evaluate.C": C}), None, False)
        return plan["worker_memory_bytes"] - IDLE_BYTES

    assert memory(11) > 2 * memory(10) == 2 * memory(1)
