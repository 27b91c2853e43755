"""What is learned from the training rows beyond the vocabulary, and how it stays pinned.

All of it follows from a sample of those rows. That sample is kept while the corpus changes, so the tasks that read
it keep their keys.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lowbow.engine.runner import Runner
from lowbow.engine.task import Task
from lowbow.errors import InputError
from lowbow.experiments.examples import Geometry, Quota
from lowbow.geometry.kernels import distinct_samples
from lowbow.job.schema import CurveSettings, Job
from lowbow.stages import examples, sizes, weights
from lowbow.stages.catalog import Selection, labels_of, select
from lowbow.stages.vocabulary import read_vocabulary
from lowbow.stages.weights import Listed, Weights
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part, present
from lowbow.storage.records import Record, digest
from lowbow.storage.weights import read_weights

log = logging.getLogger(__name__)

MANY_RELABELLED = 0.05


@dataclass(frozen=True)
class Setting:
    """All that the distance of two token sequences depends on."""

    geometry: Geometry
    base: Weights  # before labels have their say

    def base_values(self, words: Part) -> NDArray[np.float64]:
        return weights.values_of(self.base, read_vocabulary(words))


def learns_from_labels(job: Job) -> bool:
    """So much that the rows learned from cannot also be scored."""
    return bool(job.evaluate.tune or any(job.sweep.get("curves.label_power", [job.curves.label_power])))


def files_of(job: Job) -> dict[str, Listed]:
    names = job.sweep.get("curves.weighting", [job.curves.weighting])
    lists = {name: read_weights(file) for name in names if (file := CurveSettings(weighting=name).file())}
    return {name: Listed(name, listed, digest(list(listed.items()))) for name, listed in lists.items()}


@dataclass
class Learner:
    root: Location
    runner: Runner
    job: Job
    files: dict[str, Listed]
    tokens: list[Part]
    words: Part
    rows: Part
    manifest: Manifest
    earlier: list[Manifest]
    _samples: dict[bool, Part] = field(default_factory=dict)

    def sample(self, labelled: bool) -> Part:
        if labelled not in self._samples:
            self._samples[labelled] = self._take(labelled)
        return self._samples[labelled]

    def _take(self, labelled: bool) -> Part:
        role = "fit" if not labelled else "seen" if learns_from_labels(self.job) else "train"
        chosen, wanted = select(self.rows, role), self.job.evaluate
        if labelled and not self.rows.facts()["labels"]:
            raise InputError("Sweeps, --tune and label_power need labels, and there are none. Set corpus.label.")
        if labelled and chosen.rows < sizes.FEWEST_EXAMPLES:
            raise InputError(
                f"Sweeps, --tune and label_power need {sizes.FEWEST_EXAMPLES} labelled training rows to learn from, "
                f"and there are {chosen.rows}. Label more rows, or give each setting one value."
            )
        labels, seed = (labels_of(self.rows), wanted.seed) if labelled else (None, 0)
        inputs = self.tokens, self.words, (chosen, chosen, chosen), labels, seed, Quota(*sizes.EXAMPLES)
        task = examples.STAGE.task(self.root, examples.take_examples, *inputs)
        columns = self.manifest.corpus["columns"]
        about = [[columns.get(x, "").casefold() for x in ("label", "split")], wanted.classes, seed] if labelled else []
        pin = {"basis": digest([self.words, about]), "key": task.part.key, "pinned": False}
        old: Record = next((x.examples.get(role, {}) for x in self.earlier if x.fit), {})
        if old.get("basis") != pin["basis"] or old["key"] == pin["key"]:
            self.manifest.examples[role] = pin
            return self.runner.one(task)
        self.manifest.examples[role] = {**old, "pinned": True}
        self.runner.reuse(examples.STAGE.name, [old["key"]])
        return Part(self.root, examples.STAGE.name, old["key"])

    def scored(self) -> Selection:
        """The rows that may be scored. Not one whose label shaped a pinned result, though it be a test row now."""
        if not learns_from_labels(self.job):
            return select(self.rows, "scored")
        unseen, pin = select(self.rows, "unseen"), self.manifest.examples.get("seen", {})
        if not pin.get("pinned") or not (sample := self.sample(True)).exists():
            return unseen
        inputs = (
            select(self.rows, "seen"),
            unseen,
            labels_of(self.rows),
            self.job.evaluate.seed,
        )
        audit = self.runner.one(examples.STAGE.task(self.root, examples.audit, sample, self.tokens, *inputs))
        if moved := unseen.rows - (clean := select(audit, "unseen")).rows:
            log.warning("Test rows that the pinned weights or settings were learned from are not scored: %s.", moved)
        if (share := audit.facts()["relabelled"]) > MANY_RELABELLED:
            message = "%.0f%% of the rows that the pinned weights or settings came from have another label now. %s"
            log.warning(message, 100 * share, f"Run with --refit{' --tune' * bool(self.job.evaluate.tune)}.")
        return clean

    def run(self, tasks: Sequence[Task]) -> list[Part]:
        """Tasks that may read a pinned sample, which cannot be made again."""
        there = present(self.root, [task.part for task in tasks])
        needs = {key for task, done in zip(tasks, there, strict=True) if not done for key in task.needs()}
        for pin in self.manifest.examples.values():
            part = Part(self.root, examples.STAGE.name, pin["key"])
            if pin["pinned"] and part.key in needs and not part.exists():
                raise InputError(f"The pinned training rows, {part.receipt_path}, are gone. Run with --refit.")
        return self.runner.run(tasks)

    def settings(self, jobs: Iterable[Job]) -> list[Setting]:
        found, tasks = [], []
        for job in jobs:
            curves, stage = job.curves, weights.STAGE
            base: Weights = curves.power()
            if curves.file():
                listed, tokenizer = self.files[curves.weighting], job.tokens.tokenizer()
                tasks.append(stage.task(self.root, weights.weigh_by_list, self.words, listed, tokenizer))
                base = tasks[-1].part
            elif curves.weighting == "volume":
                tasks.append(
                    stage.task(self.root, weights.weigh_by_volume, self.words, self.sample(False), curves.power())
                )
                base = tasks[-1].part
            samples = tuple(distinct_samples(curves.sampling()).values())
            found.append(Setting(Geometry(samples, job.distance.metric, curves.smoothing, curves.label_power), base))
        self.run(tasks)
        return found

    def weights(self, job: Job) -> Weights:
        """Those of the stored curves."""
        [setting] = self.settings([job])
        if job.curves.file() and isinstance(setting.base, Part) and (unknown := setting.base.facts().get("unknown")):
            log.warning(
                "Words of %s that are not in the vocabulary, and so change nothing: %s.", job.curves.file(), unknown
            )
        if not (power := job.curves.label_power):
            return setting.base
        inputs = self.words, self.sample(True), setting.base, power
        return self.run([weights.STAGE.task(self.root, weights.weigh_by_labels, *inputs)])[0]
