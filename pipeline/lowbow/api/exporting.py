"""Export a table of a result, to a place where it can do no harm."""

from pathlib import Path
from typing import Any

from lowbow.api.result import Result
from lowbow.api.tables import Wanted, batches
from lowbow.errors import InputError
from lowbow.storage import exports, files, folder, sources
from lowbow.storage.files import Location, locate
from lowbow.storage.formats import is_table
from lowbow.storage.listing import split_pattern, would_list

PAIR_BYTES = {".zarr": 8, ".parquet": 4, ".csv": 14, ".jsonl": 45}
"""The least that a pair takes: its float32, twice in the square, or as text with two ids."""


def export(result: Result, table: str, path: Location, wanted: Wanted, **options: Any) -> int:
    suffix = exports.suffix_of(path)
    suffixes = [*exports.WRITERS, *([".zarr"] if table == "distances" else [])]
    if suffix not in suffixes:
        raise InputError(f"Cannot tell the format of {path}. End its name with one of: {', '.join(suffixes)}.")
    check_target(result, path)
    try:
        if table == "distances":
            tiles = result.tiles()
            size, side, count = tiles.matrix.size, tiles.matrix.tile, tiles.matrix.tiles
            least = PAIR_BYTES[suffix] * size * size // 2
            folder.require_space(path.parent, least, f"The matrix of {size:,} documents", "Export the neighbors.")
            if suffix == ".zarr":
                if not isinstance(path, Path):
                    raise InputError(f"{path} could not appear whole on S3. Export it to a disk, and copy that.")
                upper = ((i * side, j * side, tiles.read(i, j)) for i in range(count) for j in range(i, count))
                exports.write_matrix(path, size, side, upper)
                return size
        return exports.write_table(path, batches(result, table, wanted, **options))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error


def check_target(result: Result, path: Location) -> None:
    files.retrace(path)
    if isinstance(path, Path) and not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Make it, or export to another.")
    real, root = (Path(x.resolve() if isinstance(x, Path) else str(x)) for x in (path, result.root))
    if real.is_relative_to(root / "parts"):
        raise InputError(f"{path} is among the store's own files. Export to a place outside it.")
    corpus = result.manifest.corpus["path"]
    of_tables = any(is_table(file["name"]) for file in result.manifest.corpus["files"])
    readable = exports.suffix_of(path) == ".parquet" or (of_tables and is_table(path.name))
    if corpus and readable and would_list(locate(corpus), path):
        raise InputError(f"{path} is, or would become, a file of the corpus {corpus}. Export to a place outside it.")
    if corpus and (path.is_file() if isinstance(path, Path) else files.exists(path)):
        start = split_pattern(locate(corpus))[0]
        moved = isinstance(start, Path) and not start.exists()
        names = {Path(file["name"]).name for file in result.manifest.corpus["files"]}
        digests = (file["digest"] for file in result.manifest.corpus["files"])
        if (moved and path.name in names) or sources.was_read(path, result.root, digests):
            raise InputError(f"{path} is a file of the corpus, or a copy of one. Export under another name.")
