"""The public corpora that the benchmarks read."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(os.environ.get("LOWBOW_CORPORA", Path(__file__).resolve().parents[2] / "shared" / "corpora")).absolute()
FILES = {"Reuters": "reuters21578.parquet", "WebKB": "webkb.parquet", "20 Newsgroups": "20news.parquet"}


def path(name: str) -> Path:
    file = FOLDER / FILES[name]
    if not file.exists():
        raise SystemExit(f"{file} does not exist. Set LOWBOW_CORPORA to the folder that holds the corpora.")
    return file


def table(name: str) -> pa.Table:
    return pq.read_table(path(name))


def texts(name: str) -> list[str]:
    return list(table(name)["text"].to_pylist())
