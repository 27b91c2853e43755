"""Work to do = tasks planned - tasks done."""

import shutil
from pathlib import Path

import pyarrow as pa
import pytest

import lowbow
from corpus import messages, run, snapshot, tables, worked, write
from lowbow import InputError


def test_a_second_run_does_no_work_and_writes_only_its_log(news, cut_small):
    cut_small()
    first = run(news, distance__matrix=True)
    before = snapshot("s.lowbow")
    second = run(news, distance__matrix=True, cluster__workers=1)
    assert (first["tasks_reused"], second["tasks_run"], second["tasks_reused"]) == (0, 0, first["tasks_run"])
    added = snapshot("s.lowbow").items() ^ before.items()
    assert sorted(path.as_posix() for path, _ in added) == ["s.lowbow/logs/2.log", "s.lowbow/runs/2.json"]


@pytest.mark.parametrize(
    ("change", "stages"),
    [
        ({"evaluate__k": 3}, {"evaluate"}),
        ({"neighbors__k": 4}, {"neighbors"}),
        ({"distance__matrix": True}, {"distances"}),
        ({"distance__metric": "cosine"}, {"neighbors", "evaluate"}),
        ({"curves__sigma": 0.1}, {"curves", "neighbors", "evaluate"}),
        ({"curves__idf_power": 0.5}, {"curves", "neighbors", "evaluate"}),
        ({"curves__smoothing": 0.01}, {"curves", "neighbors", "evaluate"}),
        ({"vocabulary__min_df": 3}, {"vocabulary", "curves", "neighbors", "evaluate"}),
        ({"tokens__ngram": 2}, {"tokens", "vocabulary", "curves", "neighbors", "evaluate"}),
        ({"tokens__ngram": [1, 2]}, {"corpus", "tokens", "vocabulary", "curves", "neighbors", "evaluate"}),
        ({"corpus__label": "split"}, {"corpus", "evaluate"}),
    ],
)
def test_a_changed_setting_redoes_only_what_depends_on_it(news, change, stages):
    run(news)
    assert worked(run(news, **change)) == stages
    run(news, "fresh", **change)
    assert tables(lowbow.open_store("s.lowbow")) == tables(lowbow.open_store("fresh"))
    assert run(news)["tasks_run"] == 0


def test_a_count_and_a_share_of_one_are_different_limits(news):
    assert run(news, vocabulary__min_df=1, vocabulary__max_df=1)["words"] < run(news, vocabulary__min_df=1)["words"]


def test_an_edited_label_rebuilds_no_curves(news):
    run(news)
    columns = messages(120)
    columns["label"][0] = "birds"
    assert worked(run(write(news, columns))) == {"corpus", "evaluate"}
    assert lowbow.open_store("s.lowbow").predictions()["label"][0].as_py() == "birds"


def test_moving_a_corpus_or_a_store_recomputes_nothing(news):
    run(news)
    Path(news).rename("moved.parquet")
    Path("s.lowbow").rename("moved.lowbow")
    assert run("moved.parquet", "moved.lowbow")["tasks_run"] == 0


def test_without_a_split_the_vote_uses_the_stored_neighbours(news):
    assert run(news, corpus__split=False)["stages"]["evaluate"]["tasks_run"] == 2


def test_until_leaves_readers_a_whole_result_and_the_next_run_the_rest(news, caplog):
    assert worked(run(news, until="vocabulary")) == {"corpus", "tokens", "vocabulary"}
    with pytest.raises(InputError, match="stopped after vocabulary"):
        lowbow.open_store("s.lowbow").neighbors()
    assert worked(run(news)) == {"curves", "neighbors", "evaluate"}
    old = lowbow.open_store("s.lowbow").neighbors()
    run(news, until="curves", curves__sigma=0.05)
    assert lowbow.open_store("s.lowbow").neighbors() == old
    assert "stopped after curves, so this is result 2" in caplog.text
    run(news, until="neighbors", curves__sigma=0.05)
    assert lowbow.open_store("s.lowbow").neighbors() == lowbow.run(news, settings={"curves.sigma": 0.05}).neighbors()


def test_an_append_leaves_old_parts_alone_and_the_vocabulary_pinned_until_refit():
    write("data/a.parquet", messages(40))
    write("data/c.parquet", messages(40, seed=1, first=80))
    words = lowbow.run("data", "s.lowbow").vocabulary()
    write("data/b.parquet", messages(40, seed=2, first=40))
    summary = run("data")
    assert (summary["stages"]["tokens"]["tasks_run"], summary["stages"]["tokens"]["tasks_reused"]) == (1, 1)
    assert (summary["stages"]["curves"]["tasks_reused"], summary["pinned"]) == (1, True)

    store = lowbow.open_store("s.lowbow")
    assert store.vocabulary() == words
    rows = pa.concat_tables(
        pa.table(messages(40, seed, first)) for seed, first in [(0, 0), (2, 40), (1, 80)]
    ).to_pylist()
    fitted = lowbow.LowbowVectorizer().fit([x["text"] for x in rows[:40] + rows[80:] if x["split"] == "train"])
    _, indices = lowbow.nearest_neighbors(fitted.transform([row["text"] for row in rows]))
    assert store.neighbors()["neighbor_id"].to_pylist() == [rows[index]["id"] for index in indices.ravel()]

    assert run("data")["tasks_run"] == 0
    assert tables(lowbow.run("data", "s.lowbow", refit=True)) == tables(lowbow.run("data", "fresh"))
    assert not run("data")["pinned"]


def test_a_run_warns_when_the_pinned_vocabulary_has_gone_stale(caplog):
    run(write("a.parquet", {"text": ["a b", "a b"]}))
    assert run(write("a.parquet", {"text": ["a b", "a b", "x y z a"]}))["unknown_share"] == 3 / 8
    assert "38% of the tokens are not in the vocabulary" in caplog.text
    assert "--refit" in caplog.text


def test_without_ids_a_change_that_renumbers_rows_is_refused():
    write("data/b.parquet", {"text": ["a b", "a b c"]})
    run("data")
    write("data/b.parquet", {"text": ["a b b", "a b c"]})
    write("data/c.parquet", {"text": ["b a"]})
    assert run("data")["documents"] == 3
    write("data/a.parquet", {"text": ["a"]})
    with pytest.raises(InputError, match="would renumber old rows: 0 would become 1"):
        run("data")
    assert run("data", refit=True)["documents"] == 4


def test_a_file_that_repeats_old_texts_cannot_renumber_them_either():
    write("data/b.parquet", {"text": ["a b", "a b c"]})
    run("data")
    write("data/a.parquet", {"text": ["c", "a b", "a b c"]})
    with pytest.raises(InputError, match="0 would become 3"):
        run("data")
    next(x for x in Path("s.lowbow/receipts/corpus").iterdir() if '"rows": 2, "replaced"' in x.read_text()).unlink()
    with pytest.raises(InputError, match="0 would become 3"):  # the old catalog is made again
        run("data")
    shutil.rmtree("s.lowbow/receipts/corpus")
    write("data/b.parquet", {"text": ["a b", "a b c", "b"]})
    with pytest.raises(InputError, match="Run with --refit"):
        run("data")


def test_labels_edited_in_files_of_several_appends_rebuild_no_curves():
    for number in range(2):
        write(f"data/{number}.parquet", messages(30, number, 30 * number))
        run("data")
    for number in range(2):
        write(f"data/{number}.parquet", {**messages(30, number, 30 * number), "label": ["x"] * 30})
    assert worked(run("data")) == {"corpus", "evaluate"}


def test_on_an_unchanged_corpus_a_result_does_not_depend_on_the_runs_before():
    write("a.parquet", {**messages(60), "sparse": [1, None, None, 2] * 15})
    run("a.parquet")
    assert (
        run("a.parquet", corpus__label="sparse")["words"] == run("a.parquet", "fresh", corpus__label="sparse")["words"]
    )
