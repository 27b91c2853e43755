"""Write a first job file from a corpus's own columns."""

import json
import logging
import os
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lowbow.api.running import store_of
from lowbow.errors import InputError
from lowbow.job.schema import Job
from lowbow.storage import columns, formats, sources
from lowbow.storage.stretches import joined

log = logging.getLogger(__name__)

BATCHES = 8
"""From the start of each of the first few files."""

_NAMES = {
    "text": "text|body|content|message|description|review|comment|abstract|document",
    "id": "id|key|uuid|.*[ _-]id",
    "label": "labels?|class|category|categories|topics?|tags?|target|queue|sentiment",
    "split": "split|set|subset|partition",
}

_REST = """
[tokens]
# stop_words = "english"
# stem = "english"

[curves]
# How wide a stretch of a document each sample sees. With inf, word order counts for nothing.
# sigma = 0.2

[neighbors]
# k = 10
# method = "approximate"  # quicker above some 100,000 documents

[evaluate]
# With labels: choose the settings on the training rows, or try another model.
# tune = true
# model = "svm"
"""


@dataclass(frozen=True)
class _Column:
    name: str
    roles: list[str]  # that its type suits
    length: float  # the mean, in bytes
    values: list[object]


def write_job(job: Job, out: str | None) -> tuple[Path, dict[str, str]]:
    """Returns the file, and the column that it gives each role."""
    assert job.corpus.path is not None
    store = Path(store_of(job).name)
    path = Path(out) if out else store.with_suffix(".toml")
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path} would not be known as a job file. End its name with .toml.")
    if others := sorted(job.model_fields_set - {"corpus", "store"}):
        raise InputError(f"init takes only keys of [corpus]. Write those of [{others[0]}] into the file that it makes.")
    found = _columns(job)
    chosen: dict[str, str] = {}
    for role in columns.ROLES:
        given = getattr(job.corpus, role) if role in job.corpus.model_fields_set else None
        if name := given if given is not None else _guess(role, [x for x in found if x.name not in chosen.values()]):
            chosen[role] = name
    if "text" not in chosen:
        raise InputError(f"{job.corpus.path} has no column of text. Check that this is the right file.")
    if len(chosen["text"].split()) > 4 and not chosen["text"].endswith(("?", ":")):
        message = 'The column\'s name "%.60s" reads like a document. If %s has no header, add one, or that row is lost.'
        log.warning(message, chosen["text"], job.corpus.path)

    corpus = job.corpus.path
    where = os.path.relpath(corpus, path.parent) if isinstance(corpus, Path) and not corpus.is_absolute() else corpus
    lines = ["# Relative paths start at this file. A key that is left out has its default.", f"store = {_toml(store)}"]
    lines += ["", "[corpus]", f"path = {_toml(where)}"]
    for key in sorted(job.corpus.model_fields_set - {"path", *columns.ROLES}):
        lines.append(f"{key} = {_toml(getattr(job.corpus, key))}")
    for role in columns.ROLES:
        others = [_toml(x.name) for x in found if role in x.roles and x.name not in chosen.values()][:8]
        lines.append(f"{role} = {_toml(chosen[role]) if role in chosen else 'false'}")
        lines[-1] += f"  # or {', '.join(others)}" if others else ""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join([*lines, _REST]))
    except FileExistsError:
        raise InputError(f"{path} exists already. Edit it, or name another file with --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file with --out.") from error
    return path, chosen


def _toml(text: object) -> str:
    return json.dumps(str(text), ensure_ascii=False).replace("\x7f", "\\u007f")


def _columns(job: Job) -> list[_Column]:
    assert job.corpus.path is not None
    files = [x for x in sources.find_sources(job.corpus.path, store_of(job), False, job.corpus.decoding()) if x.rows][
        :4
    ]
    found = {name: _Column(name, ["label", "split"], 0, [x]) for name, x in files[0].partitions.items()}
    roles = {x.name: [role for role in columns.ROLES if columns.read_as(role, x.type)] for x in files[0].schema}
    usable = [x for x in roles if roles[x] and all(file.schema.names.count(x) == 1 for file in files)]
    batches: list[pa.RecordBatch] = []
    for x in files:
        file = x.root / x.name, x.name, x.stamp.size, x.schema, x.layout
        batches += islice(formats.batches(*file, range(1), joined(x.groups), usable), BATCHES)
    for name in usable:
        texts = [x[name] for x in batches if "text" in roles[name] and not pa.types.is_null(x[name].type)]
        size = sum(pc.sum(pc.binary_length(x.cast(pa.large_binary()))).as_py() or 0 for x in texts)
        values = [x for batch in batches for x in batch[name].to_pylist()]
        found[name] = _Column(name, roles[name], size / max(1, len(values)), values)
    return list(found.values())


def _guess(role: str, found: list[_Column]) -> str | None:
    """A column by its name, if its values bear that out. The text is otherwise the longest."""
    suited = [x for x in found if role in x.roles]
    if exact := [x for x in suited if x.name.strip().casefold() == role]:
        return exact[0].name
    named = [x for x in suited if re.fullmatch(_NAMES[role], x.name.strip().casefold())]
    if role == "text":
        return next((x.name for x in sorted(named or suited, key=lambda x: -x.length) if x.length), None)
    if role == "id":
        named = [x for x in named if None not in x.values and len(set(x.values)) == len(x.values)]
    if role == "split":
        named = [x for x in named if any(str(value).lower() in ("train", "b'train'") for value in x.values)]
    return named[0].name if named else None
