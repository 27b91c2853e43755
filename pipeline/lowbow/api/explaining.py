"""The distance of two stored documents, position by position and word by word."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis.contrast import contrast
from lowbow.api.result import Result
from lowbow.errors import InputError
from lowbow.geometry.curves import Curves
from lowbow.geometry.kinds import Metric
from lowbow.stages.vocabulary import read_vocabulary

WORDS = 10
SLIGHT = 1e-4

_WORDS = pa.list_(pa.struct([("word", pa.string()), ("share", pa.float64())]))


def explain(result: Result, first: Any, second: Any) -> pa.Table:
    places = np.concatenate([result.places_of([first]), result.places_of([second])])
    pair = result.curves(places)
    for name, entries in zip((first, second), np.diff(pair.indptr), strict=True):
        if not entries:
            raise InputError(f'The document "{name}" has no curve to compare. See `export skipped`.')
    words = read_vocabulary(result.part("vocabulary")).words
    return explanation(pair, words, result.metric)


def explanation(pair: Curves, words: pa.Array, metric: Metric, most: int = 1000) -> pa.Table:
    """Of at `most` so many samples, evenly spread."""
    step = -(-len(pair.samples) // most)
    pair = replace(pair, values=pair.values[:, ::step], samples=pair.samples[::step])
    found = contrast(pair, metric)
    names = words.take(found.words)

    def leading(shares: NDArray[np.float64]) -> pa.Array:
        tops = [(own, np.argsort(-own, kind="stable")[:WORDS]) for own in shares.T]
        return pa.array([[(names[x].as_py(), own[x]) for x in top if own[x] > SLIGHT] for own, top in tops], _WORDS)

    table = {
        "position": [x.mu for x in pair.samples],
        "sigma": [x.sigma for x in pair.samples],
        "weight": [x.weight for x in pair.samples],
        "distance": found.distances,
        "shared": leading(found.alike),
        "first": leading(found.apart * (found.first > found.second)),
        "second": leading(found.apart * (found.first < found.second)),
    }
    return pa.table(table)
