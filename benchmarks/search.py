"""A search of 20 Newsgroups: as a command, and as a query on an open store beside scikit-learn's.

python benchmarks/search.py
"""

import tempfile
from contextlib import chdir

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

import corpora
import lowbow
from timing import best_times, launch

QUERIES = 100

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        store, rows = lowbow.run(corpora.path("20 Newsgroups"), "store"), corpora.table("20 Newsgroups").to_pydict()
        texts, ids = (rows[name][:: len(rows["id"]) // QUERIES][:QUERIES] for name in ("text", "id"))
        vectorizer = TfidfVectorizer(min_df=2)
        index = NearestNeighbors(n_neighbors=10, metric="cosine").fit(vectorizer.fit_transform(rows["text"]))
        queries = {
            "lowbow, by text": lambda: [store.search(text) for text in texts],
            "lowbow, by id": lambda: [store.search(id=name) for name in ids],
            "scikit-learn, by text": lambda: [index.kneighbors(vectorizer.transform([text])) for text in texts],
        }
        for name, seconds in best_times(queries, 3).items():
            print(f"{name}: {1000 * seconds / QUERIES:.1f} ms a query")
        commands = {
            option: lambda x=(option, value): launch("-m", "lowbow", "search", "store", *x, fresh=False)
            for option, value in (("--text", texts[0]), ("--id", ids[0]))
        }
        for name, seconds in best_times(commands, 5).items():
            print(f"lowbow search {name}: {seconds:.2f} s")
