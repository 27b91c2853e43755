"""Read a second corpus, whose rows are to be searched for."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lowbow.api.result import Result
from lowbow.stages import corpus, sizes
from lowbow.storage import columns, sources
from lowbow.storage.files import locate
from lowbow.storage.rows import read_rows


def read_queries(result: Result, path: str) -> tuple[Iterator[pa.RecordBatch], int]:
    """Batches of `text` and `id`, and their rows. The columns have the store's names or the usual ones."""
    settings = result.manifest.settings["corpus"]
    decoding = result.job("corpus").corpus.decoding()
    files = [x for x in sources.find_sources(locate(path), result.root, False, decoding) if x.rows]
    names = {name.strip().casefold() for name in files[0].schema.names}
    own = {role: name for role in ("text", "id") if (name := settings[role]) and name.casefold() in names}
    text = own.get("text", "text" if "text" in names else settings["text"])
    found = columns.resolve(files, {"text": text, "id": own.get("id"), "label": "", "split": ""})

    def read() -> Iterator[pa.RecordBatch]:
        waiting: list[pa.RecordBatch] = []
        row = size = 0
        for unit in sorted(unit for units in corpus.assign(files, []) for unit in units):
            for batch in read_rows(corpus.extent_of(files, found, unit), found.types, decoding.replace_invalid):
                ids = batch["id"] if "id" in found.types else pa.array(np.arange(row, row + len(batch)))
                waiting.append(pa.record_batch({"id": ids, "text": batch["text"]}))
                row, size = row + len(batch), size + batch.nbytes
                if size >= sizes.TEXT_BYTES:
                    yield pa.concat_batches(waiting)
                    waiting, size = [], 0
        if waiting:
            yield pa.concat_batches(waiting)

    return read(), sum(x.rows for x in files)
