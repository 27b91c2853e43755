"""docker-compose.yml without containers: each service's own command and check, on a host that has only loopback."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from corpus import wait_until
from services import AWS, need

ROOT = Path(__file__).parents[2]

READ = """
import fsspec, json, pyarrow.parquet as pq
s3 = fsspec.filesystem("s3")
tables = {x.split("/")[-1]: pq.read_table(x, filesystem=s3).to_pylist() for x in s3.ls("tickets/exports")}
print(json.dumps({"-".join(name.split("-")[::2]): rows for name, rows in tables.items()}))
"""


@pytest.fixture
def services():
    need("docker-compose")
    command = ["docker-compose", "--project-directory", ROOT, "--profile", "job", "config", "--format", "json"]
    # A date that is months away, so that the one run is the test's own.
    variables = os.environ | AWS | {"LOWBOW_CRON": "0 2 29 2 *"}
    return json.loads(subprocess.run(command, env=variables, capture_output=True, check=True).stdout)["services"]


def test_ports_are_on_loopback_and_services_are_checked_and_not_root(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"job"}
    assert not any("user" in service or "container_name" in service for service in services.values())
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    assert [line for line in lines if line.startswith("USER")][-1] == "USER lowbow"
    copied = [x for line in lines if line.startswith("COPY") and "--from" not in line for x in line.split()[1:-1]]
    assert all((ROOT / x).exists() and f"!{x}" in (ROOT / ".dockerignore").read_text().split() for x in copied)


def test_the_services_do_two_nights_on_request_and_one_through_prefect(services, new_host, launch):
    need("weed")
    if not find_spec("prefect"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the prefect extra")
    host = new_host()
    Path("hosts").write_text(f"127.0.0.1 localhost {' '.join(services)} {os.uname().nodename}\n")
    subprocess.run([*host, "mount", "--bind", "hosts", "/etc/hosts"], check=True)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def place(name):
        home = Path(name).absolute()
        folders = {"/app": str(home / "app"), "/data": str(home / "data")}
        if not home.exists():
            shutil.copytree(ROOT / "workflows", home / "app/workflows")
            (home / "data").mkdir()
        variables = {key: folders.get(value, value) for key, value in services[name]["environment"].items()}
        return {"cwd": folders[services[name]["working_dir"]], "env": {**variables, "PATH": path, "HOME": str(home)}}

    def execute(name, *command):
        return subprocess.run([*host, *command], capture_output=True, text=True, timeout=300, **place(name))

    def up(*names):
        started = {name: launch(*host, *services[name]["command"], **place(name)) for name in names}
        for name, process in started.items():
            check = services[name]["healthcheck"]["test"][1:]
            wait_until(lambda n=name, p=process, c=check: p.poll() is not None or not execute(n, *c).returncode, 300, 1)
            assert process.poll() is None

    def night(day, *command):
        seed = ["python", "workflows/sample_tickets.py", "s3://tickets/incoming", str(day)]
        for name, step in ("job", seed), ("schedule", command):
            done = execute(name, *step)
            assert not done.returncode, done.stdout + done.stderr
        return json.loads(execute("job", "python", "-c", READ).stdout)

    up("s3", "scheduler", "worker", "prefect")
    up("schedule")
    night(1, *services["job"]["command"])
    assert len(night(2, *services["job"]["command"])["neighbors-000002.parquet"]) == 20 * 10

    deployment = json.loads(
        execute("schedule", "prefect", "deployment", "inspect", "lowbow/nightly", "-o", "json").stdout
    )
    assert deployment["schedules"][0]["schedule"]["cron"] == "0 2 29 2 *"
    assert deployment["global_concurrency_limit"]["limit"] == 1
    files = night(3, "prefect", "deployment", "run", "lowbow/nightly", "--watch", "--watch-interval", "1")
    new = {row["id"] for row in files["predictions-000003.parquet"] if row["label"] is None}
    assert new == {row["id"] for row in files["neighbors-000003.parquet"]} == {f"T3-{x}" for x in range(20)}

    bad = ["--watch", "--watch-interval", "1", "--watch-timeout", "80", "--param", "job=absent.toml"]
    assert "'Failed'" in str(execute("schedule", "prefect", "deployment", "run", "lowbow/nightly", *bad))  # no retry
