"""Score every setting of a sweep, and the baselines, on the same draws of training and test rows."""

from dataclasses import asdict, dataclass, replace
from itertools import product

import numpy as np
import pyarrow as pa

from lowbow.analysis import results
from lowbow.analysis.classifier import Classifier
from lowbow.analysis.scores import interval
from lowbow.engine.task import Stage, Tasks
from lowbow.experiments.draws import Recipe
from lowbow.experiments.examples import Geometry, Quota
from lowbow.geometry.kernels import BAG, distinct_samples
from lowbow.job.schema import Job
from lowbow.stages import examples, sizes
from lowbow.stages.catalog import Selection, labels_of, select
from lowbow.stages.choice import grouped, quota_of
from lowbow.stages.learning import Learner, Setting, learns_from_labels
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Draft, Part, read_tables
from lowbow.storage.records import Record, plain

STAGE = Stage("trials", 4)

BASELINES = {
    "tf cosine": Setting(Geometry(BAG, "cosine"), 0.0),
    "tf Euclidean": Setting(Geometry(BAG, "euclidean"), 0.0),
    "sublinear tf-idf": Setting(Geometry(BAG, "cosine", sublinear=True), 1.0),
}


def _baselines(own: Setting) -> dict[str, Setting]:
    return {
        "Fisher bag of words": replace(own, geometry=replace(own.geometry, samples=BAG, metric="fisher")),
        **BASELINES,
    }


def is_wanted(job: Job) -> bool:
    wanted = job.evaluate
    return bool(job.sweep or wanted.tune or wanted.train_sizes or wanted.balanced or wanted.baselines)


def describe(settings: Record, classifier: Classifier) -> Record:
    """The first columns of `export evaluation`, from a job's settings as a manifest has them."""
    curves = {"label_power": 0.0, **settings["curves"]}
    if isinstance(curves["samples"], list):
        curves["sigma"] = None
    names = "kernel", "sigma", "weighting", "idf_power", "label_power"
    about = {name: curves[name] for name in names} | {"metric": settings["distance"]["metric"]}
    return {"method": "lowbow", **asdict(classifier), **about}


def _entries(learner: Learner, chosen: Job) -> list[tuple[Setting, Classifier, Record]]:
    """The chosen setting comes first."""
    jobs = [chosen, *map(learner.job.changed, learner.job.choices())]
    ours: dict[str, tuple[Setting, Classifier, Record]] = {}
    for job, setting in zip(jobs, learner.settings(jobs), strict=True):
        about = describe(plain(job.model_dump(include={"curves", "distance"})), job.evaluate.classifier())
        ours.setdefault(str(about), (setting, job.evaluate.classifier(), {**about, "chosen": job is chosen}))
    entries = list(ours.values())
    if chosen.evaluate.baselines is False:
        return entries
    own, _, first = entries[0]
    for classifier, (method, setting) in product(dict.fromkeys(x for _, x, _ in entries), _baselines(own).items()):
        about = {**first, **asdict(classifier), "kernel": None, "sigma": "inf", "metric": setting.geometry.metric}
        if method in BASELINES:
            about |= {"weighting": "idf" if setting.base else "none", "idf_power": setting.base, "label_power": 0.0}
        entries.append((setting, classifier, {**about, "method": method, "chosen": False}))
    return entries


@dataclass(frozen=True)
class Study:
    entries: list[tuple[Setting, Classifier, Record]]
    sample: Part  # the rows that all draws come from
    recipes: list[Recipe]


def prepare(learner: Learner, chosen: Job, scored: Selection) -> Study:
    wanted, rows, entries = chosen.evaluate, learner.rows, _entries(learner, chosen)
    train, samples = select(rows, "train"), max(len(setting.geometry.samples) for setting, _, _ in entries)
    most, tokens = sizes.EXAMPLES
    quota = Quota(most, tokens * 5 // max(5, samples), 30 + max(wanted.train_sizes, default=0) * 5 // 4)
    roles = train, scored, select(rows, "seen") if learns_from_labels(learner.job) else train
    inputs = learner.tokens, learner.words, roles, labels_of(rows), wanted.seed, quota
    sample = learner.runner.one(examples.STAGE.task(learner.root, examples.take_examples, *inputs))
    counts: list[int | None] = [*sorted(set(wanted.train_sizes))] or [None]
    recipes = [Recipe(size, x, wanted.balanced, wanted.seed) for size in counts for x in range(wanted.repeats)]
    return Study(entries, sample, recipes)


def run(learner: Learner, study: Study) -> Part:
    """The part that holds all scores."""
    entries, sample, recipes = study.entries, study.sample, study.recipes
    tasks, parts = Tasks(STAGE, learner.root), dict[tuple[Setting, Classifier], tuple[list[Part], int]]()
    for setting, classifiers in grouped([(setting, classifier) for setting, classifier, _ in entries]):
        shares = (recipes[x : x + sizes.DRAWS] for x in range(0, len(recipes), sizes.DRAWS))
        own = [tasks.add(try_setting, sample, learner.words, setting, classifiers, some) for some in shares]
        parts.update({(setting, classifier): (own, number) for number, classifier in enumerate(classifiers)})
    tasks.add(collect, [(about, *parts[setting, classifier]) for setting, classifier, about in entries])
    return learner.runner.run(tasks)[-1]


def compare_here(root: Location, manifest: Manifest, job: Job) -> list[Record]:
    """A result beside the baselines, on a sample and in this process, for a report of a run that had no trials."""
    from lowbow.experiments.trials import trials

    [rows], [words], learned = (manifest.parts(root, name) for name in ("catalog", "vocabulary", "weights"))
    roles = select(rows, "train"), select(rows, "unseen" if "seen" in manifest.examples else "scored")
    samples, classifier = tuple(distinct_samples(job.curves.sampling()).values()), job.evaluate.classifier()
    inputs = (
        manifest.parts(root, "tokens"),
        words,
        (*roles, roles[0]),
        labels_of(rows),
        0,
        quota_of([job], len(samples)),
    )
    known, _ = examples.examples_of(*examples.gather(*inputs))
    own = Setting(
        Geometry(samples, job.distance.metric, job.curves.smoothing), learned[0] if learned else job.curves.power()
    )
    draw, compared = Recipe(None, 0, False, 0).draw(known), []
    for method, setting in {"lowbow": own, **_baselines(own)}.items():
        [[(scores, _)]] = trials(known, setting.geometry, setting.base_values(words), [classifier], [draw])
        low, high = interval(scores["accuracy"], len(draw.test))
        compared.append(
            {"method": method, "train_size": len(draw.train), **scores, "accuracy_low": low, "accuracy_high": high}
        )
    return compared


def try_setting(
    draft: Draft, sample: Part, words: Part, setting: Setting, classifiers: list[Classifier], recipes: list[Recipe]
) -> Record:
    from lowbow.experiments.trials import trials

    known, classes = examples.read_examples(sample, words)
    draws = [recipe.draw(known) for recipe in recipes]
    outcomes, tables = trials(known, setting.geometry, setting.base_values(words), classifiers, draws), []
    for recipe, draw, outcome in zip(recipes, draws, outcomes, strict=True):
        for number, (overall, per_class) in enumerate(outcome):
            named = per_class.set_column(0, "class", classes.take(per_class["class"]))
            table = results.rows_of(overall, named, len(draw.test), len(draw.train), recipe.repeat)
            tables.append(table.append_column("classifier", pa.array(np.full(len(table), number))))
    draft.table("scores", pa.concat_tables(tables).combine_chunks())
    return {}


def collect(draft: Draft, entries: list[tuple[Record, list[Part], int]]) -> Record:
    evaluation, sweep, compared = [], [], []
    for about, parts, number in entries:
        table = pa.concat_tables(read_tables(parts, "scores"))
        table = table.filter(table["classifier"].to_numpy() == number).drop_columns("classifier")
        evaluation.append(results.described(table, about))
        sweep.append(results.described(means := results.over_repeats(table), about))
        alike = all(about[name] == entries[0][0][name] for name in Classifier.__dataclass_fields__)
        if about["chosen"] or (about["method"] != "lowbow" and alike):
            largest = means.filter(means["class"].is_null()).drop_columns("class").to_pylist()[-1]
            compared.append({"method": about["method"], **largest})
    draft.table("evaluation", pa.concat_tables(evaluation).combine_chunks())
    draft.table("sweep", pa.concat_tables(sweep).combine_chunks())
    return {"compared": compared}
