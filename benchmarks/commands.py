"""Whole commands, from a corpus to stored results, beside the peers' whole scripts, on two cores.

python benchmarks/commands.py [NAME] [ROUNDS]
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

import corpora
from timing import compare, launch, machine

PEERS = ["scikit-learn", "sparse_dot_topn"]
PEER_SCRIPT = Path(__file__).with_name("peer.py").absolute()

Contenders = dict[str, Callable[[], tuple[int, int]]]


def lowbow(corpus: object, *options: object, **environment: str) -> Callable[[], tuple[int, int]]:
    return partial(launch, "-m", "lowbow", "run", corpus, "--store", "store", *options, **environment)


def peers(corpus: object, k: int = 10, ngram: tuple[int, int] = (1, 1), kind: str = "word") -> Contenders:
    return {name: partial(launch, PEER_SCRIPT, name, corpus, "out.parquet", 2, k, *ngram, kind) for name in PEERS}


def write(texts: list[str]) -> str:
    pq.write_table(pa.table({"id": range(len(texts)), "text": texts}), "corpus.parquet", row_group_size=1000)
    return "corpus.parquet"


def all_texts() -> list[str]:
    return [text for name in corpora.FILES for text in corpora.texts(name)]


def news() -> tuple[str, Contenders]:
    corpus = corpora.path("20 Newsgroups")
    ours = {"lowbow --workers 2": lowbow(corpus, "--workers", 2), "lowbow": lowbow(corpus)}
    return "20 Newsgroups (lowbow also evaluates)", peers(corpus) | ours


def folder(step: int) -> tuple[str, Contenders]:
    """As 20 Newsgroups is published: a numbered file for each message, in the folder of its group."""
    rows, corpus = corpora.table("20 Newsgroups").to_pylist()[::step], Path(f"folder-{step}")
    for number, row in enumerate(rows):
        (corpus / row["label"]).mkdir(parents=True, exist_ok=True)
        (corpus / row["label"] / str(number)).write_text(row["text"])
    os.sync()  # or the run's first fsync would wait for the corpus
    return f"{len(rows):,} messages as files (lowbow also evaluates)", peers(corpus) | {"lowbow": lowbow(corpus)}


def small() -> tuple[str, Contenders]:
    corpus = write(corpora.texts("20 Newsgroups")[::9][:2000])

    def first_run() -> tuple[int, int]:
        return lowbow(corpus, NUMBA_CACHE_DIR=f"cache-{time.time_ns()}")()

    return "2,000 messages", peers(corpus) | {"lowbow": lowbow(corpus), "lowbow, first run": first_run}


def together(k: int = 10) -> tuple[str, Contenders]:
    texts = all_texts()
    corpus = write(texts)
    ours = {"lowbow": lowbow(corpus, "--set", f"neighbors.k={k}")}
    return f"The three corpora, {len(texts):,} documents, k = {k}", peers(corpus, k) | ours


def from_csv() -> tuple[str, Contenders]:
    csv.write_csv(pq.read_table(write(all_texts())), corpus := "corpus.csv")
    return "The three corpora, as one CSV file", peers(corpus) | {"lowbow": lowbow(corpus)}


def bigrams() -> tuple[str, Contenders]:
    corpus = write(all_texts())
    ours = {"lowbow": lowbow(corpus, "--set", "tokens.ngram=[1, 2]")}
    return "The three corpora, as words and bigrams", peers(corpus, ngram=(1, 2)) | ours


def characters() -> tuple[str, Contenders]:
    corpus = write(corpora.texts("20 Newsgroups")[::2])
    ours = lowbow(corpus, "--set", "tokens.kind=char", "--set", "tokens.ngram=[3, 5]")
    ours()  # compile
    return "Half of 20 Newsgroups, as 3 to 5 characters", peers(corpus, ngram=(3, 5), kind="char") | {"lowbow": ours}


def model(name: str, longest: int = 1) -> tuple[str, Contenders]:
    corpus = corpora.path("20 Newsgroups")
    theirs = partial(launch, PEER_SCRIPT.with_name("peer_model.py"), name, corpus, "out.parquet", longest)
    ours = lowbow(corpus, "--set", f"evaluate.model={name}", "--set", f"tokens.ngram=[1, {longest}]")
    ours()  # compile
    title = f"20 Newsgroups, {name}, n-grams up to {longest} (lowbow also finds neighbours)"
    return title, {"scikit-learn": theirs, "lowbow": ours}


def joined(count: int, messages: int) -> tuple[str, Contenders]:
    corpus = write(corpora.joined(count, messages))
    return f"{count:,} documents of {messages} messages", peers(corpus) | {"lowbow": lowbow(corpus)}


JOBS: dict[str, Callable[[], tuple[str, Contenders]]] = {
    "news": news,
    "small": small,
    "together": together,
    "csv": from_csv,
    "files": partial(folder, 1),
    "few-files": partial(folder, 9),
    "k-100": partial(together, 100),
    "k-1000": partial(together, 1000),
    "bigrams": bigrams,
    "characters": characters,
    "articles": partial(joined, 8000, 12),
    "books": partial(joined, 2000, 100),
    "svm": partial(model, "svm"),
    "svm-bigrams": partial(model, "svm", 2),
    "logistic": partial(model, "logistic"),
    "logistic-bigrams": partial(model, "logistic", 2),
}


def measure(job: Callable[[], tuple[str, Contenders]], rounds: int) -> None:
    title, contenders = job()
    largest = {name: lambda run=run: max(run()) for name, run in contenders.items()}
    compare(title, largest, rounds, [name for name in PEERS if name in contenders], "largest process")


def main(only: str | None = None, rounds: str = "3") -> None:
    print(machine())
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        lowbow(write(corpora.texts("Reuters")))()  # compile
        for name in [only] if only else JOBS:
            measure(JOBS[name], int(rounds))


if __name__ == "__main__":
    main(*sys.argv[1:])
