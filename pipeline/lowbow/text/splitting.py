"""Cut texts into words, into pieces between white space, or into characters.

Each way first splits on white space and numbers the pieces. The costly Unicode work is then done once for
each distinct piece.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lowbow.ragged import offsets_of, spans
from lowbow.text.tokens import Tokens, encode, rename, substitute

# A character, with its marks, of a script that is written without spaces. U+30FC and U+FF70 lengthen kana.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\x{30FC}\x{FF70}]\pM*"

# ASCII that cannot be part of a word becomes a space. But where there is a stroke, NFC may join it with <, = or >.
_STROKE = "\u0338".encode()
_SEPARATE, _SEPARATE_MOST = (
    bytes(code if code > 127 or chr(code).isalnum() or chr(code) in kept else 32 for code in range(256))
    for kept in ("", "<=>")
)


def words(texts: pa.LargeStringArray, lowercase: bool) -> Tokens:
    """Runs of letters, marks and digits. In a script without spaces, each pair of adjacent characters."""
    offsets, data = _buffers(texts)
    spaced = data.tobytes()
    separate = _SEPARATE_MOST if _STROKE in spaced else _SEPARATE
    spaced = spaced.translate(separate.lower() if lowercase else separate)
    pieces = encode(pc.ascii_split_whitespace(_strings(offsets, spaced)))
    if spaced.isascii():  # compiling the patterns below would be most of a query's time
        return _without_empty(pieces)

    plain = pc.ascii_is_alnum(pieces.words)
    finished, unfinished = pieces.words.filter(plain), pieces.words.filter(pc.invert(plain))
    rest = _unicode_words(unfinished, lowercase)
    is_plain = plain.to_numpy(zero_copy_only=False)
    lengths = np.ones(len(is_plain), np.int64)
    lengths[~is_plain] = np.diff(rest.offsets)
    from_plain = np.repeat(is_plain, lengths)
    ids = np.empty(len(from_plain), np.int32)
    ids[from_plain], ids[~from_plain] = np.arange(len(finished)), len(finished) + rest.ids
    replacements = Tokens(offsets_of(lengths), ids, pa.concat_arrays([finished, rest.words]))
    return substitute(pieces, rename(replacements, replacements.words))


def pieces(texts: pa.LargeStringArray, lowercase: bool) -> Tokens:
    """Whatever stands between white space, punctuation included."""
    tokens = _between_spaces(texts)
    return rename(tokens, _normalise(tokens.words, lowercase))


def characters(texts: pa.LargeStringArray, lowercase: bool) -> Tokens:
    """Code points. Each run of white space inside a text is one space."""
    tokens = pieces(texts, lowercase)
    nothing, space = pa.scalar("", pa.large_string()), pa.scalar(" ", pa.large_string())
    offsets, data = _buffers(pc.binary_join_element_wise(tokens.words, nothing, space))
    starts = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))  # all but UTF-8's continuation bytes
    spelled = pa.LargeListArray.from_arrays(np.searchsorted(starts, offsets), _strings(starts, data.tobytes()))
    tokens = substitute(tokens, encode(spelled))
    lengths = np.diff(tokens.offsets)
    last_spaces = tokens.offsets[1:][lengths > 0] - 1
    return Tokens(offsets_of(np.maximum(lengths - 1, 0)), np.delete(tokens.ids, last_spaces), tokens.words)


def _unicode_words(texts: pa.LargeStringArray, lowercase: bool) -> Tokens:
    texts = pc.replace_substring_regex(_normalise(texts, lowercase), r"[^\pL\pM\pN]+", " ")
    if _buffers(texts)[1].max(initial=0) < 0xE0:  # every script without spaces takes three bytes or more
        return _between_spaces(texts)
    runs = _between_spaces(pc.replace_substring_regex(texts, f"(?:{_UNSPACED})+", r" \0 "))
    # Doubling each character turns ABC into "A AB BC C". The pairs are the inner pieces, if there are any.
    doubled = encode(pc.ascii_split_whitespace(pc.replace_substring_regex(runs.words, _UNSPACED, r"\0 \0")))
    lengths = np.diff(doubled.offsets)
    kept = np.maximum(lengths - 2, 1)
    pairs = doubled.ids[spans(doubled.offsets[:-1] + (lengths > 2), kept)]
    return substitute(runs, Tokens(offsets_of(kept), pairs, doubled.words))


def _between_spaces(texts: pa.LargeStringArray) -> Tokens:
    return _without_empty(encode(pc.utf8_split_whitespace(texts)))


def _without_empty(tokens: Tokens) -> Tokens:
    """Arrow gives an empty piece for the space at either end of a text."""
    return tokens.without(pc.binary_length(tokens.words).to_numpy() == 0)


def _normalise(texts: pa.LargeStringArray, lowercase: bool) -> pa.LargeStringArray:
    """NFC, with case folded on request. Arrow's `utf8_lower` would keep "Straße" and "STRASSE" apart."""
    foreign = pc.invert(pc.string_is_ascii(texts))
    changed = pc.utf8_normalize(texts.filter(foreign), "NFC")
    if lowercase:
        folded = pa.array([text.casefold() for text in changed.to_pylist()], pa.large_string())
        texts, changed = pc.ascii_lower(texts), pc.utf8_normalize(folded, "NFC")
    return pc.replace_with_mask(texts, foreign, changed)


def _buffers(texts: pa.LargeStringArray) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """The offsets and the bytes of strings without nulls."""
    _, offsets, data = texts.buffers()
    if not len(texts):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    places = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return places - places[0], np.frombuffer(data or b"", np.uint8)[places[0] : places[-1]]


def _strings(offsets: NDArray[np.int64], data: bytes) -> pa.LargeStringArray:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
