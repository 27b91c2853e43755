import configparser
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

from corpus import run
from lowbow.storage import manifests
from services import need

WORKFLOWS = Path(__file__).parents[2] / "workflows"
TICKETS = runpy.run_path(str(WORKFLOWS / "sample_tickets.py"))


def test_systemds_command_delivers_each_ticket_whatever_befalls_a_night():
    need("systemd-analyze")
    home = Path("home").absolute()
    shutil.copytree(WORKFLOWS, home / "lowbow/workflows")
    (home / "lowbow/.venv").symlink_to(sys.prefix)
    units = [str(path) for path in WORKFLOWS.glob("lowbow-nightly.*")]
    checked = subprocess.run(
        ["systemd-analyze", "--user", "--man=no", "verify", *units],
        env=os.environ | {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)},
        capture_output=True,
        text=True,
    )
    assert (checked.returncode, "lowbow" in checked.stderr, len(units)) == (0, False, 2)

    unit = configparser.ConfigParser(interpolation=None)
    unit.read(WORKFLOWS / "lowbow-nightly.service")
    job, out = home / "lowbow/tickets.toml", Path("out").absolute()
    job.write_text((WORKFLOWS / "tickets.toml").read_text().replace("s3://tickets/", ""))
    values = {"${JOB}": str(job), "${OUT}": str(out)}
    command = [values.get(x, x.replace("%h", str(home))) for x in shlex.split(unit["Service"]["ExecStart"])]

    def night(*days):
        for day in days:
            TICKETS["write"](home / "lowbow/incoming", day)
        return subprocess.run(command, cwd=unit["Service"]["WorkingDirectory"].replace("%h", str(home))).returncode

    assert night() == 2  # there is no corpus yet
    assert night(1, 2) == 0
    TICKETS["write"](home / "lowbow/incoming", 3)
    run(job, str(home / "lowbow/tickets.lowbow"))  # a night whose export never came
    assert [night(4), night()] == [0, 0]

    def delivered(number):
        return pq.read_table(sorted(out.glob("predictions-*"))[number]).to_pylist()

    def ids(*days):
        return {row["id"] for day in days for row in TICKETS["tickets"](day)}

    assert [x.stem[-2:] for x in sorted(out.glob("predictions-*"))] == ["01", "03"]
    assert sorted(row["id"] for row in delivered(1)) == sorted(ids(2, 3, 4))
    queues = {row["id"]: row["queue"] for row in TICKETS["tickets"](4)}
    assert {row["id"]: row["predicted"] for row in delivered(1) if row["label"] is None} == queues

    store = home / "lowbow/tickets.lowbow"
    manifests.remove(store, 3)
    assert night(5) == 0
    assert {row["id"] for row in delivered(2)} == ids(3, 4, 5)  # too many, and none lost
    shutil.rmtree(store)
    assert night(6) == 0
    assert {row["id"] for row in delivered(3)} == ids(*range(1, 7))
