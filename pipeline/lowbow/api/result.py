"""One committed result: its parts, its ids, and which of its rows are new."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.errors import InputError, LowbowError, listing
from lowbow.geometry.curves import Curves
from lowbow.geometry.kinds import Metric
from lowbow.job.schema import Job
from lowbow.job.validation import validate
from lowbow.ragged import rows_by_piece
from lowbow.stages.catalog import new_rows, select
from lowbow.stages.curves import read_curves
from lowbow.stages.distances import Tiles, open_tiles
from lowbow.stages.weights import values_of
from lowbow.storage import manifests
from lowbow.storage.columns import TEXT, is_list
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import Part, facts_of
from lowbow.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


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

    @cached_property
    def slots(self) -> NDArray[np.int64]:
        """By place."""
        return select(self.part("catalog"), "all").slots()

    @cached_property
    def _text_rows(self) -> list[int]:
        return [x["rows"] for x in facts_of(self.root, self.parts("tokens"))]

    def find_texts(self, places: NDArray[np.integer[Any]]) -> tuple[dict[int, NDArray[np.int64]], NDArray[np.int64]]:
        """The rows of some documents by their part of text, and where each document stands among all those rows."""
        slots = self.slots[places]
        order = np.argsort(slots)
        return dict(rows_by_piece(self._text_rows, slots[order])), np.argsort(order)

    @property
    def metric(self) -> Metric:
        metric: Metric = self.manifest.settings["distance"]["metric"]
        return metric

    def curves(self, places: NDArray[np.int64]) -> Curves:
        return read_curves(self.part("census"), self.slots[places])

    def job(self, *sections: str) -> Job:
        """With the result's settings in some sections. A key that is newer than the store has its default."""
        return validate(Job, {name: self.manifest.settings.get(name, {}) for name in sections})

    def tiles(self) -> Tiles:
        return open_tiles(self.part("census"), self.metric, self.parts("distances"))

    def new_rows(self) -> NDArray[np.bool_]:
        """By place: whether each was added or corrected since the result before."""
        if self.manifest.previous is None:
            return np.ones(len(self.ids), bool)
        previous = manifests.read(self.root, self.manifest.previous)
        if previous is None or not (catalog := previous.parts(self.root, "catalog")[0]).exists():
            raise LowbowError(
                f"{self.root} has lost the rows of result {self.manifest.previous}, which say what is new. "
                "Run the job again to rebuild them, or export without --new."
            )
        return new_rows(catalog, self.part("catalog"))

    def rows_since(self, number: int, stage: str) -> NDArray[np.bool_]:
        """The same since any result. If that one is gone or never reached `stage`, an earlier one loses no row."""
        for earlier in (manifests.read(self.root, x) for x in manifests.numbers(self.root) if x <= number):
            if earlier and earlier.reaches(stage) and (catalog := earlier.parts(self.root, "catalog")[0]).exists():
                if earlier.number != number:
                    log.warning(
                        "Result %s is gone or stopped early, so these rows are since %s.", number, earlier.number
                    )
                return new_rows(catalog, self.part("catalog"))
        log.warning("Result %s is gone or stopped early, so these are all rows.", number)
        return np.ones(len(self.ids), bool)

    def places_of(self, ids: Any) -> NDArray[np.int64]:
        """An id may also be spelled as a string, as a command line has it."""
        try:
            wanted = pa.array(ids).cast(self.ids.type)
        except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
            raise InputError(
                f'{self.root} has no document "{listing(ids, 3)}": its ids are {self.ids.type}. Check the id.'
            ) from None
        distinct = wanted.unique()  # these are hashed, as the corpus's own may be millions
        found, places = pc.index_in(self.ids, distinct).fill_null(-1).to_numpy(), np.full(len(distinct), -1)
        places[found[found >= 0]] = np.flatnonzero(found >= 0)
        if (places < 0).any():
            raise InputError(f'{self.root} has no document "{distinct[int(places.argmin())]}". Check the id.')
        return np.asarray(places[pc.index_in(wanted, distinct).to_numpy()])

    def word_weights(self, words: Vocabulary) -> NDArray[np.float64]:
        learned, curves = self.parts("weights"), self.job("curves").curves
        return values_of(learned[0] if learned else curves.power(), words)

    def as_in_corpus(self, table: pa.Table) -> pa.Table:
        """With strings as wide as the corpus had them."""
        if self.manifest.corpus["large_strings"]:
            return table
        return table.cast(pa.schema((field.name, _narrow(field.type)) for field in table.schema))


def _narrow(kind: pa.DataType) -> pa.DataType:
    return pa.list_(_narrow(kind.value_type)) if is_list(kind) else pa.string() if kind == TEXT else kind
