"""The full matrix, as square tiles in corpus order. Only those on and above the diagonal are stored."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from lowbow.engine.task import Stage, Task
from lowbow.geometry.curves import Curves
from lowbow.geometry.kinds import Metric
from lowbow.stages import sizes
from lowbow.stages.curves import read_curves, rows_of, values_per_entry
from lowbow.storage import files, folder
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft, Part, facts_of, present
from lowbow.storage.records import Record

STAGE = Stage("distances", 4)


@dataclass(frozen=True)
class Matrix:
    census: Part
    metric: Metric
    size: int
    tile: int

    @property
    def tiles(self) -> int:
        """Along one side."""
        return -(-self.size // self.tile)

    def curves(self, index: int) -> Curves:
        slots = self.census.table("documents", ["slot"])["slot"][index * self.tile : (index + 1) * self.tile]
        return read_curves(self.census, slots.to_numpy())

    def compute(self, row: int, column: int, curves: Curves | None = None, threads: int = 1) -> NDArray[np.float32]:
        """One tile. `curves` are those of its row, if they are at hand."""
        from lowbow.geometry.distances import pairwise_distances

        curves = self.curves(row) if curves is None else curves
        return pairwise_distances(curves, None if row == column else self.curves(column), self.metric, n_jobs=threads)


def matrix_of(census: Part, metric: Metric) -> Matrix:
    facts = census.facts()
    size, values = rows_of(census), facts["entries"] * values_per_entry(census)
    return Matrix(census, metric, size, max(1, min(sizes.TILE, sizes.BLOCK_VALUES * size // max(1, values))))


def check_space(root: Location, size: int, stored: int) -> None:
    """Refuse a matrix of `size` rows that the disk cannot hold, when `stored` bytes of it are there already."""
    folder.require_space(
        root,
        2 * size * (size + min(size, sizes.TILE)) - stored,
        f"The matrix of {size:,} documents",
        "Set distance.matrix = false and use the neighbours, or put the store on a larger disk.",
    )


def stored_bytes(root: Location) -> int:
    """The most that a run could reuse."""
    return sum(files.sizes(root / f"parts/{STAGE.name}").values())


def plan(root: Location, matrix: Matrix) -> list[Task]:
    step = max(4, sizes.blocks_per_task(matrix.tiles))
    tasks = [
        STAGE.task(root, write_tiles, matrix, row, first, min(first + step, matrix.tiles))
        for row in range(matrix.tiles)
        for first in range(row, matrix.tiles, step)
    ]
    if folder.free_bytes(root) is not None:
        parts = [task.part for task in tasks]
        check_space(root, matrix.size, sum(part.receipt["bytes"] for part in compress(parts, present(root, parts))))
    return tasks


def write_tiles(draft: Draft, matrix: Matrix, row: int, start: int, stop: int) -> Record:
    curves = matrix.curves(row)
    for column in range(start, stop):
        draft.array(f"tile-{row}-{column}", matrix.compute(row, column, curves, draft.threads))
    return {"size": matrix.size, "tile": matrix.tile, "row": row, "columns": [start, stop]}


@dataclass(frozen=True)
class Tiles:
    """A matrix to read: from the parts where it was stored, and otherwise computed."""

    matrix: Matrix
    stored: dict[tuple[int, int], Part]

    def read(self, row: int, column: int) -> NDArray[np.float32]:
        if row > column:
            return self.read(column, row).T
        if (row, column) in self.stored:
            return self.stored[row, column].array(f"tile-{row}-{column}").copy()
        return self.matrix.compute(row, column)


def open_tiles(census: Part, metric: Metric, parts: list[Part]) -> Tiles:
    facts = dict(zip(parts, facts_of(census.root, parts), strict=True))
    stored = {(x["row"], column): part for part, x in facts.items() for column in range(*x["columns"])}
    if not parts:
        return Tiles(matrix_of(census, metric), stored)
    return Tiles(Matrix(census, metric, facts[parts[0]]["size"], facts[parts[0]]["tile"]), stored)
