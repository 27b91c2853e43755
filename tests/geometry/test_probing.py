"""The approximate search's kernels, against plain NumPy."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lowbow
from corpus import topical
from lowbow.geometry import cells, clusters, probing
from lowbow.geometry.candidates import collect, make_candidates
from lowbow.geometry.metrics import embed
from lowbow.geometry.outlines import outline
from lowbow.geometry.overlap import overlap, within
from lowbow.geometry.probing import Cells, probe, rank_among
from lowbow.geometry.ranking import NOBODY
from lowbow.geometry.scoring import COMMON, by_word, likest, scores
from lowbow.geometry.sketches import Sketches, sketch
from lowbow.geometry.standings import absorb


def make_corpus():
    """Outlines, topics and sketches."""
    columns = topical(900, topics=6)
    curves = lowbow.LowbowVectorizer().fit_transform(columns["text"])
    sketches = sketch(embed(curves, "fisher"), np.array([x.mu for x in curves.samples]))
    return outline(sketches), columns["topic"], sketches


corpus = pytest.fixture(make_corpus, scope="module", name="corpus")


def dense(sketches):
    table = np.zeros((len(sketches), sketches.dimensions), np.int64)
    table[sketches.owners(), sketches.indices] = sketches.values
    return table


def plain_scores(a, b):
    return np.minimum([(row * dense_b >> 16).sum(axis=1) for dense_b in [dense(b)] for row in dense(a)], 65535)


def test_scores_are_the_sums_of_fixed_point_products(corpus):
    rows, columns = corpus[0][np.arange(130, 900)], corpus[0][np.arange(200)]
    found = np.concatenate([table[:, :200].copy() for _, table in scores(rows, by_word(columns))])
    assert_array_equal(found, plain_scores(rows, columns))


def test_the_likest_column_is_the_first_with_the_highest_score(corpus):
    rows, columns = corpus[0][np.arange(130, 900)], corpus[0][np.r_[:300, 100:400]]
    assert_array_equal(likest(rows, by_word(columns)), plain_scores(rows, columns).argmax(axis=1))


def test_documents_without_a_frequent_word_keep_their_order():
    words = np.arange(300, dtype=np.int32) + clusters.WORDS
    sketches = Sketches(np.arange(301), words, np.full(300, 127 * 257, np.uint16), clusters.WORDS + 300)
    assert_array_equal(clusters.arrange(sketches, np.random.default_rng(0)), np.arange(300))


def test_cells_gather_a_topic(corpus):
    _, topics, sketches = corpus
    order = clusters.arrange(sketches, np.random.default_rng(0))
    assert sorted(order) == list(range(900))
    assert np.mean(np.diff(topics[order]) == 0) > 2 * np.mean(np.diff(topics) == 0)


def test_a_signpost_has_the_common_words_of_its_cell_and_the_rare_ones_that_are_heaviest_there(corpus):
    members = np.array_split(dense(corpus[0]).astype(float), range(64, 900, 64))
    norms = np.array([(x**4).sum(axis=0) ** 0.25 for x in members])
    peaks = np.minimum(norms * cells.RARE_WEIGHT, 65535).astype(int)
    cuts = np.sort(peaks, axis=0)[-4]
    found = dense(cells.signposts(corpus[0], 3))
    means = np.array([65535 * x.sum(axis=0) / np.linalg.norm(x.sum(axis=0)) for x in members])
    assert_allclose(found[:, :COMMON], (norms * cells.COMMON_WEIGHT + means * cells.MEAN_WEIGHT)[:, :COMMON], atol=1.1)
    assert_allclose(found[:, COMMON:], np.where(peaks > cuts, peaks - cuts // 2, 0)[:, COMMON:], atol=2)


def test_reluctance_grows_with_length_and_with_likeness_to_the_own_cell(corpus):
    outlines = corpus[0][np.r_[:836, [0] * 64][::-1].copy()]  # the first cell has one document 64 times
    table = dense(outlines) / 65535
    mates = (np.arange(900)[:, None] // 64 == np.arange(900) // 64) & ~np.eye(900, dtype=bool)
    excess = (table @ table.T * mates).sum(axis=1) / 64 - 2 * (table @ table.T).mean(axis=1)
    assert excess.min() < 0 < excess.max()
    expected = 16 * (1 + 8 * excess.clip(0)) * (1 + np.count_nonzero(table, axis=1) / 16) ** 0.25
    assert_allclose(cells.reluctance(outlines), expected, atol=1.1)


def test_the_tuning_and_the_search_agree_on_which_scores_a_margin_lets_through():
    rng = np.random.default_rng(0)
    found, usual = rng.integers(3000, size=50_000).astype(np.uint16), rng.integers(2000, size=50_000)
    reluctance = rng.integers(16, 600, 50_000).astype(np.uint16)
    widest = cells.margins(found, usual, reluctance)
    for margin in 1, 7, 60:
        assert_array_equal(found >= cells.thresholds(usual, reluctance, margin), widest >= margin)


@given(*[st.lists(st.sets(st.sampled_from([0, 1, 31, 32, 62, 63, 64, 127, 128, 191])), min_size=1, max_size=4)] * 2)
def test_two_blocks_keep_the_words_that_they_share(first, second):
    def block(rows):
        words = np.array([word for row in rows for word in sorted(row)], np.int32)
        return Sketches(np.cumsum([0, *map(len, rows)]), words, np.arange(len(words), dtype=np.uint16) + 1, 192)

    a, b = block(first), block(second)
    shared, both = overlap(a.indices, b.indices, 192), dense(a).any(axis=0) & dense(b).any(axis=0)
    assert_array_equal(dense(within(a, shared, renumber=True)), dense(a)[:, both])
    assert_array_equal(dense(within(b, shared, renumber=False)), dense(b) * both)


def test_blocks_that_share_no_word_find_no_candidates(monkeypatch):
    def block(rows):
        sketches = Sketches(np.arange(101), rows.astype(np.int32), np.full(100, 127 * 257, np.uint16), 400)
        signposts = by_word(cells.signposts(outline(sketches), 4))
        return Cells(outline(sketches), signposts, np.zeros(100, np.uint16), make_candidates(sketches, rows, 3))

    monkeypatch.setattr(probing, "NARROWED_FROM", 0)
    a, b = block(np.arange(100)), block(np.arange(300, 400))
    probe(a, b)
    assert not collect(a.candidates, b.candidates)[0].any()


@pytest.mark.parametrize(("joined", "narrowed"), [(True, True), (False, False), (False, True)])
def test_candidates_are_the_best_of_the_pairs_of_which_either_probes_the_others_cell(corpus, joined, narrowed):
    def block(rows):
        outlines, candidates = corpus[0][rows], make_candidates(corpus[2][rows], rows, 3)
        return Cells(outlines, by_word(cells.signposts(outlines, 4)), np.full(len(rows), 16_000, np.uint16), candidates)

    def probed(guests, hosts):
        table = plain_scores(guests.outlines, cells.signposts(hosts.outlines, 4))
        return (table >= 16_000)[:, np.arange(len(hosts.outlines)) // 64]

    a = block(np.arange(500))
    b = a if joined else block(np.arange(500, 900))
    with patch.object(probing, "NARROWED_FROM", 0 if narrowed else 2**31):
        probe(a, b)
    mine, theirs = (np.hstack(np.divmod(dense(corpus[2][x.candidates.names]), 256)) for x in (a, b))
    met, table = probed(a, b) | probed(b, a).T, (mine.astype(float) @ theirs.T).astype(int)
    if joined:
        met |= np.arange(500)[:, None] // 64 == np.arange(500) // 64
        np.fill_diagonal(table, 0)
    assert 0.05 < met.mean() < 0.7
    keys = np.where(table > 0, (65535 - table) << 32 | b.candidates.names, NOBODY)
    found = np.full((500, 3), NOBODY)
    absorb(found, *collect(a.candidates, b.candidates))
    assert_array_equal(found, np.sort(np.where(met, keys, NOBODY))[:, :3])


@pytest.mark.parametrize(("size", "step"), [(65_535, 1), (65_536, 2), (300_000, 8)])
def test_a_large_block_keeps_its_names_and_rounds_its_scores(size, step):
    """Each document has one word, and the query has that of the first and the last three."""
    words, values = np.zeros(size, np.int32), np.full(size, 100, np.uint16)
    words[[0, -3, -2, -1]], values[[0, -3, -2, -1]] = 1, [43, 1, 127 * 257, 70 * 256]
    block, names = Sketches(np.arange(size + 1), words, values, 2), 2**30 + np.arange(size)
    query = Sketches(np.arange(2), np.ones(1, np.int32), np.array([127 * 256 + 3], np.uint16), 2)
    [found] = rank_among([(block, names)], query, np.array([7]), 5)
    gaps = (65_535 - np.array([127 * 130, 127 * 70, 3 * 43, 3])) // step * step
    assert_array_equal(found, [*(gaps << 32 | names[[-2, -1, 0, -3]]), NOBODY])


@pytest.mark.parametrize("words", [65_535, 65_536, 70_000])
def test_a_cell_may_have_more_words_than_16_bits_count(words):
    """One query has them all, and each document of the block has one: the first, or one of the last two."""
    query = Sketches(np.array([0, words]), np.arange(words, dtype=np.int32), np.full(words, 1, np.uint16), words)
    query.values[[0, -2, -1]] = 10, 20, 30
    block = Sketches(np.arange(4), np.array([0, words - 2, words - 1], np.int32), np.full(3, 50, np.uint16), words)
    [found] = rank_among([(block, np.arange(3))], query, np.array([7]), 3)
    assert_array_equal(found, (65_535 - np.array([1500, 1000, 500])) << 32 | [2, 1, 0])
