"""The pipeline: each stage plans its tasks from the receipts of those before it, and the runner does the rest."""

from dataclasses import dataclass

from lowbow.engine.runner import Runner
from lowbow.errors import InputError
from lowbow.job.schema import Job
from lowbow.stages import catalog, corpus, curves, distances, evaluate, neighbors, tokens, vocabulary
from lowbow.stages.catalog import Labels, select
from lowbow.stages.layout import Search
from lowbow.stages.numbering import check_numbering
from lowbow.storage import memory
from lowbow.storage.columns import ROLES, TEXT, Columns
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part, present
from lowbow.storage.records import digest, plain
from lowbow.storage.sources import Source


@dataclass(frozen=True)
class Corpus:
    sources: list[Source]
    columns: Columns


@dataclass(frozen=True)
class Run:
    """What one run works from, and the manifest that it fills in."""

    root: Location
    job: Job
    corpus: Corpus
    earlier: list[Manifest]  # newest first; none under --refit
    runner: Runner
    manifest: Manifest


def new_manifest(number: int, job: Job, found: Corpus, until: str) -> Manifest:
    settings = job.model_dump(exclude={"store": True, "cluster": True, "corpus": {"path"}})
    settings["corpus"].update({role: found.columns.names.get(role, False) for role in ROLES})
    files = {
        "path": job.corpus.path and str(job.corpus.path.absolute()),
        "files": [{"name": file.name, "digest": file.digest, "rows": file.rows} for file in found.sources],
        "columns": found.columns.names,
        "large_strings": any(field.type == TEXT for field in found.sources[0].schema),
    }
    return Manifest(number, plain(settings), until, files)


def run_stages(run: Run) -> None:
    root, job, runner, manifest = run.root, run.job, run.runner, run.manifest

    copies, rows = _read_corpus(run)
    if job.distance.matrix and manifest.reaches("distances"):
        distances.check_space(root, rows.facts()["rows"], distances.stored_bytes(root))

    tokenized = runner.run(tokens.plan(root, corpus.texts_of(root, copies), job.tokens.tokenizer()))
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
    settings, sources, before = run.job.corpus, run.corpus.sources, run.earlier[0] if run.earlier else None
    reads = corpus.assign(sources, before.corpus["reads"] if before else [])
    replace = settings.on_invalid_utf8 == "replace"
    copies = run.runner.run(corpus.plan(run.root, sources, reads, run.corpus.columns, replace))
    rows = run.runner.one(catalog.plan(run.root, copies, reads, sources, settings.on_duplicate_id == "last"))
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
