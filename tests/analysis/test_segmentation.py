import subprocess
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import lowbow
from corpus import altered, run, worked, write
from lowbow.geometry.pieces import best_cuts
from lowbow.ragged import offsets_of
from lowbow.stages import segments


def story(lengths, seed=0, form="W{}x{}", gap=" ", stop=". "):
    """A text with a section of so many sentences for each topic, and where the later ones start."""
    rng = np.random.default_rng(seed)
    sections = [
        "".join(gap.join(form.format(topic, x) for x in rng.integers(12, size=9)) + stop for _ in range(length))
        for topic, length in enumerate(lengths)
    ]
    return "".join(sections), np.cumsum([len(x) for x in sections])[:-1].tolist()


@given(st.integers(0, 2**32))
def test_the_fit_is_the_best_of_all_segmentations(seed):
    rng = np.random.default_rng(seed)
    offsets, prior, penalty = offsets_of(rng.integers(1, 6, 7)), rng.uniform(0.05, 1, 4), rng.uniform(0, 2)
    tokens = np.sort(rng.integers(4, size=offsets[-1]))[
        np.argsort(np.arange(offsets[-1]) + rng.normal(0, 3, offsets[-1]))
    ]

    def cost(cuts):
        pieces = [np.bincount(tokens[offsets[a] : offsets[b]], minlength=4) for a, b in pairwise([0, *cuts, 7])]
        lengths = [np.log(special.poch(prior.sum(), n.sum()) / special.poch(prior, n).prod()) for n in pieces]
        return sum(lengths) + penalty * len(pieces)

    least = min(cost(cuts) for count in range(7) for cuts in combinations(range(1, 7), count))
    assert cost(best_cuts(offsets, tokens, prior, prior.sum(), penalty)) == pytest.approx(least)


@pytest.mark.parametrize("style", [{}, {"stop": "\r\n"}, {"form": "Ж{}é{}😀"}, {"form": "w{}x{}", "stop": "。"}])
def test_boundaries_are_character_offsets_of_the_topics(style):
    text, true = story([5, 9, 4], **style)
    found = lowbow.segment(text)
    assert [x.start for x in found] == [0, *true]
    assert [x.stop for x in found] == [*true, len(text)]
    assert all(x.start <= x.summary_start < x.summary_stop <= x.stop for x in found)


def test_a_long_text_is_cut_as_finely_as_a_short_one():
    text, true = story([6, 9, 400, *[7, 12] * 40], form="{}x{}")
    assert [x.start for x in lowbow.segment(text)[1:]] == true


def test_the_speed_peaks_at_the_boundaries():
    text, true = story([12, 20, 16])
    found = np.array([x.start for x in lowbow.segment(text, method="speed", sigma=0.05)[1:]])
    assert len(found) <= 3
    assert all(np.abs(found - cut).min() <= 50 for cut in true)  # one sentence


def test_one_topic_is_one_segment_and_its_summary_is_the_sentence_most_like_all():
    text = "Red fox runs. Red fox sleeps in the green wood. The wood is green. Fox sleeps."
    [only] = lowbow.segment(text, penalty=10)
    assert text[only.summary_start : only.summary_stop] == "Red fox sleeps in the green wood."
    assert len(lowbow.segment(story([30])[0])) == 1
    assert lowbow.segment(" ... ") == []


def test_a_transcript_without_stops_is_cut_near_its_change_of_topic():
    text, [true] = story([40, 60], form="w{}x{}", stop=" ")
    cuts = [x.start for x in lowbow.segment(text)[1:]]
    assert cuts
    assert all(abs(cut - true) < 200 for cut in cuts)


@pytest.mark.parametrize("stored", [False, True])
def test_a_corpus_is_cut_as_each_text_is_alone_and_an_append_cuts_only_its_own(stored, cut_small, monkeypatch):
    cut_small()
    stories = [story([4 + seed % 3, 6], seed) for seed in range(30)]
    write("c/b.parquet", {"id": range(2, 32), "text": [text for text, _ in stories]})
    first = run("c", segments__stored=stored)
    write("c/a.parquet", {"id": [0, 1], "text": [None, stories[0][0]]})
    second, store = run("c", segments__stored=stored), lowbow.open_store("s.lowbow")
    assert store.segments().to_pydict() == {
        "id": [*range(32)],
        "boundaries": [[], stories[0][1], *(x for _, x in stories)],
    }
    assert ("segments" in worked(first)) == stored
    assert not stored or second["stages"]["segments"]["tasks_run"] == 1 < first["stages"]["segments"]["tasks_run"]
    row, (text, _) = store.summaries().to_pylist()[-1], stories[-1]
    assert (row["id"], row["segment"], row["summary"]) == (31, 2, text[row["summary_start"] : row["summary_stop"]])
    cut, segment_all = [], segments.segment_all
    monkeypatch.setattr(segments, "segment_all", lambda texts, how: cut.extend(texts) or segment_all(texts, how))
    assert store.export("segments", "new.csv", new=True) == 2
    assert f"[{stories[0][1][0]}]" in Path("new.csv").read_text()
    assert [store.export(table, "none.csv", since=2) for table in ("segments", "summaries")] == [0, 0]
    assert Path("none.csv").read_text().startswith('"id","segment","start"')
    assert len(cut) == (0 if stored else 2)


def test_chois_documents_are_cut_mostly_at_their_joins(shared):
    rows = [row for row in pq.read_table(shared("corpora/choi.parquet")).to_pylist() if row["subset"] == "9-11"][:20]
    hits = cuts = 0
    for row in rows:
        lines = {row["text"].count("\n", 0, x.start) for x in lowbow.segment(row["text"])[1:]}
        hits, cuts = hits + len(lines & set(row["boundaries"])), cuts + len(lines)
    assert hits > 0.7 * max(cuts, 9 * len(rows))


@pytest.mark.parametrize(("text", "settings", "message"), [(["a"], {}, "one text"), ("a", {"metod": 1}, "method")])
def test_bad_arguments_are_refused(text, settings, message):
    with pytest.raises(lowbow.InputError, match=message):
        lowbow.segment(text, **settings)


@pytest.mark.parametrize(("stored", "said"), [(False, "Working in"), (True, "Starting")])
def test_a_job_that_stores_segments_takes_workers_from_a_smaller_size(news, stored, said):
    program = altered("from lowbow.api import clusters; clusters.SEGMENTED_BYTES = 1000")
    options = "--until=tokens", f"--set=segments.stored={str(stored).lower()}"
    assert said in subprocess.run([*program, "run", news, *options], capture_output=True, text=True, check=True).stderr
