"""Where a text's sentences and lines start."""

import re

# A full stop of the Latin, Devanagari, Arabic or Ethiopic kind with space after it, a CJK one, or the end of a line.
_SPACED, _UNSPACED, _LINE_ENDS = ".!?\u0964\u061f\u06d4\u1362", "\u3002\uff01\uff1f", "\n\r\u2029"
_CLOSERS = "[\"')\\]\u2019\u201d\u00bb\u300d\u300f]*"
_END = re.compile(  # a pattern that starts with one set is looked for far sooner
    f"[{_SPACED}{_UNSPACED}{_LINE_ENDS}]"
    f"(?:(?<=[{_SPACED}]){_CLOSERS}\\s+|(?<=[{_UNSPACED}]){_CLOSERS}\\s*|(?<=[{_LINE_ENDS}])\\s*)"
)

LONGEST = 600
"""Characters. Text with no stop for longer, such as a transcript, is cut at spaces."""

_STRETCH = re.compile(f"(?s).{{{LONGEST // 4}}}\\S{{0,{LONGEST // 4}}}\\s*")


def sentence_starts(text: str) -> list[int]:
    """Offsets in code points, from 0. A line goes on if the next starts in lower case, as it was wrapped."""
    starts = [0]
    for end in [*(x.end() for x in _END.finditer(text) if not _is_wrap(text, x)), len(text)]:
        if end - starts[-1] > LONGEST:
            starts += [x.end() for x in _STRETCH.finditer(text, starts[-1], end) if end - x.end() > LONGEST // 8]
        if starts[-1] < end < len(text):
            starts.append(end)
    return starts


def _is_wrap(text: str, end: re.Match[str]) -> bool:
    return end.group().strip(" \t") in ("\n", "\r\n") and text[end.end() : end.end() + 1].islower()
