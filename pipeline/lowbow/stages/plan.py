"""The pipeline: each stage plans its tasks from the receipts of those before it, and the runner does the rest."""

from dataclasses import dataclass, replace

from lowbow.engine.runner import Runner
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
    models,
    neighbors,
    segments,
    studies,
    tokens,
    vocabulary,
)
from lowbow.stages.catalog import Labels, select
from lowbow.stages.layout import Search
from lowbow.stages.learning import Learner
from lowbow.stages.numbering import check_numbering
from lowbow.stages.weights import Listed
from lowbow.storage import memory
from lowbow.storage.columns import ROLES, TEXT, Columns
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part, present
from lowbow.storage.records import Record, digest, plain
from lowbow.storage.sources import Source


@dataclass(frozen=True)
class Corpus:
    sources: list[Source]
    columns: Columns
    weights: dict[str, Listed]  # by their file


@dataclass(frozen=True)
class Run:
    """What one run works from, and the manifest that it fills in."""

    root: Location
    job: Job
    corpus: Corpus
    earlier: list[Manifest]  # newest first; none under --refit
    runner: Runner
    manifest: Manifest


def _settings_of(job: Job, found: Corpus) -> Record:
    settings = job.model_dump(exclude={"store": True, "cluster": True, "corpus": {"path"}})
    settings["corpus"].update({role: found.columns.names.get(role, False) for role in ROLES})
    settings["evaluate"]["tune"] = bool(job.evaluate.tune)
    return dict(plain(settings | ({"sweep": job.sweep} if job.sweep else {})))


def new_manifest(number: int, job: Job, found: Corpus, until: str) -> Manifest:
    files = {
        "path": job.corpus.path and str(job.corpus.path.absolute()),
        "files": [{"name": file.name, "digest": file.digest, "rows": file.rows} for file in found.sources],
        "columns": found.columns.names,
        "large_strings": any(field.type == TEXT for field in found.sources[0].schema),
    }
    return Manifest(number, _settings_of(job, found), until, files)


def run_stages(run: Run) -> None:
    root, job, runner, manifest = run.root, run.job, run.runner, run.manifest

    copies, rows = _read_corpus(run)
    was_tuned = run.earlier and run.earlier[0].settings["evaluate"].get("tune")
    if was_tuned and job.evaluate.tune is None and rows.facts()["labels"]:
        job = job.changed({"evaluate.tune": True})
        manifest.settings = _settings_of(job, run.corpus)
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

    words = _fit_vocabulary(run, tokenized, rows)
    manifest.add("vocabulary", words)
    learner = Learner(root, runner, job, run.corpus.weights, tokenized, words, rows, manifest, run.earlier)
    job = choice.choose(learner)
    manifest.settings = _settings_of(job, run.corpus)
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

    wanted, metric = job.neighbors, job.distance.metric
    aim = (wanted.recall, wanted.seed) if wanted.method == "approximate" else (None, 0)
    nearest = Search(census, select(rows, wanted.queries), select(rows, wanted.against), wanted.k, metric, *aim)
    lists = neighbors.find(root, runner, neighbors.STAGE, nearest, manifest, run.earlier)
    manifest.add("neighbors", *lists)

    if job.distance.matrix and manifest.reaches("distances"):
        manifest.add("distances", *runner.run(distances.plan(root, distances.matrix_of(census, metric))))

    if job.segments.stored and manifest.reaches("segments"):
        manifest.add("segments", *runner.run(segments.plan(root, texts, job.segments.segmenter(job.tokens))))

    if rows.facts()["labels"] and manifest.reaches("evaluate"):
        _evaluate(run, learner, job, nearest, lists)


def _evaluate(run: Run, learner: Learner, job: Job, nearest: Search, lists: list[Part]) -> None:
    rows, manifest, classifier = learner.rows, run.manifest, job.evaluate.classifier()
    labels, train, asked = Labels(rows, rows.facts()["labels"]), select(rows, "train"), select(rows, "asked")
    scored = learner.scored()
    tasks = Tasks(evaluate.STAGE, run.root)
    if classifier.vote:
        voters = replace(nearest, queries=asked, against=train, k=job.evaluate.k)
        if not nearest.answers(voters):
            lists = neighbors.find(run.root, run.runner, evaluate.STAGE, voters, manifest, run.earlier)
        predictions = evaluate.plan_votes(tasks, lists, voters.width, classifier.vote, labels, asked)
    else:
        training = models.Training(nearest.census, train, labels, classifier, nearest.metric, job.evaluate.seed)
        predictions = models.plan(tasks, training, asked, "split" in run.corpus.columns.names)
    tasks.add(evaluate.score, predictions, labels, scored)
    parts = run.runner.run(tasks)
    manifest.add("scores", parts[-1])
    manifest.add("predictions", *predictions)
    if studies.is_wanted(learner.job) and scored.rows:
        manifest.add("study", studies.run(learner, job, scored))


def _read_corpus(run: Run) -> tuple[list[Part], Part]:
    """The copied rows, and their catalog."""
    settings, sources, before = run.job.corpus, run.corpus.sources, run.earlier[0] if run.earlier else None
    reads = corpus.assign(sources, before.corpus["reads"] if before else [])
    replace = settings.on_invalid_utf8 == "replace"
    copies = run.runner.run(corpus.plan(run.root, sources, reads, run.corpus.columns, replace))
    rows = run.runner.one(
        catalog.plan(run.root, copies, reads, sources, settings.on_duplicate_id == "last", run.job.evaluate.classes)
    )
    run.manifest.add("catalog", rows)
    if before:
        restore_catalog(run, before)
        check_numbering(run.root, before, run.manifest, str(settings.path or memory.NAME))
    run.manifest.corpus["reads"] = corpus.assignment(sources, reads)
    return copies, rows


def restore_catalog(run: Run, manifest: Manifest) -> None:
    """An earlier result's catalog says which rows are new."""
    if not manifest.parts(run.root, "catalog")[0].exists() and (task := catalog.plan_again(run.root, manifest)):
        run.runner.one(task)


def _fit_vocabulary(run: Run, tokenized: list[Part], rows: Part) -> Part:
    """The vocabulary stays pinned while the corpus changes, until one of its own settings does."""
    job, names, fit = run.job, run.corpus.columns.names, select(rows, "fit")
    settings = plain(
        {
            "tokenizer": job.tokens.tokenizer(),
            "limits": {name: repr(value) for name, value in job.vocabulary},  # 1 and 1.0 differ
            "columns": [names["text"].casefold(), names.get("split", "").casefold()],
        }
    )
    tasks = vocabulary.plan(run.root, tokenized, fit, job.vocabulary)
    files = digest([source.digest for source in run.corpus.sources])
    pinned = next((manifest for manifest in run.earlier if manifest.fit), None)
    if pinned and pinned.fit["settings"] == settings and pinned.fit["files"] != files:
        [words] = pinned.parts(run.root, "vocabulary")
        if words != tasks[-1].part:
            if not words.exists():
                counts = [Part(run.root, "vocabulary", key) for key in pinned.fit["counts"]]
                if not all(present(run.root, counts)):
                    raise InputError(f"The pinned vocabulary, {words.receipt_path}, is gone. Run with --refit.")
                run.runner.one(vocabulary.plan_choice(run.root, counts, pinned.fit["documents"], job.vocabulary))
            run.runner.reuse("vocabulary", pinned.tasks["vocabulary"])
            run.manifest.fit = {**pinned.fit, "pinned": True}
            return words
    source = {"files": files, "counts": [part.key for part in tasks[-1].inputs[0]], "documents": fit.rows}
    run.manifest.fit = {"settings": settings, **source, "pinned": False}
    return run.runner.run(tasks)[-1]
