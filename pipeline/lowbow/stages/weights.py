"""Word weights. A power of idf follows from the vocabulary, so it is just a number. Any others are a part."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis import weighing
from lowbow.engine.task import Stage
from lowbow.stages.examples import read_examples, read_known
from lowbow.stages.vocabulary import read_vocabulary
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record
from lowbow.text.tokenizer import Tokenizer
from lowbow.text.vocabulary import Vocabulary

STAGE = Stage("weights", 2)

Weights = float | Part


@dataclass(frozen=True)
class Listed:
    """A file's weights. The driver reads it, as the workers may not see it."""

    file: str = field(compare=False)
    weights: Mapping[str, float] = field(compare=False)
    digest: str


def values_of(
    weights: Weights, words: Vocabulary, numbers: NDArray[np.int64] | slice = slice(None)
) -> NDArray[np.float64]:
    return weights.array("weights")[numbers] if isinstance(weights, Part) else words.weights(weights, numbers)


def weigh_by_list(draft: Draft, words: Part, listed: Listed, tokenizer: Tokenizer) -> Record:
    weights, known = weighing.by_list(read_vocabulary(words), listed.weights, tokenizer, listed.file)
    draft.array("weights", weights)
    return {"unknown": len(listed.weights) - known}


def weigh_by_volume(draft: Draft, words: Part, examples: Part, idf_power: float) -> Record:
    draft.array("weights", weighing.by_volume(read_known(examples, words), read_vocabulary(words).weights(idf_power)))
    return {}


def weigh_by_labels(draft: Draft, words: Part, examples: Part, base: Weights, power: float) -> Record:
    known, _ = read_examples(examples, words)
    start, rows = values_of(base, read_vocabulary(words)), np.flatnonzero(known.trains & known.seen)
    draft.array("weights", weighing.by_labels(known.tokens, start, known.labels, rows, power))
    return {}
