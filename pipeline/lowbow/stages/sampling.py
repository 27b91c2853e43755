"""What a corpus's rows are like on average, from a few places in it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.errors import InputError
from lowbow.stages import corpus, sizes
from lowbow.stages.roles import labels_and_roles
from lowbow.stages.run import Corpus
from lowbow.storage.rows import Extent, read_rows
from lowbow.storage.stretches import joined
from lowbow.text.tokenizer import Tokenizer, tokenize

PLACES = 24
"""Each gives a batch of text."""

ROLE_ROWS = 200_000
"""From one place. Labels and splits are often sorted, and cheap to read."""

SEARCHED_BYTES = 200_000_000
"""For the longest text."""

HEAPS = 0.6
"""Distinct words grow with this power of the text."""


@dataclass(frozen=True)
class Typical:
    text_bytes: float
    tokens: float
    entries: float  # distinct tokens
    words: float  # distinct in the sample
    sampled: float  # as many typical rows have the sample's tokens
    longest: float  # the longest text that was seen, in typical rows
    labelled: bool
    roles: dict[str, float]  # their shares

    def vocabulary(self, rows: float) -> int:
        """Distinct words in so many rows."""
        return int(self.words * (rows / self.sampled) ** HEAPS)


class _Batch(NamedTuple):
    rows: int
    means: tuple[float, float, float]  # bytes, tokens and entries
    tokenized: int
    words: pa.Array
    longest: int


def sample(found: Corpus, tokenizer: Tokenizer, replace_invalid: bool) -> Typical:
    def extent(unit: corpus.Unit) -> Extent:
        return corpus.extent_of(found.sources, found.columns, unit)

    def texts(unit: corpus.Unit) -> Iterator[pa.Array]:
        return (x["text"] for x in read_rows([extent(unit)], {"text": found.columns.types["text"]}, replace_invalid))

    units = sorted(unit for read in corpus.assign(found.sources, []) for unit in read)
    rows = np.array([joined(found.sources[x.file].groups[x.start : x.stop]).rows for x in units])
    stored = np.array([x.size for x in units])
    chances = rows / rows.sum() + stored / stored.sum()  # by rows alone, a few books among many notes would be missed
    batches, weights = list[_Batch](), list[float]()
    for number, times in _places(chances):
        some = [_measure(batch, tokenizer) for batch in islice(texts(units[number]), times)]
        batches += some
        weights += [times * rows[number] / chances[number] * x.rows / sum(x.rows for x in some) for x in some]
    text_bytes, tokens, entries = np.average([x.means for x in batches], axis=0, weights=weights).tolist()

    longest = max(x.longest for x in batches)
    excess = stored - rows * (text_bytes + corpus.ROW_BYTES)
    if excess.max() > max(longest, sizes.READ_BYTES // 8):  # few places hold a rare long text, but the footers show it
        longest = max(longest, _longest(texts(units[excess.argmax()])))
    return Typical(
        text_bytes,
        tokens,
        entries,
        len(pa.chunked_array([x.words for x in batches]).unique()),
        max(1, sum(x.tokenized for x in batches)) / (tokens or 1),
        longest / (text_bytes or 1),
        *_roles(found, [(extent(units[number]), times) for number, times in _places(rows)], replace_invalid),
    )


def _places(chances: NDArray[Any]) -> list[tuple[int, int]]:
    """The units that evenly spread places fall into, and how many each has."""
    return [
        *Counter(chances.cumsum().searchsorted((np.arange(PLACES) + 0.5) * chances.sum() / PLACES).tolist()).items()
    ]


def _measure(texts: pa.Array, tokenizer: Tokenizer) -> _Batch:
    """From the first rows, or the first row's start, as far as they make a share of a part's tokens."""
    lengths, room = _lengths(texts), tokenizer.text_bytes(sizes.PART_TOKENS // 4)
    rows = max(1, int(lengths.cumsum().searchsorted(room, "right")))
    start = pc.utf8_slice_codeunits(texts[:1], 0, room) if lengths[0] > room else texts[:rows]
    tokens = tokenize(start, tokenizer)
    count, read = len(tokens.ids), max(1, _lengths(start).sum())
    scale = max(1, min(lengths[:rows].sum() / read, (tokenizer.max_tokens or np.inf) / max(1, count)))
    entries = len(tokens.without_repeats()) * scale**HEAPS
    means = lengths[:rows].mean(), count * scale / rows, entries / rows
    return _Batch(rows, means, count, tokens.words, lengths.max())


def _lengths(texts: pa.Array) -> NDArray[np.int64]:
    return np.asarray(pc.binary_length(texts).fill_null(0))


def _longest(batches: Iterator[pa.Array]) -> int:
    longest = read = 0
    for lengths in map(_lengths, batches):
        longest, read = max(longest, lengths.max()), read + lengths.sum()
        if read > SEARCHED_BYTES:
            break
    return longest


def _roles(found: Corpus, places: list[tuple[Extent, int]], replace_invalid: bool) -> tuple[bool, dict[str, float]]:
    """Whether there are labels, and each role's share of the rows."""
    kinds = {role: kind for role, kind in found.columns.types.items() if role in ("label", "split")}
    batches, weights = [], []
    for extent, times in places:
        columns = {role: name for role, name in extent.columns.items() if role in kinds}
        rows = list(islice(read_rows([replace(extent, columns=columns)], kinds, replace_invalid), ROLE_ROWS // 512))
        batches += rows
        weights += [np.full(len(batch), times / sum(map(len, rows))) for batch in rows]
    table = pa.Table.from_batches(batches)
    table = table.append_column("text_hash", pa.array(np.arange(len(table))))  # as even as real hashes are
    try:
        labels, roles = labels_and_roles(table, [])
    except InputError:  # the training rows may be elsewhere
        labels, roles = labels_and_roles(table.drop_columns("split"), [])
    shares = {role: float(np.average(mask, weights=np.concatenate(weights))) for role, mask in roles.items()}
    return labels.null_count < len(labels), shares
