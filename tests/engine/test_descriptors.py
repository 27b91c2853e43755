"""Many workers, under a low limit on open files."""

from functools import partial

import pytest

from corpus import command

resource = pytest.importorskip("resource")


def run_with(limits, *arguments):
    lower = partial(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    return command("run", *arguments, "--store=s.lowbow", "--until=tokens", preexec_fn=lower)


def test_the_driver_raises_its_own_limit_far_enough(news):
    done = run_with((64, 100 + 12 * 12), news, "--workers=12")
    assert (done.returncode, "Starting 12 Dask workers" in done.stderr, "Traceback" in done.stderr) == (0, True, False)


@pytest.mark.parametrize(("kind", "needed"), [("local", "3,700"), ("slurm", "1,300")])
def test_a_limit_that_cannot_be_raised_is_named_before_any_worker_starts(news, kind, needed):
    done = run_with((1024, 1024), news, "--workers=300", f"--set=cluster.kind={kind}")
    [line] = done.stderr.splitlines()
    assert line.startswith(f"error: For 300 workers the driver must open {needed} files")
    assert (done.returncode, "Lower --workers" in line) == (2, True)
