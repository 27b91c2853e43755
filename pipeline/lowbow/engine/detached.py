"""Start a driver that outlives the shell: as a process of its own, or as a SLURM job."""

import shlex
import subprocess
import sys
from pathlib import Path

from lowbow.engine import slurm
from lowbow.engine.batch import Request, clock
from lowbow.storage import runs
from lowbow.storage.records import Record

DRIVER_MEMORY = "4G"

PROGRAM = [sys.executable, "-P", "-m", "lowbow"]


def as_process(arguments: list[str], output: Path) -> Record:
    with output.open("ab") as file:
        options: Record = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "start_new_session": True}
        return {"process": runs.process(subprocess.Popen([*PROGRAM, *arguments], **options).pid)}


def as_slurm_job(arguments: list[str], output: Path, request: Request, seconds: int) -> Record:
    """SLURM starts it again after pre-emption, and it then resumes."""
    directives = [
        *([f"--partition={request.queue}"] if request.queue else []),
        *([f"--account={request.account}"] if request.account else []),
        *("--job-name=lowbow", "--ntasks=1", f"--mem={DRIVER_MEMORY}", f"--time={clock(seconds)}", "--requeue"),
        *request.directives,
    ]
    lines = [*(f"#SBATCH {x}" for x in directives), *request.setup, f"exec {shlex.join([*PROGRAM, *arguments])}"]
    # SLURM reads % as a pattern, unless the name has a backslash, which it then takes as an escape.
    name = str(output).replace("\\", "\\\\") if "\\" in str(output) else str(output).replace("%", "%%")
    script = "\n".join(["#!/usr/bin/env bash", *lines, ""])
    answer = slurm.call("sbatch", "--parsable", "--open-mode=append", f"--output={name}", script=script)
    return {"slurm_job": answer.strip().split(";")[0]}


def is_alive(detached: Record) -> bool | None:
    """Whether it runs or waits to. None if that cannot be seen from here."""
    if "process" in detached:
        return runs.is_alive(detached["process"])
    jobs = slurm.alive([detached["slurm_job"]])
    return None if jobs is None else bool(jobs)


def withdraw(detached: Record) -> None:
    """Take a job out of the queue."""
    if "slurm_job" in detached:
        slurm.call("scancel", "--state=PENDING", detached["slurm_job"])
