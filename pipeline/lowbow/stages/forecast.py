"""The dry run: the real planner, with a guess at the receipt of each task that is not done."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from itertools import pairwise, product
from math import ceil, inf
from typing import Any

from lowbow.analysis.classifier import Classifier
from lowbow.engine.order import Backlog
from lowbow.engine.runner import Runner
from lowbow.engine.task import Task
from lowbow.experiments.examples import Quota
from lowbow.job.schema import Job
from lowbow.stages import sizes
from lowbow.stages.catalog import Selection
from lowbow.stages.choice import SCALES
from lowbow.stages.corpus import ROW_BYTES, Reading, Texts
from lowbow.stages.curves import Space, rows_of, values_per_entry
from lowbow.stages.distances import Matrix
from lowbow.stages.layout import Budget, Layout, Span, budget, count_blocks
from lowbow.stages.learning import Setting
from lowbow.stages.lists import Found
from lowbow.stages.models import Training
from lowbow.stages.neighbors import exact_seconds
from lowbow.stages.plan import run_stages
from lowbow.stages.run import Corpus, Run, new_manifest
from lowbow.stages.sampling import Typical, sample
from lowbow.storage.files import Location, is_remote
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part
from lowbow.storage.records import Record, plain
from lowbow.storage.rows import Extent
from lowbow.storage.stretches import joined

IDLE_BYTES = 290e6
"""A worker with its libraries. This and the factors below are fitted to the runs in docs/benchmarks.md."""

FETCHED_BYTES = 200e6
"""What it holds ahead of its use, with a remote store."""


def forecast(root: Location, job: Job, found: Corpus, until: str, earlier: list[Manifest]) -> Record:
    guesses = _Guesses(job, found, earlier)
    runner = _DryRunner(guesses)
    run_stages(Run(root, job, found, earlier, runner, new_manifest(0, job, found, until)))
    stages = {x.stage: {"tasks_to_run": x.run, "tasks_reused": x.reused} for x in runner.stages.values()}
    return {
        "rows": guesses.rows,
        "files": len(found.sources),
        "tasks_to_run": sum(x["tasks_to_run"] for x in stages.values()),
        "tasks_reused": sum(x["tasks_reused"] for x in stages.values()),
        "stages": stages,
        "pairs": guesses.pairs,
        "search_core_hours": guesses.seconds / 3600,
        "disk_bytes": round(guesses.disk),
        "worker_memory_bytes": round(IDLE_BYTES + FETCHED_BYTES * is_remote(root) + guesses.memory),
    }


class _DryRunner(Runner):
    def __init__(self, guesses: "_Guesses") -> None:
        super().__init__(nullcontext(), [])  # type: ignore[arg-type]
        self._guesses, self._facts = guesses, dict[str, Record]()
        self.threads = guesses.job.cluster.workers or 1

    def run(self, tasks: Sequence[Task]) -> list[Part]:
        return [self._imagine(part) for part in super().run(tasks)]

    def _finish(self, backlog: Backlog, report: Callable[[Task | None], None]) -> None:
        while backlog.unfinished:
            [task] = backlog.take(1)
            guess = getattr(self._guesses, task.function.__name__, None)
            self._facts[task.part.key] = (guess and guess(*task.inputs)) or {}
            self._imagine(task.part)
            backlog.finish(task)
            report(task)

    def _imagine(self, part: Part) -> Part:
        if part.key in self._facts:
            vars(part)["receipt"] = {"facts": self._facts[part.key]}
        return part


class _Guesses:
    """A method for each task that plans follow from, or that costs much. It has that task's name and inputs."""

    def __init__(self, job: Job, found: Corpus, earlier: list[Manifest]) -> None:
        self.job, self._found = job, found
        self.rows = sum(source.rows for source in found.sources)
        old = {file["digest"] for manifest in earlier[-1:] for file in manifest.corpus["files"]}
        self._new_rows = sum(source.rows for source in found.sources if source.digest not in old)
        edited = {source.name: source.rows for source in found.sources}
        kept = {source.digest for source in found.sources}
        gone = (x for manifest in earlier[-1:] for x in manifest.corpus["files"] if x["digest"] not in kept)
        self._lost_rows = sum(max(0, file["rows"] - edited.get(file["name"], 0)) for file in gone)
        self._stored_row = max(1, sum(joined(x.groups).size for x in found.sources)) / self.rows
        self.pairs, self.seconds, self.disk, self.memory = 0, 0.0, 0.0, 0.0
        self._met: set[tuple[Part, int]] = set()  # blocks that have met others, by layout and number

    @cached_property
    def typical(self) -> Typical:
        return sample(self._found, self.job.tokens.tokenizer(), self.job.corpus.on_invalid_utf8 == "replace")

    def _cost(self, disk: float, memory: float = 0) -> None:
        self.disk, self.memory = self.disk + disk, max(self.memory, memory)

    def copy_rows(self, extents: list[Extent], reading: Reading) -> Record:
        rows, stored = sum(x.stretch.rows for x in extents), sum(x.stretch.size for x in extents)
        length = stored / rows / self._stored_row  # of its texts, in typical ones
        text_bytes = length * self.typical.text_bytes
        self._cost(rows * (0.65 * text_bytes + 20))
        count = ceil(rows / ceil(reading.text_bytes / (text_bytes + ROW_BYTES)))  # a part has whole rows
        texts = [f"{extents[0].digest} {extents[0].groups} {x}" for x in range(count)]
        return {"rows": rows, "texts": texts, "length": length}

    def catalog(self, *_: object) -> Record:
        self._cost(25 * self.rows, 190 * self.rows)
        roles = {role: ceil(round(share * self.rows, 3)) for role, share in self.typical.roles.items()}
        alike = {role: {"rows": rows, "digest": f"{rows} of {self.rows}"} for role, rows in roles.items()}
        return {"rows": self.rows, "labels": "some" if self.typical.labelled else None, "roles": alike}

    def tokenize_part(self, texts: Texts, _: object) -> Record:
        facts = texts.part.facts()
        start, stop = (facts["rows"] * x // len(facts["texts"]) for x in (texts.number, texts.number + 1))
        size, allowed = (stop - start) * facts.get("length", 1), (stop - start) * (self.job.tokens.max_tokens or inf)
        tokens, words = round(min(size * self.typical.tokens, allowed)), self.typical.vocabulary(size)
        most = max(size, self.typical.longest)
        most_tokens = min(most * self.typical.tokens, allowed)
        memory = 10 * most * self.typical.text_bytes + 7 * most_tokens + 100 * self.typical.vocabulary(most)
        self._cost(2.2 * tokens + 10 * words, memory)
        return {"rows": stop - start, "tokens": tokens, "words": words}

    def count_part(self, tokens: Part, *_: object) -> None:
        self._cost(12 * tokens.facts()["words"])

    def choose_words(self, *_: object) -> Record:
        words = self.typical.vocabulary(self.rows)
        kept = min(words, self.job.vocabulary.max_size or words)
        self._cost(6 * kept, max(140 * min(words, sizes.COUNTED_WORDS) + 40 * kept, 90 * kept))
        return {"words": kept}

    def build_part(self, _: Part, start: int, stop: int, __: Part, ___: object, samples: Sequence[Any]) -> None:
        rows = stop - start
        values = min(rows * self.typical.tokens * len(samples), sizes.CURVE_VALUES)  # a long text goes in stretches
        self._cost(rows * (self.typical.entries * (4 * len(samples) + 2) + 30), 8 * values)

    def take_census(self, _: list[Part], __: list[int], rows: Selection, space: Space) -> Record:
        self._cost(20 * rows.rows, 70 * rows.rows)
        entries = round(rows.rows * max(1, self.typical.entries))  # a run goes on only if there are curves
        return {"documents": rows.rows, "skipped": 0, "entries": entries, "space": plain(space)}

    def lay_out(
        self, census: Part, queries: Selection, against: Selection, k: int, budget: Budget, changes: Part | None
    ) -> Record:
        rows, facts = rows_of(census), census.facts()
        entries = facts["entries"] / facts["documents"]
        both = min(queries.rows, against.rows, max(0, queries.rows + against.rows - rows))
        kinds = {(True, True): both, (True, False): queries.rows - both, (False, True): against.rows - both}
        # New rows are taken to be those that ask, as they are in a nightly job. A lost row was in about k lists.
        new, unsettled = min(rows, self._new_rows + k * self._lost_rows) if changes else rows, {}
        for kind in sorted(kinds, key=lambda kind: (not kind[0], kind[1])):
            unsettled[kind] = min(new, kinds[kind])
            new -= unsettled[kind]
        settled = {kind: kinds[kind] - unsettled[kind] for kind in kinds}
        all_pairs = _pairs(kinds)
        pairs = all_pairs - _pairs(settled)

        keys = entries * values_per_entry(census) * budget.keys / budget.values
        blocks: list[list[int]] = []
        for old, kind in product((False, True), kinds):
            first, size = blocks[-1][1] if blocks else 0, (settled if old else unsettled)[kind]
            load = max(keys, budget.keys_each(k, kind[0]))
            count = count_blocks(
                ceil(size * load), size / max(1, queries.rows + against.rows), pairs, all(kind), budget
            )
            ends = sorted({first + size * x // max(1, count) for x in range(count + 1)})
            blocks += [[start, stop, *kind, old] for start, stop in pairwise(ends)]
        step = max(1, budget.keys // k)
        gathers = [[start, start + step, []] for start in range(0, max(1, queries.rows), step)]
        self._cost(rows + 7 * k * queries.rows, 70 * rows)
        documents = sum(kinds.values())
        size_facts = {"documents": documents, "entries": round(documents * entries), "pairs": pairs}
        return {"blocks": blocks, "gathers": gathers, **size_facts, "all_pairs": all_pairs}

    def search_blocks(self, layout: Layout, k: int, resident: Found, partners: list[Found]) -> None:
        portion = 1 if partners[0].half is None else 0.5
        self._meet(layout, k, resident.span, [partner.span for partner in partners], portion)
        facts = layout.part.facts()

        def gain(span: Span, other: Span) -> float:
            """In whole lists. A settled one, or one with a radius, takes from a block only its share of all."""
            share = 1 if span == other else min(1, 2.5 * len(facts["blocks"]) ** -0.75)
            return len(span) * (len(other) / facts["documents"] if span.settled or resident.radii else share)

        for partner in partners:
            mutual = partner.parts is not None and partner.span != resident.span
            lists = gain(resident.span, partner.span) + mutual * gain(partner.span, resident.span)
            self._cost(8 * k * lists * portion)

    def rescore_blocks(
        self, layout: Layout, k: int, resident: tuple[Span, Any], partners: list[tuple[Span, Any]]
    ) -> None:
        self._meet(layout, k, resident[0], [span for span, _ in partners])

    def _meet(self, layout: Layout, k: int, resident: Span, partners: list[Span], portion: float = 1) -> None:
        block = layout.part, resident.number
        pairs = round(portion * sum(len(resident) * len(x) // (2 if x == resident else 1) for x in partners))
        self.pairs += pairs
        self.seconds += exact_seconds(layout, k, pairs, [] if block in self._met else [resident])
        self._met.add(block)
        values = (len(resident) + max(map(len, partners))) * layout.entries() * values_per_entry(layout.census)
        values = min(values, 2 * budget(layout.census).values)
        self._cost(0, 8 * values + 48 * len(resident) * max(0, k - sizes.LONG_LIST))

    def merge(self, found: Found, width: int) -> None:
        self._cost(8 * width * len(found.span))

    def draw_landmarks(self, layout: Layout, size: int) -> None:
        self._cost(4 * size * layout.entries() * values_per_entry(layout.census))

    def complete_lists(self, _: Layout, found: Found, k: int) -> None:
        self.merge(found, k)

    def carry(self, _: Layout, span: Span, __: Part, ___: list[Part], k: int) -> None:
        self._cost(8 * k * len(span))

    def draw_sample(self, census: Part, _: Selection, size: int, values: int, __: int) -> None:
        facts = census.facts()
        entries = facts["entries"] * min(1, size / facts["documents"])
        self._cost(4 * min(values, entries * values_per_entry(census)))

    def index_block(self, layout: Layout, span: Span, *_: object) -> None:
        self._cost(len(span) * (12 * layout.entries() + 35 * self.job.neighbors.k))

    def try_efforts(self, *_: object) -> Record:
        return {"margin": 0, "probes": 0, "candidates": 2 * self.job.neighbors.k}

    def take_examples(self, _: object, __: Part, roles: tuple[Selection, ...], *rest: Any) -> None:
        tokens = min(min(roles[0].rows + roles[1].rows, self.rows) * self.typical.tokens, 2 * rest[-1].tokens)
        self._cost(2.2 * tokens, 50 * tokens)

    def audit(self, _: Part, __: object, ___: Selection, unseen: Selection, *____: object) -> Record:
        return {"roles": {"unseen": {"rows": unseen.rows, "digest": unseen.digest}}, "relabelled": 0}

    def validate(self, _: Part, __: Part, quota: Quota, setting: Setting, classifiers: list[Classifier]) -> Record:
        self._fit(min(self.rows, quota.rows), len(setting.geometry.samples), classifiers[0])
        return {"scores": [0.0] * len(classifiers), "rows": 0}

    def try_setting(self, _: Part, __: Part, setting: Setting, classifiers: list[Classifier], ___: object) -> None:
        rows = min(round(self.rows * self.typical.roles["train"]), sizes.EXAMPLES[0])
        self._fit(rows, len(setting.geometry.samples), classifiers[0])

    def weigh_samples(self, *_: object) -> Record:
        return {"samples": SCALES}

    def fit_model(self, training: Training, _: int) -> None:
        samples, classifier = values_per_entry(training.census) - 1, training.classifier
        self._cost(4 * self._fit(training.rows.rows, samples, classifier, 45 if classifier.needs_features else 18))

    def _fit(self, rows: int, samples: int, classifier: Classifier, value_bytes: int = 50) -> float:
        """Count the memory of training on some rows, and return the values in their curves."""
        values = rows * self.typical.entries * (samples + 1)
        self._cost(0, value_bytes * values + 16 * rows**2 * (classifier.model == "svm" and not classifier.is_linear))
        return values

    def segment_part(self, texts: Texts, _: object) -> None:
        facts = texts.part.facts()
        self._cost(facts["rows"] / len(facts["texts"]) * (100 + 0.1 * self.typical.text_bytes))

    def write_tiles(self, matrix: Matrix, row: int, start: int, stop: int) -> None:
        height, width = (
            min(b * matrix.tile, matrix.size) - a * matrix.tile for a, b in ((row, row + 1), (start, stop))
        )
        self._cost(4 * height * width, 16 * sizes.BLOCK_VALUES)
        self.pairs += height * width


def _pairs(kinds: dict[tuple[bool, bool], int]) -> int:
    both = kinds[True, True]
    return (both + kinds[True, False]) * (both + kinds[False, True]) - both**2 // 2
