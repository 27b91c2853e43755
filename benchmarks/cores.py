"""What more cores give: the search and the matrix in memory, and whole jobs that have few tasks at a time.

python benchmarks/cores.py [ROUNDS]
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from unittest.mock import patch

from sparse_dot_topn import sp_matmul_topn
from threadpoolctl import threadpool_limits

import corpora
import lowbow
from kernel import tfidf_like
from lowbow.engine import runner
from lowbow.threads import usable_cores
from timing import best_times, machine, show

CORES = usable_cores()
COUNTS = sorted({*(2**power for power in range(CORES.bit_length())), CORES})


def by_threads(title: str, work: Callable[[int], object], rounds: int) -> None:
    show(title, best_times({f"{x} at once": partial(work, x) for x in COUNTS}, rounds), ["1 at once"])


def in_memory(name: str, rounds: int) -> None:
    texts, vectorizer = corpora.texts(name), lowbow.LowbowVectorizer()
    curves = vectorizer.fit_transform(texts)
    by_threads(f"{name}: lowbow's search", lambda x: lowbow.nearest_neighbors(curves, n_jobs=x), rounds)
    if name == "WebKB":
        tfidf = tfidf_like(vectorizer, texts)
        by_threads("sparse_dot_topn's", lambda x: sp_matmul_topn(tfidf, tfidf.T.tocsr(), 11, n_threads=x), rounds)
        by_threads("lowbow's matrix", lambda x: lowbow.pairwise_distances(curves, n_jobs=x), rounds)


def lending(title: str, corpus: object, rounds: int, **settings: object) -> None:
    def run(most: int) -> None:
        shutil.rmtree("store", ignore_errors=True)
        with patch.object(runner, "MOST_LENT", most):
            lowbow.run(corpus, "store", settings={f"evaluate.{key}": value for key, value in settings.items()})

    contenders = {"one thread a task": partial(run, 1), "idle cores lent": partial(run, runner.MOST_LENT)}
    show(f"{title}, on {CORES} cores", best_times(contenders, rounds), ["one thread a task"])


def main(rounds: int = 3) -> None:
    print(machine())
    with threadpool_limits(1, "blas"):
        for name in corpora.FILES:
            in_memory(name, rounds)
    news = corpora.path("20 Newsgroups")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        lending("6,000 messages", corpora.table("20 Newsgroups").select(["text"])[:6000], rounds)
        lending("20 Newsgroups", news, rounds)
        lending("With the SVM", news, rounds, model="svm")
        lending("With logistic regression", news, rounds, model="logistic")
        lending("With the Laplace kernel", news, rounds, model="svm", svm_kernel="laplace")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
