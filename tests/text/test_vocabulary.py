import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import lowbow
from corpus import texts
from lowbow.ragged import offsets_of
from lowbow.text.tokens import SORTED_TOKENS, Tokens


@pytest.mark.parametrize("limits", [{"min_df": 1}, {"min_df": 3, "max_df": 20}, {"min_df": 0.05, "max_df": 0.3}])
def test_words_and_weights_are_those_of_scikit_learn(limits):
    documents = texts(100)
    peer = TfidfVectorizer(**limits).fit(documents)
    settings = {"vocabulary": limits, "curves.idf_power": 1.5}
    table = lowbow.run({"text": documents}, settings=settings, until="vocabulary").vocabulary().sort_by("word")
    assert table["word"].to_pylist() == list(peer.get_feature_names_out())
    assert_allclose(table["weight"], peer.idf_**1.5)


def test_words_fall_in_frequency_and_max_size_keeps_the_first():
    vectorizer = lowbow.LowbowVectorizer(min_df=1, max_size=3).fit(["z z z b", "c b a", "c b"])
    assert list(vectorizer.get_feature_names_out()) == ["b", "c", "a"]


@pytest.mark.parametrize("words", [1, 255, 256, 2**20 - 1, 2**20, 2**31 - 1])
@pytest.mark.parametrize("lengths", [[], [0, 0], [1] * 9000, [3, 0, 3 * SORTED_TOKENS, 0, 5] + [40] * 300])
def test_a_word_counts_once_in_a_document_whatever_their_numbers(words, lengths):
    offsets = offsets_of(np.array(lengths, np.int64))
    ids = np.random.default_rng(0).choice(np.linspace(0, words - 1, 30).astype(np.int32), offsets[-1])
    expected = [word for document in np.split(ids, offsets[1:-1]) for word in sorted(set(document))]
    assert Tokens(offsets, ids, pa.nulls(words)).without_repeats().tolist() == expected
