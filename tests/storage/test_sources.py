"""What a store remembers of its corpus's files."""

from itertools import count, pairwise
from pathlib import Path

import pytest

import lowbow
from corpus import messages, run, write
from lowbow.api.running import dry_run
from lowbow.job.loading import load_job
from lowbow.storage import files, folder, notes, records, sources
from lowbow.storage.formats import Decoding

STORE = Path("s.lowbow")


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that have been read."""
    names, digest = [], sources._digest_of_bytes
    monkeypatch.setattr(sources, "_digest_of_bytes", lambda path, size: names.append(path.name) or digest(path, size))
    return names


def save(texts):
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def find(corpus, store=STORE, **decoding):
    folder.make(store)
    return sources.find_sources(Path(corpus), store, True, Decoding(**decoding))


def facts(found):
    return [(x.name, x.digest, x.form, [*map(tuple, x.groups)], x.partitions) for x in found]


@pytest.mark.parametrize("suffix", [".txt", "", ".csv", ".jsonl", ".parquet"])
def test_files_that_are_read_alike_share_a_form_and_are_remembered(suffix, opened):
    for number in range(3):
        name, text = f"data/{number}{suffix}", "a cat" * (1 + number)
        if suffix == ".parquet":
            write(name, {"text": [text]})
        else:
            save({name: f"text\n{text}" if suffix == ".csv" else f'{{"text": "{text}"}}'})
    first = find("data")
    assert (len({x.form for x in first}), len({x.digest for x in first})) == (1, 3)
    assert facts(find("data")) == facts(first)
    assert len(opened) == 3
    assert len(records.read(STORE / "sources.json")["forms"]) == 1


def test_a_documents_rows_depend_on_its_name_and_a_tables_do_not():
    save({"docs/a.txt": "text\na", "docs/b.txt": "text\na", "tables/a.csv": "text\na", "tables/b.csv": "text\na"})
    assert [len({x.digest for x in find(corpus)}) for corpus in ("docs", "tables")] == [2, 1]
    assert find("tables")[0].digest != find("tables", encoding="cp1252")[0].digest


def test_a_remembered_document_takes_its_id_from_where_the_corpus_now_starts(opened):
    save({"all/2026/cats/1.txt": "a cat"})
    inner, outer = find("all/2026"), find("all")
    assert (inner[0].name, outer[0].name, opened) == ("cats/1.txt", "2026/cats/1.txt", ["1.txt"])
    assert inner[0].digest != outer[0].digest == find("all", Path("fresh"))[0].digest


def test_files_are_read_again_if_the_note_has_another_shape(opened):
    save({"data/1.txt": "a cat"})
    first = find("data")
    records.overwrite(STORE / "sources.json", {"files": {str(Path("data/1.txt").absolute()): {}}, "schemas": []})
    assert (facts(find("data")), len(opened)) == (facts(first), 2)


def spoiled_corpus():
    """Ten tables, of which the last cannot be read."""
    save({f"data/{number}.jsonl": f'{{"text": "a cat {number}"}}' for number in range(9)} | {"data/9.jsonl": "{"})


def test_a_quick_check_of_bad_input_leaves_no_store():
    spoiled_corpus()
    with pytest.raises(lowbow.InputError, match=r"9\.jsonl"):
        run("data")
    assert not STORE.exists()


@pytest.mark.parametrize("store", ["s.lowbow", "data/inside"])
@pytest.mark.parametrize("small_bytes", [0, files.WHOLE_BYTES], ids=["in threads", "in turn"])
def test_a_long_check_goes_on_from_where_it_stopped(store, small_bytes, opened, monkeypatch, caplog):
    spoiled_corpus()
    monkeypatch.setattr(files, "WHOLE_BYTES", small_bytes)
    with monkeypatch.context() as patch:
        patch.setattr(notes, "monotonic", count(0, notes.PAUSE_SECONDS).__next__)
        patch.setattr(notes, "PAUSE_SHARE", 0)
        with pytest.raises(lowbow.InputError, match=r"9\.jsonl"):
            run("data", store)
    save({"data/9.jsonl": '{"text": "a dog"}'})
    assert run("data", store, until="tokens")["rows"] == 10
    assert sorted(opened) == [f"{number}.jsonl" for number in range(10)]
    assert "Left out" not in caplog.text


def test_a_long_check_that_fails_leaves_the_stores_corpus_known(opened, monkeypatch):
    save({"a.csv": "text\na cat\na dog", "copy.csv": "text\na cat\na dog"})
    run("a.csv")
    spoiled_corpus()
    monkeypatch.setattr(notes, "PAUSE_SECONDS", 0)
    with pytest.raises(lowbow.InputError, match=r"9\.jsonl"):
        run("data")
    with pytest.raises(lowbow.InputError, match="or a copy of one"):
        lowbow.open_store(STORE).export("neighbors", "copy.csv")
    run("a.csv")
    assert opened.count("a.csv") == 1


def test_an_export_spares_a_renamed_parquet_corpus_though_the_note_is_lost(news):
    run(news)
    (STORE / "sources.json").unlink()
    Path(news).rename("renamed.parquet")
    with pytest.raises(lowbow.InputError, match="or a copy of one"):
        lowbow.open_store(STORE).export("neighbors", "renamed.parquet")
    for _ in range(2):
        assert lowbow.open_store(STORE).export("neighbors", "other.parquet") == 1200


def test_a_long_check_is_noted_ever_less_often(monkeypatch):
    now, noted = 0, []
    monkeypatch.setattr(notes, "monotonic", lambda: now)
    monkeypatch.setattr(notes, "write", lambda _, entries: noted.append(len(entries)))
    growing = notes.Growing(STORE, {})
    for now in range(1, 36_001):  # a file takes a second
        growing.add(now, None)
    assert noted[:3] == [30, 60, 90]
    assert len(noted) < 60
    assert all(later - last <= max(30, later / 10 + 1) for last, later in pairwise([*noted, 36_000]))


def test_a_dry_run_notes_nothing_however_long_it_takes(monkeypatch):
    monkeypatch.setattr(notes, "PAUSE_SECONDS", 0)
    assert dry_run(load_job(write("a.parquet", messages(20)), {"store": STORE}), None, False)["files"] == 1
    assert not STORE.exists()
