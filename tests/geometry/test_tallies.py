from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lowbow.geometry.tallies import most_typical, tally
from lowbow.ragged import offsets_of

texts = st.lists(st.lists(st.integers(0, 7), max_size=6), min_size=1, max_size=8).filter(lambda x: x[0] and x[-1])


@given(texts)
def test_a_tally_is_of_its_own_sentences_alone(sentences):
    flat = [word for sentence in sentences for word in sentence]
    offsets, lasts = 2 + offsets_of(np.array([len(x) for x in sentences])), np.full(8, -1)
    found = tally(offsets, np.array([3, 0, *flat, 5], np.int32), 3, lasts)
    words = list(dict.fromkeys(flat))
    assert found.tokens.tolist() == [words.index(word) for word in flat]
    assert found.sentences.tolist() == [sum(word in x for x in sentences) for word in words]
    gaps = [np.diff(np.flatnonzero(np.array(flat) == word)) for word in words]
    assert_allclose(found.spreads, [1 + np.minimum(1, x * 3 / len(flat)).sum() for x in gaps])
    assert (lasts == -1).all()


@given(st.lists(texts, min_size=1, max_size=3))
def test_the_most_typical_sentence_is_the_first_at_the_least_distance(segments):
    sentences, weights = [x for segment in segments for x in segment], 1 + np.arange(8) % 3 / 2
    masses = np.array([np.bincount(x, minlength=8) * weights if x else np.zeros(8) for x in sentences])
    bounds, expected = offsets_of(np.array([len(x) for x in segments])).tolist(), []
    for first, last in pairwise(bounds):
        some = masses[first:last]
        cosines = np.sqrt(some / np.maximum(some.sum(1, keepdims=True), 1)) @ np.sqrt(some.sum(0) / some.sum())
        expected.append(first + int(np.argmax(cosines > cosines.max() - 1e-12)))
    offsets, tokens = offsets_of(np.array([len(x) for x in sentences])), np.array([y for x in sentences for y in x])
    assert most_typical(offsets, tokens, weights, bounds) == expected
