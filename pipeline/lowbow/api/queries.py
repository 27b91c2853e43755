"""Read a second corpus, whose rows are to be searched for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from lowbow.api.result import Result
from lowbow.errors import InputError, listing
from lowbow.job.loading import load_job
from lowbow.stages import corpus, sizes
from lowbow.storage import columns, sources
from lowbow.storage.files import locate
from lowbow.storage.rows import read_rows

KEYS = ("text", "id", "encoding", "on_invalid_utf8")


def read_queries(result: Result, path: str, settings: Mapping[str, Any]) -> tuple[Iterator[pa.RecordBatch], int]:
    """Batches of `text` and `id`, and their rows. Columns that are not set have the store's names or the usual ones."""
    job, stored = load_job(path, settings), result.manifest.settings["corpus"]
    given = job.corpus.model_fields_set - {"path"}
    if path.lower().endswith(".toml") or job.model_fields_set - {"corpus", "store"} or given - set(KEYS):
        raise InputError(f"A search takes a corpus, and only the settings {listing(f'corpus.{x}' for x in KEYS)}.")
    wanted = {role: getattr(job.corpus, role) if role in given else stored[role] for role in ("text", "id")}
    decoding = replace(job.corpus.decoding(), text=wanted["text"])
    files = [x for x in sources.find_sources(locate(path), result.root, False, decoding) if x.rows]
    names = {name.strip().casefold() for name in files[0].schema.names}
    own = {role: x for role, x in wanted.items() if role in given or (x and x.casefold() in names)}
    text = own.get("text", "text" if "text" in names else wanted["text"])
    found = columns.resolve(files, {"text": text, "id": own.get("id"), "label": "", "split": ""})

    def read() -> Iterator[pa.RecordBatch]:
        waiting: list[pa.RecordBatch] = []
        row = size = 0
        units = sorted(unit for units in corpus.assign(files, []) for unit in units)
        extents = [corpus.extent_of(files, found, unit) for unit in units]
        for batch in read_rows(extents, found.types, decoding.replace_invalid):
            ids = batch["id"] if "id" in found.types else pa.array(np.arange(row, row + len(batch)))
            waiting.append(pa.record_batch({"id": ids, "text": batch["text"]}))
            row, size = row + len(batch), size + batch.nbytes
            if size >= sizes.TEXT_BYTES:
                yield pa.concat_batches(waiting)
                waiting, size = [], 0
        if waiting:
            yield pa.concat_batches(waiting)

    return read(), sum(x.rows for x in files)
