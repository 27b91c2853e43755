"""Dask's own `scheduler` and `worker` commands, on loopback."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from distributed import Client

import lowbow
from corpus import LOWBOW, command, run, tables, wait_until
from lowbow import InputError, LowbowError
from lowbow.engine import remote
from services import need


def address():
    return json.loads(Path("scheduler.json").read_text())["address"]


def test_workers_may_come_late_and_leave_and_start_in_another_folder(news, dask_command):
    dask_command("scheduler")
    arguments = [*LOWBOW, "run", news, "--scheduler", "scheduler.json"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as driver:
        assert "Waiting for workers" in driver.stderr.readline()
        first = dask_command("worker")
        wait_until(Path("news.lowbow/receipts/tokens").exists)
        first.kill()
        dask_command("worker")
        assert "Traceback" not in driver.communicate(timeout=300)[1]
    assert driver.returncode == 0
    assert tables(lowbow.open_store("news.lowbow")) == tables(lowbow.run(news, "threads"))


def test_every_unfit_worker_is_named_before_any_task(news, dask_command):
    dask_command("scheduler")
    dask_command("worker", "--name", "fit")
    dask_command("worker", "--name", "old", setup="import lowbow.version; lowbow.version.__version__ = '0.0.0'")
    dask_command("worker", "--name", "bare", setup="import sys; sys.modules['lowbow'] = None")
    dask_command(
        "worker",
        "--name",
        "blind",
        setup="from lowbow.storage import runs; runs.record_path = lambda root, _: root / 'x'",
    )
    with Client(address(), set_as_default=False) as client:
        client.wait_for_workers(4, timeout=120)
        names = {worker["name"]: name for name, worker in client.scheduler_info(n_workers=-1)["workers"].items()}
    done = command("run", news, "--scheduler", address())
    assert (done.returncode, list(Path("news.lowbow").glob("receipts/*"))) == (1, [])
    for name, problem in ("old", "It has lowbow 0.0.0"), ("blind", "It cannot see the store"), ("bare", "lowbow "):
        assert f"Worker {names[name]}: {problem}" in done.stderr
    assert f"{names['fit']}:" not in done.stderr


def test_tls_takes_its_certificates_from_dasks_configuration(news, dask_command):
    need("openssl")
    cert, key = str(Path("cert.pem").absolute()), str(Path("key.pem").absolute())
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-days", "2"]
    subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
    for role in "scheduler", "worker":
        dask_command(role, "--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key)
    refused = command("run", news, "--scheduler", address())
    assert (refused.returncode, "distributed.comm.tls" in refused.stderr) == (1, True)
    assert "Traceback" not in refused.stderr
    files = {"CA_FILE": cert, "CLIENT__CERT": cert, "CLIENT__KEY": key}
    environment = {**os.environ, **{f"DASK_DISTRIBUTED__COMM__TLS__{name}": x for name, x in files.items()}}
    assert command("run", news, "--scheduler", address(), "--until", "tokens", env=environment).returncode == 0


def test_a_scheduler_that_is_not_there_is_one_line(news, dask_command, monkeypatch):
    monkeypatch.setattr(remote, "CONNECT_SECONDS", 0.5)
    with pytest.raises(LowbowError, match=r"Cannot read the scheduler file scheduler\.json: No such file"):
        run(news, cluster__scheduler="scheduler.json")
    scheduler = dask_command("scheduler")
    scheduler.kill()
    scheduler.wait()
    for spelling in "scheduler.json", address(), address().removeprefix("tcp://"):
        with pytest.raises(LowbowError, match=r"^Cannot reach the scheduler at \S*127\.0\.0\.1[^\n]*$"):
            run(news, cluster__scheduler=spelling)


def test_a_cluster_without_workers_is_given_up_after_the_stated_time(news, dask_command):
    dask_command("scheduler")
    with pytest.raises(LowbowError, match=r"no worker for 2 seconds\. Start some, or raise cluster\.wait"):
        run(news, cluster__scheduler="scheduler.json", cluster__wait="2s")


def test_a_job_names_one_place_to_run(news):
    with pytest.raises(InputError, match="workers and scheduler"):
        run(news, cluster__scheduler="scheduler.json", cluster__workers=2)
