"""What a corpus's rows are like on average, from a few places in it."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa

from lowbow.errors import InputError
from lowbow.stages import corpus
from lowbow.stages.roles import labels_and_roles
from lowbow.stages.run import Corpus
from lowbow.storage.rows import read_rows
from lowbow.text.tokenizer import Tokenizer, tokenize

PLACES = 24
BATCHES = 24
"""Of text, from all places together."""

ROLE_ROWS = 200_000
"""From one place. Labels and splits are often sorted, and cheap to read."""


@dataclass(frozen=True)
class Typical:
    text_bytes: float
    tokens: float
    entries: float  # distinct tokens
    words: float  # distinct in the sample
    sampled: int
    labelled: bool
    roles: dict[str, float]  # their shares

    def vocabulary(self, rows: int) -> int:
        """Distinct words in so many rows, by Heaps' law."""
        return int(self.words * (rows / self.sampled) ** 0.6)


def sample(found: Corpus, tokenizer: Tokenizer, replace_invalid: bool) -> Typical:
    units = sorted(unit for read in corpus.assign(found.sources, []) for unit in read)
    ends = np.cumsum([sum(rows for rows, _ in found.sources[x.file].groups[x.start : x.stop]) for x in units])
    chosen = Counter(np.searchsorted(ends, (np.arange(PLACES) + 0.5) * ends[-1] / PLACES).tolist())
    texts, others, weights, types = [], [], [], found.columns.types
    for number, times in chosen.items():
        extent = corpus.extent_of(found.sources, found.columns, units[number])
        batches = read_rows([extent], {"text": types["text"]}, replace_invalid)
        texts += [batch["text"] for batch in islice(batches, times * BATCHES // PLACES)]
        kinds = {role: kind for role, kind in types.items() if role in ("label", "split")}
        columns = {role: name for role, name in extent.columns.items() if role in kinds}
        rows = list(islice(read_rows([replace(extent, columns=columns)], kinds, replace_invalid), ROLE_ROWS // 512))
        others += rows
        weights += [np.full(len(batch), times / sum(map(len, rows))) for batch in rows]

    table = pa.Table.from_batches(others)
    table = table.append_column("text_hash", pa.array(np.arange(len(table))))  # as even as real hashes are
    try:
        labels, roles = labels_and_roles(table, [])
    except InputError:  # the training rows may be elsewhere
        labels, roles = labels_and_roles(table.drop_columns("split"), [])
    tokens = [tokenize(batch, tokenizer) for batch in texts]
    count = sum(map(len, texts))
    entries = sum(len(x.without_repeats()) for x in tokens)
    return Typical(
        text_bytes=sum(batch.nbytes for batch in texts) / count,
        tokens=sum(len(x.ids) for x in tokens) / count,
        entries=entries / count,
        words=len(pa.chunked_array([x.words for x in tokens]).unique()),
        sampled=count,
        labelled=labels.null_count < len(labels),
        roles={role: float(np.average(mask, weights=np.concatenate(weights))) for role, mask in roles.items()},
    )
