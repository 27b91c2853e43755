import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import lowbow
from corpus import texts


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
