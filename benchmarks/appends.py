"""What a change costs: an append beside the full run, and a store after a year of appends beside a fresh one.

python benchmarks/appends.py [ROUNDS]
"""

import gc
import shutil
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lowbow
from passages import passages
from scale import generate
from timing import launch, machine, receipts

UNLENT = "from lowbow.cli import main; from lowbow.engine import runner; runner.MOST_LENT = 1; main()"
"""The command with one thread a task, so that a task's time is also its work."""

RUN = ["-c", UNLENT, "run", "corpus", "--store", "store"]


def write(number: int, texts: pa.Array, start: int, stop: int) -> None:
    Path("corpus").mkdir(exist_ok=True)
    table = pa.table({"id": np.arange(start, stop), "text": texts[start:stop]})
    pq.write_table(table, f"corpus/{number:03}.parquet", row_group_size=2000)


def one_append(name: str, texts: pa.Array, rounds: int) -> None:
    """Task time is the sum over the receipts of a run, each in new worker processes."""
    times = []
    for _ in range(rounds):
        shutil.rmtree("corpus", ignore_errors=True)
        for number, (start, stop) in enumerate([(0, 100_000), (100_000, 101_000)]):
            write(number, texts, start, stop)
            launch(*RUN, "--workers", 2, fresh=not number)
        times.append([sum(x["seconds"] for x in receipts() if x["run"] == run) for run in (1, 2)])
    full, append = np.min(times, axis=0)
    print(f"  {name}: full run {full:.1f} s, 1% more {append:.2f} s ({append / full:.1%})", flush=True)


def a_year(texts: pa.Array, rounds: int, first: int = 20_000, nightly: int = 50) -> None:
    shutil.rmtree("corpus", ignore_errors=True)
    for day in range(366):
        write(day, texts, first + nightly * (day - 1) if day else 0, first + nightly * day)
        lowbow.run("corpus", "aged")
    lowbow.run("corpus", "fresh")

    times: dict[tuple[str, str], list[float]] = {}
    for number in range(rounds):
        day = 366 + number
        write(day, texts, first + nightly * (day - 1), first + nightly * day)
        for work, k in (
            ("one more append", 10),
            ("a run with nothing to do", 10),
            ("a whole search", 11 + number),
            ("", 10),
        ):
            for store in "fresh", "aged":
                gc.collect()  # a full collection takes as long as an idle run, and may keep falling on one store
                started = time.perf_counter()
                lowbow.run("corpus", store, settings={"neighbors.k": k})
                times.setdefault((work, store), []).append(time.perf_counter() - started)
    for work in filter(None, dict.fromkeys(work for work, _ in times)):
        fresh, aged = (float(np.median(times[work, store])) for store in ("fresh", "aged"))
        print(f"  {work}: fresh {fresh:.2f} s, after 365 appends {aged:.2f} s ({aged / fresh:.2f}x)")


def main(rounds: int = 3) -> None:
    print(machine())
    real = pa.array(np.random.default_rng(0).permutation(np.array(passages(), object)))
    one_append("passages of 60 words", real, rounds)
    one_append("generated documents of 250 words", generate(101_000, 250), rounds)
    a_year(real, 2 * rounds + 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(*map(int, sys.argv[1:]))
