import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pytest

import lowbow
from corpus import altered, exports, messages, run, tables, write
from lowbow.stages import sizes

SIZES = {"READ_BYTES": 30_000, "BLOCK_VALUES": 30_000, "BLOCK_KEYS": 2000, "SMALL_READS": 1000}
"""Small enough that a fault lands between the tasks of a stage."""


def pytest_generate_tests(metafunc):
    """LOWBOW_FAULTS=200 is the long form."""
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(int(os.environ.get("LOWBOW_FAULTS", 6))))


@dataclass
class Night:
    """The folder `data` has changed since `s.lowbow` was last run, or else there is no such store yet."""

    old: dict | None
    new: dict
    tasks: int

    def command(self, *options, setup=""):
        small = "; ".join(f"sizes.{name} = {value}" for name, value in SIZES.items())
        return [*altered(f"{small}\n{setup}"), "run", "data", "--store", "s.lowbow", "--json", *options]

    def receipts(self):
        return len(list(Path("s.lowbow").glob("receipts/*/[0-9a-f]*.json")))

    def check_reader(self):
        """Returns what it saw."""
        try:
            seen = tables(lowbow.open_store("s.lowbow"))
        except lowbow.LowbowError:
            return "error"
        old, new = (x is not None and seen.items() <= x.items() for x in (self.old, self.new))
        assert old or new
        return "old" if old else "new"

    def check_resumes(self):
        summary = run("data")
        assert exports("s.lowbow") == self.new
        return summary


def first_night():
    write("data/1.parquet", messages(400), row_group_size=50)
    write("data/2.parquet", messages(100, 1, 400))


def second_night():
    """Rows are added, corrected and removed."""
    rows = pa.table(messages(100, 1, 400)).to_pylist()
    rows[5]["text"], rows[6]["label"] = "cats1 w1 w2", None
    write("data/2.parquet", pa.Table.from_pylist(rows[:-3]))
    write("data/3.parquet", messages(150, 2, 500), row_group_size=50)


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("undisturbed"))
        for name, value in SIZES.items():
            patch.setattr(sizes, name, value)
        first_night()
        first = run("data")["tasks_run"], exports("s.lowbow")
        shutil.copytree("s.lowbow", "first")
        second_night()
        second = run("data")["tasks_run"], exports("s.lowbow")
    return folder, Night(None, first[1], first[0]), Night(first[1], second[1], second[0])


@pytest.fixture
def night(undisturbed, monkeypatch):
    """Call it to lay out the first night, the second before its run, or the second after it."""
    for name, value in SIZES.items():
        monkeypatch.setattr(sizes, name, value)

    def lay_out(number, done=False):
        folder, first, second = undisturbed
        first_night()
        if number == 1:
            return first
        second_night()
        shutil.copytree(folder / "first", "s.lowbow")
        if done:
            run("data")
        return second

    return lay_out
