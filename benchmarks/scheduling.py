"""How many tasks a second one driver keeps going, beside a plain Dask client that submits them one by one.

python benchmarks/scheduling.py [ROUNDS | large]

The tasks are those of an exact search of ten million short documents. Each only sleeps, on one of many threads.
`large` takes the driver alone through the search of a hundred million, and gives its memory too.
"""

import logging
import resource
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import dask
from distributed import Client, LocalCluster, wait

from lowbow.engine import workers
from lowbow.engine.runner import Runner
from lowbow.engine.task import Driver, Task, Tasks
from lowbow.stages import exact, neighbors
from lowbow.stages.layout import Layout
from lowbow.stages.lists import no_lists
from projection import Imagined
from timing import best_times, machine, nap, show

ROOT = Path("no store")
BLOCKS, LARGE_BLOCKS, BLOCK_ROWS, WORDS = 372, 3714, 27_000, 52
WORKERS, THREADS = 2, 250


def plan(count: int) -> list[Task]:
    size = {"documents": count * BLOCK_ROWS, "entries": count * BLOCK_ROWS * WORDS}
    blocks = [[x * BLOCK_ROWS, (x + 1) * BLOCK_ROWS, True, True] for x in range(count)]
    census = Imagined(ROOT, "curves", "census", {**size, "space": {"samples": range(5)}})
    layout = Layout(Imagined(ROOT, "neighbors", "layout", {**size, "blocks": blocks}), census, "fisher")
    exact.plan(tasks := Tasks(neighbors.STAGE, ROOT), layout, no_lists(layout.spans()), 10)
    return tasks


def main(mode: str = "2") -> None:
    large = mode == "large"
    tasks, driver = plan(LARGE_BLOCKS if large else BLOCKS), Driver(ROOT, 1, "")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        dask.config.set(workers.SETTINGS),
        LocalCluster(n_workers=WORKERS, threads_per_worker=THREADS, silence_logs=logging.ERROR, **loopback) as cluster,
        Client(cluster) as client,
        patch.object(workers, "perform", nap),
    ):
        pool = workers.Workers(workers.submitter(client, driver), lambda _: workers.count_threads(client))
        contenders: dict[str, Callable[[], object]] = {
            "Dask": lambda: wait([client.submit(nap, task, driver, pure=False) for task in tasks]),
            "lowbow": lambda: Runner(nullcontext(pool), []).run(tasks),
        }
        times = best_times({"lowbow": contenders["lowbow"]}, 1) if large else best_times(contenders, int(mode))
    show(f"{machine()}\n\n{len(tasks):,} tasks", times, times.keys() - {"lowbow"})
    print("  a second:", ", ".join(f"{name} {len(tasks) / seconds:,.0f}" for name, seconds in times.items()))
    if large:
        print(f"  the driver's peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6:,.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
