"""Find a result's documents nearest to one of them, to a text, or to each row of another corpus."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.api.result import Result
from lowbow.errors import InputError
from lowbow.geometry.curves import Curves, build_curves
from lowbow.geometry.kernels import Sample
from lowbow.geometry.ranking import NOBODY, Keys, best, checked_k, distances_of, places_of, without_own
from lowbow.ragged import batches, offsets_of
from lowbow.stages import sizes
from lowbow.stages.catalog import select
from lowbow.stages.corpus import Texts, texts_of
from lowbow.stages.curves import read_entries, read_points, space_of, values_per_entry
from lowbow.stages.vocabulary import read_for_numbering
from lowbow.storage.waiting import ahead
from lowbow.text.tokenizer import Tokenizer, tokenize
from lowbow.text.tokens import Tokens
from lowbow.text.vocabulary import Vocabulary
from lowbow.threads import usable_cores

if TYPE_CHECKING:
    from lowbow.geometry.blocks import Block

log = logging.getLogger(__name__)

KEPT_BLOCKS = 4
"""An open store keeps its curves in memory if they fill no more blocks than this: about 1 GB."""

START = 200
"""Characters that a hit shows of its text."""

MOST_HITS = 10_000_000

MOST_THREADS = 8
"""That search for the rows of a corpus. Each needs tables as long as the vocabulary."""


class Finder:
    """It keeps what one search has read for the next."""

    def __init__(self, result: Result) -> None:
        self.result, self._census = result, result.part("census")
        self._kept: dict[int, Block] = {}
        self._starts = lru_cache(64)(self._read_starts)

    def by_id(self, wanted: Any, k: int) -> pa.Table:
        places = self.result.places_of([wanted])
        curve = self.result.curves(places)
        if not len(curve.indices):
            raise InputError(f'The document "{wanted}" has no curve, so nothing is near it. See `export skipped`.')
        keys = self._nearest(curve, self._width(k, 1) + 1)
        return self._hits(best([without_own(keys, places)], self._width(k, 1)), None)

    def by_text(self, text: str, k: int) -> pa.Table:
        curve = self.curves(pa.array([text], pa.large_string()))
        if not len(curve.indices):
            raise InputError(f"No word of the text is in the vocabulary of {self.result.root}. Try other words.")
        return self._hits(self._nearest(curve, self._width(k, 1)), None)

    def by_rows(self, rows: Iterator[pa.RecordBatch], count: int, k: int) -> pa.Table:
        """Of batches with a `text` and an `id`."""
        width, tables, empty = self._width(k, count), [], 0
        threads = min(usable_cores(), MOST_THREADS)
        for batch in rows:
            curves = self.curves(batch["text"])
            empty += int(np.sum(np.diff(curves.indptr) == 0))
            tables.append(self._hits(self._nearest(curves, width, threads), batch["id"]))
        if empty:
            log.warning("Rows with no word of the store's vocabulary, and so with no hits: %s.", empty)
        return pa.concat_tables(tables)

    def _width(self, k: int, queries: int) -> int:
        if (width := min(checked_k(k), len(self.result.slots))) * queries > MOST_HITS:
            raise InputError(
                f"That would be more than {MOST_HITS:,} hits, the limit. Lower k, or run the two corpora as one, "
                'with neighbors.queries = "test".'
            )
        return width

    @cached_property
    def _reading(self) -> tuple[Tokenizer, Vocabulary, NDArray[np.float64]]:
        fields = self.result.manifest.fit["settings"]["tokenizer"]
        tokenizer = Tokenizer(**fields | {name: tuple(fields[name]) for name in ("ngram", "stop_words")})
        words = read_for_numbering(self.result.part("vocabulary"))
        return tokenizer, words, self.result.word_weights(words)

    def known(self, texts: pa.Array) -> Tokens:
        tokenizer, words, _ = self._reading
        return words.number(tokenize(texts, tokenizer))

    def curves(self, texts: pa.Array, samples: tuple[Sample, ...] | None = None) -> Curves:
        """As the store would have them, or at other samples."""
        known, space = self.known(texts), space_of(self._census)
        return build_curves(known.offsets, known.ids, self._reading[2], samples or space.samples, space.smoothing)

    @cached_property
    def _groups(self) -> list[NDArray[np.int64]]:
        """The places that can be hits, in blocks that each lie in few parts."""
        entries = read_entries(self._census)
        against = select(self.result.part("catalog"), self.result.manifest.settings["neighbors"]["against"])
        places = np.flatnonzero(against.mask() & (entries > 0))
        places = places[np.argsort(self.result.slots[places])]
        loads = offsets_of(entries[places] * values_per_entry(self._census))
        return [places[start:stop] for start, stop in batches(loads, 2 * sizes.BLOCK_VALUES)]

    def _nearest(self, curves: Curves, k: int, threads: int = 1) -> Keys:
        from lowbow.geometry.blocks import make_block
        from lowbow.geometry.lookup import look_up
        from lowbow.geometry.metrics import embed

        metric, keys = self.result.metric, np.full((len(curves), k), NOBODY)
        rows = np.flatnonzero(np.diff(curves.indptr))
        groups, slots = self._groups if len(rows) else [], self.result.slots
        kept = dict(self._kept)  # another thread's search may add to it
        unread = [places for number, places in enumerate(groups) if number not in kept]
        read = ahead(self.result.root, lambda places: read_points(self._census, slots[places], metric), unread, 1)
        for number, places in enumerate(groups):
            block = kept.get(number) or make_block(next(read), places, -np.inf)
            if len(self._groups) <= KEPT_BLOCKS:
                self._kept[number] = block
            asking = make_block(embed(curves[rows], metric), rows, distances_of(keys[rows, -1]))
            keys[rows] = best([keys[rows], look_up(asking, block, k, threads)], k)
        return keys

    def _hits(self, keys: Keys, queries: pa.Array | None) -> pa.Table:
        rows, ranks = np.nonzero(keys != NOBODY)
        places = places_of(keys[rows, ranks])
        columns = {
            **({} if queries is None else {"query_id": queries.take(rows)}),
            "rank": (ranks + 1).astype(np.int32),
            "id": self.result.ids.take(places),
            "distance": distances_of(keys[rows, ranks]),
            "text": self.starts(places),
        }
        return self.result.as_in_corpus(pa.table(columns))

    @cached_property
    def _texts(self) -> list[Texts]:
        return texts_of(self.result.root, self.result.parts("texts"))

    def _read_starts(self, number: int, length: int) -> pa.Array:
        texts = self._texts[number]
        texts = replace(texts, part=replace(texts.part))  # a copy reads its receipt afresh, which a repair may change
        return pc.utf8_slice_codeunits(texts.read(), 0, length)

    def starts(self, places: NDArray[np.integer[Any]], length: int = START) -> pa.Array:
        """The first characters of some documents."""
        chosen, order = self.result.find_texts(places)
        read = self._starts if length == START else self._read_starts
        texts = ahead(self.result.root, lambda x: read(x, length), list(chosen), sizes.LARGE_LEAD)
        pieces = [next(texts).take(rows) for rows in chosen.values()]
        return pa.chunked_array(pieces, pa.large_string()).combine_chunks().take(order)
