"""The pipeline: each stage plans its tasks from the receipts of those before it, and the runner does the rest."""

from dataclasses import dataclass, replace

from lowbow.engine.task import Tasks
from lowbow.errors import InputError
from lowbow.job.schema import Job
from lowbow.stages import (
    catalog,
    choice,
    corpus,
    curves,
    distances,
    evaluate,
    limits,
    models,
    neighbors,
    segments,
    studies,
    tokens,
)
from lowbow.stages.catalog import Selection, labels_of, select
from lowbow.stages.layout import Search
from lowbow.stages.learning import Learner
from lowbow.stages.numbering import check_numbering
from lowbow.stages.pinning import fit_vocabulary, restore_catalog
from lowbow.stages.run import Run, settings_of
from lowbow.storage import memory
from lowbow.storage.parts import Part


def run_stages(run: Run) -> None:
    root, job, runner, manifest = run.root, run.job, run.runner, run.manifest

    copies, rows = _read_corpus(run)
    was_tuned = run.earlier and run.earlier[0].settings["evaluate"].get("tune")
    if was_tuned and job.evaluate.tune is None and rows.facts()["labels"]:
        job = job.changed({"evaluate.tune": True})
        manifest.settings = settings_of(job, run.corpus)
    if rows.facts()["labels"] and manifest.reaches("evaluate"):
        for changes in job.choices():
            job.changed(changes).evaluate.classifier().check_size(select(rows, "train").rows)
    if job.distance.matrix and manifest.reaches("distances"):
        distances.check_space(root, rows.facts()["rows"], distances.stored_bytes(root))

    texts = corpus.texts_of(root, copies)
    tokenized = runner.run(tokens.plan(root, texts, job.tokens.tokenizer()))
    manifest.add("texts", *copies)
    manifest.add("tokens", *tokenized)
    if not manifest.reaches("vocabulary"):
        return

    words = fit_vocabulary(run, tokenized, rows)
    manifest.add("vocabulary", words)
    learner = Learner(root, runner, job, run.corpus.weights, tokenized, words, rows, manifest, run.earlier)
    job = choice.choose(learner)
    manifest.settings = settings_of(job, run.corpus)
    if isinstance(weights := learner.weights(job), Part):
        manifest.add("weights", weights)
    if not manifest.reaches("curves"):
        return

    census = runner.run(curves.plan(root, tokenized, words, weights, select(rows, "all"), job.curves))[-1]
    manifest.add("census", census)
    if not census.facts()["documents"]:
        raise InputError(
            f"No document of {job.corpus.path or memory.NAME} has a word of the store's vocabulary, "
            "which was fitted on other text. Run with --refit, or use another store."
        )
    if not manifest.reaches("neighbors"):
        return

    evaluates = rows.facts()["labels"] and manifest.reaches("evaluate")
    evaluation = _prepare_evaluation(run, learner, job, census) if evaluates else None

    wanted, metric = job.neighbors, job.distance.metric
    aim = (wanted.recall, wanted.seed) if wanted.method == "approximate" else (None, 0)
    nearest = Search(census, select(rows, wanted.queries), select(rows, wanted.against), wanted.k, metric, *aim)
    lists = neighbors.find(root, runner, neighbors.STAGE, nearest, manifest, run.earlier)
    manifest.add("neighbors", *lists)

    if job.distance.matrix and manifest.reaches("distances"):
        manifest.add("distances", *runner.run(distances.plan(root, distances.matrix_of(census, metric))))

    if job.segments.stored and manifest.reaches("segments"):
        manifest.add("segments", *runner.run(segments.plan(root, texts, job.segments.segmenter(job.tokens))))

    if evaluation:
        _evaluate(run, learner, job, nearest, lists, evaluation)


@dataclass(frozen=True)
class _Evaluation:
    """What is settled before the search."""

    training: models.Training
    folds: list[int]  # that need a model
    scored: Selection
    study: studies.Study | None


def _prepare_evaluation(run: Run, learner: Learner, job: Job, census: Part) -> _Evaluation:
    rows, scored, wanted = learner.rows, learner.scored(), job.evaluate
    train = select(rows, "train")
    training = models.Training(census, train, labels_of(rows), wanted.classifier(), job.distance.metric, wanted.seed)
    folds = models.folds_of(train, select(rows, "asked"), "split" in run.corpus.columns.names)
    study = studies.prepare(learner, job, scored) if studies.is_wanted(learner.job) and scored.rows else None
    limits.check(learner, training, folds, study)
    return _Evaluation(training, folds, scored, study)


def _evaluate(run: Run, learner: Learner, job: Job, nearest: Search, lists: list[Part], prepared: _Evaluation) -> None:
    manifest, training, asked = run.manifest, prepared.training, select(learner.rows, "asked")
    tasks = Tasks(evaluate.STAGE, run.root)
    if vote := training.classifier.vote:
        voters = replace(nearest, queries=asked, against=training.rows, k=job.evaluate.k)
        if not nearest.answers(voters):
            lists = neighbors.find(run.root, run.runner, evaluate.STAGE, voters, manifest, run.earlier)
        predictions = evaluate.plan_votes(tasks, lists, voters.width, vote, training.labels, asked)
    else:
        predictions = models.plan(tasks, training, prepared.folds, asked)
    tasks.add(evaluate.score, predictions, training.labels, prepared.scored)
    parts = run.runner.run(tasks)
    manifest.add("scores", parts[-1])
    manifest.add("predictions", *predictions)
    if prepared.study:
        manifest.add("study", studies.run(learner, prepared.study))


def _read_corpus(run: Run) -> tuple[list[Part], Part]:
    """The copied rows, and their catalog."""
    settings, sources, before = run.job.corpus, run.corpus.sources, run.earlier[0] if run.earlier else None
    reads = corpus.assign(sources, before.corpus["reads"] if before else [])
    replace, tokenizer = settings.on_invalid_utf8 == "replace", run.job.tokens.tokenizer()
    copies = run.runner.run(corpus.plan(run.root, sources, reads, run.corpus.columns, replace, tokenizer))
    rows = run.runner.one(
        catalog.plan(run.root, copies, reads, sources, settings.on_duplicate_id == "last", run.job.evaluate.classes)
    )
    run.manifest.add("catalog", rows)
    if before:
        restore_catalog(run, before)
        check_numbering(run.root, before, run.manifest, str(settings.path or memory.NAME))
    run.manifest.corpus["reads"] = corpus.assignment(sources, reads)
    return copies, rows
