"""The dry run's estimates beside what the run then takes, on two Dask workers.

python benchmarks/forecast.py
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import corpora
from commands import write
from passages import passages
from timing import launch, launch_compiled, machine, receipts

SEARCHING = {"search_blocks", "guess_radii", "complete_lists"}


def compare(name: str, *arguments: object) -> None:
    shutil.rmtree("store", ignore_errors=True)
    command = "-m", "lowbow", "run", *arguments, "--store", "store", "--workers", 2, "--json"
    launch(*command, "--dry-run")
    guess = json.loads(Path("out").read_text())
    _, worker = launch_compiled(*command)
    real = {
        "tasks_to_run": len(receipts()),
        "pairs": sum(x["facts"]["pairs"] for x in receipts() if x["task"] == "lay_out"),
        "search_core_hours": sum(x["seconds"] for x in receipts() if x["task"] in SEARCHING) / 3600,
        "disk_bytes": sum(x["bytes"] for x in receipts()),
        "worker_memory_bytes": worker,
    }
    print(f"  {name}: " + ", ".join(f"{key} {guess[key] / x:.2f}" for key, x in real.items() if x), flush=True)


if __name__ == "__main__":
    print(f"{machine()}\nEach estimate over the real figure")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        file = write(passages())
        for corpus in corpora.FILES:
            compare(corpus, corpora.path(corpus))
        compare("20 Newsgroups, k = 1000", corpora.path("20 Newsgroups"), "--set", "neighbors.k=1000")
        compare("Passages", file)
        compare("Passages, approximate", file, "--set", "neighbors.method=approximate")
