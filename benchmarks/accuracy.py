"""Errors on test rows, beside scikit-learn baselines that are tuned on the same training rows.

python benchmarks/accuracy.py [baselines | lowbow | cost]
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from functools import partial
from itertools import product
from math import inf
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import LinearSVC

import lowbow
from defaults import Rows, folds, tasks
from lowbow.analysis.labels import LabelSets
from lowbow.analysis.voting import say_of, vote
from lowbow.stages.choice import KS, VOTES
from timing import best_times, launch

CS = (0.25, 0.5, 1, 2, 4, 8)

OURS = {
    "k-NN, the defaults": {},
    "k-NN, --tune": {"evaluate.tune": True},
    "k-NN, --tune with sigma = inf": {"evaluate.tune": True, "curves.sigma": inf},
    "k-NN, --tune with label_power = 0": {"evaluate.tune": True, "curves.label_power": 0},
    "k-NN, no weighting": {"curves.weighting": "none"},
    "k-NN, inverse volume": {"curves.weighting": "volume"},
    "k-NN, inverse volume from equal weights": {"curves.weighting": "volume", "curves.idf_power": 0},
    "SVM, --tune": {"evaluate.model": "svm", "evaluate.tune": True},
    "SVM": {"evaluate.model": "svm"},
    "SVM, diffusion": {"evaluate.model": "svm", "evaluate.svm_kernel": "diffusion"},
    "SVM, laplace": {"evaluate.model": "svm", "evaluate.svm_kernel": "laplace"},
    **{name: {"evaluate.model": name} for name in ("logistic", "density", "gaussian")},
}


def peer_errors(train: Rows, test: Rows, only: dict | None = None) -> dict[tuple, float]:
    """By (stop words, min_df, sublinear tf, model, its settings). `only` has the ones that are wanted."""
    classes, codes = np.unique(train.labels, return_inverse=True)
    labels, found = LabelSets(np.arange(len(codes) + 1), codes), {}
    for stop in None, "english":
        counter = CountVectorizer(stop_words=stop)
        counts, unseen = counter.fit_transform(train.texts), counter.transform(test.texts)
        for min_df, sublinear in product((1, 2), (False, True)):
            if only and all(key[:3] != (stop, min_df, sublinear) for key in only):
                continue
            words = np.flatnonzero(np.bincount(counts.indices) >= min_df)
            weigher = TfidfTransformer(sublinear_tf=sublinear).fit(counts[:, words])
            x, y = (weigher.transform(side[:, words]) for side in (counts, unseen))
            distances, near = NearestNeighbors(n_neighbors=max(KS), metric="cosine").fit(x).kneighbors(y)
            said = {
                (f"k-NN, {how}", k): vote(near[:, :k], labels, False, say_of(distances[:, :k], how)).winners.codes
                for k, how in product(KS, VOTES)
            }
            said |= {("SVM", C): LinearSVC(C=C, tol=1e-2, random_state=0).fit(x, codes).predict(y) for C in CS}
            found |= {(stop, min_df, sublinear, *key): np.mean(classes[z] != test.labels) for key, z in said.items()}
    return found


def baselines(train: Rows, test: Rows) -> None:
    tried = [peer_errors(*pair) for pair in folds(train)]
    ranked = sorted(tried[0], key=lambda key: sum(errors[key] for errors in tried))
    best = {next(key for key in ranked if key[3].startswith(name)): name for name in ("k-NN, equal", "k-NN", "SVM")}
    errors = peer_errors(train, test, best)
    for key in best:
        print(f"  tf-idf {key}: {100 * errors[key]:.2f}%", flush=True)


def ours(train: Rows, test: Rows) -> None:
    write(train, test)
    for name, settings in OURS.items():
        lean = {"neighbors.queries": "test", "neighbors.against": "train", "evaluate.baselines": False}
        status = lowbow.run("corpus.parquet", "store", settings={"evaluate.tune": False, **lean, **settings}).status()
        chosen = status.get("choice", {}).get("settings", "")
        print(f"  {name}: {100 - 100 * status['evaluation']['accuracy']:.2f}% {chosen}", flush=True)


def cost(train: Rows, test: Rows) -> None:
    """Whole commands on a new store, with the kernel compiled."""
    write(train, test)
    for model in "knn", "svm":
        plain = partial(
            launch, "-m", "lowbow", "run", "corpus.parquet", "--store=store", f"--set=evaluate.model={model}"
        )
        times = best_times({"plain": plain, "tuned": partial(plain, "--tune")}, 2)
        print(f"  {model}: {times['tuned']:.1f} s / {times['plain']:.1f} s = {times['tuned'] / times['plain']:.1f}")


def write(train: Rows, test: Rows) -> None:
    shutil.rmtree("store", ignore_errors=True)
    split = ["train"] * len(train.texts) + ["test"] * len(test.texts)
    columns = {"text": [*train.texts, *test.texts], "label": [*train.labels, *test.labels], "split": split}
    pq.write_table(pa.table(columns), Path("corpus.parquet"), row_group_size=1000)


if __name__ == "__main__":
    parts = {"baselines": baselines, "lowbow": ours, "cost": cost}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for corpus, *rows in tasks():
            print(corpus, flush=True)
            for part in sys.argv[1:] or parts:
                parts[part](*rows)
