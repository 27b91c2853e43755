"""Choose the defaults of sigma, idf_power, min_df and evaluate.k on training rows, then score them on test rows.

python benchmarks/defaults.py
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.neighbors import NearestNeighbors

import corpora
from lowbow import LowbowVectorizer, nearest_neighbors
from lowbow.analysis import labels
from lowbow.analysis.voting import vote

SIGMAS, POWERS, MIN_DFS, KS = (
    (0.1, 0.2, 0.3, 0.5, 1.0, inf),
    (0, 1, 2, 3),
    (1, 2, 5),
    (1, 3, 5, 7, 10, 15, 25),
)
FOLDS, MARGIN = 3, 0.5


class Rows(NamedTuple):
    texts: NDArray[np.object_]
    labels: NDArray[np.object_]

    def split(self, first: NDArray[np.bool_]) -> tuple["Rows", "Rows"]:
        return Rows(self.texts[first], self.labels[first]), Rows(self.texts[~first], self.labels[~first])


def tasks() -> Iterator[tuple[str, Rows, Rows]]:
    """Training and test rows: Reuters' single-topic stories of the top 8, four-class WebKB, 20 Newsgroups."""
    for name in corpora.FILES:
        records = corpora.table(name).to_pylist()
        if name == "Reuters":
            records = [{**row, "label": row["topics"][0]} for row in records if len(row["topics"]) == 1]
            top = dict(Counter(row["label"] for row in records if row["split"] == "train").most_common(8))
            records = [row for row in records if row["label"] in top]
        if name == "WebKB":  # it has no split of its own
            records = [row for row in records if row["label"] in ("student", "faculty", "course", "project")]
            train = np.random.default_rng(0).random(len(records)) < 2 / 3
        else:
            train = np.array([row["split"] == "train" for row in records])
        rows = Rows(*(np.array([row[column] for row in records], object) for column in ("text", "label")))
        yield name, *rows.split(train)


def errors(neighbors: NDArray[np.int64], train: Rows, test: Rows) -> list[float]:
    """The error in percent at each of KS."""
    known = pa.array(train.labels)
    classes = labels.classes_of(known)
    percents = []
    for k in KS:
        votes = vote(neighbors[:, :k].astype(np.int32), labels.encode(known, classes), lists=False)
        predicted = labels.decode(votes.winners, classes, ~np.isnan(votes.scores), lists=False)
        percents.append(100 * float(np.mean(np.array(predicted.to_pylist(), object) != test.labels)))
    return percents


def lowbow_errors(train: Rows, test: Rows, **settings: float) -> list[float]:
    vectorizer = LowbowVectorizer().set_params(**settings)
    corpus = vectorizer.fit_transform(train.texts)
    return errors(nearest_neighbors(vectorizer.transform(test.texts), corpus, max(KS), -1)[1], train, test)


def tfidf_errors(train: Rows, test: Rows, sublinear: bool) -> list[float]:
    vectorizer = TfidfVectorizer(sublinear_tf=sublinear)
    index = NearestNeighbors(n_neighbors=max(KS), metric="cosine").fit(vectorizer.fit_transform(train.texts))
    return errors(index.kneighbors(vectorizer.transform(test.texts))[1], train, test)


def folds(rows: Rows) -> list[tuple[Rows, Rows]]:
    fold = np.random.default_rng(1).integers(FOLDS, size=len(rows.texts))
    return [rows.split(fold != held_out) for held_out in range(FOLDS)]


def main() -> None:
    names, trains, tests = zip(*tasks(), strict=True)
    held_out = [folds(rows) for rows in trains]
    results: dict[tuple[float, ...], NDArray[np.float64]] = {}
    for sigma, power, min_df in product(SIGMAS, POWERS, MIN_DFS):
        settings = {"sigma": sigma, "idf_power": power, "min_df": min_df}
        table = np.mean([[lowbow_errors(*pair, **settings) for pair in pairs] for pairs in held_out], axis=1)
        results.update({(sigma, power, min_df, k): table[:, index] for index, k in enumerate(KS)})

    def show(setting: tuple[float, ...]) -> None:
        print(setting, *(f"{x:.1f}" for x in results[setting]), f"{results[setting].mean():.2f}", sep=" | ")

    print("Cross-validated error in percent on the training rows: the best setting with each value")
    print("sigma, idf_power, min_df, k", *names, "mean", sep=" | ")
    ranked = sorted(results, key=lambda setting: results[setting].mean())
    for axis, values in enumerate((SIGMAS, POWERS, MIN_DFS, KS)):
        for value in values:
            show(next(setting for setting in ranked if setting[axis] == value))
        print()

    # The vote can reuse the ten stored neighbours only if k <= 10, and a narrow kernel keeps more word order.
    cheap = [setting for setting in ranked if setting[3] <= 10]
    close = [setting for setting in cheap if results[setting].mean() <= results[cheap[0]].mean() + MARGIN]
    chosen = min(close, key=lambda setting: setting[0])
    print(f"The best with k <= 10, and the narrowest kernel within {MARGIN} points of it")
    show(cheap[0])
    show(chosen)

    print("\nError in percent on the test rows:", *names)
    pairs = list(zip(trains, tests, strict=True))
    for sigma in chosen[0], inf:
        settings = {"sigma": sigma, "idf_power": chosen[1], "min_df": chosen[2]}
        print(settings, [round(lowbow_errors(*pair, **settings)[KS.index(chosen[3])], 1) for pair in pairs])
    for sublinear in False, True:  # each gets one k for all corpora, from the same folds
        index = int(np.mean([tfidf_errors(*x, sublinear) for xs in held_out for x in xs], axis=0).argmin())
        scores = [round(tfidf_errors(*pair, sublinear)[index], 1) for pair in pairs]
        print(f"tf-idf, sublinear_tf={sublinear}, k={KS[index]}", scores)


if __name__ == "__main__":
    main()
