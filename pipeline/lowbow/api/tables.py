"""The tables of a result, each as a stream of batches with the corpus's own ids."""

import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lowbow.api.summary import result_summary
from lowbow.errors import InputError, LowbowError
from lowbow.job.schema import CurveSettings
from lowbow.stages.catalog import new_rows
from lowbow.stages.distances import Tiles, open_tiles
from lowbow.stages.lists import read_lists
from lowbow.stages.vocabulary import read_vocabulary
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
        """At least one, of all rows or of those with some ids. Strings are as wide as the corpus had them."""
        for batch in TABLES[table].read(self):
            if ids is not None:
                batch = batch.filter(pc.is_in(batch["id"], ids))
            if not self.manifest.corpus["large_strings"]:
                batch = batch.cast(pa.schema((field.name, _narrow(field.type)) for field in batch.schema))
            yield batch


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
    words, curves = read_vocabulary(result.part("vocabulary")), result.manifest.settings["curves"]
    weights = words.weights(CurveSettings.model_construct(**curves).power())
    yield pa.table({"word": words.words, "document_frequency": words.document_frequency, "weight": weights})


def _skipped(result: Result) -> Iterator[pa.Table]:
    skipped = result.part("census").table("skipped")
    rows = result.part("catalog").table("documents").take(skipped["place"])
    names = pa.array([os.fsencode(x["name"]).decode(errors="replace") for x in result.manifest.corpus["files"]], TEXT)
    yield pa.table(
        {"id": rows["id"], "file": names.take(rows["file"]), "row": rows["row"], "reason": skipped["reason"]}
    )


def _predictions(result: Result) -> Iterator[pa.Table]:
    _require_labels(result)
    labels = result.part("catalog").table("labels")["label"]
    for part in result.parts("predictions"):
        votes = part.table("predictions")
        known = {"id": result.ids.take(votes["place"]), "label": labels.take(votes["place"])}
        yield pa.table({**known, "predicted": votes["predicted"], "score": votes["score"]})


def _evaluation(result: Result) -> Iterator[pa.Table]:
    """A row for all classes together, whose class is null, then one for each."""
    classes = _scores(result).table("classes")
    scores, settings = result_summary(result.root, result.manifest)["evaluation"], result.manifest.settings
    overall = {
        "support": scores["scored"],
        **{name: scores[name] for name in ("accuracy", "macro_f1", "micro_f1")},
    }
    first = pa.table({"class": pa.nulls(1, classes["class"].type), **{name: [x] for name, x in overall.items()}})
    table = pa.concat_tables([first, classes], promote_options="default")
    setting = {
        "model": scores["model"],
        "k": scores["k"],
        "kernel": settings["curves"]["kernel"],
        "sigma": float(settings["curves"]["sigma"]),
        "weighting": settings["curves"]["weighting"],
        "idf_power": settings["curves"]["idf_power"],
        "metric": settings["distance"]["metric"],
        "train_size": scores["train_size"],
        "repeat": 0,
    }
    for index, (name, value) in enumerate(setting.items()):
        table = table.add_column(index, name, pa.repeat(value, len(table)))
    yield table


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
    "confusion": Table("evaluate", _confusion),
    "distances": Table("curves", _distances),
    "vocabulary": Table("vocabulary", _vocabulary),
    "skipped": Table("curves", _skipped),
}
