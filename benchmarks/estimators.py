"""Pipelines of scikit-learn on 20 Newsgroups, in one thread: to fit, to predict the test rows, and to predict one.

python benchmarks/estimators.py ROUNDS
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import corpora
import lowbow
from timing import best_times, machine

QUERIES = 200

MODELS = {
    "k-NN": (KNeighborsClassifier(10, metric="cosine"), lowbow.CurveNeighborsClassifier()),
    "SVM": (LinearSVC(), lowbow.CurveSVC()),
    "Logistic regression": (LogisticRegression(C=100), lowbow.CurveLogisticRegression()),
}


def main(rounds: int) -> None:
    table = corpora.table("20 Newsgroups")
    train, test = (table.filter(pc.field("split") == split).to_pydict() for split in ("train", "test"))
    queries = test["text"][:: len(test["text"]) // QUERIES][:QUERIES]
    tf_idf = TfidfVectorizer(min_df=2, token_pattern=r"[^\W_]+", dtype=np.float32)

    def fit(pipeline: Any) -> None:
        pipeline.fit(train["text"], train["label"])

    def predict_all(pipeline: Any) -> None:
        pipeline.predict(test["text"])

    def predict_one(pipeline: Any) -> None:
        for text in queries:
            pipeline.predict([text])

    for name, (theirs, ours) in MODELS.items():
        both = {"scikit-learn": make_pipeline(tf_idf, theirs), "lowbow": make_pipeline(lowbow.LowbowVectorizer(), ours)}
        for work, scale, unit in (fit, 1, "s"), (predict_all, 1, "s"), (predict_one, 1000 / QUERIES, "ms"):
            times = best_times({who: partial(work, pipeline) for who, pipeline in both.items()}, rounds)
            print(f"{name}, {work.__name__}:", ", ".join(f"{who} {x * scale:.2f} {unit}" for who, x in times.items()))


if __name__ == "__main__":
    print(machine())
    with threadpool_limits(1):
        main(int(sys.argv[1]))
