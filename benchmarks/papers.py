"""Run the jobs of workflows/papers, and print the tables of docs/papers.md.

python benchmarks/papers.py
"""

import csv
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import stats

import corpora
import lowbow

JOBS = Path(__file__).parents[1] / "workflows/papers"
PRINTED = corpora.FOLDER.parent / "golden/paper-reuters.csv"
METHODS = ["lowbow", "Fisher bag of words", "tf cosine", "tf Euclidean"]

Rows = list[dict]


def run(job: str, corpus: str, folder: str, **evaluate: object) -> Rows:
    settings = {"corpus.path": str(corpora.path(corpus)), "evaluate": evaluate}
    return lowbow.run(JOBS / job, f"{folder}/{corpus}", settings=settings).evaluation().to_pylist()


def errors(rows: Rows, topic: str | None = None, **wanted: object) -> np.ndarray:
    """In percent, for each repeat."""
    wanted = {"class": topic, **wanted}
    return np.array([100 - 100 * row["accuracy"] for row in rows if all(row[key] == x for key, x in wanted.items())])


def shown(values: np.ndarray, form: str = ".1f") -> str:
    """The mean, and the reach of its 95% interval."""
    return f"{values.mean():{form}} ± {stats.sem(values) * stats.t.ppf(0.975, len(values) - 1):.1f}"


def line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def webkb(folder: str) -> None:
    rows = run("webkb-by-size.toml", "WebKB", folder)
    line("Training pages", *METHODS, "sublinear tf-idf", "lowbow less the bag")
    for size in sorted({row["train_size"] for row in rows}):
        own = [errors(rows, method=method, train_size=size) for method in [*METHODS, "sublinear tf-idf"]]
        line(size, *map(shown, own), shown(own[0] - own[1], "+.1f"))
    rows = run("webkb-by-sigma.toml", "WebKB", folder)
    sigmas = sorted({row["sigma"] for row in rows})
    line("sigma", *sigmas)
    line("Error", *(shown(errors(rows, method="lowbow", sigma=sigma)) for sigma in sigmas))


def reuters(folder: str) -> None:
    rows, stories = run("reuters.toml", "Reuters", folder), corpora.table("Reuters").to_pylist()
    topics = Counter(topic for story in stories if story["split"] == "train" for topic in story["topics"])
    printed = list(csv.reader(PRINTED.read_text().splitlines()))[1:] if PRINTED.exists() else []
    paper = {(int(rank), int(size)): [float(x) for x in rest] for rank, size, *rest in printed}
    print("sigma", {row["sigma"] for row in rows if row["chosen"]})
    line("Topic", "Training stories", *METHODS)
    cells = {}
    for rank, (topic, _) in enumerate(topics.most_common(10), 1):
        for size in 100, 200, 400:
            own = [errors(rows, topic, method=x, chosen=x == "lowbow", train_size=size).mean() for x in METHODS]
            cells[rank, size] = own
            beside = paper.get((rank, size), ["?"] * 4)
            line(topic, size, *(f"{x:.1f} ({y})" for x, y in zip(own, beside, strict=True)))
    for name, table in ("Ours", cells), ("Printed", paper):
        if table:
            values = np.array(list(table.values()))
            line(name, *values.mean(axis=0).round(2), "lowbow is below each in", (values[:, :1] < values[:, 1:]).sum(0))


def models(folder: str) -> None:
    """Each line's C is its best on two other classes, so the pages that score it have no part in the choice."""
    rows = run("webkb-models.toml", "WebKB", folder)
    others = run("webkb-models.toml", "WebKB", folder, classes=["student", "project"], repeats=5)
    sizes = sorted({row["train_size"] for row in rows})
    line("Model", "Geometry", "C", *sizes)
    for model, kernel in ("svm", "diffusion"), ("svm", "bhattacharyya"), ("logistic", None):
        for method in "lowbow", "tf Euclidean", "tf cosine":
            wanted = {"model": model, "svm_kernel": kernel, "method": method}
            best = min(sorted({row["C"] for row in rows}), key=lambda C: errors(others, C=C, **wanted).mean())
            line(kernel or model, method, best, *(shown(errors(rows, C=best, train_size=x, **wanted)) for x in sizes))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for figure in webkb, reuters, models:
            figure(scratch)
            print()
