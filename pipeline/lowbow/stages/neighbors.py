"""Take the shortest way to a search's lists. The evaluation runs the same search among its voters.

If the last result has them, there is nothing to do. If it has most of them, the pairs that it lacks are searched
exactly, whatever the method. Otherwise all pairs are, unless the approximate method was asked for and is cheaper.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace

from lowbow.engine.runner import Runner
from lowbow.engine.task import Stage, Task, Tasks
from lowbow.stages import approximate, changes, efforts, exact, indexes, recall, sizes
from lowbow.stages.catalog import select
from lowbow.stages.changes import Earlier
from lowbow.stages.curves import values_per_entry
from lowbow.stages.layout import Layout, Search, Span, budget, lay_out
from lowbow.stages.lists import Lists, no_lists, plan_gathers
from lowbow.storage import folder, manifests
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part, present
from lowbow.storage.records import Record, digest

log = logging.getLogger(__name__)

STAGE = Stage("neighbors", 7)

PAIR_SECONDS, ENTRY_SECONDS = 0.4e-9, 0.012e-9
"""What the exact search takes for a pair on one core, and more for each word of a document. See docs/benchmarks.md."""

SQUARE_SECONDS = 7e-14
"""And for the square of its words: long documents share more of them, and fewer fit into a block."""

LIST_SECONDS = 0.5e-6
"""For each word of a document that starts with an empty list, and so has many candidates measured."""

NEIGHBOR_SECONDS = 2e-6
"""For each of its neighbours past the tenth."""

LONG_SECONDS = 3600


def exact_seconds(layout: Layout, k: int, pairs: int, spans: Iterable[Span]) -> float:
    """For some pairs of a search, and the lists of some of its blocks. Each five samples count as a word again."""
    samples = values_per_entry(layout.census) - 1
    words = layout.entries() * max(1, samples / 5)
    lists = sum(len(span) for span in spans if span.asks and not span.settled)
    filling = words * LIST_SECONDS + max(0, k - 10) * NEIGHBOR_SECONDS
    return pairs * (PAIR_SECONDS + ENTRY_SECONDS * words + SQUARE_SECONDS * words**2) + lists * filling


@dataclass(frozen=True)
class _Searching:
    root: Location
    runner: Runner
    stage: Stage
    search: Search

    def tasks(self) -> Tasks:
        return Tasks(self.stage, self.root)

    def lay_out(self, sketched: bool = False, changed: Part | None = None, beside: Iterable[Task] = ()) -> Layout:
        x, limits = self.search, budget(self.search.census, sketched)
        task = self.stage.task(self.root, lay_out, x.census, x.queries, x.against, x.width, limits, changed)
        return Layout(self.runner.run([task, *beside])[0], x.census, x.metric)

    def finish(self, tasks: Tasks, layout: Layout, lists: Lists, truth: recall.Truth | None = None) -> Record:
        """Run what is planned, and gather the lists. Returns how the manifest remembers them."""
        search, measured = self.search, None
        parts = plan_gathers(tasks, search, layout, lists)
        if not all(present(self.root, parts)):
            size = 16 * search.queries.rows * search.width  # the lists, and the candidates that they come from
            what = f"Finding {search.width:,} neighbours each for {search.queries.rows:,} documents"
            folder.require_space(
                self.root, size, what, f"Lower {self.stage.name}.k, or put the store on a larger disk."
            )
        if truth:
            measured = tasks.add(recall.measure_recall, truth, parts)
        self.runner.run(tasks)
        found = {"method": "approximate", **measured.facts()} if measured else {"method": "exact"}
        return {"lists": [part.key for part in parts], "found": found}


def find(
    root: Location, runner: Runner, stage: Stage, search: Search, manifest: Manifest, history: list[Manifest]
) -> list[Part]:
    """The lists, in corpus order. They are entered in the manifest's `searches`, under the stage's name."""
    work = _Searching(root, runner, stage, search)
    setting = [stage, manifest.outputs["vocabulary"], manifest.settings["curves"], manifest.outputs.get("weights")]
    kind = digest([*setting, search.metric, search.width, search.recall, search.seed])
    before, earlier = _earlier(work, kind, history) or (manifest, None)
    last, [catalog] = before.searches.get(stage.name, {}), manifest.parts(root, "catalog")
    if earlier and earlier.search == search:
        record = last
        runner.reuse(stage.name, before.tasks[stage.name][: record["tasks"]])
    else:
        updated = _update(work, earlier, catalog, last["found"]) if earlier else None
        record = {**updated, "from": before.number} if updated else _approximately(work) or _exactly(work)
    roles = {"queries": search.queries.role, "against": search.against.role}
    manifest.searches[stage.name] = {**record, **roles, "kind": kind, "tasks": len(runner.stages[stage.name].keys)}
    return [Part(root, stage.name, key) for key in record["lists"]]


def _earlier(work: _Searching, kind: str, history: list[Manifest]) -> tuple[Manifest, Earlier] | None:
    """The last search that differs from this one in its documents alone.

    If that one has lost a part, then the search that it started from: the same tasks follow, and most are done.
    """
    manifest = next((x for x in history if x.searches.get(work.stage.name, {}).get("kind") == kind), None)
    while manifest:
        record = manifest.searches[work.stage.name]
        [catalog], [census] = (manifest.parts(work.root, name) for name in ("catalog", "census"))
        lists = [Part(work.root, work.stage.name, key) for key in record["lists"]]
        if all(present(work.root, [catalog, census, *lists])):
            queries, against = select(catalog, record["queries"]), select(catalog, record["against"])
            search = replace(work.search, census=census, queries=queries, against=against)
            return manifest, Earlier(search, catalog, lists)
        manifest = manifests.read(work.root, record.get("from"))
    return None


def _worth_approximating(search: Search, layout: Layout, pairs: str = "pairs") -> bool:
    return search.target is not None and _large_enough(search, layout, pairs)


def _large_enough(search: Search, layout: Layout, pairs: str = "pairs") -> bool:
    facts, length = layout.part.facts(), max(1, search.width / sizes.APPROXIMATE_K)
    return bool(facts[pairs] > sizes.APPROXIMATE_FROM * (facts["documents"] * length) ** 1.5)


def _update(work: _Searching, earlier: Earlier, catalog: Part, found: Record) -> Record | None:
    search, tasks = work.search, work.tasks()
    changed = work.runner.one(work.stage.task(work.root, changes.compare, earlier, search, catalog))
    layout = work.lay_out(changed=changed)
    inexact = found["method"] == "approximate" and any(span.settled and span.asks for span in layout.spans())
    if _worth_approximating(search, layout) or (inexact and not _worth_approximating(search, layout, "all_pairs")):
        return None
    _warn_if_long(work, layout)
    lists = exact.plan(tasks, layout, changes.plan_carrying(tasks, layout, changed, earlier), search.width)
    return work.finish(tasks, layout, lists, recall.plan_truth(tasks, search, layout) if inexact else None)


def _approximately(work: _Searching) -> Record | None:
    search, drawing, tasks = work.search, work.tasks(), work.tasks()
    if search.target is None:
        return None
    sample = recall.plan_sample(drawing, search)
    if not _worth_approximating(search, layout := work.lay_out(sketched=True, beside=drawing)):
        return None
    indexed, truth = indexes.plan(tasks, layout, sample, search.width, search.seed)
    effort = tasks.add(efforts.try_efforts, truth, list(indexed.values()), search.target)
    work.runner.run(tasks)
    if "margin" not in (facts := effort.facts()):
        log.info("A recall of %s is not to be had much quicker here, so this search is exact.", search.recall)
        return None
    tasks = work.tasks()
    record = work.finish(tasks, layout, approximate.plan(tasks, layout, indexed, effort, search.width), truth)
    record["found"] |= {name: facts[name] for name in ("probes", "candidates")}
    return record


def _exactly(work: _Searching) -> Record:
    tasks, layout = work.tasks(), work.lay_out()
    _warn_if_long(work, layout)
    return work.finish(tasks, layout, exact.plan(tasks, layout, no_lists(layout.spans()), work.search.width))


def _warn_if_long(work: _Searching, layout: Layout) -> None:
    facts, cores = layout.part.facts(), work.runner.cores
    seconds = exact_seconds(layout, work.search.width, facts["pairs"], layout.spans()) / cores
    if seconds > LONG_SECONDS:
        machine = "one core" if cores == 1 else f"{cores:,} cores"
        fix = 'neighbors.method = "approximate"' if work.search.recall is None else "A lower neighbors.recall"
        if work.search.width > sizes.APPROXIMATE_K and not _large_enough(work.search, layout):
            fix = f"A lower {work.stage.name}.k"
        message = "The exact search has %.1e pairs, which may take %.1f hours on %s. %s may be much faster."
        log.warning(message, facts["pairs"], seconds / 3600, machine, fix)
