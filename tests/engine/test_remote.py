"""Dask's own `scheduler` and `worker` commands, on loopback."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

import lowbow
from corpus import LOWBOW, command, run, tables
from lowbow import InputError, LowbowError
from lowbow.engine import remote

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def start():
    """Starts a scheduler, or a worker in a folder of its own. `setup` is Python to run first."""
    with ExitStack() as stack:

        def start(role, *options, setup=""):
            own = ["--port", "0"] if role == "scheduler" else ["--nthreads", "1", "--no-nanny"]
            arguments = [role, *LOOPBACK, *own, "--scheduler-file", Path("scheduler.json").absolute(), *options]
            Path("elsewhere").mkdir(exist_ok=True)
            program = [sys.executable, "-c", f"{setup}\nfrom dask.__main__ import main\nmain()"]
            process = subprocess.Popen([*program, *arguments], cwd="elsewhere", stderr=subprocess.DEVNULL)
            stack.callback(process.wait)
            stack.callback(process.kill)
            if role == "scheduler":
                wait_until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}"))
            return process

        yield start


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def address():
    return json.loads(Path("scheduler.json").read_text())["address"]


def test_workers_may_come_late_and_leave_and_start_in_another_folder(news, start):
    start("scheduler")
    arguments = [*LOWBOW, "run", news, "--scheduler", "scheduler.json"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as driver:
        assert "Waiting for workers" in driver.stderr.readline()
        first = start("worker")
        wait_until(Path("news.lowbow/receipts/tokens").exists)
        first.kill()
        start("worker")
        assert "Traceback" not in driver.communicate(timeout=300)[1]
    assert driver.returncode == 0
    assert tables(lowbow.open_store("news.lowbow")) == tables(lowbow.run(news, "threads"))


def test_every_unfit_worker_is_named_before_any_task(news, start):
    start("scheduler")
    start("worker", "--name", "fit")
    start("worker", "--name", "old", setup="import lowbow.version; lowbow.version.__version__ = '0.0.0'")
    start("worker", "--name", "bare", setup="import sys; sys.modules['lowbow'] = None")
    start("worker", "--name", "blind", setup="from lowbow.storage import folder; folder.MARKER = 'other'")
    with Client(address(), set_as_default=False) as client:
        client.wait_for_workers(4, timeout=120)
        names = {worker["name"]: name for name, worker in client.scheduler_info(n_workers=-1)["workers"].items()}
    done = command("run", news, "--scheduler", address())
    assert (done.returncode, list(Path("news.lowbow").glob("receipts/*"))) == (1, [])
    for name, problem in ("old", "It has lowbow 0.0.0"), ("blind", "It cannot see the store"), ("bare", "lowbow "):
        assert f"Worker {names[name]}: {problem}" in done.stderr
    assert f"{names['fit']}:" not in done.stderr


def test_tls_takes_its_certificates_from_dasks_configuration(news, start):
    if not shutil.which("openssl") and not os.environ.get("CI"):
        pytest.skip("needs openssl to make a certificate")
    cert, key = str(Path("cert.pem").absolute()), str(Path("key.pem").absolute())
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-days", "2"]
    subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
    for role in "scheduler", "worker":
        start(role, "--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key)
    refused = command("run", news, "--scheduler", address())
    assert (refused.returncode, "distributed.comm.tls" in refused.stderr) == (1, True)
    assert "Traceback" not in refused.stderr
    files = {"CA_FILE": cert, "CLIENT__CERT": cert, "CLIENT__KEY": key}
    environment = {**os.environ, **{f"DASK_DISTRIBUTED__COMM__TLS__{name}": x for name, x in files.items()}}
    assert command("run", news, "--scheduler", address(), "--until", "tokens", env=environment).returncode == 0


def test_a_scheduler_that_is_not_there_is_one_line(news, start, monkeypatch):
    monkeypatch.setattr(remote, "CONNECT_SECONDS", 0.5)
    with pytest.raises(LowbowError, match=r"Cannot read the scheduler file scheduler\.json: No such file"):
        run(news, cluster__scheduler="scheduler.json")
    scheduler = start("scheduler")
    scheduler.kill()
    scheduler.wait()
    for spelling in "scheduler.json", address(), address().removeprefix("tcp://"):
        with pytest.raises(LowbowError, match=r"^Cannot reach the scheduler at \S*127\.0\.0\.1[^\n]*$"):
            run(news, cluster__scheduler=spelling)


def test_a_job_names_one_place_to_run(news):
    with pytest.raises(InputError, match="workers and scheduler"):
        run(news, cluster__scheduler="scheduler.json", cluster__workers=2)
