"""The pipeline: each stage plans its tasks from the receipts of those before it, and the runner does the rest."""

from dataclasses import dataclass
from pathlib import Path

from lowbow.engine.runner import Runner
from lowbow.engine.task import Stage
from lowbow.errors import InputError
from lowbow.job.schema import Job
from lowbow.stages import catalog, corpus, curves, distances, evaluate, neighbors, tokens, vocabulary
from lowbow.stages.catalog import Labels, select
from lowbow.stages.neighbors import Search
from lowbow.stages.numbering import check_numbering
from lowbow.storage import folder, memory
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

    [census] = runner.run(*curves.plan(root, tokenized, words, select(rows, "all"), job.curves))
    manifest.add("census", census)
    if not census.facts()["documents"]:
        raise InputError(
            f"No document of {job.corpus.path or memory.NAME} has a word of the store's vocabulary, "
            "which was fitted on other text. Run with --refit, or use another store."
        )
    if not manifest.reaches("neighbors"):
        return

    wanted, metric = job.neighbors, job.distance.metric
    nearest = Search(census, select(rows, wanted.queries), select(rows, wanted.against), wanted.k, metric)
    lists = _search(run, neighbors.STAGE, nearest)
    manifest.add("neighbors", *lists)

    if job.distance.matrix and manifest.reaches("distances"):
        manifest.add("distances", *runner.run(distances.plan(root, distances.matrix_of(census, metric))))

    if rows.facts()["labels"] and manifest.reaches("evaluate"):
        voters = Search(census, select(rows, "asked"), select(rows, "train"), job.evaluate.k, metric)
        if not nearest.answers(voters):
            lists = _search(run, evaluate.STAGE, voters)
        labels = Labels(rows, rows.facts()["labels"])
        votes, scoring = evaluate.plan(root, lists, voters.width, labels, voters.queries, select(rows, "scored"))
        manifest.add("scores", *runner.run(votes, scoring))
        manifest.add("predictions", *(task.part for task in votes))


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
    waves = vocabulary.plan(run.root, tokenized, fit, job.vocabulary)
    files = digest([source.digest for source in run.sources])
    pinned = next((manifest for manifest in run.earlier if manifest.fit), None)
    if pinned and pinned.fit["settings"] == settings and pinned.fit["files"] != files:
        [words] = pinned.parts(run.root, "vocabulary")
        if words != waves[-1][0].part:
            if not words.exists():
                raise InputError(f"The pinned vocabulary is gone: {words.receipt_path} is missing. Run with --refit.")
            run.runner.reuse("vocabulary", pinned.tasks["vocabulary"])
            run.manifest.fit = {**pinned.fit, "pinned": True}
            return words
    run.manifest.fit = {"settings": settings, "files": files, "pinned": False}
    return run.runner.run(*waves)[0]


def _search(run: Run, stage: Stage, search: Search) -> list[Part]:
    layout = run.runner.one(neighbors.plan_layout(stage, run.root, search))
    waves = neighbors.plan(stage, run.root, search, layout)
    if not all(task.part.exists() for task in waves[-1]):
        size = 16 * search.queries.rows * search.width  # the lists, and the candidates that they come from
        what = f"Finding {search.width:,} neighbours each for {search.queries.rows:,} documents"
        folder.require_space(run.root, size, what, f"Lower {stage.name}.k, or put the store on a larger disk.")
    return run.runner.run(*waves)
