"""What a corpus many times as large would cost, from the store of one finished run without labels.

python benchmarks/projection.py STORE FACTOR...

Tasks are counted by the real planner, which is given the store's receipts multiplied. The rest is scaled from the run.
"""

import sys
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from lowbow.engine.order import Backlog
from lowbow.engine.task import Task, Tasks
from lowbow.job.loading import load_job
from lowbow.stages import approximate, corpus, curves, efforts, exact, indexes, neighbors, recall, vocabulary
from lowbow.stages.catalog import select
from lowbow.stages.layout import Layout, Search, budget, count_blocks, waves
from lowbow.stages.lists import no_lists, plan_gathers
from lowbow.storage import manifests
from lowbow.storage.formats import Decoding
from lowbow.storage.parts import Part
from lowbow.storage.records import Record
from lowbow.storage.sources import find_sources

COUNTS = ("count_part", "add_counts")
MEETINGS = {"search_blocks", "probe_blocks", "rescore_blocks", "merge", "complete_lists"}
"""Their time grows with the pairs of blocks. Their bytes grow with the documents, and with the waves."""


@dataclass(frozen=True)
class Imagined(Part):
    known: Record = field(compare=False, default_factory=dict)

    def facts(self) -> Record:
        return self.known


@dataclass(frozen=True)
class Plan:
    tasks: Counter[str]
    blocks: int
    waves: int
    shares: int  # the tables of word counts, past the first of each task
    seconds: float  # that the driver takes to plan the search


def parts_of(root: Path) -> list[Part]:
    [manifest] = manifests.current(root)
    return [Part(root, stage, key) for stage, keys in manifest.tasks.items() for key in keys]


def files_of(part: Part) -> int:
    """With its receipt."""
    return 1 + sum(path.is_file() for path in (part.root / part.receipt["folder"]).rglob("*"))


def plan(root: Path, factor: int) -> Plan:
    [manifest], done = manifests.current(root), {part.receipt["task"]: part for part in parts_of(root)}
    job, k = load_job(None, {"store": str(root)}), manifest.settings["neighbors"]["k"]
    sources = find_sources(Path(manifest.corpus["path"]), root, False, Decoding()) * factor
    tokens = manifest.parts(root, "tokens") * factor
    tokens = [Imagined(root, "tokens", str(number), part.facts()) for number, part in enumerate(tokens)]
    everyone = select(done["catalog"], "all")
    planned: list[Task] = [
        *vocabulary.plan(root, tokens, everyone, job.vocabulary),
        *curves.plan(root, tokens, done["choose_words"], job.curves.power(), everyone, job.curves),
    ]

    census, sketched = done["take_census"], "try_efforts" in done
    documents, limits = factor * census.facts()["documents"], budget(census, sketched)
    load = factor * census.facts()["entries"] * curves.values_per_entry(census) * limits.keys // limits.values
    count = count_blocks(max(load, limits.keys_each(k, True) * documents), 0.5, documents**2 // 2, True, limits)
    blocks = [[*ends, True, True] for ends in pairwise(documents * x // count for x in range(count + 1))]
    gathers = [[start, start, []] for start in range(0, documents, limits.keys // k)]
    facts = {
        "blocks": blocks,
        "gathers": gathers,
        "documents": documents,
        "entries": factor * census.facts()["entries"],
    }
    layout = Layout(Imagined(root, "neighbors", "layout", facts), census, "fisher")

    search = Search(census, everyone, replace(everyone, rows=documents), k, "fisher")
    started, tasks = time.perf_counter(), Tasks(neighbors.STAGE, root)
    if sketched:
        indexed, truth = indexes.plan(tasks, layout, recall.plan_sample(tasks, search), k, 0)
        tasks.add(efforts.try_efforts, truth, list(indexed.values()), 0.9)
        lists = approximate.plan(tasks, layout, indexed, done["try_efforts"], k)
    else:
        lists = exact.plan(tasks, layout, no_lists(layout.spans()), k)
    plan_gathers(tasks, search, layout, lists)
    Backlog(tasks)
    seconds = time.perf_counter() - started

    counts = Counter(task.function.__name__ for task in [*planned, *tasks])
    counts.update({"copy_rows": len(corpus.assign(sources, [])), "tokenize_part": len(tokens)})
    counts.update(name for name in ("catalog", "lay_out", "measure_recall") if name in done)
    shares = sum(len(x.inputs[-1]) - 1 for x in planned if x.function.__name__ in COUNTS)
    return Plan(counts, count, 1 if counts["guess_radii"] else len(list(waves(layout.spans()))), shares, seconds)


def project(root: Path, factor: int) -> Record:
    base, large = plan(root, 1), plan(root, factor)
    runs, files, size, seconds = Counter(), Counter(), Counter(), Counter()
    for part in parts_of(root):
        receipt = part.receipt
        for totals, value in (
            (runs, 1),
            (files, files_of(part)),
            (size, receipt["bytes"]),
            (seconds, receipt["seconds"]),
        ):
            totals[receipt["task"]] += value
    pairs = large.blocks * (large.blocks + 1) / (base.blocks * (base.blocks + 1))
    each = {name: files[name] / runs[name] for name in runs}
    each["lay_out"] = 1 + large.blocks + large.tasks["gather"]
    lists = each.get("search_blocks") or each["probe_blocks"]  # a receipt and two arrays, of two files each
    unseen = {"merge": lists, "complete_lists": lists, "guess_radii": lists - 2, "draw_landmarks": lists + 2}
    each = {**unseen, **each, **dict.fromkeys(COUNTS, 2)}
    return {
        "tasks": large.tasks.total(),
        "files": round(sum(count * each[name] for name, count in large.tasks.items())) + large.shares,
        "blocks": large.blocks,
        "gigabytes": sum(x * factor * (large.waves / base.waves if name in MEETINGS else 1) for name, x in size.items())
        / 1e9,
        "core-hours": sum(x * (pairs if name in MEETINGS else factor) for name, x in seconds.items()) / 3600,
        "seconds of lone tasks": factor * sum(x for name, x in seconds.items() if large.tasks[name] == 1),
        "planning seconds": large.seconds,
    }


def report(root: Path, factors: list[int]) -> None:
    parts = parts_of(root)
    print(f"  the run itself: {len(parts):,} tasks, {sum(map(files_of, parts)):,} files")
    for factor in 1, *factors:
        figures = (f"{name} {round(x, 2):,}" for name, x in project(root, factor).items())
        print(f"  projected, times {factor}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    report(Path(sys.argv[1]).absolute(), list(map(int, sys.argv[2:])))
