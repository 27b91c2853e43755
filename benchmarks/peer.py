"""The script that a user would write instead: tf-idf and each document's nearest, from Parquet, CSV or text files.

python benchmarks/peer.py {scikit-learn,sparse_dot_topn} CORPUS OUT THREADS K SHORTEST_NGRAM LONGEST_NGRAM {word,char}
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.feature_extraction.text import TfidfVectorizer


def main(library: str, corpus: str, out: str, threads: int, k: int, ngram: tuple[int, int], kind: str) -> None:
    if Path(corpus).is_dir():
        paths = sorted(Path(corpus).glob("*/*"))
        table = pa.table({"id": list(map(str, paths)), "text": [path.read_text() for path in paths]})
    elif corpus.endswith(".csv"):
        from pyarrow import csv

        table = csv.read_csv(corpus, parse_options=csv.ParseOptions(newlines_in_values=True))
    else:
        table = pq.read_table(corpus, columns=["id", "text"])
    pattern = r"[^\W_]+" if kind == "word" else None  # lowbow's words
    vectorizer = TfidfVectorizer(min_df=2, analyzer=kind, token_pattern=pattern, ngram_range=ngram, dtype=np.float32)
    tfidf = vectorizer.fit_transform(table["text"].to_pylist())
    if library == "scikit-learn":
        from sklearn.neighbors import NearestNeighbors

        index = NearestNeighbors(n_neighbors=k, metric="cosine", algorithm="brute", n_jobs=threads)
        distances, neighbors = (x.ravel() for x in index.fit(tfidf).kneighbors())
        rows = np.repeat(np.arange(len(table)), k)
    else:
        from sparse_dot_topn import sp_matmul_topn

        found = sp_matmul_topn(tfidf, tfidf.T.tocsr(), k + 1, sort=True, n_threads=threads).tocoo()
        others = found.row != found.col
        rows, neighbors, distances = found.row[others], found.col[others], 1 - found.data[others]
    ids = table["id"]
    pq.write_table(pa.table({"id": ids.take(rows), "neighbor_id": ids.take(neighbors), "distance": distances}), out)


if __name__ == "__main__":
    library, corpus, out, threads, k, shortest, longest, kind = sys.argv[1:]
    main(library, corpus, out, int(threads), int(k), (int(shortest), int(longest)), kind)
