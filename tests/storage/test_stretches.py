"""A large CSV or JSON Lines file is copied by many tasks."""

import csv
import io
import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowbow
from corpus import messages, run, tables, worked, write
from lowbow import InputError
from lowbow.api.running import dry_run
from lowbow.job.loading import load_job
from lowbow.storage import decoding, files, formats, notes, stretches
from lowbow.storage.formats import Decoding
from lowbow.storage.stretches import Stretch

LETTERS = {
    "utf-8": "é猫😀",
    "utf-8-sig": "é猫",
    "utf-16": "é😀",
    "utf-32": "😀",
    "cp1252": "é",
    "shift_jis": "猫",
    "gb18030": "猫😀",
    "iso2022_kr": "한",
    "utf-7": "é",
}


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("encoding", LETTERS)
@given(data=st.data(), end=st.sampled_from(["\n", "\r\n", "\r"]), page=st.integers(1, 60), gap=st.integers(1, 2))
def test_each_stretch_has_its_own_rows(monkeypatch, name, encoding, data, end, page, gap):
    monkeypatch.setattr(decoding, "PAGE", page)
    monkeypatch.setattr(stretches, "SIZE", 6)
    texts = ["x" + x for x in data.draw(st.lists(st.text('a,"\r\n' + LETTERS[encoding], max_size=9), min_size=1))]
    if name == "a.csv":
        writer = csv.writer(buffer := io.StringIO(), lineterminator=end * gap, quoting=csv.QUOTE_ALL)
        writer.writerows([["A title"], ["id", "Text"], *enumerate(texts)])
        content = buffer.getvalue()
    else:
        content = "".join(json.dumps({"Text": text}, ensure_ascii=False) + end * gap for text in texts)
    path = Path(name)
    size, kind = path.write_bytes(content.encode(encoding)), formats.format_of(path)
    request = formats.requests({name: kind}, Decoding(encoding=encoding))[kind]
    form, groups = formats.describer(request, "text")(path, size)

    def read(group):
        batches = formats.batches(path, name, size, form.schema, form.layout, range(0), Stretch(*group), ["Text"])
        return [text for batch in batches for text in batch["Text"].cast("large_string").to_pylist()]

    found = [read(group) for group in json.loads(json.dumps(groups))]
    assert [text for some in found for text in some] == texts
    assert len(found) == 1 if "iso2022" in encoding else all(len("".join(some[:-1])) < 6 for some in found)


@pytest.fixture
def saved(cut_small, monkeypatch):
    """Writes columns to a file, of which 120 messages are several reads."""
    cut_small(BLOCK_VALUES=1 << 20, TEXT_BYTES=9000)
    monkeypatch.setattr(stretches, "SIZE", 1000)
    monkeypatch.setattr(decoding, "PAGE", 500)
    monkeypatch.setattr(files, "WHOLE_BYTES", 0)

    def save(name, columns):
        frame = pd.DataFrame(columns)
        frame.to_csv(name, index=False) if "csv" in name else frame.to_json(name, orient="records", lines=True)
        return name

    return save


def copies(summary):
    return summary["stages"]["corpus"]["tasks_run"] - 1  # and the catalog


@pytest.mark.parametrize(("name", "tasks"), [("a.csv", 4), ("a.jsonl", 4), ("a.csv.gz", 1)])
def test_tasks_share_a_file_that_is_not_compressed(saved, name, tasks):
    planned = dry_run(load_job(saved(name, messages(120)), {"store": "s.lowbow"}), None, False)
    assert copies(run(name)) == planned["stages"]["corpus"]["tasks_to_run"] - 1 == tasks
    assert tables(lowbow.open_store("s.lowbow")) == tables(lowbow.run(write("a.parquet", messages(120))))
    assert not worked(run(name))


def test_rows_without_text_end_a_stretch_too(saved, monkeypatch):
    monkeypatch.setattr(stretches, "ROWS", 100)
    run(saved("a.jsonl", {"id": range(301), "text": [None] * 300 + ["a"]}), until="tokens")
    [entry] = notes.read(Path("s.lowbow")).values()
    assert [group[0] for group in entry.groups] == [100, 100, 100, 1]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_new_labels_tokenize_nothing_and_new_rows_only_the_end(saved, name):
    columns = messages(130)
    run(saved(name, {key: values[:120] for key, values in columns.items()}))
    columns["label"] = [label * 9 for label in columns["label"]]
    assert "tokens" not in worked(run(saved(name, {key: values[:120] for key, values in columns.items()})))
    assert run(saved(name, columns))["stages"]["tokens"]["tasks_run"] == 1


def test_a_file_that_is_cut_otherwise_reuses_no_copy(saved, monkeypatch):
    """As when a store has lost the note of a file that it read as one stretch."""
    name, expected = saved("a.csv", messages(120)), tables(lowbow.run(write("a.parquet", messages(120))))
    for size in 1 << 20, 8000:
        monkeypatch.setattr(stretches, "SIZE", size)
        Path("s.lowbow", notes.NAME).unlink(missing_ok=True)
        assert tables(lowbow.run(name, "s.lowbow")) == expected


def test_a_bad_row_in_a_later_stretch_has_its_number_in_the_file(saved):
    columns = messages(120)
    columns["id"][117] = None
    with pytest.raises(InputError, match=r'a\.csv, row 117 \(from 0\): column "id" is null'):
        run(saved("a.csv", columns))
