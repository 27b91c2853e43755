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

    def text_bytes(self, tokens: int) -> int:
        """About how much English makes so many."""
        return tokens * (1 if self.kind == "char" else 6) // (self.ngram[1] - self.ngram[0] + 1)


def tokenize(texts: pa.LargeStringArray, tokenizer: Tokenizer) -> Tokens:
    """The tokens of each text. A null text has none."""
    split = _SPLITTERS[tokenizer.kind]
    tokens = split(texts.fill_null(""), tokenizer.lowercase)
    if tokenizer.stop_words:
        # Stop words are cut as the texts are, so that "don't" stops "don" and "t".
        stops = split(pa.array(tokenizer.stop_words, pa.large_string()), tokenizer.lowercase)
        tokens = tokens.without(pc.is_in(tokens.words, stops.words.take(stops.ids)).to_numpy(zero_copy_only=False))
    if tokenizer.stem:
        tokens = rename(tokens, pa.array(stems(tokens.words.to_pylist(), tokenizer.stem), pa.large_string()))
    if tokenizer.max_tokens is not None and tokenizer.ngram[1] > 1:  # the others are in no n-gram that stays
        tokens = tokens.first(tokenizer.max_tokens + tokenizer.ngram[1] - 1)
    tokens = ngrams(tokens, *tokenizer.ngram, separator="" if tokenizer.kind == "char" else " ")
    return tokens if tokenizer.max_tokens is None else tokens.first(tokenizer.max_tokens)
