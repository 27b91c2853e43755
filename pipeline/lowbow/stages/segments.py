"""Segment each part of text. It needs no vocabulary, so an append segments only its own rows."""

import pyarrow as pa

from lowbow.analysis.segmentation import Segment, Segmenter, segment_all
from lowbow.engine.task import Stage, Task
from lowbow.stages.corpus import Texts
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft
from lowbow.storage.records import Record

STAGE = Stage("segments", 1)

_SEGMENT = pa.struct([*((name, pa.int64()) for name in Segment._fields), ("summary", pa.large_string())])


def plan(root: Location, texts: list[Texts], how: Segmenter) -> list[Task]:
    return [STAGE.task(root, segment_part, part, how) for part in texts]


def segment_part(draft: Draft, source: Texts, how: Segmenter) -> Record:
    draft.table("segments", table := compute(source.read(), how))
    return {"rows": len(table)}


def compute(source: pa.Array, how: Segmenter) -> pa.Table:
    """A list of `segments` for each text."""
    texts = source.fill_null("").to_pylist()
    rows = [
        [(*x, text[x.summary_start : x.summary_stop]) for x in segments]
        for text, segments in zip(texts, segment_all(texts, how), strict=True)
    ]
    return pa.table({"segments": pa.array(rows, pa.large_list(_SEGMENT))})
