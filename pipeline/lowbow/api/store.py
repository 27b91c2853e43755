"""Read a store's result."""

import logging
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from lowbow.api.summary import result_summary
from lowbow.api.tables import TABLES, Result
from lowbow.engine.journal import unfinished_run
from lowbow.engine.lazy import tiled_array
from lowbow.errors import InputError, choices
from lowbow.storage import exports, folder, manifests
from lowbow.storage.listing import split_pattern
from lowbow.storage.records import digest

log = logging.getLogger(__name__)


def open_store(path: str | os.PathLike[str]) -> "Store":
    """The newest result in a store."""
    return Store(path)


class Store:
    """The result that was newest when the store was opened. Later runs do not change what it returns."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder.require_store(Path(path).expanduser())
        self.path = Path(path).expanduser().absolute()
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
        result, path = self._result(table), Path(path).expanduser()
        suffixes = [*exports.WRITERS, *([".zarr"] if table == "distances" else [])]
        if path.suffix.lower() not in suffixes:
            raise InputError(f"Cannot tell the format of {path}. End its name with one of: {', '.join(suffixes)}.")
        self._check_target(path, result)
        try:
            if table != "distances":
                return exports.write_table(path, result.batches(table))
            tiles = result.tiles()
            size, side, count = tiles.matrix.size, tiles.matrix.tile, tiles.matrix.tiles
            # The least that a pair takes: its float32, twice in the square, or as text with two ids.
            least = {".zarr": 8, ".parquet": 4, ".csv": 14, ".jsonl": 45}[path.suffix.lower()] * size * size // 2
            folder.require_space(path.parent, least, f"The matrix of {size:,} documents", "Export the neighbors.")
            if path.suffix.lower() != ".zarr":
                return exports.write_table(path, result.batches(table))
            upper = ((i * side, j * side, tiles.read(i, j)) for i in range(count) for j in range(i, count))
            exports.write_matrix(path, size, side, upper)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error
        return size

    def _check_target(self, path: Path, result: Result) -> None:
        if not path.parent.is_dir():
            raise InputError(f"The folder {path.parent} does not exist. Make it, or export to another.")
        if path.resolve().is_relative_to(self.path.resolve() / "parts"):
            raise InputError(f"{path} is among the store's own files. Export to a place outside it.")
        if result.manifest.corpus["path"]:
            corpus = Path(result.manifest.corpus["path"])
            root = corpus.parent if corpus.is_file() else split_pattern(corpus)[0]
            if path.exists() and any(_same(path, root / file["name"]) for file in result.manifest.corpus["files"]):
                raise InputError(f"{path} is a file of the corpus, and would be overwritten. Choose another name.")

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


def _same(path: Path, other: Path) -> bool:
    return other.exists() and path.samefile(other)
