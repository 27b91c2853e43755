"""Tokenize each part. Word numbers are local to a part, so tokens outlive any vocabulary."""

import numpy as np
import pyarrow as pa

from lowbow.engine.task import Stage, Task
from lowbow.ragged import offsets_of
from lowbow.stages.corpus import Texts
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record
from lowbow.text.tokenizer import Tokenizer, tokenize
from lowbow.text.tokens import Tokens

STAGE = Stage("tokens", 2)

CONTENTS = "ids", "words", "lengths"


def plan(root: Location, texts: list[Texts], tokenizer: Tokenizer) -> list[Task]:
    return [STAGE.task(root, tokenize_part, part, tokenizer) for part in texts]


def tokenize_part(draft: Draft, source: Texts, tokenizer: Tokenizer) -> Record:
    texts = source.read()
    tokens = tokenize(texts, tokenizer)
    draft.array("ids", tokens.ids)
    draft.table("words", pa.table({"word": tokens.words}))
    null = texts.is_null().to_numpy(zero_copy_only=False)
    draft.table("lengths", pa.table({"tokens": pa.array(np.diff(tokens.offsets), mask=null)}))
    return {"rows": len(tokens), "tokens": len(tokens.ids), "words": len(tokens.words)}


def read_lengths(part: Part) -> pa.Array:
    """Tokens in each document; null where the text is."""
    return part.table("lengths")["tokens"].combine_chunks()


def read_tokens(part: Part) -> Tokens:
    part = part.fetched(*CONTENTS)
    offsets = offsets_of(read_lengths(part).fill_null(0).to_numpy())
    return Tokens(offsets, part.array("ids"), part.table("words")["word"].combine_chunks())
