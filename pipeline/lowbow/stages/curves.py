"""Turn tokens into curves, then take a census of which documents have one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.engine.task import Stage, Tasks
from lowbow.geometry.copies import fingerprints
from lowbow.geometry.curves import Curves, build_curves, concatenate
from lowbow.geometry.kernels import Sample, distinct_samples
from lowbow.geometry.kinds import Metric
from lowbow.ragged import offsets_of, rows_by_piece
from lowbow.stages import sizes
from lowbow.stages.catalog import Selection, in_order
from lowbow.stages.tokens import CONTENTS, read_lengths, read_tokens
from lowbow.stages.vocabulary import read_for_numbering
from lowbow.stages.weights import Weights, values_of
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft, Part, facts_of, fetch_each, read_tables
from lowbow.storage.records import Record, plain

if TYPE_CHECKING:
    from lowbow.geometry.metrics import Points
    from lowbow.job.schema import CurveSettings

STAGE = Stage("curves", 3)

ARRAYS = "indptr", "indices", "values"

REASONS = ("null text", "no tokens", "no known tokens")


@dataclass(frozen=True)
class Space:
    """What all curves of a result share."""

    n_words: int
    samples: tuple[Sample, ...]
    smoothing: float

    def curves(self, part: Part) -> Curves:
        indptr, indices, values = map(part.fetched(*ARRAYS).array, ARRAYS)
        return Curves(indptr, indices, values, self.n_words, self.samples, self.smoothing)


def plan(
    root: Location, tokens: list[Part], words: Part, weights: Weights, rows: Selection, settings: "CurveSettings"
) -> Tasks:
    """The tasks that build curves, then the census."""
    samples = tuple(distinct_samples(settings.sampling()).values())
    tasks, builds, counts = Tasks(STAGE, root), [], []
    for part, facts in zip(tokens, facts_of(root, tokens), strict=True):
        pieces = min(facts["rows"], 1 + facts["tokens"] * len(samples) // sizes.CURVE_VALUES)
        for start, stop in pairwise(facts["rows"] * piece // pieces for piece in range(pieces + 1)):
            builds.append(tasks.add(build_part, part, start, stop, words, weights, samples))
            counts.append(stop - start)
    space = Space(words.facts()["words"], samples, settings.smoothing)
    tasks.add(take_census, builds, counts, rows, space)
    return tasks


def build_part(
    draft: Draft,
    tokens: Part,
    start: int,
    stop: int,
    words: Part,
    weights: Weights,
    samples: tuple[Sample, ...],
) -> Record:
    """The curves are built over the part's own words, in the vocabulary's order, as all words may be millions."""
    tokens = tokens.fetched(*CONTENTS)
    vocabulary, known = read_for_numbering(words), read_tokens(tokens).rows(start, stop)
    numbers, rows = vocabulary.find(known.words)
    known = known.renumber(rows, np.arange(len(rows)), pa.nulls(len(rows)))
    curves = build_curves(known.offsets, known.ids, values_of(weights, vocabulary, numbers), samples, 0.0)
    curves = replace(curves, indices=numbers.astype(np.int32)[curves.indices], n_words=len(vocabulary.words))
    write_curves(draft, curves)
    prints = fingerprints(curves)
    documents = {
        "tokens": read_lengths(tokens)[start:stop],
        "known_tokens": np.diff(known.offsets) * (np.diff(curves.indptr) > 0),  # its words may all weigh 0
        "entries": np.diff(curves.indptr),
        "print_high": prints[:, 0],
        "print_low": prints[:, 1],
    }
    draft.table("documents", pa.table(documents))
    return {"rows": len(curves), "entries": len(curves.indices)}


def write_curves(draft: Draft, curves: Curves) -> None:
    draft.array("indptr", curves.indptr)
    draft.array("indices", curves.indices)
    draft.array("values", curves.values)


def take_census(draft: Draft, parts: list[Part], counts: list[int], rows: Selection, space: Space) -> Record:
    slots, skipped, sums = rows.slots(), [], dict.fromkeys(("tokens", "known_tokens", "entries"), 0)

    def counted() -> Iterator[pa.Table]:
        for first, documents in _by_place(parts, counts, slots):
            empty = pc.equal(documents["known_tokens"], 0)
            reasons = np.sign(documents["tokens"].filter(empty).fill_null(-1).to_numpy()) + 1
            skipped.append((first + np.flatnonzero(empty.to_numpy()), reasons))
            for name in sums:
                sums[name] += pc.sum(documents[name], min_count=0).as_py()
            yield documents

    draft.pieces("documents", counted())
    places, reasons = map(np.concatenate, zip(*skipped, strict=True))
    draft.table("skipped", pa.table({"place": places, "reason": pa.array(REASONS).take(reasons)}))
    return {
        "documents": len(slots) - len(places),
        "skipped": len(places),
        "reasons": {REASONS[code]: int(count) for code, count in enumerate(np.bincount(reasons)) if count},
        "unknown_share": 1 - sums["known_tokens"] / max(1, sums["tokens"]),
        "entries": sums["entries"],
        "parts": [part.key for part in parts],
        "rows": counts,
        "space": plain(space),
    }


def _by_place(parts: list[Part], counts: list[int], slots: NDArray[np.int64]) -> Iterator[tuple[int, pa.Table]]:
    """The parts' tables in corpus order: pieces, and the first place of each."""
    step = max(sizes.CENSUS_ROWS, -(-len(slots) // sizes.CENSUS_PIECES))
    for first in range(0, len(slots), step):
        some = slots[first : first + step]
        order = np.argsort(some, kind="stable")
        rows = dict(rows_by_piece(counts, some[order]))
        tables = map(in_order, read_tables([parts[index] for index in rows], "documents"), rows.values())
        documents = in_order(pa.concat_tables(tables), np.argsort(order, kind="stable"))
        yield first, documents.append_column("slot", pa.array(some))


def values_per_entry(census: Part) -> int:
    """What an entry counts for against `sizes.BLOCK_VALUES`: its samples, and one for its word."""
    return len(census.facts()["space"]["samples"]) + 1


def rows_of(census: Part) -> int:
    """With a curve or without."""
    return int(census.facts()["documents"] + census.facts()["skipped"])


def read_entries(census: Part) -> NDArray[np.int64]:
    """By place: how many distinct words each curve has."""
    return census.numbers("documents", ["entries"], np.int64).ravel()


def space_of(census: Part) -> Space:
    space = census.facts()["space"]
    samples = tuple(Sample(**{**sample, "sigma": float(sample["sigma"])}) for sample in space["samples"])
    return Space(space["n_words"], samples, space["smoothing"])


def read_prints(census: Part) -> NDArray[np.uint64]:
    """The fingerprints of the curves, by place."""
    return census.numbers("documents", ["print_high", "print_low"], np.uint64)


def _locate(census: Part, slots: NDArray[np.int64]) -> tuple[list[Part], list[NDArray[np.int64]]]:
    """The parts that hold some rising slots, and the rows in each."""
    facts = census.facts()
    rows = dict(rows_by_piece(facts["rows"], slots))
    return [Part(census.root, STAGE.name, facts["parts"][index]) for index in rows], list(rows.values())


def read_curves(census: Part, slots: NDArray[np.int64]) -> Curves:
    """In any order."""
    order, space = np.argsort(slots, kind="stable"), space_of(census)
    parts, rows = _locate(census, slots[order])
    fetched = fetch_each(parts, *ARRAYS, lead=sizes.LARGE_LEAD)
    return concatenate([space.curves(next(fetched))[some] for some in rows])[np.argsort(order)]


def read_points(census: Part, slots: NDArray[np.int64], metric: Metric) -> "Points":
    """The embedded curves in some rising slots. From a local disk it holds only one more array of one part."""
    from lowbow.geometry.gathering import gather
    from lowbow.geometry.metrics import embed_in_place, with_room

    space, (parts, chosen) = space_of(census), _locate(census, slots)
    pieces = [(rows, part.array("indptr")) for part, rows in zip(fetch_each(parts, "indptr"), chosen, strict=True)]
    indptr = offsets_of(np.concatenate([offsets[rows + 1] - offsets[rows] for rows, offsets in pieces]))
    indices, values, first = np.empty(indptr[-1], np.int32), with_room(indptr[-1], len(space.samples)), 0
    fetched = fetch_each(parts, "indices", "values", lead=sizes.LARGE_LEAD)
    for part, (rows, offsets) in zip(fetched, pieces, strict=True):
        gather(part.array("indices"), offsets, rows, indices[indptr[first] :])
        gather(part.array("values"), offsets, rows, values[indptr[first] :])
        first += len(rows)
    return embed_in_place(Curves(indptr, indices, values, space.n_words, space.samples, space.smoothing), metric)
