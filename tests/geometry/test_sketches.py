"""Sketches and outlines against their definitions, and how well they rank."""

import numba
import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lowbow
from corpus import texts
from lowbow.geometry import vectors as v
from lowbow.geometry.metrics import embed
from lowbow.geometry.outlines import FAINT, outline
from lowbow.geometry.probing import rank_among
from lowbow.geometry.ranking import places_of
from lowbow.geometry.scoring import SCORE, WIDTH
from lowbow.geometry.sketches import SCALE, sketch


def sketched(documents, metric="fisher", **settings):
    curves = lowbow.LowbowVectorizer(**{"min_df": 1, **settings}).fit_transform(documents)
    return sketch(embed(curves, metric), np.array([x.mu for x in curves.samples])), curves


def halves(sketches):
    """[early or late, entry]"""
    return np.array(np.divmod(sketches.values, 256), int)[::-1]


@pytest.mark.parametrize("metric", ["fisher", "euclidean"])
@pytest.mark.parametrize("samples", [2, 5, 8, 19])
def test_a_word_has_its_root_mean_square_and_leans_to_where_it_stands(metric, samples):
    sketches, curves = sketched(texts(100), metric, samples=samples)
    values, wave = embed(curves, metric).values.astype(float), np.cos(np.pi * (np.arange(samples) + 0.5) / samples)
    leans = np.maximum([values @ (1 + sign * wave / wave.std()) for sign in (1, -1)], 0)
    squares, owners = (values**2).mean(axis=1), sketches.owners()
    expected = SCALE * np.sqrt(squares / np.bincount(owners, squares)[owners]) * leans / np.hypot(*leans)
    assert_allclose(halves(sketches), expected.clip(max=127), atol=1.5)
    assert np.median(np.abs(halves(sketches).sum(axis=0) - expected.sum(axis=0))) < 0.3


@pytest.mark.parametrize("settings", [{}, {"samples": 1}])
def test_a_document_of_one_word_fills_both_bytes(settings):
    assert halves(sketched(["a", "b b"], **settings)[0]).tolist() == [[127, 127], [127, 127]]


def test_documents_that_share_only_a_faint_word_at_opposite_ends_still_score():
    sketches, _ = sketched(["faint " + "a " * 50_000, "b " * 50_000 + "faint", "c"], sigma=0.05, weighting="none")
    assert places_of(rank_among([(sketches, np.arange(3))], sketches, np.arange(3), 2)).tolist() == [
        [1, -1],
        [0, -1],
        [-1, -1],
    ]


def test_an_outline_has_the_lengths_of_the_words_that_are_not_faint():
    sketches, _ = sketched([f"the {text}" for text in texts(200)])
    lengths, owners = np.hypot(*halves(sketches)) / SCALE, sketches.owners()
    kept = np.floor(65535 * lengths) >= np.floor(65535 * FAINT / np.sqrt(np.bincount(owners)))[owners]
    found = outline(sketches)
    assert 0.5 < kept.mean() < 0.98
    assert_array_equal([found.owners(), found.indices], [owners[kept], sketches.indices[kept]])
    assert_allclose(found.values, 65535 * lengths[kept], atol=1)
    assert_array_equal(outline(sketches, 40).values, found.values[found.indices < 40])


@pytest.mark.parametrize("form", [*v._PAIRED, None], ids=lambda form: form[0] if form else "portable")
def test_every_form_multiplies_pairs_of_bytes_alike(form, monkeypatch):
    if form and form[0] not in v.FEATURES:
        pytest.skip(f"this CPU lacks {form[0]}")
    monkeypatch.setattr(v, "_PAIRED", [form] if form else [])

    @numba.njit
    def multiply_add(a, b, c):
        like = v.numbers_across_documents(SCORE)
        v.store(c, 0, v.multiply_add_pairs(v.load(a, 0, like), b[0], v.load(c, 0, like)))

    rng = np.random.default_rng(0)
    a, b, c = rng.integers(128, size=(WIDTH, 2)), np.array([127, 90]), rng.integers(65_536, size=WIDTH)
    a[0] = 127
    sums = c.astype(np.uint16)
    multiply_add(*(x.astype(np.uint8).reshape(-1).view(np.uint16) for x in (a, b)), sums)
    assert (a @ b + c > 65_535).any()
    assert_array_equal(sums, np.minimum(a @ b + c, 65_535))


@pytest.mark.parametrize("settings", [{}, {"weighting": "none"}, {"sigma": np.inf, "samples": 1}])
def test_the_twelve_highest_scores_hold_the_ten_nearest_of_real_stories(shared, settings):
    stories = set(pq.read_table(shared("corpora/reuters21578.parquet"))["text"].to_pylist()[:6000]) - {"", None}
    sketches, curves = sketched(sorted(stories), **settings)
    rows = np.arange(len(sketches))
    ranked = places_of(rank_among([(sketches, rows)], sketches, rows, 12))
    assert (lowbow.nearest_neighbors(curves)[1][:, :, None] == ranked[:, None]).any(axis=2).mean() > 0.97
