"""Compute a sample of a result's distances again from its tokens, by the definitions and the store's format."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.analysis import definitions
from lowbow.api.result import Result
from lowbow.stages.lists import read_lists
from lowbow.storage.parts import fetch_each
from lowbow.storage.records import Record

QUERIES = 40
RANKS = 10
STRANGERS = 25
"""Documents that a sampled list leaves out, and that must be no nearer than its last neighbour."""

LONGEST = 1_000_000
"""Tokens x samples of a document in the sample."""


@dataclass(frozen=True)
class _Claim:
    first: int
    second: int
    distance: float
    at_least: bool = False


def recheck(result: Result) -> tuple[int, list[Record]]:
    """How many pairs were computed, and those on which the store is wrong."""
    settings, rng = result.manifest.settings, np.random.default_rng(result.manifest.number)
    counts = result.part("census").table("documents", ["tokens", "known_tokens"])
    tokens, known = (column.fill_null(0).to_numpy() for column in counts)
    usable = (known > 0) & (tokens * len(definitions.samples_of(settings["curves"])) <= LONGEST)
    claims = [x for x in (*_of_lists(result, rng), *_of_tiles(result, rng)) if usable[x.first] and usable[x.second]]
    places = np.unique([place for claim in claims for place in (claim.first, claim.second)]).astype(np.int64)
    curves, size = dict(_curves(result, places)), result.part("vocabulary").facts()["words"]
    wrong = []
    for x in claims:
        metric, smoothing = settings["distance"]["metric"], settings["curves"]["smoothing"]
        true = definitions.distance(curves[x.first], curves[x.second], metric, smoothing, size)
        if not (x.distance - true if x.at_least else abs(x.distance - true)) <= definitions.TOLERANCE:
            first, second = (str(result.ids[place]) for place in (x.first, x.second))
            wrong.append({"id": first, "other_id": second, "stored": None if x.at_least else x.distance, "true": true})
    return len(claims), wrong


def _of_lists(result: Result, rng: np.random.Generator) -> Iterator[_Claim]:
    wanted, parts = result.manifest.settings["neighbors"], result.parts("neighbors")
    if not parts:
        return
    roles = result.part("catalog").table("roles")
    queries, offered = (np.flatnonzero(roles[wanted[x]].to_numpy()) for x in ("queries", "against"))
    queries, strangers = rng.permutation(queries)[:QUERIES], rng.permutation(offered)[:STRANGERS]
    exact = result.manifest.searches["neighbors"]["found"]["method"] == "exact" and wanted["method"] == "exact"
    for part in fetch_each(parts):
        start, stop = part.facts()["start"], part.facts()["stop"]
        if not len(inside := queries[(queries >= start) & (queries < stop)]):
            continue
        places, *arrays = read_lists(part)
        rows = np.searchsorted(places, inside)
        lists = zip(inside.tolist(), *(array[rows] for array in arrays), strict=True)
        for place, neighbors, distances in lists:
            for rank in rng.permutation(np.flatnonzero(neighbors >= 0))[:RANKS]:
                yield _Claim(place, int(neighbors[rank]), float(distances[rank]))
            for other in np.setdiff1d(strangers, [place, *neighbors]).tolist() if exact else ():
                yield _Claim(place, other, float(distances[-1]), at_least=True)


def _of_tiles(result: Result, rng: np.random.Generator) -> Iterator[_Claim]:
    parts = result.parts("distances")
    for number in rng.permutation(len(parts))[:4]:
        facts = parts[number].facts()
        row, column, side = facts["row"], int(rng.integers(*facts["columns"])), facts["tile"]
        tile = parts[number].array(f"tile-{row}-{column}")
        for i, j in rng.integers(tile.shape, size=(QUERIES, 2)).tolist():
            yield _Claim(row * side + i, column * side + j, float(tile[i, j]))


def _curves(result: Result, places: NDArray[np.int64]) -> Iterator[tuple[int, definitions.Curve]]:
    settings, vocabulary = result.manifest.settings["curves"], result.part("vocabulary")
    words = vocabulary.table("words")
    frequencies = words["document_frequency"].to_numpy()
    weights = definitions.word_weights(frequencies, vocabulary.facts()["documents"], settings)
    for learned in result.parts("weights"):
        weights = learned.array("weights")
    texts = dict(_tokens(result, places))
    used = pa.chunked_array([text.dictionary for text in texts.values()], pa.large_string()).unique()
    found = pc.index_in(words["word"], used).fill_null(-1).to_numpy()  # hashing all words would take seconds
    known = np.flatnonzero(found >= 0)
    numbers = dict(zip(used.take(found[known]).to_pylist(), known.tolist(), strict=True))
    for place, text in texts.items():
        tokens = np.array([numbers.get(word, -1) for word in text.dictionary.to_pylist()])[text.indices.to_numpy()]
        yield place, definitions.curve_of(tokens[tokens >= 0], weights, settings)


def _tokens(result: Result, places: NDArray[np.int64]) -> Iterator[tuple[int, pa.DictionaryArray]]:
    slots, stop = result.slots[places], 0
    for part in fetch_each(result.parts("tokens")):
        start, stop = stop, stop + part.facts()["rows"]
        if not (inside := (slots >= start) & (slots < stop)).any():
            continue
        part = part.fetched("lengths", "words", "ids")
        ends = np.cumsum([0, *part.table("lengths")["tokens"].fill_null(0).to_numpy()])
        words, ids = part.table("words")["word"].combine_chunks(), part.array("ids")
        for place, row in zip(places[inside].tolist(), slots[inside] - start, strict=True):
            yield place, words.take(ids[ends[row] : ends[row + 1]]).dictionary_encode()
