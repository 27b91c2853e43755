"""Word weights other than idf, as the pipeline and the vectorizer both make them."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from lowbow.analysis.labels import LabelSets
from lowbow.analysis.relevance import relevance
from lowbow.errors import InputError, listing
from lowbow.geometry.curves import Curves, build_curves
from lowbow.geometry.kernels import BAG
from lowbow.text.tokenizer import Tokenizer
from lowbow.text.tokens import Tokens
from lowbow.text.vocabulary import Vocabulary

Floats = NDArray[np.float64]


def bags_of(tokens: Tokens) -> Curves:
    return build_curves(tokens.offsets, tokens.ids, np.ones(len(tokens.words)), BAG, 0.0)


def by_list(words: Vocabulary, listed: Mapping[str, float], tokenizer: Tokenizer, file: str) -> tuple[Floats, int]:
    """And how many of the listed words are in the vocabulary."""
    weights, known = words.listed(listed, tokenizer)
    if not known:
        raise InputError(f"No word of {file} ({listing(listed, 3)}) is in the vocabulary. Check the file and min_df.")
    if not weights.any():
        raise InputError(f"{file} gives every word of the vocabulary the weight 0. Raise some.")
    return weights, known


def by_labels(tokens: Tokens, start: Floats, labels: LabelSets, rows: NDArray[np.int64], power: float) -> Floats:
    """The labels of some rows raise the words that tell classes apart."""
    return start * relevance(build_curves(tokens.offsets, tokens.ids, start, BAG, 0.0), labels, rows) ** power


def by_volume(tokens: Tokens, start: Floats) -> Floats:
    from lowbow.geometry.features import histograms_at
    from lowbow.geometry.volume import volume_weights

    return volume_weights(histograms_at(bags_of(tokens), 0), start)
