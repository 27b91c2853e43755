"""Cut a text where its topic changes, and pick the sentence that best stands for each segment.

A text is judged by its own words alone, so it is cut alike in any corpus and in none.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.geometry import calculus
from lowbow.geometry.curves import build_curves
from lowbow.geometry.kernels import even_samples
from lowbow.text.sentences import sentence_starts
from lowbow.text.tokenizer import Tokenizer, tokenize
from lowbow.text.tokens import rename

if TYPE_CHECKING:
    from lowbow.geometry.tallies import Tally

Method = Literal["fit", "speed"]
Numbers = NDArray[np.int64]
Counting = Callable[[Numbers], "Tally"]

WINDOW = 2500
"""Tokens that are fitted at a time. The constants below suit that scale, and the time grows with the length."""

PRIOR, PRIOR_POWER, MASS = 0.15, 3.0, 1050
"""A word's prior is PRIOR * its spread ^ PRIOR_POWER, and all words of the language together have about MASS."""

STRETCHES = 5
"""A word's spread is about the number of these that it occurs in. So words that are everywhere need no stop list."""

STEM = 5
"""Characters of a word that count: a rough stemmer for any language."""

SAMPLES, SMOOTHING = 100, 30
"""Of the curve whose speed is taken. Unsmoothed, it would leap whenever a new word comes into view."""


class Segment(NamedTuple):
    """Offsets in characters: the segment is `text[start:stop]`, and its summary `text[summary_start:summary_stop]`."""

    start: int
    stop: int
    summary_start: int
    summary_stop: int


@dataclass(frozen=True)
class Segmenter:
    tokenizer: Tokenizer
    method: Method
    penalty: float
    sigma: float


def segment_all(texts: Sequence[str], how: Segmenter) -> Iterator[list[Segment]]:
    """Segments cover a text. One without a token has none."""
    from lowbow.geometry.tallies import tally  # which loads numba

    edges = [[*sentence_starts(text), len(text)] for text in texts]
    sentences = [text[a:b] for text, own in zip(texts, edges, strict=True) for a, b in pairwise(own)]
    ngram = how.tokenizer.ngram if how.tokenizer.kind == "char" else (1, 1)
    tokens = tokenize(pa.array(sentences, pa.large_string()), replace(how.tokenizer, ngram=ngram, max_tokens=None))
    tokens = rename(tokens, pc.utf8_slice_codeunits(tokens.words, 0, STEM))
    stop, count = 0, partial(tally, tokens=tokens.ids, stretches=STRETCHES, lasts=np.full(len(tokens.words), -1))
    for text, own in zip(texts, edges, strict=True):
        start, stop = stop, stop + len(own) - 1
        yield list(_segments(text, own, tokens.offsets[start : stop + 1], count, how))


def _segments(text: str, edges: list[int], offsets: Numbers, count: Counting, how: Segmenter) -> Iterator[Segment]:
    """Sentence i is `text[edges[i]:edges[i + 1]]`, and has the tokens from `offsets[i]` to the next."""
    from lowbow.geometry.tallies import most_typical

    [units] = (offsets[1:] > offsets[:-1]).nonzero()  # the sentences that a segment may start with
    if not len(units):
        return
    whole, unit_offsets = count(offsets), np.concatenate([offsets[units], offsets[-1:]])
    weights = np.log((1 + len(units)) / whole.sentences) ** 2  # as idf does, with sentences for documents

    if len(units) == 1:
        cuts = []
    elif how.method == "fit":
        cuts = _fitted(unit_offsets, whole, count, how.penalty)
    else:
        cuts = _fastest(unit_offsets - offsets[0], whole.tokens, weights, how.sigma)

    bounds = [0, *(int(units[cut]) for cut in cuts), len(edges) - 1]
    summaries = most_typical(offsets - offsets[0], whole.tokens, weights, bounds)
    for (first, last), best in zip(pairwise(bounds), summaries, strict=True):
        sentence = text[edges[best] : edges[best + 1]]
        start = edges[best] + len(sentence) - len(sentence.lstrip())
        yield Segment(edges[first], edges[last], start, start + len(sentence.strip()))


def _fitted(offsets: Numbers, whole: "Tally", count: Counting, penalty: float) -> list[int]:
    """The units at which the best fit cuts. Windows overlap, and the cuts near a window's end are dropped."""
    from lowbow.geometry.pieces import best_cuts

    def fit(start: int, stop: int) -> list[int]:
        window = offsets[start : stop + 1]
        own = whole if len(window) == len(offsets) else count(window)
        prior, mass = PRIOR * own.spreads**PRIOR_POWER, MASS * (len(own.tokens) / WINDOW) ** 0.2
        return [start + x for x in best_cuts(window - window[0], own.tokens, prior, mass, penalty)]

    cuts, start, last = [], 0, len(offsets) - 1
    while offsets[-1] - offsets[start] >= 1.5 * WINDOW:
        half, sure, stop = (int(offsets.searchsorted(offsets[start] + int(x * WINDOW))) for x in (0.5, 0.75, 1))
        if stop == last:
            break
        cuts += [x for x in fit(start, stop) if x <= sure]
        start = max([half, *cuts[-1:]])
    return cuts + fit(start, last)


def _fastest(offsets: Numbers, words: Numbers, weights: NDArray[np.float64], sigma: float) -> list[int]:
    """The units that start nearest to the peaks of the curve's speed, of those above its mean."""
    samples = even_samples("gaussian", sigma, SAMPLES + 1, "endpoints")
    curve = build_curves(offsets[[0, -1]], words.astype(np.int32), weights**0.25, samples, SMOOTHING / len(weights))
    [speed] = calculus.speed(curve)
    inner = speed[1:-1]
    peaks = 1 + np.flatnonzero((inner > speed[:-2]) & (inner >= speed[2:]) & (inner > max(speed.mean(), 1e-4)))
    nearest = np.abs(offsets[:, None] - (peaks + 0.5) / SAMPLES * len(words)).argmin(axis=0)
    return sorted(set(nearest.tolist()) - {0, len(offsets) - 1})
