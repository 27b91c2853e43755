"""Choose among a sweep's settings, then tune what the job leaves open, by cross-validation on training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import inf
from typing import Any

import numpy as np

from lowbow.analysis.classifier import Classifier
from lowbow.engine.task import Stage, Tasks
from lowbow.experiments.draws import Draw, folds
from lowbow.experiments.examples import Examples, Quota
from lowbow.geometry.kernels import BAG, Kernel
from lowbow.job.schema import Job
from lowbow.stages import sizes
from lowbow.stages.examples import read_examples
from lowbow.stages.learning import Learner, Setting
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record, plain

STAGE = Stage("tune", 4)

Change = dict[str, Any]

FOLDS = 3
"""Only so many of them are scored as it takes to hold out a third of the most rows that could be used."""

POWERS = ((2, 0), (1, 0), (0, 0), (3, 0), (2, 0.5), (1, 0.5), (1, 1), (0, 1), (0, 1.5))
"""Of idf and of the labels. In each list here the first wins a tie."""

KS, VOTES, SIGMAS = (10, 20, 5, 40, 3, 1), ("equal", "distance"), (inf, 0.2, 0.5, 0.1)

SCALES = [
    {"mu": mu, "sigma": sigma, "weight": weight}
    for mu, sigma, weight in ((0.5, inf, 0.5), (0.0, 0.05, 0.15), (0.0, 0.2, 0.15), (0.5, 0.2, 0.1), (1.0, 0.2, 0.1))
]
"""A mix that needs no learning: the whole, the opening, the middle and the end."""


def choose(learner: Learner) -> Job:
    """The job with one value for each key. The manifest's `choice` tells how it was found."""
    job = learner.job
    if not job.sweep and not job.evaluate.tune:
        return job
    judge = _Judge(learner)
    chosen = judge.best(job.choices()) if job.sweep else {}
    if job.evaluate.tune:
        chosen = _tune(judge, chosen)
    facts = {"settings": plain(chosen), "tried": len(judge.tried), **judge.facts}
    learner.manifest.choice = facts | {"pinned": any(pin["pinned"] for pin in learner.manifest.examples.values())}
    return job.changed(chosen)


def _tune(judge: "_Judge", swept: Change) -> Change:
    """The word weights, on the bag of words as that is quickest. Then the samples, then the classifier."""
    given = judge.learner.job
    job, fixed = given.changed(swept), given.curves.model_fields_set | given.evaluate.model_fields_set
    classifier = job.evaluate.classifier()

    def grid(section: str, names: Sequence[str], values: Any, free: bool = False) -> list[Change]:
        changes = (zip(names, some, strict=True) for some in values)
        return [{f"{section}.{name}": x for name, x in change if free or name not in fixed} for change in changes]

    def best(*grids: list[Change]) -> Change:
        return judge.best([{k: x for change in (swept, *some) for k, x in change.items()} for some in product(*grids)])

    # Votes cost next to nothing, so each geometry gets its best one. A changed k then rebuilds no curves.
    votes = grid("evaluate", ("k", "vote"), product(KS, VOTES), free=True) if classifier.vote else [{}]
    shaped = "sigma" in fixed or isinstance(job.curves.samples, list)
    bag = {} if shaped else {"curves.sigma": inf}
    powers = grid("curves", ("idf_power", "label_power"), POWERS) if job.curves.weighting == "idf" else [{}]
    words = _only("curves.", best([{k: float(x) for k, x in change.items()} for change in powers], [bag], votes))
    if not shaped:
        del words["curves.sigma"]
        even = fixed & {"samples", "positions"}
        shapes: list[Change] = [{"curves.sigma": x} for x in SIGMAS[: None if classifier.vote or even else 1]]
        if not even:
            shapes += [{"curves.samples": samples} for samples in (SCALES, judge.samples(job.changed(words)))]
        words = _only("curves.", best([words], shapes, votes))
    if classifier.vote:
        return best([words], grid("evaluate", ("k", "vote"), product(KS, VOTES)))
    return best([words], grid("evaluate", ["C"], [[classifier.C * x] for x in (1, 8)]) if classifier.C else [{}])


def _only(start: str, change: Change) -> Change:
    return {key: value for key, value in change.items() if key.startswith(start)}


@dataclass
class _Judge:
    learner: Learner
    tried: dict[tuple[Setting, Classifier], float] = field(default_factory=dict)  # their scores
    facts: Record = field(default_factory=dict)  # of the last winner

    def best(self, changes: list[Change]) -> Change:
        jobs, sample = [self.learner.job.changed(change) for change in changes], self.learner.sample(True)
        pairs = list(zip(self.learner.settings(jobs), (job.evaluate.classifier() for job in jobs), strict=True))
        tasks, groups = Tasks(STAGE, self.learner.root), grouped([pair for pair in pairs if pair not in self.tried])
        quota = quota_of(jobs, max(len(setting.geometry.samples) for setting, _ in pairs))
        for setting, classifiers in groups:
            tasks.add(validate, sample, self.learner.words, quota, setting, classifiers)
        for (setting, classifiers), part in zip(groups, self.learner.run(tasks), strict=True):
            self.tried.update(zip(((setting, x) for x in classifiers), part.facts()["scores"], strict=True))
            self.facts["rows"] = part.facts()["rows"]
        winner = max(range(len(pairs)), key=lambda number: self.tried[pairs[number]])
        self.facts["micro_f1"] = self.tried[pairs[winner]]
        return changes[winner]

    def samples(self, job: Job) -> list[Record]:
        [setting], learner = self.learner.settings([job]), self.learner
        setting = replace(setting, geometry=replace(setting.geometry, samples=BAG))
        inputs = learner.sample(True), learner.words, Quota(*sizes.VALIDATION), setting, job.curves.kernel
        return list(learner.run([STAGE.task(learner.root, weigh_samples, *inputs)])[0].facts()["samples"])


def quota_of(jobs: list[Job], samples: int) -> Quota:
    """The same rows for all that are compared. Models that are slow to fit get fewer."""
    rows, tokens = sizes.VALIDATION
    rows = rows if all(job.evaluate.model == "knn" for job in jobs) else sizes.VALIDATION_FITTED
    return Quota(rows, tokens * 10 // max(10, samples))


def grouped(pairs: Sequence[tuple[Setting, Classifier]]) -> list[tuple[Setting, list[Classifier]]]:
    """One task's work each: all the votes on a setting's neighbours, or one model."""
    groups: dict[tuple[Setting, Classifier | None], list[Classifier]] = {}
    for setting, classifier in dict.fromkeys(pairs):
        groups.setdefault((setting, None if classifier.vote else classifier), []).append(classifier)
    return [(setting, classifiers) for (setting, _), classifiers in groups.items()]


def _folded(sample: Part, words: Part, quota: Quota) -> tuple[Examples, list[Draw]]:
    examples = read_examples(sample, words)[0].within(quota)
    rows = np.arange(len(examples.lots))
    draws = folds(examples.lots, FOLDS, rows) or folds(rows, FOLDS, rows)  # the second for copies of one text
    return examples, draws[: -(-quota.rows // len(rows))]


def validate(
    draft: Draft, sample: Part, words: Part, quota: Quota, setting: Setting, classifiers: list[Classifier]
) -> Record:
    """Micro F1, which is the accuracy if each row has one label."""
    from lowbow.experiments.trials import trials

    examples, draws = _folded(sample, words, quota)
    results = trials(examples, setting.geometry, setting.base_values(words), classifiers, draws)
    scores = np.array([[x.overall["micro_f1"] for x in result] for result in results])
    means = np.average(scores, axis=0, weights=[len(draw.test) for draw in draws])
    return {"scores": means.round(9).tolist(), "rows": len(examples.lots)}


def weigh_samples(draft: Draft, sample: Part, words: Part, quota: Quota, setting: Setting, kernel: Kernel) -> Record:
    from lowbow.experiments.scales import weigh

    examples, draws = _folded(sample, words, quota)
    samples = weigh(examples, setting.geometry, kernel, setting.base_values(words), draws, draft.threads)
    return {"samples": plain([{"mu": x.mu, "sigma": x.sigma, "weight": x.weight} for x in samples])}
