"""Corpus, store and exports on a real S3 server."""

import io
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.exceptions import ClientError
from fsspec.asyn import sync_wrapper
from s3fs.errors import translate_boto_error

import lowbow
from corpus import altered, command, exports, messages, run, tables, wait_until, worked, write
from lowbow import InputError, LowbowError, StoreBusyError
from lowbow.api import collecting, verifying
from lowbow.engine.journal import Journal
from lowbow.stages import sizes
from lowbow.storage import files, parquet, records, s3, stretches
from lowbow.storage.decoding import TextFile
from lowbow.storage.files import locate
from lowbow.storage.listing import list_files
from services import AWS, end, free_ports


def put(url, columns, **options):
    s3.write(locate(url), Path(write("upload.parquet", columns, **options)).read_bytes())
    return url


def listed(corpus):
    return list(list_files(locate(corpus), lambda root, names: [x for x in names if parquet.starts_so(root / x)])[1])


def test_a_nightly_job_on_s3_gives_what_it_does_on_a_disk(bucket, monkeypatch):
    monkeypatch.setattr(s3, "WHOLE_BYTES", 20_000)  # the first file is then read in ranges
    store = f"{bucket}/s.lowbow"
    for name, columns in ("day=1/a b+c.parquet", messages(300)), ("day=2/000000_0", messages(20, 1, 300)):
        put(f"{bucket}/in/{name}", columns, row_group_size=100)
        write(f"in/{name}", columns, row_group_size=100)
        assert run(f"{bucket}/in", store)["tasks_run"] == run("in")["tasks_run"]
        assert exports(store) == exports("s.lowbow")
    assert lowbow.open_store(store).export("neighbors", f"{bucket}/out/new.parquet", new=True) == 200
    assert len(pq.read_table(io.BytesIO(s3.read(locate(f"{bucket}/out/new.parquet"))))) == 200
    with pytest.raises(InputError, match="would become, a file of the corpus"):
        lowbow.open_store(store).export("neighbors", f"{bucket}/in/new.parquet")

    with monkeypatch.context() as patch:
        patch.delattr(files, "opened")
        assert not worked(run(f"{bucket}/in", store))
    put(f"{bucket}/in/day=2/000000_0", messages(20, 2, 300))
    assert "curves" in worked(run(f"{bucket}/in", store))


def test_a_store_copied_to_s3_is_whole_and_can_be_verified_repaired_and_collected(bucket, news):
    for sigma in 0.1, 0.3, 0.2:
        run(news, curves__sigma=sigma)
    root = locate(f"{bucket}/s.lowbow")
    files.write_all(root, {name: Path("s.lowbow", name).read_bytes() for name in files.sizes(Path("s.lowbow"))})
    before = sum(files.sizes(root / "parts").values())
    assert 0 < collecting.collect(root, 1, False)["bytes_freed"] == before - sum(files.sizes(root / "parts").values())
    chunk = root / "parts" / next(name for name in files.sizes(root / "parts") if "values.zarr/c" in name)
    s3.write(chunk, b"")
    assert verifying.verify(root)["damaged"] == [str(chunk)]
    assert run(news, str(root))["tasks_run"] == 1
    assert verifying.verify(root)["sound"]
    assert tables(lowbow.open_store(str(root))) == tables(lowbow.open_store("s.lowbow"))


def test_a_listing_picks_what_it_would_on_a_disk(bucket):
    names = ["a.parquet", "x/b.pq", "x/y/c.parquet", "x-1/d.parquet", "x/_temporary/e.parquet", "_SUCCESS", "x/read.md"]
    for name in [*names, "s.lowbow/lowbow.json", "s.lowbow/parts/f.parquet", "x/lowbow.json", "new/g.parquet"]:
        s3.write(locate(f"{bucket}/in/{name}"), b"text")
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_text("text")
    for root in f"{bucket}/in", "in":
        records.overwrite(locate(f"{root}/new/lowbow.json"), {"lowbow_format": 1})
    assert len(listed("in")) == 4
    for pattern in "", "/", "/x", "/*.parquet", "/**/*.parquet", "/x*", "/?/y/**", "/[a-c].parquet", "/x/b.pq", "/x**":
        assert listed(f"{bucket}/in{pattern}") == listed(f"in{pattern}")


def test_a_listing_goes_past_its_first_page(bucket):
    files.write_all(locate(bucket), {f"{number:04}.parquet": b"" for number in range(1005)})
    assert len(listed(bucket)) == len(files.names(locate(bucket))) == 1005


def test_a_file_is_created_once_and_a_repeated_request_is_no_conflict(bucket):
    for file in locate(f"{bucket}/x"), Path("x"):
        assert [files.create(file, data) for data in (b"a", b"b", b"a")] == [True, False, True]
        assert files.read(file) == b"a"


def test_a_server_that_ignores_conditional_writes_is_refused(bucket, news, monkeypatch):
    write_object = s3.write
    monkeypatch.setattr(s3, "write", lambda url, data, mode="": write_object(url, data))
    with pytest.raises(InputError, match="ignores conditional writes"):
        run(news, bucket)
    assert not files.names(locate(bucket))


def test_one_driver_works_at_a_time_and_rows_in_memory_will_do(bucket):
    with Journal(locate(bucket), "run"), pytest.raises(StoreBusyError):
        lowbow.run(pa.table(messages(30)), bucket)
    assert len(lowbow.run(pa.table(messages(30)), bucket).neighbors()) == 300


def test_what_is_not_there_is_named(bucket, news):
    put(f"{bucket}/theirs/a.parquet", messages(3))
    for source, store, message in (
        (f"{bucket}/absent", "s.lowbow", "absent does not exist"),
        ("s3://absent/x.parquet", "s.lowbow", "s3://absent/x.parquet does not exist"),
        (news, f"{bucket}/theirs", "is not a lowbow store"),
    ):
        with pytest.raises(InputError, match=message):
            run(source, store)


def test_credentials_reach_no_file_and_no_message(bucket):
    corpus, store = put(f"{bucket}/a.parquet", messages(40)), f"{bucket}/s.lowbow"
    secrets = AWS["AWS_ACCESS_KEY_ID"], AWS["AWS_SECRET_ACCESS_KEY"]
    without = {name: value for name, value in os.environ.items() if value not in secrets}
    closed = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_ports(1)[0]}", "AWS_MAX_ATTEMPTS": "1"}
    said = []
    for source, environment, status, message in (
        (corpus, os.environ, 0, "Dask workers"),
        (corpus, without, 1, "Set AWS_ACCESS_KEY_ID"),
        (corpus, os.environ | {"AWS_SECRET_ACCESS_KEY": secrets[1] + "x"}, 1, "S3 refused access"),
        (corpus, os.environ | closed, 1, "does not answer"),
        (corpus, os.environ | {"AWS_ENDPOINT_URL": "127.0.0.1:1"}, 1, "AWS_ENDPOINT_URL is no URL"),
        (corpus.replace("//", f"//{secrets[0]}:{secrets[1]}@"), os.environ, 2, "holds no credentials"),
    ):
        done = command("run", source, "--store", store, "--workers", "2", env=environment)
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (status, True, False)
        said.append((done.stdout + done.stderr).encode())
    said += [s3.read(locate(store) / name) for name in files.sizes(locate(store))]
    assert not any(secret.encode() in text for secret in secrets for text in said)


@pytest.mark.parametrize("method", ["opened", "fetch"], ids=["in ranges", "whole"])
def test_an_object_replaced_while_it_is_read_is_named(bucket, monkeypatch, method):
    corpus, read = put(f"{bucket}/a.parquet", messages(600), row_group_size=100), getattr(s3, method)
    for module in (s3, files) if method == "opened" else ():
        monkeypatch.setattr(module, "WHOLE_BYTES", 0)
    for moment in 1, 2:  # as it is hashed, and as it is copied
        count = iter(range(1, 9))

        def replaced(url, *size, moment=moment, count=count):
            if next(count) == moment:
                put(corpus, messages(700, moment))
            return read(url, *size)

        with monkeypatch.context() as patch, pytest.raises(LowbowError, match=r"a\.parquet changed while"):
            patch.setattr(s3, method, replaced), run(corpus)
    assert run(corpus)["documents"] == 700


@pytest.fixture
def answers(monkeypatch):
    """Errors that stand in for the next answers to reads and writes. None lets a request through."""
    filesystem, errors = s3._filesystem(), []
    call = filesystem._call_s3

    async def answer(method, *arguments, **options):
        if method in ("get_object", "put_object") and errors and (error := errors.pop(0)):
            response = {"Error": {"Code": error[1]}, "ResponseMetadata": {"HTTPStatusCode": error[0]}}
            raise translate_boto_error(ClientError(response, method))
        return await call(method, *arguments, **options)

    monkeypatch.setattr(filesystem, "_call_s3", answer)
    monkeypatch.setattr(filesystem, "call_s3", sync_wrapper(answer, filesystem))
    return errors


def test_tasks_share_a_large_text_table(bucket, monkeypatch, cut_small):
    for module, name, size in (s3, "WHOLE_BYTES", 0), (files, "WHOLE_BYTES", 0), (stretches, "SIZE", 3000):
        monkeypatch.setattr(module, name, size)
    cut_small(READ_BYTES=0, TEXT_BYTES=6000, BLOCK_VALUES=1 << 20)
    columns = messages(300)
    lines = [",".join(row) for row in [columns, *zip(*columns.values(), strict=True)]]
    s3.write(locate(f"{bucket}/a.csv"), "\n".join(lines).encode())
    assert run(f"{bucket}/a.csv")["stages"]["corpus"]["tasks_run"] > 10
    assert tables(lowbow.open_store("s.lowbow")) == tables(lowbow.run(write("a.parquet", columns)))


def test_a_large_text_file_is_read_in_few_requests_each_of_which_outlasts_an_outage(bucket, answers, monkeypatch):
    monkeypatch.setattr(s3, "WHOLE_BYTES", 0)
    s3.write(url := locate(f"{bucket}/a.csv"), b"a line\n" * 1_000_000)
    answers += [None, (503, "Busy"), None, None, None, (400, "OneRequestTooMany")]
    with TextFile(url, 7_000_000, "utf-8", False).opened() as file:
        assert sum(1 for _ in file) == 1_000_000
    assert len(answers) == 1


def test_a_passing_refusal_is_tried_again_and_a_lasting_one_is_not_blamed_on_the_file(bucket, answers):
    corpus = put(f"{bucket}/a.parquet", messages(30))
    answers += [(409, "ConditionalRequestConflict"), (429, "TooManyRequests")]
    assert files.create(locate(f"{bucket}/x"), b"a")
    answers += [(400, "AuthorizationHeaderMalformed")]
    with pytest.raises(LowbowError, match=r"^S3 refused a request .*HeaderMalformed"):
        run(corpus)


def test_an_object_that_is_cut_off_is_fetched_again_though_it_is_the_first_request(monkeypatch):
    bodies = [b"ab", b"abcd"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Length: 4\r\nETag: "tag"\r\n\r\n' + bodies.pop(0))

    with HTTPServer(("127.0.0.1", 0), Handler) as server, ThreadPoolExecutor() as pool:
        for name, value in {**AWS, "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{server.server_port}"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        monkeypatch.setattr(s3, "_filesystem", cache(s3._filesystem.__wrapped__))
        monkeypatch.setattr(s3, "_answered", set())
        pool.submit(server.serve_forever)
        try:
            copy = s3.fetch(s3.Url("bucket/key"))
        finally:
            server.shutdown()
    assert copy == (b"abcd", '"tag"')


BREAKING = """
import gc, os, socket, threading
from concurrent.futures import ThreadPoolExecutor
from lowbow.storage import s3

def hang_up():
    while True:
        server.accept()[0].close()

server = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=hang_up, daemon=True).start()
os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.getsockname()[1]}"
s3._filesystem().retries = 1
with ThreadPoolExecutor(20) as pool:
    writes = [pool.submit(s3.write, s3.Url("bucket/key"), b"a") for _ in range(200)]
print(*{type(write.exception()).__name__ for write in writes})
del writes
gc.collect()
"""


def test_connections_that_break_as_they_open_print_no_traceback():
    environment = os.environ | AWS | {"AWS_MAX_ATTEMPTS": "1"}
    done = subprocess.run([sys.executable, "-c", BREAKING], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("UnreachableError\n", "")


def test_a_run_outlasts_an_outage_or_says_so_and_resumes(bucket, s3_server, launch, monkeypatch):
    corpus, drivers = put(f"{bucket}/a.parquet", messages(300), row_group_size=50), {}
    options = {"stderr": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"AWS_MAX_ATTEMPTS": "1"}}
    for store, patience in (f"{bucket}/patient", 120), (f"{bucket}/hasty", 0):
        setup = f"sizes.READ_BYTES, s3.OUTAGE_SECONDS = 20_000, {patience}"
        drivers[store] = launch(*altered(setup), "run", corpus, "--store", store, "--json", **options)
        wait_until(lambda store=store: files.names(locate(store) / "receipts/tokens"))
        drivers[store].send_signal(signal.SIGSTOP)  # or one might finish before the other has begun
    end(s3_server.process)
    patient, hasty = drivers.values()
    try:
        for driver in patient, hasty:
            driver.send_signal(signal.SIGCONT)
        assert any("does not answer" in line for line in patient.stderr)
        log = hasty.communicate(timeout=100)[1]
        assert (hasty.returncode, "does not answer" in log, "Traceback" in log) == (1, True, False), log
    finally:
        s3_server.start()
    assert json.loads(patient.communicate(timeout=300)[0])["documents"] == 300
    monkeypatch.setattr(sizes, "READ_BYTES", 20_000)
    assert run(corpus, f"{bucket}/hasty")["tasks_reused"]
    run(corpus)
    assert all(exports(store) == exports("s.lowbow") for store in drivers)
