import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import reference
from blocking import block_of
from corpus import texts
from lowbow import InputError, LowbowVectorizer, nearest_neighbors
from lowbow.geometry import blocks, panel, teams
from lowbow.geometry.blocks import Leg, Route, search_leg
from lowbow.geometry.copies import thin
from lowbow.geometry.metrics import embed
from lowbow.geometry.ranking import places_of


def vectorize(documents, **settings):
    return LowbowVectorizer(**{"min_df": 1, "sigma": 0.2, **settings}).fit_transform(documents)


def assert_exact(queries, corpus=None, k=10, metric="fisher", n_jobs=1):
    distances, indices = nearest_neighbors(queries, corpus, k, n_jobs, metric=metric)
    expected_distances, expected_indices = reference.neighbors(queries, corpus, k, metric)
    assert_array_equal(indices, expected_indices)
    assert_allclose(distances, expected_distances, rtol=2e-7, atol=1e-9)


@pytest.mark.parametrize("smoothing", [0, 1e-4, 1])
@pytest.mark.parametrize("metric", reference.LARGEST)
def test_the_kernel_agrees_with_plain_numpy(metric, smoothing, route):
    curves = vectorize([*texts(150, words=1500), None, "w0", "w0"], smoothing=smoothing)
    assert_exact(curves, metric=metric)
    assert_exact(curves[100:], curves[:120], metric=metric)


@pytest.mark.parametrize("metric", reference.LARGEST)
def test_the_gates_of_one_sample_lose_no_neighbour(metric, route):
    curves = vectorize([*texts(300, words=300), "w0", "w0", "w0 w1"], sigma=np.inf)
    assert_exact(curves, k=3, metric=metric)
    assert_exact(curves[200:], curves[:220], k=3, metric=metric)


@pytest.mark.parametrize("samples", [1, 2, 4, 6, 7, 23])
def test_any_number_of_samples(samples, route):
    assert_exact(vectorize(texts(150), samples=samples))


@pytest.mark.parametrize("settings", [{"sigma": np.inf}, {"sigma": 0.01}, {"kernel": "beta"}, {"idf_power": 10}])
def test_across_tiles_and_threads(settings, route, monkeypatch):
    monkeypatch.setattr(panel, "TILE_BYTES", 20_000)
    monkeypatch.setattr(teams, "THREAD_WORK", 1)
    curves = vectorize(texts(1100, words=1000, longest=30), **settings)
    assert_exact(curves[:40], curves, n_jobs=3)
    distances, indices = nearest_neighbors(curves, k=4, n_jobs=2)
    matrix = reference.distances(reference.histograms(curves[-40:]), reference.histograms(curves))
    matrix[np.arange(40), np.arange(1060, 1100)] = np.inf
    assert_array_equal(indices[-40:], reference.nearest(matrix, 4)[1])
    assert_array_equal(distances, nearest_neighbors(curves, k=4)[0])


@pytest.mark.parametrize("k", [63, 64, 65])
def test_a_list_about_as_long_as_a_tile(k, route, monkeypatch):
    monkeypatch.setattr(panel, "TILE_BYTES", 0)  # which leaves 64 rows
    assert_exact(vectorize(texts(200)), k=k)


@given(st.lists(st.sampled_from(["a", "a b", "b a", "c", "d e", "", "a a"]), max_size=90), st.integers(1, 12))
def test_ties_and_copies_go_to_the_earlier_document(route, documents, k):
    curves = vectorize(["a b c", *documents])
    assert_exact(curves, k=k)
    assert_exact(curves[::2], curves[1::2], k=k)


@pytest.mark.parametrize("sigma", [0.2, np.inf])
def test_documents_that_share_no_word_tie_in_corpus_order(sigma, route):
    distances, indices = nearest_neighbors(vectorize([f"a{doc} b{doc} c{doc}" for doc in range(200)], sigma=sigma), k=3)
    assert_array_equal(indices[[0, 2, 199]], [[1, 2, 3], [0, 1, 3], [0, 1, 2]])
    assert_array_equal(distances, np.float32(np.pi / 2))


def test_long_near_copies_are_ranked_by_their_exact_distances(route):
    words = [f"w{word}" for word in range(20_000)]
    assert_exact(vectorize([" ".join([*words[:-cut], *["end"] * cut]) for cut in (9, 1, 7, 3, 5, 2, 8)]), k=2)


@pytest.mark.parametrize("metric", ["fisher", "hellinger", "cosine"])
@pytest.mark.parametrize("sigma", [0.01, 0.2])
def test_documents_that_are_equal_in_places_and_apart_elsewhere(metric, sigma, route):
    """The case in which the mean dot product says least about the mean distance."""
    rng, passages = np.random.default_rng(0), texts(12, words=3000)
    assert_exact(vectorize([" ".join(rng.choice(passages, 5)) for _ in range(200)], sigma=sigma), k=2, metric=metric)


def test_a_pair_that_both_documents_want_is_measured_once():
    block = block_of(vectorize([f"the {text}" for text in texts(40)]))
    leg = Leg(Route(np.uint16, True), np.arange(40))
    assert search_leg(block, block, 39, leg).measured == 40 * 39 // 2


@pytest.mark.parametrize("joined", [True, False])
@pytest.mark.parametrize("screening", [True, False])
def test_that_holds_while_lists_fill_and_are_shortened(screening, joined):
    """All pairs tie, so every one is measured, and a list of k = 3 fills many times."""
    curves = vectorize([f"the a{doc}" for doc in range(300)])
    first, second = block_of(curves[:150]), block_of(curves[150:], 150)
    found = search_leg(first, first if joined else second, 3, Leg(Route(np.uint16, screening), np.arange(150)))
    assert found.measured == (150 * 149 // 2 if joined else 150 * 150)
    assert_array_equal(np.sort(places_of(found.streamed))[3:], np.tile([0, 1, 2], (147, 1)))


def test_with_a_large_k_little_is_measured_before_the_limits_are_final():
    block = block_of(vectorize(texts(1500, words=300, longest=200), weighting="none"))
    found = search_leg(block, block, 200, Leg(Route(np.uint16, False), np.arange(1500)))
    wanted = np.sort([np.repeat(np.arange(1500), 200), places_of(found.held).ravel()], axis=0)
    assert found.measured < 1.1 * np.unique(wanted, axis=1).shape[1]


def test_long_documents_get_their_exact_neighbours(route):
    long = vectorize(texts(90, words=6000, longest=9000))
    assert_exact(long, k=3)
    assert_exact(long[60:], long[:70], k=3)


def test_long_documents_hold_more_words_dense():
    def dense(curves, screening=False):
        block = block_of(curves)
        stream = block.stream(Route(np.uint16, screening))
        assert panel.make_panel(block.points, stream).dense.nbytes <= panel.DENSE_BYTES
        return stream.frequent

    long = vectorize(texts(90, words=6000, longest=9000))
    assert min(dense(long), dense(long, screening=True)) > 2 * panel.FREQUENT_ALONE
    assert dense(vectorize(texts(2000, words=6000))) == dense(long[:1]) == panel.FREQUENT
    assert dense(vectorize([" ".join(f"w{x}" for x in range(70_000))] * 5), screening=True) < 2**16


def test_a_first_limit_comes_from_the_best_of_a_tile_and_not_from_its_first_rows():
    """Each of 64 documents has its twin behind 1,000 poor candidates."""
    twins = [f"a{doc} b{doc} c{doc} the" for doc in range(64)]
    curves = vectorize([*twins, *(f"the x{doc} y{doc} z{doc}" for doc in range(1000)), *twins])
    held, others = block_of(curves[:64]), block_of(curves[64:], limit=-np.inf)
    found = search_leg(held, others, 1, Leg(Route(np.uint16, True), np.arange(64)))
    assert places_of(found.held[:, 0]).tolist() == list(range(1000, 1064))
    assert found.measured == 64


@pytest.mark.parametrize("sigma", [0.2, np.inf])
def test_a_word_that_is_shared_but_weighs_next_to_nothing_still_ranks_first(sigma, route):
    documents = [f"{f'w{doc} ' * 100_000} {'faint' if doc in (0, 7) else ''}" for doc in range(8)]
    curves = vectorize(documents, weighting="none", sigma=sigma)
    assert nearest_neighbors(curves, k=2)[1][[0, 7]].tolist() == [[7, 1], [0, 1]]


def test_fisher_distances_round_as_the_arcsine_does():
    """The polynomial alone would round a few of these the other way, and stored lists would not match new ones."""
    curves = vectorize([f"the {text}" for text in texts(700, words=200)], sigma=np.inf)
    points, (distances, indices) = embed(curves, "fisher"), nearest_neighbors(curves, k=699)
    roots = np.zeros((700, points.dimensions))
    roots[np.repeat(np.arange(700), np.diff(points.indptr)), points.indices] = points.values[:, 0]
    roots /= np.linalg.norm(roots, axis=1, keepdims=True)
    angles = np.arccos(np.take_along_axis(roots @ roots.T, indices, axis=1).clip(max=1))
    assert_array_equal(distances[angles > 0.1], angles[angles > 0.1].astype(np.float32))


def test_a_k_larger_than_the_corpus_returns_what_there_is():
    distances, indices = nearest_neighbors(vectorize(["a b", "", "a"]), k=3)
    assert indices.tolist() == [[2, -1, -1], [-1, -1, -1], [0, -1, -1]]
    assert_array_equal(np.isinf(distances), indices < 0)


def test_of_many_copies_only_k_and_one_are_searched():
    everyone = np.ones(1000, bool)
    queries, against, sources = thin(np.zeros((1000, 2), np.uint64), everyone, everyone, k=3)
    assert np.flatnonzero(queries).tolist() == np.flatnonzero(against).tolist() == [0, 1, 2, 3]
    assert sources.tolist() == [0, 1, 2] + [3] * 997


@pytest.mark.parametrize("arguments", [{"k": 0}, {"k": 1.5}, {"n_jobs": 0}])
def test_impossible_arguments_are_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        nearest_neighbors(vectorize(["a"]), **arguments)


def test_the_kernel_releases_the_gil(monkeypatch):
    """With forced switches off, this thread can run during the scan only if the scan lets go."""
    curves, scan, inside, seen = vectorize(texts(3000)), blocks.scan, [], []
    nearest_neighbors(curves[:5])

    def watched(*arguments):
        inside.append(True)
        done = scan(*arguments)
        inside.clear()
        return done

    monkeypatch.setattr(blocks, "scan", watched)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=nearest_neighbors, args=[curves])
        thread.start()
        while thread.is_alive():
            seen += inside
            thread.join(0.0005)
    finally:
        sys.setswitchinterval(interval)
    assert seen


ELSEWHERE = """
import reference, lowbow
from corpus import texts
from lowbow.geometry import vectors
{}
from geometry import test_distances, test_probing, test_standings
curves = lowbow.LowbowVectorizer(min_df=1).fit_transform(texts(150))
assert (lowbow.nearest_neighbors(curves)[1] == reference.neighbors(curves)[1]).all()
test_distances.assert_right(test_distances.vectorize(texts(40, words=3000, longest=3000)))
corpus = test_probing.make_corpus()
test_probing.test_scores_are_the_sums_of_fixed_point_products(corpus)
test_probing.test_candidates_are_the_best_of_the_pairs_of_which_either_probes_the_others_cell(corpus, False, True)
test_standings.test_a_list_keeps_the_least_keys_in_order_and_once(22)
print(vectors.REGISTER)
"""


def run_elsewhere(setup="", **environment):
    environment = {**os.environ, "PYTHONPATH": str(Path(reference.__file__).parent), **environment}
    done = subprocess.run(
        [sys.executable, "-c", ELSEWHERE.format(setup)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def test_on_a_cpu_with_no_extensions():
    assert run_elsewhere(NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR="cache") == 128


def test_with_the_panel_of_avx512_and_nowhere_to_cache():
    """LLVM splits the wide vectors where the CPU has none. The one cache location left is for zip files."""
    assert run_elsewhere("vectors.REGISTER = 512", NUMBA_CACHE_LOCATOR_CLASSES="ZipCacheLocator") == 512
