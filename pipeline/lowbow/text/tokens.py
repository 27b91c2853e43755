"""Documents as sequences of numbered words, and the ways to rewrite them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.ragged import batches, offsets_of, spans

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

    def keep(self, kept: NDArray[np.bool_]) -> Tokens:
        """Without the tokens at which `kept` is false."""
        dropped_before = np.searchsorted(np.flatnonzero(~kept), self.offsets)
        return Tokens(self.offsets - dropped_before, self.ids[kept], self.words)

    def renumber(self, old: NDArray[np.int64], new: NDArray[np.int64], words: pa.Array) -> Tokens:
        """Word `old[i]` becomes `new[i]` of other words. The rest are dropped."""
        numbers = np.full(len(self.words), -1, np.int32)
        numbers[old] = new
        ids = numbers[self.ids]
        return Tokens(self.offsets, ids, words).keep(ids >= 0)

    def without_repeats(self) -> NDArray[np.int32]:
        """Each document's distinct words, one document after another."""
        pieces = [np.empty(0, np.int32)]
        for start, stop in batches(self.offsets, SORTED_TOKENS):
            some, bits = self.rows(start, stop), len(self.words).bit_length()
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
    lists = pa.LargeListArray.from_arrays(replacements.offsets, replacements.ids).take(tokens.ids)
    return Tokens(lists.offsets.to_numpy()[tokens.offsets], lists.values.to_numpy(), replacements.words)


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
            ids, heads, tails = _pairs(ids[:-1], tokens.ids[n - 1 :], fits[: 1 - n])
            glue = pa.scalar(separator, pa.large_string())
            words = pc.binary_join_element_wise(words.take(heads), tokens.words.take(tails), glue)
        if n >= shortest:
            column = table[: len(ids), n - shortest]
            np.add(ids, sum(map(len, vocabularies)), out=column, where=fits[: len(ids)])
            counts += np.maximum(lengths - n + 1, 0)
            vocabularies.append(words)
    del ids, fits
    return Tokens(offsets_of(counts), table[table >= 0], pa.concat_arrays(vocabularies))


def _pairs(
    heads: NDArray[np.int32], tails: NDArray[np.int32], fits: NDArray[np.bool_]
) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]:
    """Each pair's number, and the two sides of each number. One that does not fit is taken for one that does."""
    pairs = heads.astype(np.int64)
    pairs <<= 32
    pairs |= tails
    pairs[~fits] = pairs[fits.argmax()]
    encoded = pa.array(pairs).dictionary_encode()
    distinct = encoded.dictionary.to_numpy()
    return encoded.indices.to_numpy(), distinct >> 32, distinct & 0xFFFFFFFF
