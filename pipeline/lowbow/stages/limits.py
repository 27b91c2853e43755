"""Refuse an evaluation that cannot be done. It comes last, and nobody should wait for the search to hear that."""

from lowbow.analysis.labels import classes_of
from lowbow.engine.task import Stage, Tasks
from lowbow.experiments.draws import Recipe
from lowbow.stages.curves import read_entries, space_of
from lowbow.stages.examples import read_examples
from lowbow.stages.learning import Learner
from lowbow.stages.models import Training
from lowbow.stages.studies import Study
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record

STAGE = Stage("limits", 1)


def check(learner: Learner, training: Training, folds: list[int], study: Study | None) -> None:
    tasks = Tasks(STAGE, learner.root)
    if not training.classifier.vote:
        tasks.add(check_model, training, folds)
    if study and (doubtful := [x for x in study.recipes if _may_fail(x)]):
        tasks.add(check_draws, study.sample, learner.words, doubtful)
    learner.runner.run(tasks)


def _may_fail(recipe: Recipe) -> bool:
    """Repeats fail alike, except that each balanced one may use up another class."""
    return bool(recipe.size and recipe.balanced) if recipe.repeat else bool(recipe.size or recipe.balanced)


def check_model(draft: Draft, training: Training, folds: list[int]) -> Record:
    entries, space = read_entries(training.census), space_of(training.census)
    samples, classes = len(space.samples), len(classes_of(training.labels.read()))
    for places in training.places(folds, entries):
        values = int(entries[places].sum()) * samples
        training.classifier.check_size(len(places), values, space.n_words * samples, classes)
    return {}


def check_draws(draft: Draft, sample: Part, words: Part, recipes: list[Recipe]) -> Record:
    """A recipe refuses a size that the examples cannot fill."""
    known, _ = read_examples(sample, words)
    for recipe in recipes:
        recipe.draw(known)
    return {}
