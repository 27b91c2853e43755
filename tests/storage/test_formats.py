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


@pytest.fixture(params=range(1, FORMAT + 1))
def store(request):
    shutil.copytree(FIXTURES / f"format-{request.param}", ".", dirs_exist_ok=True)
    return lowbow.open_store("store")


def test_every_table_is_as_it_was(store):
    expected = list(Path("tables").iterdir())
    assert len(expected) == 7
    for path in expected:
        store.export(path.stem, "now.jsonl")
        for now, then in zip(rows("now.jsonl"), rows(path), strict=True):
            assert {name: now[name] for name in then} == pytest.approx(then)  # a later release may add columns
    assert store.export("predictions", "new.jsonl", new=True) == 2
    assert verify(store.path)["sound"]


def test_it_takes_an_append_with_its_pinned_vocabulary(store):
    write("tickets/3.parquet", {"id": ["T16"], "label": [None], "text": ["The password is rejected."]})
    assert run("tickets", "store", neighbors__k=3, evaluate__k=3)["pinned"]
    after = lowbow.open_store("store")
    assert (after.vocabulary(), after.predictions()["predicted"][-1].as_py()) == (store.vocabulary(), "login")
