"""A store of each format that was ever released opens whole. The fixtures never change."""

import json
import shutil
from pathlib import Path

import pytest

import lowbow
from corpus import run, write
from lowbow.api.verifying import verify
from lowbow.storage.folder import FORMAT

FIXTURES = Path(__file__).parents[1] / "fixtures"


def rows(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def copy_of(name):
    shutil.copytree(FIXTURES / name, ".", dirs_exist_ok=True)
    return lowbow.open_store("store")


FORMATS = [f"format-{number}" for number in range(1, FORMAT + 1)]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("kind", "tables", "new"), [("", 7, 2), ("-tuned", 10, 9)])
def test_every_table_is_as_it_was(name, kind, tables, new):
    store, expected = copy_of(name + kind), list(Path("tables").iterdir())
    assert len(expected) == tables
    for path in expected:
        store.export(path.stem, "now.jsonl")
        for now, then in zip(rows("now.jsonl"), rows(path), strict=True):
            for column in then:  # a later release may add more
                assert now[column] == pytest.approx(then[column])
    assert store.export("predictions", "new.jsonl", new=True) == new
    assert verify(store.path)["sound"]


@pytest.mark.parametrize("name", FORMATS)
def test_it_takes_an_append_with_its_pinned_vocabulary(name):
    store = copy_of(name)
    write("tickets/3.parquet", {"id": ["T16"], "label": [None], "text": ["The password is rejected."]})
    assert run("tickets", "store", neighbors__k=3, evaluate__k=3)["pinned"]
    after = lowbow.open_store("store")
    assert (after.vocabulary(), after.predictions()["predicted"][-1].as_py()) == (store.vocabulary(), "login")


@pytest.mark.parametrize("name", FORMATS)
def test_a_tuned_one_keeps_its_choice_and_its_weights(name):
    store = copy_of(f"{name}-tuned")
    write("tickets/2.parquet", {"id": ["T"], "label": ["login"], "split": ["train"], "text": ["my account is locked"]})
    choice = run("tickets", "store", curves__label_power=1, curves__idf_power=1)["choice"]
    assert (choice["pinned"], choice["settings"]) == (True, store.status()["choice"]["settings"])
    assert lowbow.open_store("store").vocabulary() == store.vocabulary()
