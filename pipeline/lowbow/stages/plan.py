"""The pipeline: each stage plans its tasks from the receipts of those before it, and the runner does the rest."""

from dataclasses import dataclass
from pathlib import Path

from lowbow.engine.runner import Runner
from lowbow.errors import InputError
from lowbow.job.schema import Job
from lowbow.stages import catalog, corpus, curves, distances, evaluate, neighbors, tokens, vocabulary
from lowbow.stages.catalog import Labels, select
from lowbow.stages.layout import Search
from lowbow.stages.numbering import check_numbering
from lowbow.storage import memory
from lowbow.storage.columns import Columns
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part
from lowbow.storage.records import digest, plain
from lowbow.storage.sources import Source


@dataclass(frozen=True)
class Run:
    """What one run works from, and the manifest that it fills in."""

    root: Path
    job: Job
    sources: list[Source]
    columns: Columns
    earlier: list[Manifest]  # newest first; none under --refit
    runner: Runner
    manifest: Manifest


def run_stages(run: Run) -> None:
    root, job, runner, manifest = run.root, run.job, run.runner, run.manifest

    copies, rows = _read_corpus(run)
    if job.distance.matrix and manifest.reaches("distances"):
        distances.check_space(root, rows.facts()["rows"], distances.stored_bytes(root))

    tokenized = runner.run(tokens.plan(root, corpus.texts_of(copies), job.tokens.tokenizer()))
    manifest.add("texts", *copies)
    manifest.add("tokens", *tokenized)
    if not manifest.reaches("vocabulary"):
        return

    words = _fit_vocabulary(run, tokenized, rows)
    manifest.add("vocabulary", words)
    if not manifest.reaches("curves"):
        return

    census = runner.run(curves.plan(root, tokenized, words, select(rows, "all"), job.curves))[-1]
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

    if rows.facts()["labels"] and manifest.reaches("evaluate"):
        voters = Search(census, select(rows, "asked"), select(rows, "train"), job.evaluate.k, metric, *aim)
        if not nearest.answers(voters):
            lists = neighbors.find(root, runner, evaluate.STAGE, voters, manifest, run.earlier)
        labels, scored = Labels(rows, rows.facts()["labels"]), select(rows, "scored")
        *votes, scores = runner.run(evaluate.plan(root, lists, voters.width, labels, voters.queries, scored))
        manifest.add("scores", scores)
        manifest.add("predictions", *votes)


def _read_corpus(run: Run) -> tuple[list[Part], Part]:
    """The copied rows, and their catalog."""
    settings, sources, before = run.job.corpus, run.sources, run.earlier[0] if run.earlier else None
    reads = corpus.assign(sources, before.corpus["reads"] if before else [])
    replace = settings.on_invalid_utf8 == "replace"
    copies = run.runner.run(corpus.plan(run.root, sources, reads, run.columns, replace))
    rows = run.runner.one(catalog.plan(run.root, copies, reads, sources, settings.on_duplicate_id == "last"))
    run.manifest.add("catalog", rows)
    if before:
        check_numbering(run.root, before, run.manifest, str(settings.path or memory.NAME))
    run.manifest.corpus["reads"] = corpus.assignment(sources, reads)
    return copies, rows


def _fit_vocabulary(run: Run, tokenized: list[Part], rows: Part) -> Part:
    """The vocabulary stays pinned while the corpus changes, until one of its own settings does."""
    job, names, fit = run.job, run.columns.names, select(rows, "fit")
    settings = plain(
        {
            "tokenizer": job.tokens.tokenizer(),
            "limits": {name: repr(value) for name, value in job.vocabulary},  # 1 and 1.0 differ
            "columns": [names["text"].casefold(), names.get("split", "").casefold()],
        }
    )
    tasks = vocabulary.plan(run.root, tokenized, fit, job.vocabulary)
    files = digest([source.digest for source in run.sources])
    pinned = next((manifest for manifest in run.earlier if manifest.fit), None)
    if pinned and pinned.fit["settings"] == settings and pinned.fit["files"] != files:
        [words] = pinned.parts(run.root, "vocabulary")
        if words != tasks[-1].part:
            if not words.exists():
                raise InputError(f"The pinned vocabulary is gone: {words.receipt_path} is missing. Run with --refit.")
            run.runner.reuse("vocabulary", pinned.tasks["vocabulary"])
            run.manifest.fit = {**pinned.fit, "pinned": True}
            return words
    run.manifest.fit = {"settings": settings, "files": files, "pinned": False}
    return run.runner.run(tasks)[-1]
