"""The public corpora that the benchmarks read."""

import os
from pathlib import Path

import numpy as np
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


def joined(count: int, messages: int) -> list[str]:
    """Long documents, each of random messages from one newsgroup."""
    rng = np.random.default_rng(0)
    groups = table("20 Newsgroups").group_by("label", use_threads=False).aggregate([("text", "list")])
    pools = groups["text_list"].to_pylist()
    drawn = (pools[group] for group in rng.integers(len(pools), size=count))
    return [" ".join(pool[x] for x in rng.choice(len(pool), messages, replace=False)) for pool in drawn]
