"""The script that a user would write to classify: a linear model on tf-idf, from Parquet to Parquet.

python benchmarks/peer_model.py {svm,logistic} CORPUS OUT LONGEST_NGRAM
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC


def main(name: str, corpus: str, out: str, longest: int) -> None:
    table = pq.read_table(corpus)
    train, test = (table.filter(pc.field("split") == split) for split in ("train", "test"))
    # These are lowbow's words, and its values of C.
    vectorizer = TfidfVectorizer(min_df=2, token_pattern=r"[^\W_]+", ngram_range=(1, longest), dtype=np.float32)
    pipeline = make_pipeline(vectorizer, LinearSVC() if name == "svm" else LogisticRegression(C=100))
    predicted = pipeline.fit(train["text"].to_pylist(), train["label"].to_pylist()).predict(test["text"].to_pylist())
    pq.write_table(pa.table({"id": test["id"], "predicted": predicted}), out)


if __name__ == "__main__":
    main(*sys.argv[1:4], int(sys.argv[4]))
