"""The pipeline: each stage plans its tasks from the receipts of those before it, and the runner does the rest."""

from dataclasses import replace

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

    scored = learner.scored() if rows.facts()["labels"] and manifest.reaches("evaluate") else None
    if scored:
        limits.check(learner, job, *_training(run, job, census, rows), scored)

    wanted, metric = job.neighbors, job.distance.metric
    aim = (wanted.recall, wanted.seed) if wanted.method == "approximate" else (None, 0)
    nearest = Search(census, select(rows, wanted.queries), select(rows, wanted.against), wanted.k, metric, *aim)
    lists = neighbors.find(root, runner, neighbors.STAGE, nearest, manifest, run.earlier)
    manifest.add("neighbors", *lists)

    if job.distance.matrix and manifest.reaches("distances"):
        manifest.add("distances", *runner.run(distances.plan(root, distances.matrix_of(census, metric))))

    if job.segments.stored and manifest.reaches("segments"):
        manifest.add("segments", *runner.run(segments.plan(root, texts, job.segments.segmenter(job.tokens))))

    if scored:
        _evaluate(run, learner, job, nearest, lists, scored)


def _evaluate(run: Run, learner: Learner, job: Job, nearest: Search, lists: list[Part], scored: Selection) -> None:
    rows, manifest, classifier = learner.rows, run.manifest, job.evaluate.classifier()
    labels, train, asked = labels_of(rows), select(rows, "train"), select(rows, "asked")
    tasks = Tasks(evaluate.STAGE, run.root)
    if classifier.vote:
        voters = replace(nearest, queries=asked, against=train, k=job.evaluate.k)
        if not nearest.answers(voters):
            lists = neighbors.find(run.root, run.runner, evaluate.STAGE, voters, manifest, run.earlier)
        predictions = evaluate.plan_votes(tasks, lists, voters.width, classifier.vote, labels, asked)
    else:
        predictions = models.plan(tasks, *_training(run, job, nearest.census, rows), asked)
    tasks.add(evaluate.score, predictions, labels, scored)
    parts = run.runner.run(tasks)
    manifest.add("scores", parts[-1])
    manifest.add("predictions", *predictions)
    if studies.is_wanted(learner.job) and scored.rows:
        manifest.add("study", studies.run(learner, job, scored))


def _training(run: Run, job: Job, census: Part, rows: Part) -> tuple[models.Training, list[int]]:
    """What the models are fitted on, and the folds that need one."""
    train, classifier = select(rows, "train"), job.evaluate.classifier()
    folds = models.folds_of(train, select(rows, "asked"), "split" in run.corpus.columns.names)
    return models.Training(census, train, labels_of(rows), classifier, job.distance.metric, job.evaluate.seed), folds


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
