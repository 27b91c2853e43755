"""The tasks that are lent idle cores use them, and write the same bytes."""

from pathlib import Path

import pytest

import lowbow
from corpus import messages
from lowbow.engine.runner import MOST_LENT
from lowbow.estimators import margins
from lowbow.experiments import scales
from lowbow.geometry import distances, hinge, search, teams
from lowbow.stages import corpus
from lowbow.storage.parts import all_parts


def written(store, job, cores):
    lowbow.run(messages(150), store, settings={**job, "cluster.workers": cores})
    return {part.key: (part.receipt["checksums"], part.facts()) for part in all_parts(Path(store))}


@pytest.mark.parametrize(
    ("job", "module", "function"),
    [
        ({}, corpus, "map_ahead"),
        ({}, search, "threaded_map"),
        ({"neighbors.queries": "test", "neighbors.against": "train"}, search, "threaded_map"),
        ({"distance.matrix": True}, distances, "threaded_map"),
        ({"evaluate.model": "svm"}, hinge, "threaded_map"),
        ({"evaluate.model": "logistic"}, margins, "threaded_map"),
        ({"evaluate.tune": True}, scales, "threaded_map"),
    ],
    ids=["copy", "search", "queries", "matrix", "svm", "logistic", "tuning"],
)
def test_a_task_uses_the_threads_that_it_is_lent(job, module, function, cut_small, monkeypatch):
    cut_small(READ_BYTES=1 << 20, BLOCK_VALUES=12_000, BLOCK_KEYS=1 << 20, TILE=99)
    for least in teams, distances:
        monkeypatch.setattr(least, "THREAD_WORK", 1)
    alone, counts, plain = written("alone", job, 1), [], getattr(module, function)
    monkeypatch.setattr(module, function, lambda *arguments: counts.append(arguments[2]) or plain(*arguments))
    assert written("shared", job, 64) == alone
    assert max(counts) == (MOST_LENT if function == "threaded_map" else 1)
