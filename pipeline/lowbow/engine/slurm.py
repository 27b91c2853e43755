"""SLURM's own commands."""

import subprocess

from lowbow.errors import LowbowError


def call(*command: str, script: str = "") -> str:
    try:
        done = subprocess.run(command, input=script, capture_output=True, text=True, errors="surrogateescape")
    except FileNotFoundError:
        raise LowbowError(f"There is no {command[0]} here. Run this on a host that can submit to SLURM.") from None
    if done.returncode:
        raise LowbowError(f"{command[0]} failed ({' '.join(done.stderr.split())}). Check [cluster] in the job file.")
    return done.stdout


def alive(jobs: list[str]) -> set[str] | None:
    """Those that run or wait to. None if SLURM cannot be asked."""
    try:
        lines = call("squeue", "--noheader", "--format=%i %T", f"--jobs={','.join(jobs)}").splitlines()
    except LowbowError as error:
        return set() if "Invalid job id" in str(error) else None
    return {line.split()[0] for line in lines if not line.endswith("COMPLETING")}
