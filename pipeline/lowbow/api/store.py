"""Read a store's result."""

import logging
import os
from typing import Any

import pyarrow as pa

from lowbow.api.exporting import export
from lowbow.api.summary import result_summary
from lowbow.api.tables import TABLES, Result
from lowbow.engine.journal import unfinished_run
from lowbow.engine.lazy import tiled_array
from lowbow.errors import InputError, choices
from lowbow.storage import folder, manifests
from lowbow.storage.listing import expanded
from lowbow.storage.records import digest

log = logging.getLogger(__name__)


def open_store(path: str | os.PathLike[str]) -> "Store":
    """The newest result in a store."""
    return Store(path)


class Store:
    """The result that was newest when the store was opened. Later runs do not change what it returns."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder.require_store(expanded(path))
        self.path = expanded(path).absolute()
        self._manifests = manifests.current(self.path)

    def __repr__(self) -> str:
        return f"<Store {self.path}: {f'result {self._manifests[0].number}' if self._manifests else 'no result yet'}>"

    def neighbors(self) -> pa.Table:
        """id, rank (from 1), neighbor_id, distance."""
        return self._table("neighbors")

    def predictions(self) -> pa.Table:
        """id, label, predicted, score, for every scored or unlabelled row."""
        return self._table("predictions")

    def evaluation(self) -> pa.Table:
        """The scores of all classes together, then of each."""
        return self._table("evaluation")

    def confusion(self) -> pa.Table:
        """label, predicted, count."""
        return self._table("confusion")

    def vocabulary(self) -> pa.Table:
        """word, document_frequency, weight."""
        return self._table("vocabulary")

    def skipped(self) -> pa.Table:
        """id, file, row, reason, for each document without a curve."""
        return self._table("skipped")

    def distances(self) -> Any:
        """The square matrix in corpus order, as a lazy Dask array. Tiles that are not stored are computed."""
        tiles = self._result("distances").tiles()
        return tiled_array(f"distances-{digest(tiles.matrix)}", tiles.matrix.size, tiles.matrix.tile, tiles.read)

    def status(self) -> dict[str, Any]:
        """What `lowbow status --json` prints."""
        status: dict[str, Any] = {"store": str(self.path), "result": None}
        if self._manifests:
            manifest = self._manifests[0]
            status |= result_summary(self.path, manifest) | {
                "result": manifest.number,
                "format": manifest.format,
                "created": manifest.created,
                "corpus": manifest.corpus["path"],
                "files": len(manifest.corpus["files"]),
                "stages": {stage: {"tasks": len(keys)} for stage, keys in manifest.tasks.items()},
            }
        return status | {"unfinished": unfinished_run(self.path)}

    def export(self, table: str, path: str | os.PathLike[str]) -> int:
        """Write a table as .parquet, .csv or .jsonl, or the distances as .zarr. Returns the number of rows."""
        return export(self._result(table), table, expanded(path))

    def _table(self, name: str) -> pa.Table:
        return pa.concat_tables(self._result(name).batches(name))

    def _result(self, table: str) -> Result:
        """The newest result that went far enough to have `table`."""
        if table not in TABLES:
            raise InputError(f'There is no table "{table}". {choices(table, TABLES)}')
        if not self._manifests:
            raise InputError(f"{self.path} has no result yet. Let `lowbow run` finish first.")
        newest = self._manifests[0]
        for manifest in self._manifests:
            if manifest.reaches(TABLES[table].stage):
                if manifest is not newest:
                    log.warning("The last run stopped after %s, so this is result %s.", newest.until, manifest.number)
                return Result(self.path, manifest)
        raise InputError(f"{self.path} has no {table} yet: its run stopped after {newest.until}. Run without --until.")
