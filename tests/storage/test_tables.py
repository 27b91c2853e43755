import bz2
import csv
import gzip
import io
import json
import lzma
import os
import shutil
import sys
import tomllib
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowbow
from corpus import command, messages, run, tables, worked, write
from lowbow import InputError
from lowbow.api.running import inspect
from lowbow.job.loading import load_job
from lowbow.stages import corpus
from lowbow.storage import columns, decoding, delimited, formats, rows, sources
from lowbow.storage.formats import Decoding
from lowbow.storage.rows import read_rows

ROWS = [["A1", 'He said "no", twice.\nThen; he\tleft.', "café"], ["007", "Plain words", None], ["A3", None, "talk"]]


def as_csv(rows=ROWS, header=("id", "text", "label"), **dialect):
    writer = csv.writer(buffer := io.StringIO(), **dialect)
    writer.writerows([header, *rows])
    return buffer.getvalue()


def as_lines(rows=ROWS):
    return "".join(json.dumps(dict(zip(("id", "text", "label"), row, strict=True))) + "\n" for row in rows)


def read(name, content, **settings):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    [x] = sources.find_sources(Path(name), Path("none"), False, Decoding(**settings))
    found = columns.resolve([x], {"text": "text", "id": None, "label": None, "split": None})
    extents = [corpus.extent_of([x], found, unit) for units in corpus.assign([x], []) for unit in units]
    batches = read_rows(extents, found.types, False)
    rows = [[row.get(role) for role in ("id", "text", "label")] for batch in batches for row in batch.to_pylist()]
    assert len(rows) == x.rows
    return rows


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", as_csv()),
        ("a.CSV", "\ufeff" + as_csv(delimiter=";", quoting=csv.QUOTE_ALL)),
        ("a.tsv", as_csv(delimiter="\t", lineterminator="\n")),
        ("a.txt", as_csv(delimiter="|", lineterminator="\r")),
        ("a.csv", 'Text\n"Tickets, 2026",,\n,,\n' + as_csv(header=[" ID", "Text ", "LABEL"]) + "\n,,\n  \n"),
        ("a.csv", "sep=;\n" + as_csv(delimiter=";")),
        ("a.csv", as_csv(ROWS[:1]) + "\n\ufeff" + as_csv(ROWS[1:])),
        ("a.csv", as_csv([[number, *row, ""] for number, row in enumerate(ROWS)], ["", "id", "text", "label", ""])),
        ("a.csv", as_csv([[*row, "x"] for row in ROWS], ["id", "text", "label", "Assigned\nqueue"])),
        ("a.csv", "Exported,by,hand\n" + as_csv().replace("words,", "words,NaN")),
        ("a.csv.gz", gzip.compress(as_csv().encode(), mtime=0)),
        ("a.csv.bz2", bz2.compress(as_csv().encode())),
        ("a.jsonl", "\ufeff" + as_lines().replace("\n", "\r\n\r\n").replace(', "label": null', "")),
        ("a.json", as_lines().replace("null", "NaN")),
        ("a.ndjson.xz", lzma.compress(as_lines().encode())),
        ("a.jsonl.zst", pa.compress(as_lines().encode(), "zstd", asbytes=True)),
    ],
    ids=lambda x: x if len(x) < 12 else "",
)
def test_a_file_as_people_save_it_has_the_same_rows(name, content):
    assert read(name, content) == ROWS


cells = st.text(st.sampled_from([*"ab,;|\t\"'\n\\ é"]), max_size=12).map(lambda x: f"x{x}")


@given(st.lists(cells, min_size=1, max_size=6), st.sampled_from(",;|"), st.booleans())
def test_whatever_a_csv_writer_writes_is_read_back(texts, separator, alone):
    rows = [[None if alone else f"r{number}", text, None] for number, text in enumerate(texts)]
    if alone:
        assert read("a.csv", as_csv([[x] for x in texts], ["text"])) == rows
    else:
        assert read("a.csv", as_csv([row[:2] for row in rows], ["id", "text"], delimiter=separator)) == rows


def test_a_tsv_without_quoting_keeps_its_quotes_and_its_rows():
    assert read("a.tsv", 'id\ttext\n1\t"Hello" she said\n') == [["1", '"Hello" she said', None]]
    assert read("a.tsv", 'id\ttext\n1\t"Open\n2\tsix feet\n') == [["1", '"Open', None], ["2", "six feet", None]]


def test_a_quoted_tsv_keeps_its_indented_paragraphs():
    assert read("a.tsv", 'label\ttext\nx\t"One\n\tTwo"\n') == [[None, "One\n\tTwo", "x"]]


def test_lists_of_labels_come_from_json_pandas_and_numpy():
    rows = [
        ["1", "a", '["x", "y"]'],
        ["2", "b", "['x', 'z']"],
        ["3", "c", "['y' 'z']"],
        ["4", "[]", "[]"],
        ["5", "e", ""],
    ]
    assert [row[2] for row in read("a.csv", as_csv(rows))] == [["x", "y"], ["x", "z"], ["y", "z"], [], None]
    assert read("a.csv", as_csv([*rows, ["6", "f", "[draft]"]]))[0][2] == '["x", "y"]'


def test_json_keeps_numbers_and_makes_a_mix_of_them_with_strings_strings():
    assert read("a.jsonl", as_lines([[1, "a", [1]], [2, "b", 3]])) == [[1, "a", [1]], [2, "b", [3]]]
    assert read("a.jsonl", as_lines([[1, "a", True], ["x", 5, None]])) == [["1", "a", True], ["x", "5", None]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,a\n2,a, b\n", "a.csv, line 3: it has 3 cells, and the header in line 1 has 2"),
        ("a.csv", "id,text\n1,a\n2\n", "a.csv, line 3: it has one cell, and the header in line 1 has 2"),
        ("a.csv", "id,text,label\n1,two\nlines,x\n", "line 2: it has 2 cells"),
        ("a.csv", 'id,text\n1,a\n2,"open\n3,c\n', "line 3: unexpected end of data. Close each quote"),
        ("a.csv", "Report\n\nid;body\n1;a\n", 'no column "text". It has: id, body. Set corpus.text = "body"'),
        ("a.csv", "n,type,body\n1,image,a\n2,text,b\n3,image,c\n", "It has: n, type, body"),
        ("a.csv", "n,type,body\n\n1,text,a\n\n2,text,b\n", "It has: n, type, body"),
        ("a.csv", 'n,body\n1,"a\ntext\nb"\n2,c\n', "It has: n, body"),
        ("a.tsv", 'id\ttext\n1\t"Open\n2\tsix feet 2"\n', "1 rows if quotes can hold line breaks, and 2 if"),
        ("a.csv", "text,text\na,b\n", "more than one column"),
        ("a.csv", "id,text\n,a\n", 'column "id" is null'),
        ("a.csv", as_csv().encode("cp1252"), "a.csv is not utf-8.*corpus.encoding"),
        ("a.csv.gz", gzip.compress(as_csv().encode(), mtime=0)[:-12], "Cannot read a.csv.gz"),
        ("a.csv.zst", "id,text", "Cannot read a.csv.zst"),
        ("a.json", '[{"text": "a"}]', "line 1: it is no object"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "line 2: it is not JSON"),
        ("a.jsonl", '{"text": ' + "[" * 100_000, "line 1: it is not JSON"),
        ("a.jsonl", '{"text": "\\ud83d"}', "not valid UTF-8"),
        ("a.xlsx", "PK", "Save its sheet as CSV"),
    ],
    ids=lambda x: x if len(x) < 12 else "",
)
def test_a_bad_file_is_named_with_its_line_and_the_fix(name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz"])
def test_a_line_past_the_limit_is_refused_without_reading_on(name, monkeypatch):
    monkeypatch.setattr(decoding, "LARGEST_TEXT", 1000)
    with pytest.raises(InputError, match="line 1: it has more than 1,000 characters"):
        read(name, gzip.compress(b"a" * 10_000_000)[:-9])  # its damaged end is never reached


@given(st.text("a\r\n\ufeff\x0c\u2028", max_size=30), st.integers(1, 8))
def test_lines_are_those_of_python_wherever_a_page_ends(monkeypatch, text, page):
    monkeypatch.setattr(decoding, "PAGE", page)
    Path("a").write_bytes(text.encode())
    file = decoding.TextFile(Path("a"), len(text.encode()), "utf-8", False)
    with file.opened() as opened, Path("a").open(encoding="utf-8", newline="") as plain:
        assert list(file.lines(opened)) == [line.removeprefix("\ufeff") for line in plain]


@pytest.mark.parametrize("page", [1, 7, 50, 5000])
@pytest.mark.parametrize(("limit", "most"), [("LARGEST_TEXT", 65), ("MOST_SEPARATORS", 21)])
def test_a_row_may_reach_its_limits_wherever_a_page_ends(limit, most, page, monkeypatch):
    monkeypatch.setattr(decoding, "PAGE", page)
    content = "A title\nid,text\n" + "1,a\n" * 5 + ('2,"' + "a,\n" * 20 + '"\n') * 3
    monkeypatch.setattr(delimited, limit, most)
    assert len(read("a.csv", content)) == 8
    monkeypatch.setattr(delimited, limit, most - 1)
    with pytest.raises(InputError, match="line 8: its row has more than"):
        read("a.csv", content)


@pytest.mark.parametrize("row", ['"' + "a\n" * 5000, '"\n",' * 200, "," * 200], ids=["cell", "cells", "commas"])
def test_a_row_past_the_limits_is_refused_before_it_is_whole(row, monkeypatch):
    monkeypatch.setattr(delimited, "LARGEST_TEXT", 1000)
    monkeypatch.setattr(delimited, "MOST_SEPARATORS", 100)
    with pytest.raises(InputError, match="line 92: its row has more than 1,000 characters or 100 separators"):
        read("a.csv", "id,text\n" + '1,"a, b, c, d"\n' * 90 + row)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_one_setting(encoding):
    assert read("a.csv", as_csv().encode(encoding), encoding=encoding) == ROWS


def test_a_changed_encoding_reads_the_file_again():
    Path("a.csv").write_bytes("text\nà la\nà la\n".encode("cp1252"))
    for encoding, word in ("cp1252", "à"), ("cp1251", "а"):
        assert (
            word
            in lowbow.run("a.csv", settings={"corpus.encoding": encoding}, refit=True).vocabulary()["word"].to_pylist()
        )
    with pytest.raises(InputError, match='no text encoding "hex"'):
        run("a.csv", corpus__encoding="hex")


def test_every_kind_of_corpus_gives_the_same_result(cut_small):
    cut_small()
    frame = pd.DataFrame(messages(90))
    expected = tables(lowbow.run(write("c.parquet", frame)))
    frame.to_csv("one.csv.gz")
    Path("many").mkdir()
    frame[:40].to_json("many/1.jsonl", orient="records", lines=True)
    frame[40:].to_csv("many/2.tsv", sep="\t", index=False)
    for name in "README.md", "LICENSE", "notes.txt", "CITATION.txt":
        Path("many", name).write_text("Not a table")
    frames = [dd.from_pandas(frame.set_index("id", drop=drop), npartitions=3) for drop in (True, False)]
    for number, source in enumerate(["one.csv.gz", "many", *frames]):
        assert tables(lowbow.run(source, f"store{number}")) == expected
    assert run("one.csv.gz", "on-workers", cluster__workers=2)["documents"] == 90
    assert not worked(run("one.csv.gz", "on-workers"))


@pytest.mark.parametrize("split", [False, True])
def test_a_folder_of_text_files_is_labelled_by_its_subfolders(split):
    columns = messages(60)
    for name, text, label, side in zip(*columns.values(), strict=True):
        path = Path("docs", side.title() * split, label, name + (".txt" if label == "cats" else ""))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8-sig")
    Path("docs/index.csv").write_text("a,b")
    assert run("docs")["evaluation"]["scored"] == (20 if split else 60)
    rows = lowbow.open_store("s.lowbow").predictions().to_pylist()
    assert all(row["id"].split("/")[-2] == row["label"] for row in rows)
    assert sum(row["label"] == row["predicted"] for row in rows) > 0.8 * len(rows)

    moved = Path("docs", rows[0]["id"])
    moved.rename(moved.parent.with_name("fish") / moved.name)
    run("docs")
    labels = {row["id"].split("/")[-1]: row["label"] for row in lowbow.open_store("s.lowbow").predictions().to_pylist()}
    assert labels[moved.name] == "fish" != rows[0]["label"]


def documents(texts):
    for name, text in texts.items():
        Path("docs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("docs", name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    found = inspect(load_job("docs", {}), remember=False)
    [read] = corpus.assign(found.sources, [])
    return list(
        read_rows([corpus.extent_of(found.sources, found.columns, x) for x in read], found.columns.types, False)
    )


def test_text_files_of_any_length_are_read_whole_into_one_batch():
    long = "né\r\n\ufeff" * formats._READ
    texts = {"a/1": "", "a/2.txt": long, "b/3.txt.gz": long, "b/4.md": "x" * formats._READ, "top.txt": "a cat"}
    [batch] = documents(texts)
    assert batch.to_pydict() == {
        "row": [0] * 5,
        "text": [*texts.values()],
        "id": [*texts],
        "label": ["a", "a", "b", "b", None],
        "member": [*range(5)],
    }


@pytest.mark.parametrize("name", ["2.txt", "2.txt.gz"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_text_file_is_refused_by_name_from_one_byte_past_the_limit(name, mark, monkeypatch):
    limit = 2 * formats._READ - 1
    for module in formats, rows:
        monkeypatch.setattr(module, "LARGEST_TEXT", limit)
    assert documents({"1.txt": "a", name: mark + "x" * limit, "3.txt": "c"})[0]["text"][1].as_py() == "x" * limit
    with pytest.raises(InputError, match=rf"docs/{name}, row 0 .*more than {limit:,} bytes"):
        documents({name: mark + "x" * (limit + 1)})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_text_file_whose_name_is_not_utf8_is_named_among_the_others():
    with pytest.raises(InputError, match=r'docs/b.\.txt, row 0 .*"id" is not valid UTF-8'):
        documents({"a.txt": "a", os.fsdecode(b"b\xe9.txt"): "b", "c.txt": "c"})


def test_an_export_cannot_overwrite_or_join_a_corpus_of_tables():
    Path("in").mkdir()
    pd.DataFrame(messages(30)).to_csv("in/a.csv")
    for source, target in ("in/a.csv", "in/a.csv"), ("in", "in/out.jsonl"):
        with pytest.raises(InputError, match="a file of the corpus"):
            lowbow.run(source).export("neighbors", target)
    assert lowbow.run("in/a.csv").export("neighbors", "in/out.csv") == 300


def test_an_export_cannot_overwrite_a_corpus_that_was_moved_copied_or_linked():
    Path("project/links").mkdir(parents=True)
    pd.DataFrame(messages(30)).to_csv("project/a.csv")
    Path("project/links/b.csv").symlink_to("../a.csv")
    lowbow.run("project/a.csv", "project/store")
    shutil.copytree("project", "copy")
    for store, target in (
        (lowbow.run("project/links"), "project/a.csv"),
        (lowbow.open_store("copy/store"), "copy/a.csv"),
    ):
        with pytest.raises(InputError, match="a file of the corpus"):
            store.export("neighbors", target)
    Path("project").rename("moved")
    Path("moved/a.csv").write_text("text\nedited since")
    with pytest.raises(InputError, match="a file of the corpus"):
        lowbow.open_store("moved/store").export("neighbors", "moved/a.csv")
    assert [lowbow.open_store("moved/store").export("neighbors", "moved/b.csv") for _ in range(2)] == [300, 300]


@pytest.mark.parametrize("name", ["{side}.csv", "data/{side}-0.csv", "{side}/all.csv", "{side}/{label}/{id}.txt"])
def test_the_names_of_files_and_folders_give_the_split(name):
    frame = pd.DataFrame(messages(60)).drop(columns="split").assign(side=["Train"] * 30 + ["val"] * 10 + ["test"] * 20)
    for path, some in frame.groupby([f"c/{name.format(**row)}" for row in frame.to_dict("records")]):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(some.to_csv() if path.endswith("csv") else some["text"].item())
    scores = run("c")["evaluation"]
    assert [scores[key] for key in ("protocol", "train_size", "scored", "classes")] == ["split", 30, 20, 3]


def test_init_warns_of_a_file_without_a_header():
    Path("a.tsv").write_text("ham\tSee you at the station at six\nspam\tYou have won a prize\n")
    assert "If a.tsv has no header, add one" in command("init", "a.tsv").stderr


def test_labels_that_differ_in_spaces_or_form_are_one_and_those_that_differ_in_case_are_told_of(caplog):
    write("c.parquet", {"text": ["a b"] * 4, "label": ["café", " cafe\u0301 ", "Tea", "tea."]})
    assert run("c.parquet")["evaluation"]["classes"] == 3
    assert '"Tea" and "tea." count as two classes' in caplog.text


def test_init_writes_a_job_that_runs():
    columns = messages(40)
    frame = {
        "Ticket ID": columns["id"],
        'Note "1"\n[x]': ["n"] * 40,
        "Words": columns["text"],
        "Queue": columns["label"],
    }
    write("in/my tickets.parquet", frame)
    done = command("init", "in/my tickets.parquet")
    assert "lowbow run 'my tickets.toml'" in done.stdout
    job = Path("my tickets.toml").read_text()
    assert [tomllib.loads(job)["corpus"][role] for role in ("text", "id", "label", "split")] == [
        "Words",
        "Ticket ID",
        "Queue",
        False,
    ]
    assert lowbow.run("my tickets.toml").status()["evaluation"]["scored"] == 40
    again = command("init", "in/my tickets.parquet")
    assert (again.returncode, "exists already" in again.stderr, Path("my tickets.toml").read_text()) == (2, True, job)

    Path("old.csv").write_bytes(
        ("Export\n\n" + as_csv(header=["n", "Body", "Category"], delimiter=";")).encode("cp1252")
    )
    assert command("init", "old.csv", "--out", "in/old.toml", "--set", "corpus.encoding=cp1252").returncode == 0
    assert lowbow.run("in/old.toml", settings={"vocabulary.min_df": 1}).predictions()["label"][0].as_py() == "café"
