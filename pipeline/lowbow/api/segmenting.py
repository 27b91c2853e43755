"""Segment one text."""

from typing import Any

from lowbow.analysis.segmentation import Segment, segment_all
from lowbow.errors import InputError
from lowbow.job.schema import Job, TokenSettings
from lowbow.job.validation import validate
from lowbow.storage.decoding import checked_text


def segment(text: str, **settings: Any) -> list[Segment]:
    """Cut a text where its topic changes, as `export segments` would, given keys of [segments] and [tokens]."""
    if "stored" in settings:
        raise InputError("segments.stored is for a run, and segment() stores nothing. Leave it out.")
    tokens = {name: settings.pop(name) for name in TokenSettings.model_fields if name in settings}
    job = validate(Job, {"tokens": tokens, "segments": settings})
    return next(segment_all([checked_text(text)], job.segments.segmenter(job.tokens)))
