"""Files that are lost or spoilt, a disk that fills, and a corpus that changes under a run."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import lowbow
from corpus import command, exports, messages, run, write
from lowbow.api.collecting import collect
from lowbow.api.verifying import verify
from lowbow.storage import files, manifests, parquet, rows
from services import need

ROOT = Path("s.lowbow")


def flip(path, rng):
    data = bytearray(path.read_bytes())
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    path.write_bytes(data)


DAMAGE = {
    "deleted": lambda path, _: path.unlink(),
    "truncated": lambda path, rng: os.truncate(path, rng.randrange(path.stat().st_size)),
    "flipped": flip,
}


def files_of(part):
    return [ROOT / part.receipt["folder"] / name for name in part.receipt["checksums"]]


def test_random_damage_is_never_read_and_is_rebuilt_alone(night, seed, record_property):
    night, rng = night(2, done=True), random.Random(seed)
    [manifest] = manifests.current(ROOT)
    parts = [part for name in manifest.outputs for part in manifest.parts(ROOT, name)] + manifest.planned(
        ROOT, "curves"
    )
    part, kind = rng.choice(parts), ["chunk", "receipt", "manifest"][seed % 3]
    path = {"chunk": rng.choice(files_of(part)), "receipt": part.receipt_path, "manifest": ROOT / "manifests/2.json"}[
        kind
    ]
    DAMAGE[how := rng.choice(list(DAMAGE))](path, rng)
    assert verify(ROOT)["damaged"] == [str(path)]
    seen = night.check_reader()
    assert seen != "old"
    record_property("fault", f"{kind} {how}: reader saw {seen}")
    assert night.check_resumes()["tasks_run"] == (kind != "manifest")
    assert verify(ROOT)["sound"]


@pytest.mark.parametrize("output", ["catalog", "vocabulary", "census", "neighbors", "predictions", "scores"])
def test_a_run_finds_damage_in_what_exports_read_without_being_told(night, output):
    night = night(2, done=True)
    flip(files_of(manifests.current(ROOT)[0].parts(ROOT, output)[0])[-1], random.Random(0))
    assert night.check_resumes()["tasks_run"] == 1


@pytest.mark.parametrize("stage", ["corpus", "tokens", "vocabulary", "curves", "neighbors", "evaluate"])
def test_an_append_mends_the_damage_that_it_meets(night, stage):
    night, rng = night(2), random.Random(0)
    [manifest] = manifests.current(ROOT)
    parts = manifest.planned(ROOT, stage)
    # What is pinned, and the old rows, can be made again only from the parts that they were made from.
    for part in {"vocabulary": parts[-1:], "corpus": [parts[0], parts[-1]]}.get(stage, parts):
        for path in files_of(part):
            flip(path, rng)
    night.check_resumes()


@pytest.mark.parametrize("name", ["lowbow.json", "sources.json", "manifests/1.json", "spares/1.json", "runs/1.json"])
@pytest.mark.parametrize("how", ["deleted", "truncated"])
def test_no_one_record_is_needed_to_keep_the_vocabulary_pinned(night, name, how):
    night = night(2)
    DAMAGE[how](ROOT / name, random.Random(0))
    assert night.check_reader() == "old"
    assert night.check_resumes()["pinned"]
    assert verify(ROOT)["sound"]


def test_a_result_with_no_sound_manifest_is_an_error_and_is_made_again(night):
    night = night(2, done=True)
    for path in manifests.copies(ROOT, 2):
        path.write_text("")
    with pytest.raises(lowbow.LowbowError, match=r"2\.json and its spare are damaged"):
        lowbow.open_store(ROOT)
    assert night.check_resumes()["tasks_run"] == 0


@pytest.fixture
def small_disk():
    need("mount", root=True)
    ROOT.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "lowbow-test", ROOT], check=True)
    yield
    subprocess.run(["umount", ROOT], check=True)


@pytest.mark.parametrize("room", [0, 200_000, 600_000])
def test_a_full_disk_is_named_and_gc_still_works(night, small_disk, room, undisturbed):
    night(1)
    shutil.copytree(undisturbed[0] / "first", ROOT, dirs_exist_ok=True)
    shutil.copytree(undisturbed[0] / "data", "data", dirs_exist_ok=True)
    night = undisturbed[2]
    (ROOT / "filler").write_bytes(bytes(shutil.disk_usage(ROOT).free - room))
    done = subprocess.run(night.command(), capture_output=True, text=True)
    assert (done.returncode in (1, 2), "Traceback" in done.stderr) == (True, False)
    assert "No space left" in done.stderr or "GB free" in done.stderr
    assert night.check_reader() == "old"
    assert command("gc", ROOT).returncode == 0
    (ROOT / "filler").unlink()
    night.check_resumes()


@pytest.mark.parametrize("whole", [False, True], ids=["in batches", "whole"])
def test_a_source_that_is_replaced_while_it_is_read_is_named(night, monkeypatch, whole):
    night, batches, fetch = night(2), parquet.batches, rows.fetched
    good = Path("data/3.parquet").read_bytes()

    def replace(path):
        if path.name == "3.parquet":
            write(path, messages(150, 9, 500), row_group_size=50)

    def replacing(path, *rest):
        for batch in batches(path, *rest):
            replace(path)
            yield batch

    with monkeypatch.context() as patch:
        if whole:
            patch.setattr(rows, "fetched", lambda root, name, *rest: replace(root / name) or fetch(root, name, *rest))
        else:
            patch.setattr(files, "WHOLE_BYTES", 0)
            patch.setattr(parquet, "batches", replacing)
        with pytest.raises(lowbow.LowbowError, match=r"3\.parquet changed while"):
            run("data")
    assert night.check_reader() == "old"
    Path("data/3.parquet").write_bytes(good)
    night.check_resumes()


def test_gc_that_is_cut_short_anywhere_leaves_the_result_whole(night, monkeypatch):
    night = night(2, done=True)
    for name in "unlink", "rmdir", "unlink", "unlink":
        real, calls = getattr(os, name), iter(range(15))

        def failing(*arguments, real=real, calls=calls, **options):
            if next(calls, None) == 14:
                raise KeyboardInterrupt
            return real(*arguments, **options)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, name, failing), collect(ROOT, 1, False)
        assert verify(ROOT)["sound"]
        assert exports(ROOT) == night.new
