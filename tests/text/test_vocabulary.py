from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

import lowbow
from corpus import messages, run, tables, texts, write
from lowbow.ragged import offsets_of
from lowbow.stages import vocabulary as stage
from lowbow.storage.parts import all_parts
from lowbow.text import hashing, shares
from lowbow.text.tokens import SORTED_TOKENS, Tokens
from lowbow.text.vocabulary import choose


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
@pytest.mark.parametrize("summands", [2, 3, 8, 100])
def test_counts_that_are_added_in_shares_give_the_same_words(limits, summands, cut_small, monkeypatch):
    documents, sizes, add = [*texts(150), "", "é 猫"], [], stage.add_shares
    settings = {"vocabulary": limits, "tokens.ngram": [1, 3]}
    whole = lowbow.run({"text": documents}, "whole", settings=settings, until="vocabulary").vocabulary()

    def watched(counts, share):
        sizes.append(sum(map(len, counts)))
        return add(counts, share)

    monkeypatch.setattr(stage, "add_shares", watched)
    monkeypatch.setattr(shares, "CACHED_WORDS", 300)
    cut_small(TEXT_BYTES=3000, COUNTED_WORDS=2000, SUMMANDS=summands)
    assert lowbow.run({"text": documents}, "cut", settings=settings, until="vocabulary").vocabulary() == whole
    assert max(sizes) < 2200 < sum(sizes) / 4


@pytest.mark.parametrize("count", [2, 64, shares.BUCKETS])
def test_a_share_of_a_sum_is_the_sum_of_shares_even_if_some_are_empty(count):
    tables = [pa.table({"word": [f"é{x}" for x in range(n)], "document_frequency": [n] * n}) for n in (1, 30, 50)]
    cuts, sums = shares.Share().cut(count), {}
    pieces = zip(cuts, *(shares.split(table, cuts) for table in tables), strict=True)
    for share, *some in (x for x in pieces if x[0].start < 5 or len(x[-1])):
        for row in shares.add_shares(some, share).to_pylist():
            assert share.start <= row["bucket"] < share.stop
            assert sums.setdefault(row["word"], row) is row
    expected = {f"é{x}": 50 + 30 * (x < 30) + (x < 1) for x in range(50)}
    assert {word: row["document_frequency"] for word, row in sums.items()} == expected


@pytest.mark.parametrize("asked", [[], ["x"], ["é39999", "", "é0", "é", "é17000", "é40000"]])
def test_an_index_finds_the_words_that_a_dict_does(asked):
    numbers = {f"é{x}": x for x in range(40_000)}
    words = pa.array(numbers, pa.large_string())
    index = hashing.index_of(pa.chunked_array([words[:7], words[7:]]))
    found = index.find(pa.array(asked, pa.large_string()))
    assert list(zip(*found, strict=True)) == sorted((numbers[x], row) for row, x in enumerate(asked) if x in numbers)


def test_half_a_hash_is_not_taken_for_a_word(monkeypatch):
    monkeypatch.setattr(xxhash, "xxh3_128_digest", lambda word: word[:1] * 8 + word[1:] * 8)
    numbers, rows = hashing.index_of(pa.array(["ax", "bx"])).find(pa.array(["ay", "cx", "bx"]))
    assert (numbers.tolist(), rows.tolist()) == ([1], [2])
    assert hashing.index_of(pa.array(["ax", "bx", "ay"])) is None


@pytest.mark.parametrize("settings", [{}, {"curves.label_power": 1}])
def test_an_index_gives_the_same_curves_though_a_part_has_no_known_word(settings, cut_small):
    write("data/1.parquet", messages(120))
    write("data/2.parquet", {**messages(40, 1, 120), "text": [f"new{x} " * 50 for x in range(40)]})
    stores = {}
    for indexed in False, True:
        cut_small(INDEXED_WORDS=0 if indexed else 10**6, BLOCK_VALUES=8000)
        stores[indexed] = lowbow.run("data", f"{indexed}", settings=settings)
        assert any(Path(f"{indexed}").glob("parts/vocabulary/*/firsts.zarr")) == indexed
    assert len(stores[True].skipped()) == 40
    assert tables(stores[True]) == tables(stores[False])
    text = "unheard " + messages(1)["text"][0]
    assert stores[True].search(text=text) == stores[False].search(text=text)
    for indexed, store in stores.items():
        store.report(f"{indexed}.html")
    assert Path("True.html").read_text().count('"shared"') == Path("False.html").read_text().count('"shared"') > 0


@pytest.mark.parametrize(("kind", "ngram"), [("char", [1, 1]), ("char", [2, 5]), ("word", [1, 8])])
def test_a_part_has_no_more_tokens_where_a_byte_makes_many(kind, ngram, cut_small):
    cut_small(READ_BYTES=1 << 20, TEXT_BYTES=1 << 20, PART_TOKENS=5000)
    corpus = write("a.parquet", {"text": [f"some words in line {x} " * 4 for x in range(300)]})
    run(corpus, until="tokens", tokens__kind=kind, tokens__ngram=ngram)
    tokens = [part.facts()["tokens"] for part in all_parts(Path("s.lowbow")) if part.stage == "tokens"]
    assert 2000 < max(tokens) < 5500 < sum(tokens) / 4


@pytest.mark.parametrize("words", [1, 255, 256, 2**20 - 1, 2**20, 2**31 - 1])
@pytest.mark.parametrize("lengths", [[], [0, 0], [1] * 9000, [3, 0, 3 * SORTED_TOKENS, 0, 5] + [40] * 300])
def test_a_word_counts_once_in_a_document_whatever_their_numbers(words, lengths):
    offsets = offsets_of(np.array(lengths, np.int64))
    ids = np.random.default_rng(0).choice(np.linspace(0, words - 1, 30).astype(np.int32), offsets[-1])
    expected = [word for document in np.split(ids, offsets[1:-1]) for word in sorted(set(document))]
    assert Tokens(offsets, ids, pa.nulls(words)).without_repeats().tolist() == expected


@given(st.dictionaries(st.text("a\0é語😀", max_size=10), st.integers(1, 2), min_size=1), st.sampled_from([None, 1, 3]))
def test_words_of_any_script_go_by_frequency_and_then_by_code_points(counts, most):
    table = pa.table({"word": pa.array(list(counts), pa.large_string()), "document_frequency": list(counts.values())})
    with patch("lowbow.text.vocabulary.STRETCH", 3):
        chosen = choose([table[:2], table[2:]], 2, 1, 2, most)
    assert chosen.words.to_pylist() == sorted(counts, key=lambda word: (-counts[word], word))[:most]
