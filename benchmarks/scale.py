"""Time and memory on generated corpora: several sizes, and shapes that are hard on a pipeline. Two Dask workers.

python benchmarks/scale.py [NAME]...
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

import projection
from lowbow.ragged import offsets_of
from timing import launch, launch_compiled, machine, receipts

WORDS, TOPICS = 200_000, 2000


def spell(numbers: NDArray[np.int64], lengths: NDArray[np.int64]) -> pa.Array:
    words = pc.utf8_replace_slice(pa.array(numbers).cast(pa.large_string()), 0, 0, "w")
    return pc.binary_join(pa.LargeListArray.from_arrays(offsets_of(lengths), words), pa.scalar(" ", pa.large_string()))


def generate(count: int, length: int = 60, seed: int = 0) -> pa.Array:
    """Two thirds of a document's words follow Zipf's law, and the rest come from one of many topics."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(length // 2, 3 * length // 2, count, endpoint=True) if count > 1 else np.array([length])
    numbers = (WORDS ** rng.random(lengths.sum())).astype(np.int64)
    topical = rng.random(len(numbers)) < 1 / 3
    topics = np.repeat(rng.integers(TOPICS, size=count), lengths)[topical]
    numbers[topical] = 1000 + 90 * topics + (200 ** rng.random(len(topics))).astype(np.int64)
    return spell(numbers, lengths)


def write(name: str, texts: pa.Array | pa.ChunkedArray, **options: object) -> None:
    pq.write_table(
        pa.table({"text": texts}), Path("corpus", f"{name}.parquet"), **{"row_group_size": 10_000, **options}
    )


def documents(count: int) -> None:
    for part in range(count // 50_000):
        write(f"{part:03}", generate(50_000, seed=part))


def tiny_files() -> None:
    texts = generate(50_000)
    for row in range(len(texts)):
        write(f"{row:05}", texts[row : row + 1])


def text_files() -> None:
    for row, text in enumerate(generate(50_000).to_pylist()):
        Path("corpus", f"{row:05}.txt").write_text(text)


def two_gigabytes() -> pa.ChunkedArray:
    return pa.chunked_array(generate(2000, length=2000, seed=part) for part in range(85))


def one_row_group() -> None:
    write("all", texts := two_gigabytes(), row_group_size=len(texts), compression="none")


def one_csv() -> None:
    pyarrow.csv.write_csv(pa.table({"text": two_gigabytes()}), "corpus/all.csv")


def embeddings() -> None:
    texts = generate(100_000)
    vectors = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(1536 * len(texts), np.float32), 1536)
    table = pa.table({"text": texts, "embedding": vectors})
    pq.write_table(table, "corpus/all.parquet", row_group_size=1000, use_dictionary=False)


def long_document() -> None:
    write("a", generate(1000))
    write("b", generate(1, length=8_500_000))


def identical() -> None:
    write("all", generate(1).take(np.zeros(100_000, np.int64)))


def form_letters() -> None:
    form = "Dear customer, your order o{} has been shipped and will arrive within five working days. Thank you."
    write("all", pa.array(map(form.format, np.random.default_rng(0).integers(50_000, size=100_000))))


def many_words() -> None:
    for part in range(20):  # each word is in two documents
        numbers = np.random.default_rng(part).permutation(250_000) + part * 250_000
        write(f"{part:02}", spell(np.append(numbers, np.sort(numbers)), np.full(1000, 500)))


CURVES = ["--until", "curves"]
APPROXIMATE = ["--set", "neighbors.method=approximate"]
BIGRAMS = ["--set", "tokens.ngram=[1, 2]", *APPROXIMATE]
CHARACTERS = ["--set", "tokens.kind=char", "--set", "tokens.ngram=[3, 5]"]
SHAPES: dict[str, tuple[Callable[[], None], list[str]]] = {
    "100k": (lambda: documents(100_000), []),
    "1m": (lambda: documents(1_000_000), []),
    "100k-approximate": (lambda: documents(100_000), APPROXIMATE),
    "1m-approximate": (lambda: documents(1_000_000), APPROXIMATE),
    "3m-approximate": (lambda: documents(3_000_000), APPROXIMATE),
    "bigrams-100k": (lambda: documents(100_000), BIGRAMS),
    "bigrams-1m": (lambda: documents(1_000_000), BIGRAMS),
    "bigrams-max-size": (lambda: documents(1_000_000), [*BIGRAMS, "--set", "vocabulary.max_size=500000"]),
    "characters": (lambda: documents(100_000), [*CHARACTERS, *CURVES]),
    "tiny-files": (tiny_files, []),
    "text-files": (text_files, []),
    "one-row-group": (one_row_group, CURVES),
    "one-csv": (one_csv, CURVES),
    "embeddings": (embeddings, []),
    "long-document": (long_document, []),
    "long-characters": (long_document, CHARACTERS),
    "identical": (identical, []),
    "form-letters": (form_letters, []),
    "many-words": (many_words, []),
}
RUN = ["-m", "lowbow", "run", "corpus", "--store", "store", "--workers", "2", "--json"]


def report(name: str, driver: int, worker: int) -> None:
    summary = json.loads(Path("out").read_text())
    sizes = {x: [path.stat().st_size for path in Path(x).rglob("*") if path.is_file()] for x in ("corpus", "store")}
    print(
        f"\n{name}: {summary['documents']:,} documents, {summary['words']:,} words, {summary['seconds']:.1f} s, "
        f"{summary['tasks_run']:,} tasks run, {summary['tasks_reused']:,} reused; "
        f"driver {driver / 1e6:,.0f} MB, worker {worker / 1e6:,.0f} MB; {summary.get('search', 'no search')}"
    )
    print("  " + ", ".join(f"{stage} {counts['seconds']:.1f} s" for stage, counts in summary["stages"].items()))
    print("  " + ", ".join(f"{x} {sum(y) / 1e6:,.0f} MB in {len(y):,} files" for x, y in sizes.items()))
    spent: Counter[str] = Counter()
    for receipt in receipts():
        spent[receipt["task"]] += receipt["seconds"]
    print("  " + ", ".join(f"{task} {seconds:.1f}" for task, seconds in spent.most_common(8)), flush=True)


def kill_part_way(options: list[str]) -> None:
    """Once 100 parts are tokenized."""
    shutil.rmtree("store")
    run = subprocess.Popen([sys.executable, *RUN, *options], stderr=subprocess.DEVNULL, start_new_session=True)
    while run.poll() is None and len(list(Path("store").glob("receipts/tokens/*.json"))) < 100:
        time.sleep(0.1)
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()


def measure(name: str) -> None:
    make, options = SHAPES[name]
    shutil.rmtree("corpus", ignore_errors=True)
    Path("corpus").mkdir()
    make()
    os.sync()  # or the run's first fsync would wait for the corpus
    report(name, *launch_compiled(*RUN, *options))
    if make in (tiny_files, text_files):
        report(f"{name}, with nothing to do", *launch(*RUN, fresh=False))
    if make is tiny_files:
        started = time.perf_counter()
        pq.read_table("corpus")
        print(f"  pyarrow's read_table alone: {time.perf_counter() - started:.1f} s")
    if name.startswith(("1m", "3m")):
        projection.report(Path("store").absolute(), [3, 10, 100] if name.startswith("1m") else [])
        peak, _ = launch_compiled("-m", "lowbow", "report", "store", "report.html", fresh=False)
        print(f"  its report, which reads a few curves from every part: {peak / 1e6:,.0f} MB")
    if make is one_row_group:
        kill_part_way(options)
        report(f"{name}, resumed after SIGKILL", *launch(*RUN, *options, fresh=False))


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("corpus").mkdir()
        documents(50_000)
        launch(*RUN, *APPROXIMATE)  # compile the usual forms
        launch(*RUN)
        for shape in sys.argv[1:] or SHAPES:
            measure(shape)
