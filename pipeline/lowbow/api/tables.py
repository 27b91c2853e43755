"""The tables of a result, each as a stream of batches with the corpus's own ids."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lowbow.analysis import results
from lowbow.errors import InputError, LowbowError
from lowbow.geometry.kernels import attention
from lowbow.job.schema import Job
from lowbow.job.validation import validate
from lowbow.stages import segments
from lowbow.stages.catalog import new_rows
from lowbow.stages.corpus import texts_of
from lowbow.stages.distances import Tiles, open_tiles
from lowbow.stages.lists import read_lists
from lowbow.stages.studies import describe
from lowbow.stages.vocabulary import read_vocabulary
from lowbow.stages.weights import values_of
from lowbow.storage import manifests
from lowbow.storage.columns import TEXT, is_list
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part

log = logging.getLogger(__name__)

BATCH_ROWS = 1 << 19


@dataclass(frozen=True)
class Result:
    root: Location
    manifest: Manifest

    def parts(self, name: str) -> list[Part]:
        return self.manifest.parts(self.root, name)

    def part(self, name: str) -> Part:
        return self.parts(name)[0]

    @cached_property
    def ids(self) -> pa.Array:
        return self.part("catalog").table("documents", ["id"])["id"].combine_chunks()

    def job(self, *sections: str) -> Job:
        """With the result's settings in some sections."""
        return validate(Job, {name: self.manifest.settings.get(name, {}) for name in sections})

    def tiles(self) -> Tiles:
        return open_tiles(self.part("census"), self.manifest.settings["distance"]["metric"], self.parts("distances"))

    def new_ids(self) -> pa.Array:
        """Of the rows that were added or corrected since the result before."""
        if self.manifest.previous is None:
            return self.ids
        previous = manifests.read(self.root, self.manifest.previous)
        if previous is None or not (catalog := previous.parts(self.root, "catalog")[0]).exists():
            raise LowbowError(
                f"{self.root} has lost the rows of result {self.manifest.previous}, which say what is new. "
                "Run the job again to rebuild them, or export without --new."
            )
        return self.ids.filter(new_rows(catalog, self.part("catalog")))

    def ids_since(self, number: int, stage: str) -> pa.Array:
        """The same since any result. If that one is gone or never reached `stage`, an earlier one loses no row."""
        for earlier in (manifests.read(self.root, x) for x in manifests.numbers(self.root) if x <= number):
            if earlier and earlier.reaches(stage) and (catalog := earlier.parts(self.root, "catalog")[0]).exists():
                if earlier.number != number:
                    log.warning(
                        "Result %s is gone or stopped early, so these rows are since %s.", number, earlier.number
                    )
                return self.ids.filter(new_rows(catalog, self.part("catalog")))
        log.warning("Result %s is gone or stopped early, so these are all rows.", number)
        return self.ids

    def batches(self, table: str, ids: pa.Array | None = None) -> Iterator[pa.Table]:
        """At least one, of all rows or of those with some ids."""
        for batch in TABLES[table].read(self):
            yield self.as_in_corpus(batch if ids is None else batch.filter(pc.is_in(batch["id"], ids)))

    def as_in_corpus(self, table: pa.Table) -> pa.Table:
        """With strings as wide as the corpus had them."""
        if self.manifest.corpus["large_strings"]:
            return table
        return table.cast(pa.schema((field.name, _narrow(field.type)) for field in table.schema))


def _narrow(kind: pa.DataType) -> pa.DataType:
    return pa.list_(_narrow(kind.value_type)) if is_list(kind) else pa.string() if kind == TEXT else kind


def _neighbors(result: Result) -> Iterator[pa.Table]:
    for part in result.parts("neighbors"):
        start, neighbors, distances = read_lists(part)
        step = max(1, BATCH_ROWS // neighbors.shape[1])
        for first in range(0, len(neighbors), step):
            rows, ranks = np.nonzero(neighbors[first : first + step] >= 0)
            rows += first
            yield pa.table(
                {
                    "id": result.ids.take(start + rows),
                    "rank": (ranks + 1).astype(np.int32),
                    "neighbor_id": result.ids.take(neighbors[rows, ranks]),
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
            yield pa.table(
                {
                    "id": result.ids.take(start + rows),
                    "other_id": result.ids.take(start + columns),
                    "distance": band[rows, columns],
                }
            )


def _vocabulary(result: Result) -> Iterator[pa.Table]:
    words, learned = read_vocabulary(result.part("vocabulary")), result.parts("weights")
    weights = values_of(learned[0] if learned else result.job("curves").curves.power(), words)
    yield pa.table({"word": words.words, "document_frequency": words.document_frequency, "weight": weights})


def _positions(result: Result) -> Iterator[pa.Table]:
    weights = attention(result.job("curves").curves.sampling(), 100)
    yield pa.table({"position": (np.arange(len(weights)) + 0.5) / len(weights), "weight": weights})


def _skipped(result: Result) -> Iterator[pa.Table]:
    skipped = result.part("census").table("skipped")
    rows = result.part("catalog").table("documents").take(skipped["place"])
    names = pa.array([os.fsencode(x["name"]).decode(errors="replace") for x in result.manifest.corpus["files"]], TEXT)
    yield pa.table(
        {"id": rows["id"], "file": names.take(rows["file"]), "row": rows["row"], "reason": skipped["reason"]}
    )


def _segment_lists(result: Result) -> Iterator[tuple[pa.Array, pa.Array]]:
    """Ids, and their lists of segments. Those that the run did not store are computed here."""
    if stored := result.parts("segments"):
        tables = [part.table("segments") for part in stored]
    else:
        job = result.job("tokens", "segments")
        texts = texts_of(result.root, result.parts("texts"))
        tables = [segments.compute(part, job.segments.segmenter(job.tokens)) for part in texts]
    lists, slots = pa.concat_tables(tables)["segments"].combine_chunks(), result.part("catalog").table("slots")["slot"]
    for start in range(0, len(slots), step := BATCH_ROWS // 8):
        yield result.ids[start : start + step], lists.take(slots[start : start + step].to_numpy())


def _segments(result: Result) -> Iterator[pa.Table]:
    for ids, lists in _segment_lists(result):
        starts = pa.LargeListArray.from_arrays(lists.offsets, lists.values.field("start"))
        yield pa.table({"id": ids, "boundaries": pc.list_slice(starts, 1)})


def _summaries(result: Result) -> Iterator[pa.Table]:
    for ids, lists in _segment_lists(result):
        rows, table = pc.list_parent_indices(lists).to_numpy(), pa.Table.from_struct_array(lists.flatten())
        numbers = 1 + np.arange(len(rows)) - lists.offsets.to_numpy()[rows]
        yield table.add_column(0, "id", ids.take(rows)).add_column(1, "segment", pa.array(numbers, pa.int32()))


def _predictions(result: Result) -> Iterator[pa.Table]:
    _require_labels(result)
    labels = result.part("catalog").table("labels")["label"]
    for part in result.parts("predictions"):
        votes = part.table("predictions")
        known = {"id": result.ids.take(votes["place"]), "label": labels.take(votes["place"])}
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
            f'{result.root} has no scores, as no labelled row has the split "test". '
            "Mark some, or set corpus.split = false to score leave-one-out."
        )
    return result.part("scores")


@dataclass(frozen=True)
class Table:
    stage: str  # that a run must reach for it
    read: Callable[[Result], Iterator[pa.Table]]


TABLES = {
    "neighbors": Table("neighbors", _neighbors),
    "predictions": Table("evaluate", _predictions),
    "evaluation": Table("evaluate", _evaluation),
    "sweep": Table("evaluate", partial(_evaluation, name="sweep")),
    "confusion": Table("evaluate", _confusion),
    "distances": Table("curves", _distances),
    "vocabulary": Table("vocabulary", _vocabulary),
    "positions": Table("vocabulary", _positions),
    "segments": Table("tokens", _segments),
    "summaries": Table("tokens", _summaries),
    "skipped": Table("curves", _skipped),
}
