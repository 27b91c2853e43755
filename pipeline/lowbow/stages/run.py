"""What the stages of one run share."""

from dataclasses import dataclass

from lowbow.engine.runner import Runner
from lowbow.job.schema import Job
from lowbow.stages.weights import Listed
from lowbow.storage.columns import ROLES, TEXT, Columns
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.records import Record, plain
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


def settings_of(job: Job, found: Corpus) -> Record:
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
    return Manifest(number, settings_of(job, found), until, files)
