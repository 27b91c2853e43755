"""A few documents with all that the report's explorer shows of them: texts, segments, curves and neighbours."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis.segmentation import segment_all
from lowbow.api.explaining import explanation
from lowbow.api.searching import Finder
from lowbow.geometry.kernels import even_samples
from lowbow.geometry.ranking import distances_of, places_of
from lowbow.report.charts import local_words
from lowbow.stages.lists import read_rows
from lowbow.stages.vocabulary import read_vocabulary

NEIGHBORS, POSITIONS = 3, 20

CHARACTERS = 4000
"""Of a text. The words and segments that are drawn along it are those of this much."""

SAMPLES = even_samples("gaussian", 0.08, 41, "endpoints")


def brief(value: object, most: int = 80) -> str:
    text = "" if value is None else ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def explore(finder: Finder, places: NDArray[np.int64], labels: pa.Array) -> list[dict[str, Any]]:
    """Those at `places`, then their neighbours."""
    result, width = finder.result, finder.result.parts("neighbors")[0].array("neighbor").shape[1]
    keys = read_rows(result.parts("neighbors"), places, width)[:, :NEIGHBORS]
    near = places_of(keys)
    everyone = np.append(places, np.setdiff1d(near[near >= 0], places))
    numbers = {place: number for number, place in enumerate(everyone.tolist())}

    job, starts = result.job("tokens", "segments"), finder.starts(everyone, CHARACTERS + 1).to_pylist()
    texts, documents = [text[:CHARACTERS] for text in starts], []
    cuts = [[x.start for x in some[1:]] for some in segment_all(texts, job.segments.segmenter(job.tokens))]
    names = zip(result.ids.take(everyone).to_pylist(), labels.take(everyone).to_pylist(), strict=True)
    for (name, label), text, start, own in zip(names, texts, starts, cuts, strict=True):
        segments = [text[a:b].strip() for a, b in pairwise([0, *own, len(text)])]
        documents.append({"id": brief(name), "label": brief(label), "segments": segments, "cut": start != text})

    stored, metric = result.curves(everyone), result.metric
    fine = finder.curves(pa.array(texts[: len(places)], pa.large_string()), SAMPLES)
    words = read_vocabulary(result.part("vocabulary")).words
    for number, document in enumerate(documents[: len(places)]):
        pieces = finder.known(pa.array(document["segments"], pa.large_string())).offsets  # a position counts tokens
        document["starts"] = (pieces[1:-1] / max(1, pieces[-1])).round(3).tolist()
        document["curve"] = local_words(fine[number], words.take(fine[number].indices).to_pylist())["data"]
        document["neighbors"] = []
        for place, distance in zip(near[number].tolist(), distances_of(keys[number]).tolist(), strict=True):
            if place >= 0:
                rows = explanation(stored[[number, numbers[place]]], words, metric, POSITIONS).to_pylist()
                positions = [_slim(row) for row in rows]
                document["neighbors"].append({"number": numbers[place], "distance": distance, "positions": positions})
    return documents


def _slim(row: dict[str, Any]) -> dict[str, Any]:
    words = {kind: [brief(x["word"], 40) for x in row[kind][:6]] for kind in ("shared", "first", "second")}
    return {"position": row["position"], "sigma": row["sigma"], "distance": round(row["distance"], 4), **words}
