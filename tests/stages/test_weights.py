import logging
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csgraph

import lowbow
from corpus import command, messages, run, tables, worked, write
from lowbow import InputError, LowbowVectorizer
from lowbow.api.verifying import verify


def weights(store="s.lowbow"):
    return dict(
        zip(*lowbow.open_store(store).vocabulary().select(["word", "weight"]).to_pydict().values(), strict=True)
    )


@pytest.mark.parametrize(
    "content",
    [
        "word,weight\ncats0,2.5\nw0,0\n",
        "\ufeffOur weights, 2026\r\n\r\nWeight; WORD ;note\r\n2,5;Cats0;a,b\r\n;;\r\n0;w0\r\n",
        'word\tweight\n"cats0"\t25e-1\n\nw0\t0\nw0\t0.0\nunheard\t3\n',
    ],
)
def test_a_file_weighs_its_words_and_leaves_the_rest_at_one(news, content):
    Path("jobs").mkdir()
    Path("jobs/w.csv").write_bytes(content.encode())
    Path("jobs/job.toml").write_text('corpus.path = "../news.parquet"\ncurves.weighting = "w.csv"')
    run("jobs/job.toml")
    assert {word: x for word, x in weights().items() if x != 1} == {"cats0": 2.5, "w0": 0}
    assert verify(Path("s.lowbow").absolute())["sound"]


def test_a_word_of_no_weight_is_a_stop_word_and_an_edit_of_the_file_is_noticed():
    write("c.parquet", {"text": [*messages(60)["text"], "w0 w1 w0"]})
    Path("w.csv").write_text("word,weight\nw0,0\n")
    assert run("c.parquet", curves__weighting="w.csv")["skipped"] == 0
    Path("w.csv").write_text("word,weight\nw0,0\nw1,0\n")
    assert run("c.parquet", curves__weighting="w.csv")["skipped"] == 1
    stopped = lowbow.run("c.parquet", settings={"curves.weighting": "none", "tokens.stop_words": ["w0", "w1"]})
    assert lowbow.open_store("s.lowbow").neighbors() == stopped.neighbors()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_exported_weights_can_be_given_back(news, suffix):
    learned = lowbow.run(news, settings={"curves.label_power": 1})
    learned.export("vocabulary", f"w.{suffix}")
    run(news, curves__weighting=f"w.{suffix}")
    assert tables(lowbow.open_store("s.lowbow"), ["neighbors", "vocabulary"]) == tables(
        learned, ["neighbors", "vocabulary"]
    )


@pytest.mark.parametrize("tokens", [{"kind": "char", "ngram": 2}, {"kind": "whitespace"}])
def test_words_with_spaces_or_signs_come_back_from_a_csv(tokens):
    write("c.parquet", {"text": ["a = b - c", "=x + b @ c", "a - =x", "b = c +", "@ a"]})
    run("c.parquet", "first", tokens=tokens)
    lowbow.open_store("first").export("vocabulary", "w.csv")
    run("c.parquet", tokens=tokens, curves__weighting="w.csv")
    assert weights() == weights("first")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"word,weight\nw0,heavy\n", 'w.csv, line 2: the weight of "w0" is "heavy"'),
        (b"word,weight\nw0,-1\n", "Write 0, or a number"),
        (b"word,weight\nw0,nan\n", "Write 0, or a number"),
        (b"word,weight\nw0,2,5\n", "more cells than columns"),
        (b"word,weight\nw0,1\nw0,2\n", "line 3.*another weight"),
        (b"word;weight\nw0;2,5\nw1;1.200\n", "line 3.*thousands mark"),
        (b"word\tweight\nw0\t1,200\n", "line 2.*thousands mark"),
        (b"word,weight\nw0,1\nw1,2\nTotal,3\n", "sum of the others"),
        (b"w0,1\n", "no header"),
        (b"word,weight\n", "lists no word"),
        (b"word,weight\nunheard,2\n", r"No word of .*w\.csv \(unheard\)"),
        (b"word,weight\ncaf\xe9,2\n", "not UTF-8"),
        (None, "Check the path"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(news, content, message):
    if content:
        Path("w.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        run(news, curves__weighting="w.csv")


def test_a_misspelt_weighting_gets_a_suggestion(news):
    done = command("run", news, "--set", "curves.weighting=volum")
    assert (done.returncode, 'Did you mean "volume"' in done.stderr) == (2, True)


def test_listed_words_that_are_unknown_are_counted(news, caplog):
    Path("w.csv").write_text("word,weight\nw0,2\nunheard,3\n")
    with caplog.at_level(logging.WARNING):
        run(news, curves__weighting="w.csv")
    assert "change nothing: 1" in caplog.text


@pytest.mark.parametrize("settings", [{"weighting": "volume"}, {"label_power": 1.0, "idf_power": 0}])
def test_learned_weights_are_the_vectorizers_and_stay_pinned_until_a_refit(settings):
    columns = messages(150)
    write("c/1.parquet", columns)
    run("c", curves=settings)
    first, train = weights(), np.array(columns["split"]) == "train"
    vectorizer = LowbowVectorizer(**settings).fit(np.array(columns["text"])[train], np.array(columns["label"])[train])
    own = lowbow.pairwise_distances(vectorizer.transform(columns["text"]))
    assert lowbow.open_store("s.lowbow").distances().compute() == pytest.approx(own, abs=1e-4)
    assert own != pytest.approx(lowbow.run("c", settings={"curves.idf_power": 0}).distances().compute(), abs=1e-2)

    write("c/2.parquet", messages(60, seed=1, first=150))
    assert "weights" not in worked(run("c", curves=settings))
    assert weights() == first
    assert verify(Path("s.lowbow").absolute())["sound"]
    run("c", curves=settings, refit=True)
    run("c", "fresh", curves=settings)
    assert weights() == weights("fresh") != first


def test_labels_weigh_a_word_by_its_divergence_from_an_even_mix():
    rows = ["x both", "x both", "y both", "y both"]
    lowbow.run(
        write("c.parquet", {"text": rows * 5, "label": [0, 0, 1, 1] * 5, "split": ["train"] * 20}),
        "s.lowbow",
        settings={"curves": {"weighting": "none", "label_power": 1}},
    )
    assert weights() == pytest.approx({"both": 0.02, "x": 2.02, "y": 2.02})


def test_graph_distances_are_the_shortest_paths_through_the_neighbours():
    columns = messages(60)
    columns["text"][1], columns["text"][2] = columns["text"][0], ""
    store = lowbow.run(write("c.parquet", columns), settings={"neighbors.k": 2})
    steps, place = np.full((60, 60), np.inf), columns["id"].index
    for row in store.neighbors().to_pylist():
        steps[place(row["id"]), place(row["neighbor_id"])] = row["distance"]
    paths = csgraph.floyd_warshall(csgraph.csgraph_from_dense(steps, null_value=np.inf), directed=False)
    found = store.graph_distances(["m00000", "m00002", "m00007"]).to_pylist()
    expected = {(a, b): paths[a, b] for a in (0, 2, 7) for b in range(60) if a != b and np.isfinite(paths[a, b])}
    assert {(place(x["id"]), place(x["other_id"])): x["distance"] for x in found} == pytest.approx(expected)
    assert (expected[0, 1], max(expected.values()) > np.pi / 2) == (0, True)
    with pytest.raises(InputError, match='no document "m9"'):
        store.graph_distances("m9")
