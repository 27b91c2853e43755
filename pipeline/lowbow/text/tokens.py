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

    def places(self) -> NDArray[np.int64]:
        """Each token's place in its document, from 0."""
        return spans(np.zeros(len(self), np.int64), np.diff(self.offsets))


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
    lengths = np.diff(tokens.offsets)
    remaining = np.repeat(lengths, lengths) - tokens.places()
    table = np.full((len(tokens.ids), longest - shortest + 1), -1, np.int32)  # [start, length]
    vocabularies: list[pa.Array] = []
    starts, ids, words = np.arange(len(tokens.ids)), tokens.ids, tokens.words
    for n in range(1, longest + 1):
        if n > 1:  # an n-gram is an (n - 1)-gram and one more word
            fits = remaining[starts] >= n
            starts = starts[fits]
            pairs = pa.array(ids[fits].astype(np.int64) << 32 | tokens.ids[starts + n - 1]).dictionary_encode()
            ids, distinct = pairs.indices.to_numpy(), pairs.dictionary.to_numpy()
            heads, tails = words.take(distinct >> 32), tokens.words.take(distinct & 0xFFFFFFFF)
            words = pc.binary_join_element_wise(heads, tails, pa.scalar(separator, pa.large_string()))
        if n >= shortest:
            table[starts, n - shortest] = ids + sum(map(len, vocabularies))
            vocabularies.append(words)
    grams = Tokens(tokens.offsets * table.shape[1], table.ravel(), pa.concat_arrays(vocabularies))
    return grams.keep(grams.ids >= 0)
