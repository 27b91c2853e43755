"""Segment one text."""

from typing import Any

from lowbow.analysis.segmentation import Segment, segment_all
from lowbow.errors import InputError
from lowbow.job.schema import Job, TokenSettings
from lowbow.job.validation import validate
from lowbow.storage.rows import LARGEST_TEXT


def segment(text: str, **settings: Any) -> list[Segment]:
    """Cut a text where its topic changes, as `export segments` would, given keys of [segments] and [tokens]."""
    if not isinstance(text, str):
        raise InputError(f"Expected one text, not {type(text).__name__}. For a corpus, export its segments.")
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise InputError(f"The text is not valid Unicode at character {error.start}. Decode it again.") from None
    if size > LARGEST_TEXT:
        raise InputError(f"The text has more than {LARGEST_TEXT:,} bytes, the limit. Split it.")
    tokens = {name: settings.pop(name) for name in TokenSettings.model_fields if name in settings}
    job = validate(Job, {"tokens": tokens, "segments": settings})
    return next(segment_all([text], job.segments.segmenter(job.tokens)))
