"""The nightly job as a Prefect flow. It needs the `prefect` extra, and a server named by PREFECT_API_URL.

python workflows/flow.py JOB OUT [OPTIONS OF lowbow run]

This process stays up and starts each run. LOWBOW_CRON says when, in UTC.
"""

import os
import sys

import nightly
from prefect import State, flow, task

CRON = os.environ.get("LOWBOW_CRON", "0 2 * * *")


def may_pass(_task: object, _run: object, state: State) -> bool:
    """Bad input does not mend itself, and a run that was cancelled should stay so."""
    return getattr(state.result(raise_on_failure=False), "returncode", 1) not in (2, 130)


# The first wait outlasts the lock of a driver that died on another host.
retried = task(retries=3, retry_delay_seconds=[90, 600, 1800], retry_condition_fn=may_pass)


@flow(name="lowbow", log_prints=True)
def night(job: str, out: str, options: list[str]) -> None:
    summary = retried(nightly.update)(job, options)
    retried(nightly.deliver)(summary, out)
    retried(nightly.tidy)(summary)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    parameters = {"job": sys.argv[1], "out": sys.argv[2], "options": sys.argv[3:]}
    night.serve("nightly", cron=CRON, parameters=parameters, global_limit=1)  # a run waits for the one before
