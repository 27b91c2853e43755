"""Segmentation on Choi's documents, with the number of segments unknown.

python benchmarks/segments.py

Settings are tried on the subsets 3-5, 6-8 and 9-11. Only the defaults are then scored on 3-11.
"""

from itertools import product
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq

import corpora
from lowbow.analysis import segmentation
from lowbow.job.loading import load_job


def pk(text: str, found: list[int], true: list[int]) -> float:
    """How often two lines, half a mean segment apart, are wrongly put together or apart. `found` is in characters."""
    starts = np.cumsum([0, *(len(line) + 1 for line in text.split("\n"))])
    lines, step = np.arange(len(starts) - 1), round((len(starts) - 1) / (len(true) + 1) / 2)
    nearest = np.abs(starts[:, None] - np.array(found, np.int64)).argmin(axis=0)
    ours, theirs = (np.searchsorted(cuts, lines, "right") for cuts in (nearest, true))
    return float(np.mean((ours[step:] == ours[:-step]) != (theirs[step:] == theirs[:-step])))


def score(rows: list[dict], **settings: dict) -> float:
    job = load_job("choi.parquet", settings)
    found = segmentation.segment_all([row["text"] for row in rows], job.segments.segmenter(job.tokens))
    pairs = zip(rows, found, strict=True)
    return 100 * float(
        np.mean([pk(row["text"], [x.start for x in some[1:]], row["boundaries"]) for row, some in pairs])
    )


def main() -> None:
    rows = pq.read_table(corpora.FOLDER / "choi.parquet").to_pylist()
    others, held_out = ([row for row in rows if (row["subset"] == "3-11") == test] for test in (False, True))
    fits = {}
    for power, prior, penalty in product((0.5, 1, 1.5, 2), (0.1, 0.2, 0.4, 0.8, 1.6), (0.25, 0.5, 0.75, 1.0, 1.5)):
        with patch.multiple(segmentation, PRIOR=prior, PRIOR_POWER=power):
            fits[power, prior, penalty] = score(others, segments={"penalty": penalty})
    speeds = {x: score(others, segments={"method": "speed", "sigma": x}) for x in (0.02, 0.03, 0.04, 0.06)}
    for name, tried in ("fit (power, prior, penalty)", fits), ("speed (sigma)", speeds):
        print(f"The best for {name}:", ", ".join(f"{x} {tried[x]:.1f}%" for x in sorted(tried, key=tried.get)[:3]))
    for method, tokens in product(("fit", "speed"), ({}, {"stop_words": "english", "stem": "english"})):
        error = score(held_out, segments={"method": method}, tokens=tokens)
        print(f"3-11, {method}, {tokens or 'plain words'}: {error:.1f}%")
    print(f"3-11, no boundary at all: {100 * np.mean([pk(x['text'], [], x['boundaries']) for x in held_out]):.1f}%")


if __name__ == "__main__":
    main()
