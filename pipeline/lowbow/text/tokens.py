"""Documents as sequences of numbered words, and the ways to rewrite them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.ragged import STRETCH, batches, distinct, ends_within, offsets_of, renumbered, spans, without

SORTED_TOKENS = 4096
"""At a time. So few documents mostly fit into 32 bits beside a word, and such keys sort several times as fast."""


@dataclass(frozen=True)
class Tokens:
    """Document i is `words[ids[offsets[i]:offsets[i + 1]]]`. The words are distinct, and local to this batch."""

    offsets: NDArray[np.int64]
    ids: NDArray[np.int32]
    words: pa.LargeStringArray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def rows(self, start: int, stop: int) -> Tokens:
        offsets = self.offsets[start : stop + 1]
        return Tokens(offsets - offsets[0], self.ids[offsets[0] : offsets[-1]], self.words)

    def take(self, rows: NDArray[np.int64]) -> Tokens:
        lengths = np.diff(self.offsets)[rows]
        return Tokens(offsets_of(lengths), self.ids[spans(self.offsets[rows], lengths)], self.words)

    def without(self, unwanted: NDArray[np.bool_]) -> Tokens:
        """Without the tokens of some words."""
        return Tokens(*without(self.offsets, self.ids, unwanted), self.words)

    def renumber(self, old: NDArray[np.int64], new: NDArray[np.int64], words: pa.Array) -> Tokens:
        """Word `old[i]` becomes `new[i]` of other words. The rest are dropped."""
        numbers = np.full(len(self.words), -1, np.int32)
        numbers[old] = new
        return Tokens(*renumbered(self.offsets, self.ids, numbers), words)

    def without_repeats(self) -> NDArray[np.int32]:
        """Each document's distinct words, one document after another."""
        pieces = [np.empty(0, np.int32)]
        for start, stop in batches(self.offsets, SORTED_TOKENS):
            some, bits = self.rows(start, stop), len(self.words).bit_length()
            if len(some) == 1 and len(some.ids) > len(self.words) // 8:
                pieces.append(distinct(some.ids, len(self.words)))
                continue
            kind = np.uint32 if len(some) << bits <= 1 << 32 else np.uint64
            keys = np.repeat((np.arange(len(some)) << bits).astype(kind), np.diff(some.offsets))
            keys |= some.ids.astype(kind)
            keys.sort()
            first = np.ones(len(keys), bool)
            first[1:] = keys[1:] != keys[:-1]
            pieces.append((keys[first] & (1 << bits) - 1).astype(np.int32))
        return np.concatenate(pieces)

    def first(self, most: int) -> Tokens:
        """So many of each document."""
        lengths = np.minimum(np.diff(self.offsets), min(most, len(self.ids)))
        return Tokens(offsets_of(lengths), self.ids[spans(self.offsets[:-1], lengths)], self.words)


def join(pieces: Sequence[Tokens]) -> Tokens:
    """Of pieces that share their words."""
    offsets = offsets_of(np.concatenate([np.diff(piece.offsets) for piece in pieces]))
    return Tokens(offsets, np.concatenate([piece.ids for piece in pieces]), pieces[0].words)


def encode(documents: pa.Array) -> Tokens:
    """Number the strings of a list array."""
    encoded = documents.flatten().dictionary_encode()
    offsets = offsets_of(pc.list_value_length(documents).to_numpy())
    return Tokens(offsets, encoded.indices.to_numpy(), encoded.dictionary)


def substitute(tokens: Tokens, replacements: Tokens) -> Tokens:
    """Replace each word j by the sequence `replacements[j]`, which may be empty."""
    lists = pa.LargeListArray.from_arrays(replacements.offsets, replacements.ids)
    stretches, lengths = np.split(tokens.ids, range(STRETCH, len(tokens.ids), STRETCH)), np.diff(replacements.offsets)
    ends = offsets_of(np.array([lengths.take(some).sum() for some in stretches]))
    offsets, ids = np.zeros_like(tokens.offsets), np.empty(ends[-1], np.int32)
    for number, some in enumerate(stretches):  # Arrow would take five times the room to do it all at once
        taken, start = lists.take(some), number * STRETCH
        rows = ends_within(tokens.offsets, start)
        offsets[rows] = ends[number] + taken.offsets.to_numpy()[tokens.offsets[rows] - start]
        ids[ends[number] : ends[number + 1]] = taken.values.to_numpy()
    return Tokens(offsets, ids, replacements.words)


def rename(tokens: Tokens, words: pa.Array) -> Tokens:
    """Replace each word j by `words[j]`, and merge those that become equal."""
    encoded = words.dictionary_encode()
    return Tokens(tokens.offsets, encoded.indices.to_numpy()[tokens.ids], encoded.dictionary)


def ngrams(tokens: Tokens, shortest: int, longest: int, separator: str) -> Tokens:
    """The n-grams of each document, ordered by where they start and then by length."""
    if longest == 1:
        return tokens
    lengths, counts = np.diff(tokens.offsets), np.zeros(len(tokens), np.int64)
    table = np.full((len(tokens.ids), longest - shortest + 1), -1, np.int32)  # [start, length]
    vocabularies = [tokens.words[:0]]
    ids, words, fits = tokens.ids, tokens.words, np.ones(len(tokens.ids), bool)
    for n in range(1, min(longest, lengths.max(initial=0)) + 1):
        if n > 1:  # an n-gram is an (n - 1)-gram and one more word
            fits[tokens.offsets[1:][lengths >= n - 1] - (n - 1)] = False
            ids = _pairs(ids[:-1], len(words), tokens.ids[n - 1 :], len(tokens.words), fits[: 1 - n])
            ids, pairs = _numbered(ids, len(words) * len(tokens.words))
            heads, tails = np.divmod(pairs, len(tokens.words))
            glue = pa.scalar(separator, pa.large_string())
            words = pc.binary_join_element_wise(words.take(heads), tokens.words.take(tails), glue)
        if n >= shortest:
            column = table[: len(ids), n - shortest]
            np.add(ids, sum(map(len, vocabularies)), out=column, where=fits[: len(ids)])
            counts += np.maximum(lengths - n + 1, 0)
            vocabularies.append(words)
    return Tokens(offsets_of(counts), _packed(table.ravel()), pa.concat_arrays(vocabularies))


def _pairs(
    heads: NDArray[np.int32], n_heads: int, tails: NDArray[np.int32], n_tails: int, fits: NDArray[np.bool_]
) -> NDArray[Any]:
    """Each pair as one integer. One that does not fit is taken for one that does."""
    pairs = np.multiply(heads, n_tails, dtype=np.int32 if n_heads * n_tails < 1 << 31 else np.int64)
    pairs += tails
    pairs[~fits] = pairs[fits.argmax()]
    return pairs


def _numbered(values: NDArray[Any], below: int) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """A number for each value, and the value of each number. This may overwrite the values."""
    if below > 4 * len(values) or values.dtype != np.int32:
        encoded = pa.array(values).dictionary_encode()
        return encoded.indices.to_numpy(), encoded.dictionary.to_numpy()
    present, numbers = distinct(values, below), np.empty(below, np.int32)  # as for characters: a table beats hashing
    numbers[present] = np.arange(len(present))
    for start in range(0, len(values), STRETCH):
        values[start : start + STRETCH] = numbers.take(values[start : start + STRETCH])
    return values, present


def _packed(ids: NDArray[np.int32]) -> NDArray[np.int32]:
    """Without the negative ones, in the same memory."""
    end = 0
    for start in range(0, len(ids), STRETCH):
        some = ids[start : start + STRETCH]
        some = some[some >= 0]
        ids[end : end + len(some)] = some
        end += len(some)
    return ids[:end]
