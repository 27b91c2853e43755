"""What a run takes from the results before it: the vocabulary, and the rows that are not new."""

from lowbow.errors import InputError
from lowbow.stages import (
    catalog,
    vocabulary,
)
from lowbow.stages.catalog import select
from lowbow.stages.run import Run
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part, present
from lowbow.storage.records import digest, plain


def restore_catalog(run: Run, manifest: Manifest) -> None:
    """An earlier result's catalog says which rows are new."""
    if not manifest.parts(run.root, "catalog")[0].exists() and (task := catalog.plan_again(run.root, manifest)):
        run.runner.one(task)


def fit_vocabulary(run: Run, tokenized: list[Part], rows: Part) -> Part:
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
