import unicodedata
from itertools import groupby, pairwise
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowbow.job.schema import TokenSettings
from lowbow.text.tokenizer import tokenize


def cut_all(texts, **settings):
    array = pa.array(["padding", *texts], pa.large_string())[1:]  # a slice, as batches are
    tokens = tokenize(array, TokenSettings(**settings).tokenizer())
    words = tokens.words.to_pylist()
    assert len(set(words)) == len(words)
    return [[words[word] for word in tokens.ids[start:stop]] for start, stop in pairwise(tokens.offsets)]


def cut(text, **settings):
    return cut_all([text], **settings)[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's 3.5 x_y, <b>OK</b>!", ["it", "s", "3", "5", "x", "y", "b", "ok", "b"]),
        ("Café cafe\u0301 CAFÉ", ["café"] * 3),
        ("Straße STRASSE", ["strasse"] * 2),
        ("ΟΔΟΣ οδος", ["οδοσ"] * 2),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("مرحبا، بالعالم", ["مرحبا", "بالعالم"]),
        ("한국어 문장", ["한국어", "문장"]),
        ("a\u00a0b—c\u3000d\x00e", ["a", "b", "c", "d", "e"]),
        ("a=\u0338b", ["a", "b"]),
        ("a<\u0301\u0338b", ["a", "\u0301b"]),
        ("éกขค", ["é", "กข", "ขค"]),
        ("我爱北京。猫", ["我爱", "爱北", "北京", "猫"]),
        ("iPhone手机2台", ["iphone", "手机", "2", "台"]),
        ("コーヒー", ["コー", "ーヒ", "ヒー"]),
        ("น้ำดี", ["น้ำ", "ำดี"]),
        (" \n...", []),
        (None, []),
    ],
)
def test_words_in_any_script(text, words):
    assert cut(text) == words


def fold(text, lowercase):
    text = unicodedata.normalize("NFC", text)
    return unicodedata.normalize("NFC", text.casefold()) if lowercase else text


corpora = st.lists(st.text("abAB19 \n\t.'<=_éÉßΣςİ\u0301\u0338\u00a0\u093fह—😀", max_size=25), max_size=6)
limits = st.sampled_from([None, None, 1, 2, 5, 2**63 - 1])


@given(corpora | st.lists(st.text("aB1 \n.<=_\0", max_size=9), max_size=4), st.booleans())
def test_words_are_runs_of_letters_marks_and_digits(texts, lowercase):
    def words(text):
        runs = groupby(fold(text, lowercase), lambda character: unicodedata.category(character)[0] in "LMN")
        return ["".join(run) for inside, run in runs if inside]

    assert cut_all(texts, lowercase=lowercase) == list(map(words, texts))


@given(corpora, st.integers(1, 3), st.integers(0, 2), st.sampled_from(["char", "whitespace"]), limits)
def test_ngrams_keep_their_order_and_stay_inside_a_document(texts, shortest, more, kind, most):
    def grams(text):
        units, glue = fold(text, True).split(), " "
        if kind == "char":
            units, glue = " ".join(units), ""
        lengths = range(shortest, shortest + more + 1)
        return [glue.join(units[i : i + n]) for i in range(len(units)) for n in lengths if i + n <= len(units)]

    found = cut_all(texts, kind=kind, ngram=[shortest, shortest + more], max_tokens=most)
    assert found == [grams(text)[:most] for text in texts]


@given(corpora, st.integers(1, 9), st.sampled_from(["word", "char", "whitespace"]))
def test_tokens_do_not_depend_on_where_stretches_end(texts, stretch, kind):
    settings = {"kind": kind, "ngram": [1, 3], **({} if kind == "char" else {"stop_words": ["a", "1"]})}
    whole = cut_all(texts, **settings)
    with patch("lowbow.ragged.STRETCH", stretch), patch("lowbow.text.tokens.STRETCH", stretch):
        assert cut_all(texts, **settings) == whole


@pytest.mark.parametrize("words", [2, 46_340, 46_341, 70_000])
def test_bigrams_stay_apart_on_either_side_of_32_bits(words):
    units = [f"w{x % words}" for x in [*range(70_000), words - 1, words - 1]]
    assert cut(" ".join(units), ngram=2) == list(map(" ".join, pairwise(units)))


def test_stop_words_go_before_stemming_and_ngrams():
    assert cut("The cats were running", stop_words="english", stem="english", ngram=[1, 2]) == [
        "cat",
        "cat run",
        "run",
    ]
    assert cut("Die Katzen und der Hund", stop_words="german", stem="german") == ["katz", "hund"]
    assert cut("Don't STOP me", stop_words=["don't", "Stop"]) == ["me"]


def test_one_length_of_ngram():
    assert cut("a b c", ngram=2) == ["a b", "b c"]


def test_max_tokens_cuts_each_document():
    assert cut_all(["a b c", "", "d"], max_tokens=2) == [["a", "b"], [], ["d"]]
