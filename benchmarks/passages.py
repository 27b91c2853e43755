"""Two workers beside one, and the approximate search beside the exact, on the corpora cut into passages of 60 words.

python benchmarks/passages.py [ROUNDS]
"""

import json
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import lowbow
from commands import all_texts, write
from timing import launch, machine, receipts

APPROXIMATE = ("--set", "neighbors.method=approximate", "--set")
JOBS = {
    "exact, one worker": (1,),
    "exact": (2,),
    "recall 0.9": (2, *APPROXIMATE, "neighbors.recall=0.9"),
    "recall 0.95": (2, *APPROXIMATE, "neighbors.recall=0.95"),
}


def passages() -> list[str]:
    return [" ".join(words[x : x + 60]) for words in map(str.split, all_texts()) for x in range(0, len(words), 60)]


def distances(size: int) -> NDArray[np.float32]:
    """[passage, rank]. Documents that share no word do not count as neighbours."""
    found, table = lowbow.open_store("store").neighbors(), np.full((size, 10), np.inf, np.float32)
    table[found["id"].to_numpy(), found["rank"].to_numpy() - 1] = found["distance"].to_numpy()
    return np.where(table < np.float32(np.pi / 2), table, np.inf)


def run(corpus: str, workers: int, *options: str) -> dict[str, float]:
    """Shares are of the workers' time. All of copying the corpus counts as storage."""
    started = time.perf_counter()
    launch("-m", "lowbow", "run", corpus, "--store", "store", "--json", "--workers", workers, *options, watched=False)
    whole, summary = time.perf_counter() - started, json.loads(Path("out").read_text())
    busy = sum(x["seconds"] for x in receipts())
    computing = sum(x["seconds"] - x["storage_seconds"] for x in receipts() if x["task"] != "copy_rows")
    shares = {"storage": (busy - computing) / (workers * whole), "waiting": 1 - busy / (workers * whole)}
    seconds = {"whole": whole, "search": summary["stages"]["neighbors"]["seconds"], "tasks": busy}
    return {**seconds, **shares, **summary["search"]}


def main(rounds: int = 3) -> None:
    pieces = passages()
    print(f"{machine()}\n\n{len(pieces):,} passages")
    run(write(pieces[:40_000]), *JOBS["recall 0.9"])  # compile
    corpus, runs, found = write(pieces), {name: [] for name in JOBS}, {}
    for _ in range(rounds):
        for name, job in JOBS.items():
            runs[name].append(run(corpus, *job))
            found[name] = distances(len(pieces))
    wanted = np.isfinite(found["exact"])
    furthest = np.where(wanted, found["exact"], -1).max(axis=1, keepdims=True)
    times = {name: {x: min(one[x] for one in some) for x in ("whole", "search")} for name, some in runs.items()}
    for name, some in runs.items():
        best, against = min(some, key=lambda x: x["whole"]), "exact" if "recall" in name else "exact, one worker"
        ratios = [f"{x} {seconds:.1f} s ({times[against][x] / seconds:.2f}x)" for x, seconds in times[name].items()]
        print(
            f"  {name}: {', '.join(ratios)}; tasks {best['tasks']:.1f} s, "
            f"storage {best['storage']:.1%}, start-up and waiting {best['waiting']:.1%}"
        )
        if best["method"] == "approximate":
            print(
                f"    recall over all passages {(found[name] <= furthest).sum() / wanted.sum():.3f}, reported "
                f"{best['recall']:.3f} ± {best['error']:.3f}; {best['probes']} probes, {best['candidates']} candidates"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(*map(int, sys.argv[1:]))
