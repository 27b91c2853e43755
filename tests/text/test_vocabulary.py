from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import lowbow
from corpus import run, texts, write
from lowbow.ragged import offsets_of
from lowbow.storage.parts import all_parts
from lowbow.text import vocabulary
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


@pytest.mark.parametrize("limits", [{"min_df": 1}, {"max_df": 20}, {"max_size": 40}, {"min_df": 1, "max_size": 3000}])
@pytest.mark.parametrize("fan_in", [2, 3, 8, 100])
def test_counts_that_are_added_in_shares_give_the_same_words(limits, fan_in, cut_small, monkeypatch):
    documents, sizes, add = [*texts(150), "", "é 猫"], [], vocabulary.add_counts
    settings = {"vocabulary": limits, "tokens.ngram": [1, 3]}
    whole = lowbow.run({"text": documents}, "whole", settings=settings, until="vocabulary").vocabulary()

    def watched(tables):
        sizes.append(sum(map(len, tables := list(tables))))
        return add(tables)

    monkeypatch.setattr(vocabulary, "add_counts", watched)
    cut_small(TEXT_BYTES=3000, COUNTED_WORDS=2000, FAN_IN=fan_in)
    assert lowbow.run({"text": documents}, "cut", settings=settings, until="vocabulary").vocabulary() == whole
    assert max(sizes) < 2200 < sum(sizes) / 4


def test_a_words_hash_follows_from_its_bytes_alone():
    words = pa.array(map("é{}".format, range(40_000)), pa.large_string())
    hashes = vocabulary.hashes_of(pa.chunked_array([words[:7], words[7:]]))
    assert hashes.tolist() == [xxhash.xxh32_intdigest(word.encode()) for word in words.to_pylist()]


@pytest.mark.parametrize(("kind", "ngram"), [("char", [1, 1]), ("char", [2, 5]), ("word", [1, 8])])
def test_a_part_has_no_more_tokens_where_a_byte_makes_many(kind, ngram, cut_small):
    cut_small(READ_BYTES=1 << 20, TEXT_BYTES=1 << 20, PART_TOKENS=5000, CURVE_VALUES=1 << 20)
    corpus = write("a.parquet", {"text": [f"some words in line {x} " * 4 for x in range(300)]})
    run(corpus, tokens__kind=kind, tokens__ngram=ngram)
    tokens = [part.facts()["tokens"] for part in all_parts(Path("s.lowbow")) if part.stage == "tokens"]
    assert 2000 < max(tokens) < 5500 < sum(tokens) / 4


@pytest.mark.parametrize("words", [1, 255, 256, 2**20 - 1, 2**20, 2**31 - 1])
@pytest.mark.parametrize("lengths", [[], [0, 0], [1] * 9000, [3, 0, 3 * SORTED_TOKENS, 0, 5] + [40] * 300])
def test_a_word_counts_once_in_a_document_whatever_their_numbers(words, lengths):
    offsets = offsets_of(np.array(lengths, np.int64))
    ids = np.random.default_rng(0).choice(np.linspace(0, words - 1, 30).astype(np.int32), offsets[-1])
    expected = [word for document in np.split(ids, offsets[1:-1]) for word in sorted(set(document))]
    assert Tokens(offsets, ids, pa.nulls(words)).without_repeats().tolist() == expected
