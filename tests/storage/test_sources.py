"""What a store remembers of its corpus's files."""

from pathlib import Path

import pytest

from corpus import write
from lowbow.storage import folder, records, sources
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


def test_a_note_of_another_shape_costs_only_a_reading(opened):
    save({"data/1.txt": "a cat"})
    first = find("data")
    records.overwrite(STORE / "sources.json", {"files": {str(Path("data/1.txt").absolute()): {}}, "schemas": []})
    assert (facts(find("data")), len(opened)) == (facts(first), 2)
