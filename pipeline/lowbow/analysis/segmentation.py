"""Cut a text where its topic changes, and pick the sentence that best stands for each segment.

A text is judged by its own words alone, so it is cut alike in any corpus and in none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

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

Method = Literal["fit", "speed"]
Numbers = NDArray[np.int64]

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
    edges = [[*sentence_starts(text), len(text)] for text in texts]
    sentences = [text[a:b] for text, own in zip(texts, edges, strict=True) for a, b in pairwise(own)]
    ngram = how.tokenizer.ngram if how.tokenizer.kind == "char" else (1, 1)
    tokens = tokenize(pa.array(sentences, pa.large_string()), replace(how.tokenizer, ngram=ngram, max_tokens=None))
    tokens = rename(tokens, pc.utf8_slice_codeunits(tokens.words, 0, STEM))
    stop = 0
    for text, own in zip(texts, edges, strict=True):
        start, stop = stop, stop + len(own) - 1
        some = tokens.rows(start, stop)
        yield list(_segments(text, own, some.offsets, np.unique(some.ids, return_inverse=True)[1], how))


def _segments(text: str, edges: list[int], offsets: Numbers, words: Numbers, how: Segmenter) -> Iterator[Segment]:
    """Sentence i is `text[edges[i]:edges[i + 1]]`, and has the tokens `words[offsets[i]:offsets[i + 1]]`."""
    if not len(words):
        return
    units = np.flatnonzero(np.diff(offsets))  # the sentences that a segment may start with
    unit_offsets = np.append(offsets[units], len(words))

    pairs, counts = np.unique(np.repeat(np.arange(len(edges) - 1), np.diff(offsets)) << 32 | words, return_counts=True)
    sentence_of, word_of = pairs >> 32, pairs & 0xFFFFFFFF
    weights = np.log((1 + len(units)) / np.bincount(word_of)) ** 2  # as idf does, with sentences for documents

    if len(units) == 1:
        cuts = []
    elif how.method == "fit":
        cuts = _fitted(unit_offsets, words, how.penalty)
    else:
        cuts = _fastest(unit_offsets, words, weights, how.sigma)

    for first, last in pairwise([0, *units[cuts].tolist(), len(edges) - 1]):
        inside = slice(*np.searchsorted(sentence_of, [first, last]))
        best = first + _nearest(sentence_of[inside] - first, word_of[inside], counts[inside] * weights[word_of[inside]])
        sentence = text[edges[best] : edges[best + 1]]
        start = edges[best] + len(sentence) - len(sentence.lstrip())
        yield Segment(edges[first], edges[last], start, start + len(sentence.strip()))


def _fitted(offsets: Numbers, words: Numbers, penalty: float) -> list[int]:
    """The units at which the best fit cuts. Windows overlap, and the cuts near a window's end are dropped."""
    from lowbow.geometry.pieces import best_cuts  # which loads numba

    cuts, start, last = [], 0, len(offsets) - 1
    while True:
        half, sure, stop = (min(last, int(offsets.searchsorted(offsets[start] + x * WINDOW))) for x in (0.5, 0.75, 1))
        stop = last if offsets[-1] - offsets[start] < 1.5 * WINDOW else stop
        own = np.unique(words[offsets[start] : offsets[stop]], return_inverse=True)[1]
        prior = PRIOR * _spreads(own) ** PRIOR_POWER
        mass = MASS * (len(own) / WINDOW) ** 0.2
        found = [start + x for x in best_cuts(offsets[start : stop + 1] - offsets[start], own, prior, mass, penalty)]
        cuts += [x for x in found if x <= sure or stop == last]
        if stop == last:
            return cuts
        start = max([half, *cuts[-1:]])


def _spreads(words: Numbers) -> NDArray[np.float64]:
    """Each token adds its distance from the last of its word, in stretches, up to one."""
    order = np.argsort(words, kind="stable")
    gaps = np.where(np.diff(words[order], prepend=-1) > 0, len(words), np.diff(order, prepend=0))
    return np.bincount(words[order], np.minimum(1, gaps * STRETCHES / len(words))).astype(np.float64)


def _fastest(offsets: Numbers, words: Numbers, weights: NDArray[np.float64], sigma: float) -> list[int]:
    """The units that start nearest to the peaks of the curve's speed, of those above its mean."""
    samples = even_samples("gaussian", sigma, SAMPLES + 1, "endpoints")
    curve = build_curves(offsets[[0, -1]], words.astype(np.int32), weights**0.25, samples, SMOOTHING / len(weights))
    [speed] = calculus.speed(curve)
    inner = speed[1:-1]
    peaks = 1 + np.flatnonzero((inner > speed[:-2]) & (inner >= speed[2:]) & (inner > max(speed.mean(), 1e-4)))
    nearest = np.abs(offsets[:, None] - (peaks + 0.5) / SAMPLES * len(words)).argmin(axis=0)
    return sorted(set(nearest.tolist()) - {0, len(offsets) - 1})


def _nearest(sentences: Numbers, words: Numbers, masses: NDArray[np.float64]) -> int:
    """The sentence at the least Fisher distance from all of them together. Each entry is a word of a sentence."""
    totals = np.bincount(numbers := np.unique(words, return_inverse=True)[1], masses)
    overlaps = np.bincount(sentences, np.sqrt(masses * totals[numbers]))
    return int(np.argmax(np.round(overlaps / np.sqrt(np.maximum(np.bincount(sentences, masses), 1e-300)), 9)))
