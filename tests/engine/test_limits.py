"""Runs under the limits that shared machines set on a process."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from corpus import altered, command

resource = pytest.importorskip("resource")


def run_with(limits, *arguments):
    lower = partial(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    return command("run", *arguments, "--store=s.lowbow", "--until=tokens", preexec_fn=lower)


def test_the_driver_raises_its_own_limit_far_enough(news):
    done = run_with((64, 64 + 12 * 12), news, "--workers=12")
    assert (done.returncode, "Starting 12 Dask workers" in done.stderr, "Traceback" in done.stderr) == (0, True, False)


def test_a_large_machine_starts_by_default_only_the_workers_that_its_hard_limit_allows(news):
    setup = (
        "import dask.system, distributed.system, resource; from lowbow.api import clusters; clusters.SMALL_ROWS = 0\n"
        "dask.system.CPU_COUNT, distributed.system.MEMORY_LIMIT = 128, 1 << 40\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))"
    )
    done = subprocess.run([*altered(setup), "run", news, "--until=tokens"], capture_output=True, text=True, check=True)
    assert "Starting 3 Dask workers" in done.stderr


@pytest.mark.parametrize(("kind", "needed"), [("local", "3,664"), ("slurm", "1,264")])
def test_a_limit_that_cannot_be_raised_is_named_before_any_worker_starts(news, kind, needed):
    done = run_with((1024, 1024), news, "--workers=300", f"--set=cluster.kind={kind}")
    [line] = done.stderr.splitlines()
    assert line.startswith(f"error: With --workers 300 the driver must open {needed} files")
    assert (done.returncode, "Ask for fewer" in line) == (2, True)


@pytest.mark.parametrize(
    ("script", "seconds", "cause"),
    [("os._exit(1)", 300, "(Nanny failed to start"), ("time.sleep(600)", 3, "within 3 seconds")],
    ids=["die", "stall"],
)
def test_workers_that_do_not_start_end_the_run(news, script, seconds, cause):
    Path("preload.py").write_text(f"import os, time; {script}")
    variables = os.environ | {"DASK_DISTRIBUTED__WORKER__PRELOAD": '["preload.py"]'}
    program = altered(f"from lowbow.engine import workers; workers.START_SECONDS = {seconds}")
    done = subprocess.run([*program, "run", news, "--workers=1"], env=variables, capture_output=True, text=True)
    assert f"error: The workers did not start {cause}" in done.stderr
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)


def test_a_setting_of_dask_that_stops_the_workers_is_named(news):
    done = command("run", news, "--workers=1", env=os.environ | {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"})
    assert "did not start (encryption required by Dask configuration" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_arrow_heeds_the_commands_wish_to_reserve_few_addresses(news):
    """Some batch systems hold a job's virtual memory to what it asked for. A user's own setting comes first."""
    program = (
        "import atexit; from lowbow.cli import main\n"
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmPeak:')[1].split()[0])); main()"
    )

    def kilobytes(**variables):
        usual = {name: x for name, x in os.environ.items() if not name.startswith("MIMALLOC")}
        arguments = [sys.executable, "-c", program, "run", news, "--dry-run"]
        return int(subprocess.check_output(arguments, env=usual | variables).split()[-1])

    assert kilobytes() < kilobytes(MIMALLOC_ARENA_RESERVE="1GiB") - 500_000
