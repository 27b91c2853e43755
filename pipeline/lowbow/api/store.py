"""Read a store's result."""

import logging
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.api.explaining import explain
from lowbow.api.exporting import export
from lowbow.api.following import last_finished, last_run
from lowbow.api.paths import graph_distances
from lowbow.api.queries import read_queries
from lowbow.api.result import Result
from lowbow.api.searching import Finder
from lowbow.api.summary import result_summary
from lowbow.api.tables import TABLES, batches
from lowbow.engine.lazy import tiled_array
from lowbow.errors import InputError, choices, listing
from lowbow.storage import folder, manifests
from lowbow.storage.decoding import checked_text
from lowbow.storage.files import locate
from lowbow.storage.records import digest

log = logging.getLogger(__name__)

BY_ROW = ("neighbors", "predictions", "segments", "summaries", "skipped", "duplicates", "leaks", "doubts")


def open_store(path: str | os.PathLike[str]) -> "Store":
    """The newest result in a store."""
    return Store(path)


class Store:
    """The result that was newest when the store was opened. Later runs do not change what it returns."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        folder.require_store(locate(path))
        self._root = locate(path).absolute()
        self.path = self._root if isinstance(self._root, Path) else str(self._root)
        self._finished = last_finished(self._root)
        self._manifests = manifests.current(self._root)

    def __repr__(self) -> str:
        if not self._manifests:
            return f"<Store {self.path}: no result yet>"
        summary = result_summary(self._root, self._manifests[0])
        counts = [f"{summary[name]:,} {name}" for name in ("documents", "skipped", "words") if summary[name]]
        accuracy = summary.get("evaluation", {}).get("accuracy")
        scores = [] if accuracy is None else [f"accuracy {accuracy:.1%}"]
        return f"<Store {self.path}: {', '.join([f'result {self._manifests[0].number}', *counts, *scores])}>"

    def search(
        self,
        text: str | None = None,
        k: int = 10,
        *,
        id: Any = None,
        corpus: str | os.PathLike[str] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> pa.Table:
        """rank, id, distance, text (its start): the k nearest to a text, to a stored document, or to a corpus's rows.

        With a corpus, `query_id` comes first, and `settings` may name its columns and encoding. The search is exact.
        """
        if sum(x is not None for x in (text, id, corpus)) != 1:
            raise InputError("A search needs one thing to look for. Give a text, an id or a corpus.")
        if corpus is not None:
            return self._finder.by_rows(*read_queries(self._finder.result, os.fspath(corpus), settings or {}), k)
        if settings:
            raise InputError("Settings say how a second corpus is read. Give one, or leave them out.")
        return self._finder.by_id(id, k) if text is None else self._finder.by_text(checked_text(text), k)

    def explain(self, id: Any, other_id: Any) -> pa.Table:
        """position, sigma, weight, distance for each sample, and the words that are `shared` or set either apart."""
        return explain(self._result("curves"), id, other_id)

    def duplicates(self, max_distance: float | None = None) -> pa.Table:
        """id, cluster (from 1), for each document that has a near copy."""
        return self._table("duplicates", max_distance=max_distance)

    def leaks(self, max_distance: float | None = None) -> pa.Table:
        """id, cluster, train_id, for each test row whose cluster of near copies has a training row."""
        return self._table("leaks", max_distance=max_distance)

    def doubts(self) -> pa.Table:
        """id, label, predicted, score, voters, for each row whose neighbours agree on another label."""
        return self._table("doubts")

    def neighbors(self) -> pa.Table:
        """id, rank (from 1), neighbor_id, distance."""
        return self._table("neighbors")

    def predictions(self) -> pa.Table:
        """id, label, predicted, score, for every scored or unlabelled row."""
        return self._table("predictions")

    def evaluation(self) -> pa.Table:
        """The scores of all classes together, then of each: for every setting, training size and repeat."""
        return self._table("evaluation")

    def sweep(self) -> pa.Table:
        """The same as means over the repeats, with their intervals."""
        return self._table("sweep")

    def positions(self) -> pa.Table:
        """position, weight: how much each hundredth of a document counts in a distance."""
        return self._table("positions")

    def confusion(self) -> pa.Table:
        """label, predicted, count."""
        return self._table("confusion")

    def vocabulary(self) -> pa.Table:
        """word, document_frequency, weight."""
        return self._table("vocabulary")

    def segments(self) -> pa.Table:
        """id, boundaries: the character offsets at which a document's later segments start."""
        return self._table("segments")

    def summaries(self) -> pa.Table:
        """id, segment (from 1), start, stop, summary_start, summary_stop, summary: its most typical sentence."""
        return self._table("summaries")

    def skipped(self) -> pa.Table:
        """id, file, row, reason, for each document without a curve."""
        return self._table("skipped")

    def ids(self) -> pa.Array:
        """Of all rows, in corpus order: the rows and columns of `distances`."""
        result = self._result("tokens")
        return result.as_in_corpus(pa.table({"id": result.ids}))["id"].combine_chunks()

    def distances(self) -> Any:
        """The square matrix in corpus order, as a lazy Dask array. Tiles that are not stored are computed."""
        tiles = self._holding("distances").tiles()
        return tiled_array(f"distances-{digest(tiles.matrix)}", tiles.matrix.size, tiles.matrix.tile, tiles.read)

    def graph_distances(self, ids: Any) -> pa.Table:
        """id, other_id, distance: the shortest path from each of `ids` to all that the stored neighbours lead to."""
        return graph_distances(self._result("neighbors"), ids)

    def report(self, path: str | os.PathLike[str]) -> int:
        """Write one HTML file that needs no network. Returns its bytes."""
        from lowbow.api.reporting import write_report

        return write_report(self._result("neighbors"), locate(path))

    def status(self) -> dict[str, Any]:
        """What `lowbow status --json` prints."""
        status: dict[str, Any] = {"store": str(self.path), "result": None}
        if self._manifests:
            manifest = self._manifests[0]
            status |= result_summary(self._root, manifest) | {
                "format": manifest.format,
                "corpus": manifest.corpus["path"],
                "files": len(manifest.corpus["files"]),
                "stages": {stage: {"tasks": len(keys)} for stage, keys in manifest.tasks.items()},
            }
        return status | {"run": last_run(self._root)}

    def export(
        self,
        table: str,
        path: str | os.PathLike[str],
        *,
        new: bool = False,
        since: int | None = None,
        max_distance: float | None = None,
    ) -> int:
        """Write a table as .parquet, .csv or .jsonl, or the distances as .zarr. Returns the number of rows.

        `new` keeps the rows that the last run added or corrected, and `since` those of all results after that number.
        """
        result = self._holding(table)
        options = {} if max_distance is None else {"max_distance": max_distance}
        if options and table not in ("duplicates", "leaks"):
            raise InputError(f"--max-distance is for duplicates and leaks. Export {table} without it.")
        wanted = self._new_rows(result, table, since) if new or since is not None else None
        return export(result, table, locate(path), wanted, **options)

    def _new_rows(self, result: Result, table: str, since: int | None) -> NDArray[np.bool_]:
        newest = self._manifests[0]
        if table not in BY_ROW:
            raise InputError(f"The table {table} has no new rows to keep. --new and --since are for {listing(BY_ROW)}.")
        if result.manifest is not newest:
            raise InputError(
                f"The last run stopped after {newest.until}, so it has no new {table}. Run without --until."
            )
        if since is not None:
            if not 1 <= since <= newest.number:
                raise InputError(f"There is no result {since}. Give --since a number from 1 to {newest.number}.")
            return result.rows_since(since, TABLES[table].stage)
        if self._finished.get("idle") and self._finished["result"] == newest.number:
            log.info("The last run found nothing to do, so no row is new.")
            return np.zeros(len(result.ids), bool)
        return result.new_rows()

    def _table(self, name: str, **options: Any) -> pa.Table:
        return pa.concat_tables(batches(self._holding(name), name, **options))

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._result("curves"))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_finder"}

    def _holding(self, table: str) -> Result:
        if table not in TABLES:
            raise InputError(f'There is no table "{table}". {choices(table, TABLES)}')
        return self._result(TABLES[table].stage, table)

    def _result(self, stage: str, table: str | None = None) -> Result:
        """The newest result that went as far as a stage."""
        if not self._manifests:
            raise InputError(f"{self.path} has no result yet. Let `lowbow run` finish first.")
        newest = self._manifests[0]
        for manifest in self._manifests:
            if manifest.reaches(stage):
                if manifest is not newest:
                    log.warning("The last run stopped after %s, so this is result %s.", newest.until, manifest.number)
                return Result(self._root, manifest)
        raise InputError(
            f"{self.path} has no {table or stage} yet: its run stopped after {newest.until}. Run without --until."
        )
