"""On S3 a task asks for many files at once, and for a bounded number ahead of their use."""

import threading
import weakref
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from fsspec.asyn import sync_wrapper

import lowbow
from corpus import exports, messages, run, topical, wait_until, write
from lowbow import interrupts
from lowbow.analysis import effort
from lowbow.api.running import dry_run
from lowbow.engine.task import Driver, Stage, perform
from lowbow.job.loading import load_job
from lowbow.stages import corpus, sizes
from lowbow.stages.lists import load_in_turn
from lowbow.storage import files, parts, s3
from lowbow.storage.files import locate
from lowbow.storage.parts import DamageError, Draft, Part, facts_of, fetch_each
from lowbow.storage.s3 import Url
from lowbow.storage.waiting import ahead, clock


def drafted(root, number):
    draft = Draft(Part(locate(root), "stage", str(number)))
    draft.array("a", np.arange(3) + number)
    draft.table("b", pa.table({"x": [number]}))
    draft.table("b-2", pa.table({"x": [-number]}))
    return draft


def stored(root, count):
    for number in range(count):
        drafted(root, number).publish("test", 1, {"number": number})
    return [Part(locate(root), "stage", str(number)) for number in range(count)]


@pytest.fixture
def together(monkeypatch):
    """Holds back the requests below a folder until so many wait. Returns the names that were asked for."""

    def hold(method, folder, count):
        request, barrier, names = getattr(s3, method), threading.Barrier(count), []

        def held(url, *rest):
            if f"/{folder}/" in url.path:
                names.append(url.name)
                barrier.wait(30)
            return request(url, *rest)

        monkeypatch.setattr(s3, method, held)
        return names

    return hold


def test_the_receipts_of_several_parts_are_read_at_once_and_once_only(bucket, together):
    some, asked = stored(bucket, 4), together("read", "receipts", 4)
    assert facts_of(locate(bucket), some) == [part.facts() for part in some] == [{"number": x} for x in range(4)]
    assert len(asked) == 4


def test_the_wanted_files_of_several_parts_are_read_at_once_and_once_only(bucket, together):
    some, asked = stored(bucket, 4), together("read", "parts", 12)
    found = [(part.array("a")[0], part.table("b")["x"][0].as_py()) for part in fetch_each(some, "a", "b")]
    assert found == [(x, x) for x in range(4)]
    assert sorted(asked) == sorted(["zarr.json", "0", "b.parquet"] * 4)


def test_a_draft_sends_its_files_at_once_and_before_its_receipt(bucket, together, monkeypatch):
    sent, create = together("write", "parts", 4), files.create

    def create_last(file, data):
        assert len(files.sizes(locate(bucket) / "parts")) == 4
        return create(file, data)

    monkeypatch.setattr(files, "create", create_last)
    [part] = stored(bucket, 1)
    assert (len(sent), part.check()) == (4, part.receipt["bytes"])


def test_a_draft_holds_back_only_so_many_bytes_and_none_on_a_disk(bucket, monkeypatch):
    monkeypatch.setattr(parts, "UNSENT_BYTES", 25_000)
    for root, counts in (locate(bucket), [0, 0, 6, 6]), (Path("disk"), [2, 4, 6, 8]):
        draft = Draft(Part(root, "stage", "key"))
        for number, count in enumerate(counts):
            draft.array(str(number), np.zeros(1250))
            assert len(files.sizes(root)) == count


def test_small_files_of_a_corpus_are_read_at_once_at_each_step(bucket, together):
    documents = {f"cats/{number}": f"a cat {number % 2}".encode() for number in range(4)}
    for root in locate(f"{bucket}/in"), Path("in"):
        files.write_all(root, documents)
    asked = together("read_start", "cats", 4), together("fetch", "cats", 4)
    run(f"{bucket}/in", "far.lowbow"), run("in")
    assert exports("far.lowbow") == exports("s.lowbow")
    assert list(map(len, asked)) == [4, 2 * 4]  # to see that they are not Parquet; for digests, and to be copied


@pytest.mark.parametrize(
    ("suffix", "starts"), [(".md", 0), (".txt", 0), ("", 1), (".csv", 0), (".jsonl", 0), (".parquet", 0), (".dat", 1)]
)
def test_a_small_file_is_fetched_twice_when_it_is_new_and_never_again(bucket, monkeypatch, suffix, starts):
    table = Path(write("a.parquet", {"text": ["a cat"]})).read_bytes()
    content = {".csv": b"text\na cat\n", ".jsonl": b'{"text": "a cat"}', ".parquet": table, ".dat": table}
    files.write_all(locate(f"{bucket}/in"), {f"{name}{suffix}": content.get(suffix, b"a cat") for name in "ab"})
    filesystem, asked = s3._filesystem(), []
    call = filesystem._call_s3

    async def noted(method, *arguments, **options):
        if options.get("Key", "").endswith(f"/in/a{suffix}"):
            asked.append(options.get("Range", method))
        return await call(method, *arguments, **options)

    monkeypatch.setattr(filesystem, "_call_s3", noted)
    monkeypatch.setattr(filesystem, "call_s3", sync_wrapper(noted, filesystem))
    for _ in range(2):
        assert run(f"{bucket}/in", until="tokens")["rows"] == 2
        assert asked == ["bytes=0-3"] * starts + ["get_object"] * 2


def test_a_small_file_that_goes_before_it_is_copied_is_named(bucket, monkeypatch):
    files.write_all(locate(bucket), {"a.txt": b"one two", "b.txt": b"two one"})
    plan = corpus.plan
    monkeypatch.setattr(corpus, "plan", lambda *x: files.remove(locate(f"{bucket}/b.txt")) or plan(*x))
    with pytest.raises(lowbow.InputError, match=r"Cannot read s3://.*/b\.txt: .* Restore it"):
        run(bucket)


def test_damage_that_is_met_ahead_is_raised_in_its_turn(bucket):
    some = stored(bucket, 4)
    s3.write(locate(bucket) / some[2].receipt["folder"] / "b.parquet", b"")
    fetched = fetch_each(some, "b")
    assert [next(fetched), next(fetched)] == some[:2]
    with pytest.raises(DamageError, match=r"b\.parquet is missing or damaged"):
        next(fetched)


@pytest.mark.parametrize(("root", "lead"), [(Url("bucket"), 2), (Path(), 0)])
def test_reading_runs_so_far_ahead_and_keeps_no_answer(root, lead):
    started = []
    answers = ahead(root, lambda number: started.append(number) or np.array([number]), range(6), 2)
    for number in range(6):
        answer = weakref.ref(next(answers))
        wait_until(lambda answer=answer, number=number: answer() is None and len(started) >= min(6, number + 1 + lead))
        assert sorted(started) == list(range(min(6, number + 1 + lead)))


def test_reading_that_is_dropped_does_not_wait_for_its_requests():
    released, ended = threading.Event(), []
    answers = ahead(Url("bucket"), lambda number: number and ended.append(released.wait(30)), range(9), 1)
    next(answers)
    del answers
    assert not ended
    released.set()


def test_a_meeting_loads_its_first_two_blocks_at_once_and_its_resident_once():
    barrier = threading.Barrier(2)

    def load(name):
        barrier.wait(30)
        return [name]

    own, again, other = load_in_turn(Url("bucket"), load, "a", ["a", "b"])
    assert (own, again is own, other) == (["a"], True, ["b"])


def add_numbers(draft, some, unused):
    draft.table("good", pa.table({"x": [1]}))
    draft.table("bad", pa.table({"x": [2]}))
    return {"sum": sum(part.facts()["number"] for part in some)}


@pytest.fixture
def task(bucket, monkeypatch):
    """It is given three parts, and a fourth that does not exist."""
    monkeypatch.setattr("lowbow.engine.task.check_worker", lambda _: None)
    root = locate(bucket)
    return Stage("sums", 1).task(root, add_numbers, stored(bucket, 3), Part(root, "stage", "gone"))


def test_a_task_starts_by_reading_its_receipts_at_once(task, together):
    asked = together("read", "receipts/stage", 4)
    perform(task, Driver(task.part.root, 1, ""))
    assert (task.part.facts(), len(asked)) == ({"sum": 3}, 4)


def test_a_task_whose_upload_is_refused_leaves_no_file(task, monkeypatch):
    write_object = s3.write

    def refuse(url, data):
        if url.name == "bad.parquet":
            raise lowbow.LowbowError("refused")
        write_object(url, data)

    monkeypatch.setattr(s3, "write", refuse)
    with pytest.raises(lowbow.LowbowError, match="refused"):
        perform(task, Driver(task.part.root, 1, ""))
    assert not files.sizes(task.part.root / "parts/sums")


def test_after_an_interrupt_only_the_main_thread_waits_out_an_outage(monkeypatch):
    monkeypatch.setattr(interrupts, "_first", 1.0)
    monkeypatch.setattr(s3, "_answered", {"bucket"})

    def ask(_=None):
        failures = [s3.UnreachableError()]

        def request():
            if failures:
                raise failures.pop()
            return "answer"

        return s3._patiently(Url("bucket/key"), request)

    with pytest.raises(s3.UnreachableError):
        list(ahead(Url("bucket"), ask, range(2), 1))
    assert ask() == "answer"


def test_a_wait_within_a_wait_counts_once(monkeypatch):
    monkeypatch.setattr(clock, "seconds", 0)
    with monkeypatch.context() as patch:
        patch.setattr("lowbow.storage.waiting.time", type("Time", (), {"perf_counter": iter([0, 1, 3, 7]).__next__}))
        with clock.running(), clock.running():
            pass
    assert clock.seconds == 7


@pytest.mark.parametrize("settings", [{}, {"evaluate__model": "svm", "curves__label_power": 1}])
def test_many_parts_and_meetings_give_what_they_do_on_a_disk(bucket, cut_small, monkeypatch, settings):
    cut_small(BLOCK_VALUES=5000, READ_BYTES=14_000, TEXT_BYTES=14_000, CURVE_VALUES=8000)
    monkeypatch.setattr(sizes, "blocks_per_task", lambda _: 2)
    for name, columns in ("in/b.parquet", messages(150)), ("in/a.parquet", messages(20, 1, 150)):
        write(name, columns, row_group_size=30)
        assert run("in", bucket, **settings)["tasks_run"] == run("in", **settings)["tasks_run"]
        assert exports(bucket) == exports("s.lowbow")
    found = [lowbow.open_store(store).search("cats1 w3 w40") for store in (bucket, "s.lowbow")]
    assert found[0] == found[1]


def test_the_dry_run_allows_for_what_is_fetched_ahead(bucket, news):
    far, near = (dry_run(load_job(news, {"store": store}), None, False) for store in (bucket, "s.lowbow"))
    assert far["worker_memory_bytes"] - near["worker_memory_bytes"] == 200e6


def test_the_approximate_search_gives_what_it_does_on_a_disk(bucket, monkeypatch):
    for name, value in {"APPROXIMATE_FROM": 3, "SKETCHED_VALUES": 50_000, "RECALL_SAMPLE": 100}.items():
        monkeypatch.setattr(sizes, name, value)
    monkeypatch.setattr(effort, "MOST_PROBED", 5)
    columns = topical(2000)
    columns["text"][:2] = ["alone together"] * 2  # their lists are short, so they meet every block
    write("a.parquet", columns)
    found = [run("a.parquet", store, neighbors__method="approximate")["search"] for store in (bucket, "s.lowbow")]
    assert (found[0], found[0]["method"]) == (found[1], "approximate")
    assert lowbow.open_store(bucket).neighbors() == lowbow.open_store("s.lowbow").neighbors()
