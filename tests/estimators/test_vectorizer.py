import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import lowbow
from corpus import texts
from lowbow import InputError, LowbowVectorizer
from lowbow.text.hashing import WordIndex

TEXTS = ["a b c", None, "c b a a"]


def test_it_clones_pickles_and_sits_in_a_pipeline():
    vectorizer = clone(LowbowVectorizer(ngram=[1, 2])).set_params(sigma=np.float64(0.1), samples=np.int64(3), min_df=1)
    curves = make_pipeline(vectorizer).fit_transform(TEXTS)
    assert curves.shape == (3, 3, 8)
    assert_array_equal(pickle.loads(pickle.dumps(vectorizer)).transform(TEXTS).toarray(), curves.toarray())
    assert [len(side) for side in train_test_split(curves, test_size=1)] == [2, 1]


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        pd.Series,
        pa.array,
        lambda x: np.array(x, object),
        lambda x: pa.chunked_array([x[:1], x[1:]]),
    ],
)
def test_any_column_of_texts_will_do(wrap):
    expected = LowbowVectorizer().fit_transform(TEXTS).toarray()
    assert_array_equal(LowbowVectorizer().fit_transform(wrap(TEXTS)).toarray(), expected)


def test_unknown_words_take_no_room_in_a_document():
    vectorizer = LowbowVectorizer(min_df=1).fit(TEXTS)
    plain, noisy, unknown = vectorizer.transform(["a b", "x x x a y b", "x"]).toarray()
    assert_array_equal(plain, noisy)
    assert not unknown.any()
    assert vectorizer.transform([]).shape == (0, 5, 3)


def test_the_pipeline_and_the_estimator_give_the_same_distances():
    documents = texts(60)
    matrix = lowbow.run({"text": documents}).distances().compute()
    assert_array_equal(matrix, lowbow.pairwise_distances(LowbowVectorizer().fit_transform(documents)))


@pytest.mark.parametrize(
    ("settings", "documents", "message"),
    [
        ({"sigma": 0}, TEXTS, "sigma cannot be 0. It must be a number of at least"),
        ({}, "one text", "not one str"),
        ({}, pd.DataFrame({"text": TEXTS}), "not one DataFrame"),
        ({}, ["a", 3], "valid string"),
        ({}, [], "vocabulary is empty"),
        ({"min_df": 9}, TEXTS, "Lower min_df"),
    ],
)
def test_bad_arguments_are_named(settings, documents, message):
    with pytest.raises(InputError, match=message):
        LowbowVectorizer(**settings).fit(documents)


def test_transform_needs_fit():
    with pytest.raises(NotFittedError):
        LowbowVectorizer().transform(TEXTS)


def test_a_text_alone_has_the_curve_that_it_has_among_many(monkeypatch):
    """Alone, its few words are looked up in an index."""
    documents = [*texts(200), "é 猫 unheard w1", "unheard", ""]
    vectorizer = LowbowVectorizer(min_df=1).fit([*documents[:200], "猫 é"])
    asked, find = [], WordIndex.find
    monkeypatch.setattr(WordIndex, "find", lambda index, words: asked.append(words) or find(index, words))
    alone = [vectorizer.transform([text]).toarray()[0] for text in documents[190:]]
    assert_array_equal(alone, vectorizer.transform(documents)[190:].toarray())
    assert len(asked) == len(alone)
