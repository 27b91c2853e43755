"""Segmentation on Choi's documents, with the number of segments unknown.

python benchmarks/segments.py [--choose]

Settings are tried on the subsets 3-5, 6-8 and 9-11, and on documents of other lengths that are made of their excerpts.
Only the defaults are then scored on 3-11, unless --choose is given.
"""

import sys
from collections import defaultdict
from itertools import chain, pairwise, product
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


def mixed(rows: list[dict], segments: int, count: int) -> list[dict]:
    """New documents of so many of these rows' excerpts, none twice."""
    rng, excerpts = np.random.default_rng(segments), defaultdict(list)
    for row in rows:
        lines = row["text"].split("\n")
        for start, stop in pairwise([0, *row["boundaries"], len(lines)]):
            excerpts[lines[start]].append(lines[start:stop])
    sources = list(excerpts.values())
    drawn = [
        [sources[x][rng.integers(len(sources[x]))] for x in rng.permutation(len(sources))[:segments]]
        for _ in range(count)
    ]
    return [{"text": "\n".join(chain(*x)), "boundaries": np.cumsum([*map(len, x)])[:-1].tolist()} for x in drawn]


def main() -> None:
    rows = pq.read_table(corpora.FOLDER / "choi.parquet").to_pylist()
    others, held_out = ([row for row in rows if (row["subset"] == "3-11") == test] for test in (False, True))
    sets = [others[::3], mixed(others, 10, 200), mixed(others, 3, 100), mixed(others, 40, 15)]
    fits = {}
    ratios = {2: 2500, 2.5: 3500, 3: 5000}  # the best mass is close to these times the prior
    for power, prior, factor, penalty in product(ratios, (0.15, 0.25), (0.85, 1, 1.2, 1.4), (2.5, 4)):
        mass = round(prior * ratios[power] * factor)
        with patch.multiple(segmentation, PRIOR=prior, PRIOR_POWER=power, MASS=mass):
            fits[power, prior, mass, penalty] = [round(score(x, segments={"penalty": penalty}), 1) for x in sets]
    speeds = {
        sigma: [round(score(x, segments={"method": "speed", "sigma": sigma}), 1) for x in sets]
        for sigma in (0.02, 0.03, 0.04, 0.06)
    }
    print("Pk on the other subsets, and on 10, 3 and 40 of their excerpts")
    for name, tried in ("fit (power, prior, mass, penalty)", fits), ("speed (sigma)", speeds):
        for setting in sorted(tried, key=lambda x: np.average(tried[x], weights=[len(x) for x in sets]))[:5]:
            print(name, setting, tried[setting])
    if "--choose" in sys.argv:
        return
    for method, tokens in product(("fit", "speed"), ({}, {"stop_words": "english", "stem": "english"})):
        error = score(held_out, segments={"method": method}, tokens=tokens)
        print(f"3-11, {method}, {tokens or 'plain words'}: {error:.1f}%")
    print(f"3-11, no boundary at all: {100 * np.mean([pk(x['text'], [], x['boundaries']) for x in held_out]):.1f}%")


if __name__ == "__main__":
    main()
