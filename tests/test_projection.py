"""The cost model of docs/benchmarks.md, against real runs."""

import runpy
from pathlib import Path

import pytest

from corpus import run, topical, write
from lowbow.analysis import effort
from lowbow.stages import sizes

projection = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "projection.py"))


@pytest.mark.parametrize(("method", "k"), [("exact", 10), ("exact", 80), ("approximate", 10)])
def test_projected_tasks_and_files_are_those_of_the_larger_run(method, k, monkeypatch):
    """With k = 80 only the larger run guesses radii."""
    small = {"READ_BYTES": 30_000, "BLOCK_VALUES": 60_000, "SKETCHED_VALUES": 60_000, "BLOCK_KEYS": 10_000}
    for name, value in {
        **small,
        "FAN_IN": 4,
        "COUNTED_WORDS": 3000,
        "SUMMANDS": 4,
        "APPROXIMATE_FROM": 3,
        "RECALL_SAMPLE": 100,
    }.items():
        monkeypatch.setattr(sizes, name, value)
    monkeypatch.setattr(effort, "MOST_PROBED", 5)
    for store, files in ("small", [0]), ("large", [1, 2]):
        for number in files:
            write(f"data/{number}.parquet", topical(1000, number, 1000 * number), row_group_size=200)
        summary = run(
            "data", store, neighbors__method=method, neighbors__k=k, neighbors__recall=0.7, vocabulary__min_df=1
        )
        tasks = {part.receipt["task"] for part in projection["parts_of"](Path(store).absolute())}
        assert ("guess_radii" in tasks) == (k == 80 and store == "large")
        assert summary["search"]["method"] == method
        if store == "small":
            projected = projection["project"](Path(store).absolute(), 3)
    files = [path for folder in ("parts", "receipts") for path in Path("large", folder).rglob("*") if path.is_file()]
    assert (projected["tasks"], projected["files"]) == (summary["tasks_run"], len(files))
