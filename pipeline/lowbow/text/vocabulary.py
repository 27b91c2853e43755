"""Count in how many documents each word occurs, choose the words, and number tokens by them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from lowbow.errors import InputError
from lowbow.ragged import STRETCH
from lowbow.text.hashing import WordIndex
from lowbow.text.tokenizer import Tokenizer, tokenize
from lowbow.text.tokens import Tokens

INDEX_COST = 4
"""Of looking a word up in an index, in words of the vocabulary that could be gone through instead."""


@dataclass(frozen=True)
class Vocabulary:
    """Words in order of falling document frequency, then of their code points."""

    words: pa.LargeStringArray
    document_frequency: NDArray[np.int64]
    documents: int
    index: WordIndex | None = None  # which may stand in for the words, if those are null

    def weights(self, idf_power: float, numbers: NDArray[np.int64] | slice = slice(None)) -> NDArray[np.float64]:
        """(1 + ln((1 + n) / (1 + df))) ^ idf_power, of all words or some."""
        return np.asarray((1 + np.log((1 + self.documents) / (1 + self.document_frequency[numbers]))) ** idf_power)

    def digest(self, weights: NDArray[np.float64]) -> str:
        """Equal for the same words, in the same order and with the same weights."""
        text = "\0".join(self.words.to_pylist()).encode()
        return xxhash.xxh3_128_hexdigest(text + weights.astype("<f4").tobytes())

    def listed(self, weights: Mapping[str, float], tokenizer: Tokenizer) -> tuple[NDArray[np.float64], int]:
        """The weights of a list, with 1 for the words that it lacks, and how many of its entries are known.

        An entry that is no word as it stands counts for the one token that it makes, as "Cats" may for "cat".
        """
        entries, values = pa.array(list(weights), pa.large_string()), np.array(list(weights.values()))
        numbers = pc.index_in(entries, self.words).fill_null(-1).to_numpy(zero_copy_only=False).copy()
        exact, rest = numbers >= 0, np.flatnonzero(numbers < 0)
        made = tokenize(entries.take(rest), replace(tokenizer, ngram=(1, 1), max_tokens=None))
        phrases = pa.LargeListArray.from_arrays(made.offsets, made.words.take(made.ids))
        joined = pc.binary_join(phrases, pa.scalar("" if tokenizer.kind == "char" else " ", pa.large_string()))
        numbers[rest] = pc.index_in(joined, self.words).fill_null(-1).to_numpy()
        result = np.ones(len(self.words))
        for some in (numbers >= 0) & ~exact, exact:
            result[numbers[some]] = values[some]
        return result, int((numbers >= 0).sum())

    def find(self, words: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Of some distinct words: the numbers of the known ones, rising, and where each stands among them."""
        if self.index and (self.words.null_count or len(words) < len(self.words) // INDEX_COST):
            return self.index.find(words)
        found = pc.index_in(self.words, words).fill_null(-1).to_numpy()  # this hashes theirs, as ours may be millions
        numbers = np.flatnonzero(found >= 0)
        return numbers, found[numbers]

    def number(self, tokens: Tokens) -> Tokens:
        """The known tokens, numbered by this vocabulary."""
        numbers, rows = self.find(tokens.words)
        return tokens.renumber(rows, numbers, self.words)


def count(tokens: Tokens, among: NDArray[np.bool_] | None = None) -> pa.Table:
    """The `document_frequency` of each `word` that occurs, in all documents or `among` some."""
    if among is not None and not among.all():
        tokens = tokens.take(np.flatnonzero(among))
    counts = np.bincount(tokens.without_repeats(), minlength=len(tokens.words))
    return pa.table({"word": tokens.words, "document_frequency": counts}).filter(counts > 0)


def add_counts(tables: Iterable[pa.Table]) -> pa.Table:
    """Any other column has one value for each word, and is kept."""
    counts = pa.concat_tables(tables)
    encoded = counts["word"].dictionary_encode().combine_chunks()
    numbers, rows = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary), np.int64)
    sums = np.bincount(numbers, counts["document_frequency"].to_numpy()).astype(np.int64)
    rows[numbers] = np.arange(len(numbers))
    others = {name: counts[name].to_numpy()[rows] for name in counts.column_names[2:]}
    return pa.table({"word": encoded.dictionary, "document_frequency": sums, **others})


def choose(
    shares: Iterable[pa.Table], documents: int, min_df: float, max_df: float, max_size: int | None
) -> Vocabulary:
    """The most frequent words within the limits. An integer limit counts documents; a float is their share.

    No word is in two tables of counts, and only one of those is held at a time.
    """
    least, most = (limit * documents if isinstance(limit, float) else limit for limit in (min_df, max_df))
    kept, counted = [], 0
    for counts in shares:
        frequency, counted = counts["document_frequency"].to_numpy(), counted + len(counts)
        kept.append(counts.select(["word", "document_frequency"]).filter((frequency >= least) & (frequency <= most)))
        if max_size and sum(map(len, kept)) > 2 * max_size:
            kept = [_ranked(kept, max_size)]
        del counts, frequency  # or the last would stay while the words are sorted
    if not counted:
        raise InputError(
            f"The vocabulary is empty: none of the {documents:,} documents that fit it has a token. "
            "Check that this is the right text, and that stop_words and ngram leave something of it."
        )
    if not len(chosen := _ranked(kept, max_size)):
        raise InputError(
            f"The vocabulary is empty: no word is in at least min_df = {min_df} and at most max_df = {max_df} "
            f"of the {documents:,} documents that fit it. Lower min_df or raise max_df "
            "(an integer counts documents, a float is their share)."
        )
    [words] = chosen["word"].chunks  # `combine_chunks` would copy even one
    return Vocabulary(words, chosen["document_frequency"].to_numpy(), documents)


def _ranked(tables: list[pa.Table], most: int | None) -> pa.Table:
    """It empties the list, to free it. Millions of words are sorted in half the time if their starts go first."""
    counts = pa.concat_tables(tables)
    tables.clear()
    for step in (
        pa.Table.combine_chunks,
        lambda x: x.take(np.argsort(_starts(x["word"]))),
        lambda x: x.take(pc.sort_indices(x, [("document_frequency", "descending"), ("word", "ascending")])[:most]),
    ):
        counts = step(counts)
        pa.default_memory_pool().release_unused()  # Arrow would keep the room of every copy
    return counts


def _starts(words: pa.ChunkedArray) -> NDArray[np.uint64]:
    """The first eight bytes of each, as a number."""
    starts = np.empty(len(words), np.uint64)
    for first in range(0, len(words), STRETCH):
        cut = pc.binary_slice(words.slice(first, STRETCH).combine_chunks().cast(pa.large_binary()), 0, 8)
        padded = pc.ascii_rpad(cut.view(pa.large_string()), 8, "\0")
        starts[first : first + len(cut)] = np.frombuffer(padded.buffers()[2], ">u8", len(cut))
    return starts
