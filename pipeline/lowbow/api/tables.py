"""The tables of a result, each as a stream of batches with the corpus's own ids."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.analysis import results
from lowbow.api import duplicates
from lowbow.api.result import Result
from lowbow.errors import InputError
from lowbow.geometry.kernels import attention
from lowbow.stages import segments
from lowbow.stages.corpus import texts_of
from lowbow.stages.lists import read_each
from lowbow.stages.studies import describe
from lowbow.stages.vocabulary import read_vocabulary
from lowbow.storage.columns import TEXT
from lowbow.storage.parts import Part, read_tables

BATCH_ROWS = 1 << 19

ID_COLUMNS = "id", "neighbor_id", "other_id", "train_id"
"""A table's reader gives places in these."""

Wanted = NDArray[np.bool_] | None
"""By place. None is every row."""


def batches(result: Result, table: str, wanted: Wanted = None, **options: Any) -> Iterator[pa.Table]:
    """At least one."""
    if TABLES[table].costly:
        options["wanted"] = wanted
    for batch in TABLES[table].read(result, **options):
        batch = batch if wanted is None else batch.filter(wanted[batch["id"].to_numpy()])
        columns = zip(batch.column_names, batch.columns, strict=True)
        yield result.as_in_corpus(pa.table({x: result.ids.take(y) if x in ID_COLUMNS else y for x, y in columns}))


def _neighbors(result: Result) -> Iterator[pa.Table]:
    for places, neighbors, distances in read_each(result.parts("neighbors")):
        step = max(1, BATCH_ROWS // neighbors.shape[1])
        for first in range(0, max(1, len(neighbors)), step):  # with no queries, an empty table
            rows, ranks = np.nonzero(neighbors[first : first + step] >= 0)
            rows += first
            yield pa.table(
                {
                    "id": places[rows],
                    "rank": (ranks + 1).astype(np.int32),
                    "neighbor_id": neighbors[rows, ranks],
                    "distance": distances[rows, ranks],
                }
            )


def _distances(result: Result) -> Iterator[pa.Table]:
    tiles = result.tiles()
    for index in range(tiles.matrix.tiles):
        band = np.hstack([tiles.read(index, column) for column in range(index, tiles.matrix.tiles)])
        start, step = index * tiles.matrix.tile, max(1, BATCH_ROWS // band.shape[1])
        for first in range(0, len(band), step):
            rows, columns = np.triu_indices(min(step, len(band) - first), first + 1, band.shape[1])
            rows += first
            yield pa.table({"id": start + rows, "other_id": start + columns, "distance": band[rows, columns]})


def _vocabulary(result: Result) -> Iterator[pa.Table]:
    words = read_vocabulary(result.part("vocabulary"))
    weights = result.word_weights(words)
    table = pa.table({"word": words.words, "document_frequency": words.document_frequency, "weight": weights})
    return (table[start : start + BATCH_ROWS] for start in range(0, len(table), BATCH_ROWS))


def _positions(result: Result) -> Iterator[pa.Table]:
    weights = attention(result.job("curves").curves.sampling(), 100)
    yield pa.table({"position": (np.arange(len(weights)) + 0.5) / len(weights), "weight": weights})


def _skipped(result: Result) -> Iterator[pa.Table]:
    skipped = result.part("census").table("skipped")
    rows = result.part("catalog").table("documents").take(skipped["place"])
    names = pa.array([os.fsencode(x["name"]).decode(errors="replace") for x in result.manifest.corpus["files"]], TEXT)
    yield pa.table(
        {"id": skipped["place"], "file": names.take(rows["file"]), "row": rows["row"], "reason": skipped["reason"]}
    )


def _segment_lists(result: Result, wanted: Wanted) -> Iterator[tuple[NDArray[np.int64], pa.Array]]:
    """Places, and their lists of segments. Those that the run did not store are computed here."""
    places = np.arange(len(result.slots)) if wanted is None else np.flatnonzero(wanted)
    chosen, order = result.find_texts(places)
    chosen = chosen or {0: order}  # an empty table has columns too
    if stored := result.parts("segments"):
        tables = list(map(pa.Table.take, read_tables([stored[x] for x in chosen], "segments"), chosen.values()))
    else:
        job, texts = result.job("tokens", "segments"), texts_of(result.root, result.parts("texts"))
        how = job.segments.segmenter(job.tokens)
        tables = [segments.compute(texts[number].read().take(rows), how) for number, rows in chosen.items()]
    lists = pa.concat_tables(tables)["segments"].combine_chunks()
    for start in range(0, max(1, len(places)), step := BATCH_ROWS // 8):
        yield places[start : start + step], lists.take(order[start : start + step])


def _segments(result: Result, wanted: Wanted) -> Iterator[pa.Table]:
    for places, lists in _segment_lists(result, wanted):
        starts = pa.LargeListArray.from_arrays(lists.offsets, lists.values.field("start"))
        yield pa.table({"id": places, "boundaries": pc.list_slice(starts, 1)})


def _summaries(result: Result, wanted: Wanted) -> Iterator[pa.Table]:
    for places, lists in _segment_lists(result, wanted):
        rows, table = pc.list_parent_indices(lists).to_numpy(), pa.Table.from_struct_array(lists.flatten())
        numbers = 1 + np.arange(len(rows)) - lists.offsets.to_numpy()[rows]
        yield table.add_column(0, "id", pa.array(places[rows])).add_column(1, "segment", pa.array(numbers, pa.int32()))


def _predictions(result: Result) -> Iterator[pa.Table]:
    _require_labels(result)
    labels = result.part("catalog").table("labels")["label"]
    for votes in read_tables(result.parts("predictions"), "predictions"):
        known = {"id": votes["place"], "label": labels.take(votes["place"])}
        yield pa.table({**known, "predicted": votes["predicted"], "score": votes["score"]})


def _evaluation(result: Result, name: str = "evaluation") -> Iterator[pa.Table]:
    """The trials, or if there were none the scores of the predictions."""
    scores = _scores(result)
    if study := result.parts("study"):
        yield study[0].table(name)
        return
    train_size = result.part("catalog").facts()["roles"]["train"]["rows"]
    table = results.rows_of(scores.facts(), scores.table("classes"), scores.facts()["scored"], train_size, 0)
    about = describe(result.manifest.settings, result.job("evaluate").evaluate.classifier())
    yield results.described(results.over_repeats(table) if name == "sweep" else table, {**about, "chosen": True})


def _confusion(result: Result) -> Iterator[pa.Table]:
    yield _scores(result).table("confusion")


def _require_labels(result: Result) -> None:
    if not result.parts("scores"):
        raise InputError(
            f"{result.root} has no evaluation, as its corpus has no labels. Set corpus.label, and run again."
        )


def _scores(result: Result) -> Part:
    _require_labels(result)
    if not result.part("scores").facts()["scored"]:
        raise InputError(
            f"{result.root} has no scores, as no row could be scored. "
            + (
                'Give labelled rows of the evaluated classes the split "test", or set corpus.split = false.'
                if "split" in result.manifest.corpus["columns"]
                else "Tuning holds out one labelled text in five, so label more."
            )
        )
    return result.part("scores")


@dataclass(frozen=True)
class Table:
    stage: str  # that a run must reach for it
    read: Callable[..., Iterator[pa.Table]]
    costly: bool = False  # its reader is told which rows are wanted


TABLES = {
    "neighbors": Table("neighbors", _neighbors),
    "predictions": Table("evaluate", _predictions),
    "evaluation": Table("evaluate", _evaluation),
    "sweep": Table("evaluate", partial(_evaluation, name="sweep")),
    "confusion": Table("evaluate", _confusion),
    "duplicates": Table("neighbors", duplicates.duplicates),
    "leaks": Table("neighbors", duplicates.leaks),
    "doubts": Table("neighbors", duplicates.doubts),
    "distances": Table("curves", _distances),
    "vocabulary": Table("vocabulary", _vocabulary),
    "positions": Table("vocabulary", _positions),
    "segments": Table("tokens", _segments, costly=True),
    "summaries": Table("tokens", _summaries, costly=True),
    "skipped": Table("curves", _skipped),
}
