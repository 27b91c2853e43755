"""Generated corpora, and ways to run lowbow on them."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lowbow
from lowbow.api.running import execute
from lowbow.job.loading import load_job

LOWBOW = [sys.executable, "-m", "lowbow"]


def altered(setup):
    """The command line, after some Python that may name the modules `sizes`, `runs`, `journal`, `remote` and `s3`."""
    modules = "from lowbow.stages import sizes; from lowbow.storage import runs, s3"
    modules += "; from lowbow.engine import journal, remote"
    return [sys.executable, "-c", f"{modules}\n{setup}\nfrom lowbow.cli import main\nmain()"]


TOPICS = ["cats", "dogs", "fish"]


def texts(count, seed=0, words=900, longest=60):
    """Zipf-distributed words, enough of them to reach both halves of the kernel."""
    rng = np.random.default_rng(seed)
    law = 1 / np.arange(1, words + 1) ** 0.8
    bounds = np.cumsum(law / law.sum())
    drawn = (bounds.searchsorted(rng.random(rng.integers(1, longest)), "right") for _ in range(count))
    return [" ".join([f"w{word}" for word in some.tolist()]) for some in drawn]


def messages(count, seed=0, first=0):
    """Columns of a corpus whose topics can mostly be told apart."""
    rng = np.random.default_rng(seed)
    labels = [TOPICS[topic] for topic in rng.integers(3, size=count)]
    cues = [" ".join(f"{label}{cue}" for cue in rng.integers(6, size=3)) for label in labels]
    return {
        "id": [f"m{first + row:05}" for row in range(count)],
        "text": [f"{cue} {text}" for cue, text in zip(cues, texts(count, seed), strict=True)],
        "label": labels,
        "split": ["test" if row % 3 == 0 else "train" for row in range(count)],
    }


def topical(count, seed=0, first=0, topics=40):
    """Columns of a corpus whose documents have near neighbours: half of their words are their topic's."""
    rng = np.random.default_rng(seed)
    chosen, rows = rng.integers(topics, size=count), []
    for topic, text in zip(chosen, texts(count, seed, longest=20), strict=True):
        words = [*text.split(), *(f"t{topic}x{int(word)}" for word in 60 ** rng.random(12))]
        rows.append(" ".join(rng.permutation(words)))
    return {"id": list(range(first, first + count)), "text": rows, "topic": chosen}


def write(path, columns, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return str(path)


def run(source, store="s.lowbow", until=None, refit=False, **settings):
    """The summary of a run in threads. `curves__sigma` stands for the key curves.sigma."""
    settings = {key.replace("__", "."): value for key, value in settings.items()}
    return execute(load_job(str(source), {"store": store, **settings}), until=until, refit=refit)


def worked(summary):
    return {stage for stage, counts in summary["stages"].items() if counts["tasks_run"]}


def tables(store, names=("neighbors", "predictions", "evaluation", "confusion", "vocabulary")):
    return {name: getattr(store, name)().to_pylist() for name in names}


def exports(store):
    """Every table of a store by its path, and the new rows."""
    opened = lowbow.open_store(store)
    opened.export("predictions", "new.csv", new=True)
    return {**tables(opened), "skipped": opened.skipped().to_pylist(), "new": Path("new.csv").read_text()}


def state(store="s.lowbow"):
    """Of its last run."""
    try:
        return (lowbow.open_store(store).status()["run"] or {}).get("state")
    except lowbow.InputError:
        return None


def wait_until(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return answer


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def command(*arguments, **options):
    return subprocess.run([*LOWBOW, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)


def openings(count, seed=0, first=0):
    """Columns of a corpus whose label is the topic that comes first. Every document has all three."""
    rng, rows, labels = np.random.default_rng(seed), [], []
    for filler in texts(count, seed, longest=12):
        order = rng.permutation(TOPICS)
        rows.append(" ".join([*(f"{topic}{cue}" for topic in order for cue in rng.integers(5, size=8)), filler]))
        labels.append(str(order[0]))
    return {**messages(count, seed, first), "text": rows, "label": labels}
