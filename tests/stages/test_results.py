import re
from collections import Counter
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lowbow
import reference
from corpus import messages, run, tables, topical, write
from lowbow import InputError
from lowbow.api.verifying import verify
from lowbow.engine.task import Tasks
from lowbow.geometry import search
from lowbow.geometry.blocks import Route
from lowbow.stages import exact, layout, lists, neighbors, sizes
from lowbow.stages.layout import Span, one_wave, waves
from lowbow.storage import manifests
from lowbow.storage.parts import Part


def awkward(count=150):
    """Copies, ties, empty documents and missing labels, on both sides of the split."""
    columns = messages(count)
    for row in range(0, count, 5):
        columns["text"][row] = columns["text"][0]
    for row, text in (7, None), (8, ""), (9, "unseen"), (12, "w1"), (13, "w1"):
        columns["text"][row] = text
    for row in range(4, count, 11):
        columns["label"][row] = None
    return columns


def curves_and_training(columns):
    train = np.array([x is not None and y == "train" for x, y in zip(columns["label"], columns["split"], strict=True)])
    return lowbow.LowbowVectorizer().fit(np.array(columns["text"], object)[train]).transform(columns["text"]), train


def brute_force(curves, asks, offers, k):
    dense = reference.histograms(curves)
    matrix, present = reference.distances(dense, dense), dense.any(axis=(1, 2))
    matrix[~(asks & present)] = matrix[:, ~(offers & present)] = np.inf
    np.fill_diagonal(matrix, np.inf)
    return reference.nearest(matrix, k)


@pytest.mark.parametrize(("queries", "against"), list(product(["all", "test", "unlabeled"], ["all", "train"])))
def test_neighbours_and_votes_equal_a_brute_force(queries, against, cut_small):
    cut_small()
    columns = awkward()
    store = lowbow.run(
        columns, settings={"neighbors": {"queries": queries, "against": against, "k": 6}, "evaluate.k": 4}
    )
    curves, train = curves_and_training(columns)
    ids, labels, everyone = np.array(columns["id"]), np.array(columns["label"]), np.ones(150, bool)
    asks = {"all": everyone, "test": np.array(columns["split"]) == "test", "unlabeled": ~labels.astype(bool)}

    distances, indices = brute_force(curves, asks[queries], train if against == "train" else everyone, 6)
    rows, ranks = np.nonzero(indices >= 0)
    found = store.neighbors().to_pydict()
    assert (found["id"], found["rank"]) == (ids[rows].tolist(), (ranks + 1).tolist())
    assert found["neighbor_id"] == ids[indices[rows, ranks]].tolist()
    assert_allclose(found["distance"], distances[rows, ranks], rtol=2e-7)

    _, voters = brute_force(curves, everyone, train, 4)
    expected = []
    for row in np.flatnonzero(asks["test"] | asks["unlabeled"]):
        # Counter keeps the first of equals, and the nearest comes first.
        winner, votes = Counter(labels[voters[row]]).most_common(1)[0] if voters[row, 0] >= 0 else (None, None)
        expected.append({"id": ids[row], "label": labels[row], "predicted": winner, "score": votes and votes / 4})
    assert store.predictions().to_pylist() == expected
    scored = [row["label"] == row["predicted"] for row in expected if row["label"]]
    scores = store.status()["evaluation"]
    assert (scores["accuracy"], scores["scored"], scores["unanswered"]) == (np.mean(scored), len(scored), 1)


@pytest.mark.parametrize(("queries", "rows"), [("all", 150), ("test", 50), ("unlabeled", 0)])
def test_only_queries_take_room_in_the_finished_lists(queries, rows, cut_small):
    cut_small()
    store = lowbow.run(messages(150), "s", settings={"neighbors": {"queries": queries, "k": 20}})
    parts = manifests.current(Path("s"))[0].parts(Path("s"), "neighbors")
    assert [len(part.array("distance")) for part in parts] == ([25] * (rows // 25) or [0])
    assert len(store.neighbors()) == 20 * rows
    checked = verify(Path("s"))
    assert (checked["sound"], checked["pairs"] > 0) == (True, rows > 0)


def test_a_result_with_no_queries_can_be_read_and_appended_to():
    write("data/1.parquet", messages(60))
    store = lowbow.run("data", "s", settings={"neighbors.queries": "unlabeled"})
    assert (len(store.doubts()), len(store.graph_distances("m00001")), store.export("neighbors", "n.csv")) == (0, 0, 0)
    assert store.report("report.html")
    write("data/2.parquet", {**messages(2, 1, 60), "label": ["cats", None]})
    store = lowbow.run("data", "s", settings={"neighbors.queries": "unlabeled"})
    assert store.neighbors()["id"].to_pylist() == ["m00061"] * 10


def test_paths_and_doubts_start_from_the_right_documents_when_only_some_ask(cut_small):
    cut_small()
    columns = topical(150, topics=3)
    columns |= {"label": [str(x) for x in columns.pop("topic")], "split": messages(150)["split"]}
    columns["label"][90], columns["label"][91] = columns["label"][90] + "?", columns["label"][91] + "?"
    store = lowbow.run(columns, settings={"neighbors.queries": "test"})
    nearest = store.neighbors().filter(pc.field("id") == 90).to_pylist()[0]
    paths = store.graph_distances(90).filter(pc.field("other_id") == nearest["neighbor_id"])
    assert paths["distance"].to_pylist() == pytest.approx([nearest["distance"]])
    assert store.doubts()["id"].to_pylist() == [90]


def laid_out(store):
    [manifest] = manifests.current(Path(store))
    return Part(Path(store), "neighbors", manifest.tasks["neighbors"][0]).facts()["blocks"]


def test_blocks_shrink_slowly_for_a_large_k_and_not_at_all_if_they_only_offer(cut_small):
    cut_small(BLOCK_VALUES=1 << 20, BLOCK_KEYS=2000, LONG_LIST=25)

    def blocks(k):
        run(write("a.parquet", messages(300)), f"s{k}", "neighbors", neighbors__k=k, neighbors__queries="test")
        return Counter("asking" if block[2] else "offering" for block in laid_out(f"s{k}"))

    assert [blocks(k) for k in (20, 100)] == [{"asking": 1, "offering": 1}, {"asking": 3, "offering": 1}]


def test_long_documents_get_blocks_up_to_twice_as_large_and_are_shared_sooner(cut_small):
    def blocks(words, **limits):
        """Of 24,000 entries in all, which count for six values each."""
        cut_small(BLOCK_KEYS=1 << 20, TEXT_BYTES=1 << 20, CURVE_VALUES=1 << 20, **limits)
        texts = [" ".join(f"w{row + x}" for x in range(words)) for row in range(24_000 // words)]
        run(write("a.parquet", {"text": texts}), f"s{words}", "neighbors", vocabulary__min_df=1)
        return len(laid_out(f"s{words}"))

    assert [blocks(words, BLOCK_VALUES=25_000) for words in (100, 300, 1000)] == [6, 4, 3]
    assert blocks(200, BLOCK_VALUES=1 << 20, SHARED_PAIRS=10_000) == 1  # 7,200 pairs
    assert blocks(400, BLOCK_VALUES=1 << 20, SHARED_PAIRS=4000) == 4  # 1,800 pairs


@settings(max_examples=6)
@given(
    cuts=st.sets(st.integers(1, 89), max_size=5),
    group=st.integers(1, 90),
    text=st.integers(3000, 30_000),
    block=st.integers(1500, 20_000),
    threads=st.integers(1, 3),
)
def test_no_result_depends_on_files_blocks_or_workers(tmp_path_factory, cut_small, cuts, group, text, block, threads):
    table, folder = pa.table(awkward(90)), tmp_path_factory.mktemp("cuts")
    cut_small(
        TEXT_BYTES=1 << 20,
        READ_BYTES=1 << 20,
        CURVE_VALUES=1 << 20,
        BLOCK_VALUES=1 << 20,
        BLOCK_KEYS=1 << 20,
        TILE=99,
    )
    whole = lowbow.run(table, folder / "whole")
    expected, matrix = tables(whole), whole.distances().compute()
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), 90], strict=True):
        write(folder / "data" / f"{start:03}.parquet", table[start:stop], row_group_size=group)
    cut_small(TEXT_BYTES=text, BLOCK_VALUES=block)
    store = lowbow.run(folder / "data", folder / "cut", settings={"cluster.workers": threads, "distance.matrix": True})
    assert tables(store) == expected
    assert_array_equal(store.distances().compute(), matrix)


def test_every_route_through_the_kernel_gives_the_same_exports(route, cut_small, monkeypatch):
    cut_small(BLOCK_VALUES=6000)
    chosen = tables(lowbow.run(awkward(), "chosen"))
    monkeypatch.setattr(search, "choose_routes", lambda *_: [Route(np.float32, False)])
    assert chosen == tables(lowbow.run(awkward(), "plain"))


@given(st.integers(0, 30), st.lists(st.integers(0, 4), min_size=5, max_size=5))
def test_each_pair_of_blocks_meets_once_unless_both_are_settled(ring, counts):
    kinds = [(*kind, settled) for settled in (False, True) for kind in ((True, True), (True, False), (False, True))]
    kinds = [kind for kind, count in zip(kinds, [ring, *counts], strict=True) for _ in range(count)]
    spans = [Span(number, 0, 1, *kind) for number, kind in enumerate(kinds)]
    wanted = [
        (a.number, b.number)
        for a, b in combinations_with_replacement(spans, 2)
        if ((a.asks and b.offers) or (b.asks and a.offers)) and not (a.settled and b.settled)
    ]
    for plan in waves(spans), [one_wave(spans)]:
        meetings = [(span, other) for wave in plan for span, others in wave for other in others]
        assert sorted(tuple(sorted([span.number, other.number])) for span, other in meetings) == wanted
        assert all(span.asks and other.offers for span, other in meetings)


@pytest.mark.parametrize("blocks", [6, 39, 400])
def test_a_wave_meets_about_as_many_blocks_as_gave_it_its_limits(blocks):
    """The ratio is how many neighbours it is likely to measure and store, for each one that is wanted."""
    spans = [Span(x, 0, 1, True, True) for x in range(blocks)]
    met = [sum(spans[0] in (span, other) for span, others in wave for other in others) for wave in waves(spans)]
    assert sum(met) == blocks
    assert (met[1:] <= np.cumsum(met)[:-1] + 1).all()


def test_tasks_grow_with_the_blocks_not_with_their_pairs():
    tasks = [sum(map(len, waves([Span(x, 0, 1, True, True) for x in range(blocks)]))) for blocks in (60, 240)]
    assert tasks[1] < 5 * tasks[0]


@pytest.mark.parametrize(("blocks", "merges"), [(6, 0), (12, 12), (40, 120)])
def test_lists_are_merged_between_waves_once_they_lie_in_many_parts(blocks, merges):
    spans, tasks = [Span(x, 0, 1, True, True) for x in range(blocks)], Tasks(neighbors.STAGE, Path("store"))
    lists.plan_meetings(
        tasks, lists.no_lists(spans), waves(spans), 1, lambda *x: [tasks.add(exact.search_blocks, None, 1, *x)]
    )
    meetings = [task for task in tasks if task.function is exact.search_blocks]
    assert len(tasks) - len(meetings) == merges
    assert max(len(task.inputs[2].parts) for task in meetings) <= sizes.FAN_IN // 2


@pytest.mark.parametrize(("rows", "blocks", "halved"), [(101, 4, 2), (101, 5, 0), (101, 6, 3), (11, 4, 2), (6, 6, 0)])
def test_the_last_meetings_of_an_even_ring_are_halved_and_miss_no_pair(rows, blocks, halved, monkeypatch):
    planned, plan = [], exact.plan

    def watched(tasks, *rest):
        found = plan(tasks, *rest)
        planned.extend(task.inputs[-1][0].half for task in tasks if task.function is exact.search_blocks)
        return found

    monkeypatch.setattr(exact, "plan", watched)
    monkeypatch.setattr(layout, "count_blocks", lambda keys, *_: blocks * bool(keys))
    monkeypatch.setattr(sizes, "BLOCK_VALUES", 1 << 40)  # so that each document is an equal load
    texts = messages(rows)["text"]
    store = lowbow.run({"text": texts}, settings={"neighbors.k": rows - 1})
    assert planned == [None] * (blocks * (blocks + 1) // 2 - halved) + [0, 1] * halved
    distances, indices = lowbow.nearest_neighbors(lowbow.LowbowVectorizer().fit_transform(texts), k=rows - 1)
    assert store.neighbors()["neighbor_id"].to_pylist() == indices.ravel().tolist()
    assert_array_equal(store.neighbors()["distance"], distances.ravel())


@pytest.mark.parametrize("kind", [(True, False), (False, True), (True, True, True)])
def test_no_meeting_is_halved_where_others_come_after_it(kind):
    ring = [Span(x, 0, 9, True, True) for x in range(4)]
    assert layout.opposites(ring) == {ring[0]: ring[2], ring[1]: ring[3]}
    assert not layout.opposites([*ring, Span(4, 0, 9, *kind), Span(5, 0, 9, *kind)])


def test_on_reuters_neighbours_equal_a_float64_brute_force(shared):
    path = shared("corpora/reuters21578.parquet")
    store = lowbow.run(path, settings={"curves.sigma": 0.2, "corpus.label": "topics"})
    corpus, words = pq.read_table(path).to_pydict(), store.vocabulary().to_pydict()
    numbers = {word: number for number, word in enumerate(words["word"])}
    documents = [
        np.array([numbers[word] for word in re.findall(r"[^\W_]+", text.casefold()) if word in numbers], int)
        for text in corpus["text"]
    ]
    roots = list(reference.sparse_roots(documents, np.array(words["weight"]), [0.1, 0.3, 0.5, 0.7, 0.9], 0.2))
    place = {name: row for row, name in enumerate(corpus["id"])}
    found = store.neighbors()
    indices = np.array([place[name] for name in found["neighbor_id"].to_pylist()]).reshape(len(place), 10)
    distances = found["distance"].to_numpy().reshape(len(place), 10)

    # The commonest words make most of a sparse product's work, and little of a dense one's.
    same, parts = 0, [(x[:, :256].toarray(), x[:, 256:]) for x in roots]
    whole = np.empty((len(place), len(place)), np.float32)
    for start in range(0, len(place), 200):
        rows, later = slice(start, start + 200), slice(start, None)
        dots = (common[later] @ common[rows].T + (rare[later] @ rare[rows].T).toarray() for common, rare in parts)
        whole[later, rows] = sum(np.arccos(np.minimum(1, x)) for x in dots) / 5
        whole[rows, later] = whole[later, rows].T
        matrix = whole[rows]
        np.fill_diagonal(matrix[:, start:], np.inf)
        matrix[matrix < 1e-7] = 0  # arccos cannot tell these from copies
        expected_distances, expected = reference.nearest(matrix, 10)
        assert_allclose(distances[rows], expected_distances, rtol=0, atol=1e-6)
        # Curves are stored in float32, so two neighbours within 1e-6 of each other may change places.
        assert_allclose(np.take_along_axis(matrix, indices[rows], axis=1), expected_distances, rtol=0, atol=1e-6)
        same += (indices[rows] == expected).sum()
    assert same > 0.9995 * indices.size
    assert store.status()["evaluation"]["micro_f1"] > 0.7


def test_documents_without_a_curve_are_counted_and_listed():
    write("a.parquet", {"id": list("abcdef"), "text": ["x y", None, "", " ?! ", "rare", "y x"]})
    summary, store = run("a.parquet", vocabulary__min_df=2), lowbow.open_store("s.lowbow")
    assert (summary["documents"], summary["skipped"]) == (2, 4)
    reasons = ["null text", "no tokens", "no tokens", "no known tokens"]
    assert store.skipped().to_pydict() == {
        "id": list("bcde"),
        "file": ["a.parquet"] * 4,
        "row": [1, 2, 3, 4],
        "reason": reasons,
    }
    assert store.neighbors().select(["id", "neighbor_id"]).to_pydict() == {
        "id": ["a", "f"],
        "neighbor_id": ["f", "a"],
    }
    assert_allclose(store.distances()[1].compute(), [np.pi / 2, 0, *[np.pi / 2] * 4], rtol=1e-7)


def test_a_census_in_pieces_is_the_same_when_files_came_out_of_order(cut_small):
    table = pa.table(awkward(200))
    whole = lowbow.run(table, "whole")
    cut_small(CENSUS_ROWS=7)
    for name in "bd", "ac", "e":
        for letter in name:
            write(f"data/{letter}.parquet", table.take(np.arange(40) + 40 * "abcde".index(letter)))
        summary = run("data", refit=True)
    store = lowbow.open_store("s.lowbow")
    assert tables(store) == tables(whole)
    assert store.skipped().select(["id", "reason"]) == whole.skipped().select(["id", "reason"])
    assert summary["skipped"] == len(whole.skipped()) > 2


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_k_larger_than_the_corpus_returns_what_there_is(count, cut_small):
    cut_small()
    columns = {name: values for name, values in messages(count).items() if name != "split"}
    store = lowbow.run(columns, settings={"neighbors.k": 10**12, "evaluate.k": 10**12, "vocabulary.min_df": 1})
    assert (len(store.neighbors()), len(store.predictions())) == (count * (count - 1), count)


def test_only_training_rows_fit_the_vocabulary():
    rows = {
        "text": ["a", "b", "c", "d"],
        "split": ["train", "train", "test", "dev"],
        "label": ["x", None, "x", "x"],
    }
    assert lowbow.run(rows, settings={"vocabulary.min_df": 1}).vocabulary()["word"].to_pylist() == ["a"]


def test_without_a_split_labelled_rows_are_scored_leave_one_out():
    rows = {"text": ["a b", "a b b", "c d", "c d d", "a b a", "c"], "label": ["x", "x", "y", "z", " ", None]}
    store = lowbow.run(rows, settings={"evaluate.k": 1})
    assert store.predictions()["predicted"].to_pylist() == ["x", "x", "z", "y", "x", "y"]
    assert [tuple(row.values()) for row in store.confusion().to_pylist()] == [
        ("x", "x", 2),
        ("y", "z", 1),
        ("z", "y", 1),
    ]
    scores = store.evaluation().to_pydict()
    assert (scores["class"], scores["f1"]) == ([None, "x", "y", "z"], [None, 1, 0, 0])
    assert (scores["accuracy"][0], scores["macro_f1"][0], scores["train_size"][0]) == (0.5, 1 / 3, 4)


def test_lists_of_labels():
    rows = {"text": ["a b", "a b b", "c d", "c d d", "a b"], "label": [["x", "y"], ["x"], [], [], None]}
    store = lowbow.run(rows, settings={"evaluate.k": 1})
    assert store.predictions()["predicted"].to_pylist() == [["x"], ["x", "y"], [], [], ["x", "y"]]
    scores = store.status()["evaluation"]
    assert (scores["accuracy"], scores["macro_f1"], scores["micro_f1"]) == (0.5, 0.5, 2 / 3)


def test_with_no_test_rows_the_unlabelled_are_still_predicted():
    store = lowbow.run({"text": ["a b", "a b", "a"], "label": ["x", "x", None], "split": ["train", "train", None]})
    assert store.predictions().to_pylist() == [{"id": 2, "label": None, "predicted": "x", "score": 1}]
    assert store.status()["evaluation"]["accuracy"] is None
    with pytest.raises(InputError, match=r'no row could be scored.* the split "test"'):
        store.evaluation()


def test_the_last_row_of_an_id_can_replace_the_others():
    table = pa.table(messages(30))
    write("data/a.parquet", messages(10, seed=5, first=20))
    write("data/b.parquet", table)
    summary = run("data", corpus__on_duplicate_id="last")
    assert (summary["documents"], summary["skipped"], summary["replaced"]) == (30, 0, 10)
    assert tables(lowbow.open_store("s.lowbow")) == tables(lowbow.run(table))


@pytest.mark.parametrize(
    "kind",
    [pa.int8(), pa.uint64(), pa.float32(), pa.decimal128(12, 2), pa.date32(), pa.timestamp("ms", "UTC")],
    ids=str,
)
def test_a_repeated_id_of_any_type_is_found_across_parts(kind, cut_small):
    cut_small(READ_BYTES=1)
    ids = pa.array([3, 1, 2, 1], pa.int64() if pa.types.is_timestamp(kind) else pa.int32()).cast(kind)
    write("a.parquet", {"id": ids, "text": ["x y"] * 4}, row_group_size=2)
    with pytest.raises(InputError, match=r"row 1, and again in .* row 3 \(from 0\). Repeated rows: 1\."):
        run("a.parquet")
    assert run("a.parquet", corpus__on_duplicate_id="last", neighbors__k=1)["replaced"] == 1
    assert lowbow.open_store("s.lowbow").neighbors()["id"].to_pylist() == ids.take([0, 2, 3]).to_pylist()
