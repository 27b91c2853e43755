"""The tokenizer: split, drop stop words, stem, form n-grams, cut short."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from lowbow.text import splitting
from lowbow.text.languages import stems
from lowbow.text.tokens import Tokens, ngrams, rename

Kind = Literal["word", "char", "whitespace"]

_SPLITTERS = {"word": splitting.words, "char": splitting.characters, "whitespace": splitting.pieces}


@dataclass(frozen=True)
class Tokenizer:
    """All that decides a text's tokens. It is kept with the vocabulary, so that later texts are cut alike."""

    kind: Kind = "word"
    ngram: tuple[int, int] = (1, 1)
    lowercase: bool = True
    stop_words: tuple[str, ...] = ()
    stem: str | None = None
    max_tokens: int | None = None
    version: int = 1
    """Rises whenever the same settings would give other tokens."""


def tokenize(texts: pa.LargeStringArray, tokenizer: Tokenizer) -> Tokens:
    """The tokens of each text. A null text has none."""
    split = _SPLITTERS[tokenizer.kind]
    tokens = split(texts.fill_null(""), tokenizer.lowercase)
    if tokenizer.stop_words:
        # Stop words are cut as the texts are, so that "don't" stops "don" and "t".
        stops = split(pa.array(tokenizer.stop_words, pa.large_string()), tokenizer.lowercase)
        stopped = pc.is_in(tokens.words, stops.words.take(stops.ids)).to_numpy(zero_copy_only=False)
        tokens = tokens.keep(~stopped[tokens.ids])
    if tokenizer.stem:
        tokens = rename(tokens, pa.array(stems(tokens.words.to_pylist(), tokenizer.stem), pa.large_string()))
    tokens = ngrams(tokens, *tokenizer.ngram, separator="" if tokenizer.kind == "char" else " ")
    if tokenizer.max_tokens is not None:
        tokens = tokens.keep(tokens.places() < tokenizer.max_tokens)
    return tokens
