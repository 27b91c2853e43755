"""The search, the matrix and the tokenizer in memory, beside their peers, on one thread.

python benchmarks/kernel.py [ROUNDS]
"""

import sys
import tempfile
from math import inf
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import zarr
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.neighbors import NearestNeighbors
from sparse_dot_topn import sp_matmul_topn
from threadpoolctl import threadpool_limits

import corpora
from lowbow import Curves, LowbowVectorizer, nearest_neighbors, pairwise_distances
from lowbow.geometry import routes
from lowbow.text.tokenizer import Tokenizer, tokenize
from timing import best_times, machine, show

K = 10
PEERS = ["scikit-learn", "sparse_dot_topn"]


def unscreened(curves: Curves, fixed: bool) -> None:
    with patch.multiple(routes, TRIAL_WORK=inf, FIXED_POINT=fixed):
        nearest_neighbors(curves, k=K)


def tfidf_like(fitted: LowbowVectorizer, texts: list[str]) -> sparse.csr_matrix:
    """What the peers search: over the same words."""
    words = fitted.get_feature_names_out()
    return TfidfVectorizer(vocabulary=words, token_pattern=r"[^\W_]+", dtype=np.float32).fit_transform(texts)


def self_join(name: str, rounds: int) -> None:
    texts = corpora.texts(name)
    vectorizer = LowbowVectorizer()
    curves = vectorizer.fit_transform(texts)
    bags, plain = (
        LowbowVectorizer().set_params(**x).fit_transform(texts) for x in ({"sigma": inf}, {"weighting": "none"})
    )
    tfidf = tfidf_like(vectorizer, texts)

    for sample in curves[:4000], bags[:4000]:  # compile
        nearest_neighbors(sample)
        unscreened(sample, fixed=False)
        unscreened(sample, fixed=True)
    contenders = {
        "scikit-learn": lambda: (
            NearestNeighbors(n_neighbors=K, metric="cosine", algorithm="brute").fit(tfidf).kneighbors()
        ),
        "sparse_dot_topn": lambda: sp_matmul_topn(tfidf, tfidf.T.tocsr(), K + 1, sort=True),
        "lowbow": lambda: nearest_neighbors(curves, k=K),
        "lowbow, sigma = inf": lambda: nearest_neighbors(bags, k=K),
        "lowbow, no weighting": lambda: nearest_neighbors(plain, k=K),
        "lowbow, 16 bits, no screen": lambda: unscreened(curves, fixed=True),
        "lowbow, float32, no screen": lambda: unscreened(curves, fixed=False),
    }
    show(f"{name}: exact self-join of {len(texts):,} documents, k = {K}", best_times(contenders, rounds), PEERS)


def tokenizing(name: str, rounds: int) -> None:
    """Both start from a list of Python strings, and end with numbered words."""
    texts = corpora.texts(name)
    contenders = {
        "CountVectorizer": lambda: CountVectorizer().fit_transform(texts),
        "lowbow": lambda: tokenize(pa.array(texts, pa.large_string()), Tokenizer()),
    }
    show(f"{name}: tokenizing", best_times(contenders, rounds), ["CountVectorizer"])


def matrix(name: str, texts: list[str], rounds: int) -> None:
    """Both start from curves in memory, and write one square float32 array."""
    curves = LowbowVectorizer().fit_transform(texts)
    size, samples, words = curves.shape
    pairwise_distances(curves[np.argsort(np.diff(curves.indptr))[[0, -1]]])  # compile, for short and long

    def products() -> NDArray[np.float32]:
        total = np.zeros((size, size), np.float32)
        for sample in range(samples):
            roots = sparse.csr_array((np.sqrt(curves.values[:, sample]), curves.indices, curves.indptr), (size, words))
            total += np.arccos(np.minimum((roots @ roots.T).toarray(), 1)) / samples
        return total

    with tempfile.TemporaryDirectory() as folder:

        def save(data: NDArray[np.float32]) -> None:
            zarr.create_array(folder, data=data, chunks=(2048, 2048), compressors=None, overwrite=True)

        contenders = {"SciPy": lambda: save(products()), "lowbow": lambda: save(pairwise_distances(curves))}
        show(f"{name}: the full matrix, written to Zarr", best_times(contenders, rounds), ["SciPy"])


def main(rounds: int = 3) -> None:
    print(machine())
    pa.set_cpu_count(1)
    with threadpool_limits(1):
        for name in corpora.FILES:
            tokenizing(name, rounds)
            self_join(name, rounds)
        matrix("WebKB", corpora.texts("WebKB"), rounds)
        matrix("2,048 documents of 12 messages", corpora.joined(2048, 12), rounds)
        matrix("1,024 documents of 100 messages", corpora.joined(1024, 100), rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
