"""Time contenders in turn, so that a noisy machine treats them alike."""

import json
import os
import platform
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil
from llvmlite.binding import get_host_cpu_name


def best_times(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each one's fewest seconds over the rounds."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            started = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def launch(*arguments: object, fresh: bool = True, watched: bool = True, **environment: str) -> tuple[int, int]:
    """Run a Python command, with its output in `out`. A `fresh` one starts without a `store`.

    Returns the most bytes that it held, and that any one of its child processes did. This reads Linux's /proc, which
    takes about 3% of a core. That slows only a command that uses all cores, so such a comparison is not `watched`.
    """
    # pip compiles the peers' modules as it installs them. Those of a checkout are compiled by their first run.
    environment["PYTHONDONTWRITEBYTECODE"] = ""
    if fresh:
        shutil.rmtree("store", ignore_errors=True)
    peaks = {True: 0, False: 0}
    with Path("out").open("wb") as out, Path("log").open("wb") as log:
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)], stdout=out, stderr=log, env=os.environ | environment
        )
        while watched and process.poll() is None:
            with suppress(psutil.Error, OSError, IndexError):  # a process may end while we look
                for member in process, *process.children(recursive=True):
                    peak = int(Path(f"/proc/{member.pid}/status").read_text().split("VmHWM:")[1].split()[0])
                    peaks[member is process] = max(peaks[member is process], 1024 * peak)
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
    if process.wait():
        raise SystemExit(Path("log").read_text())
    return peaks[True], peaks[False]


def launch_compiled(*arguments: object, fresh: bool = True) -> tuple[int, int]:
    """Launch once more if this input was the first to need some form of the kernel."""
    peaks = launch(*arguments, fresh=fresh)
    return launch(*arguments, fresh=fresh) if "Compiling" in Path("log").read_text() else peaks


def nap(*_: object) -> None:
    """Stands in for a task. Workers find it here by name, which they could not in a script."""
    time.sleep(0.05)


def receipts() -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in Path("store").glob("receipts/*/*.json")]


def show(title: str, times: Mapping[str, float], peers: Iterable[str]) -> None:
    print(f"\n{title}")
    for name, seconds in times.items():
        ratios = "" if name in peers else ", ".join(f"{times[peer] / seconds:.1f}x {peer}" for peer in peers)
        print(f"  {name:<28}{seconds:7.2f} s  {ratios}", flush=True)


def compare(
    title: str, contenders: Mapping[str, Callable[[], int]], rounds: int, peers: Iterable[str], whose: str
) -> None:
    """Show the times of commands, and the peaks in bytes that they return."""
    peaks: dict[str, list[int]] = {name: [] for name in contenders}
    timed = {name: lambda name=name: peaks[name].append(contenders[name]()) for name in contenders}
    show(title, best_times(timed, rounds), peers)
    print(f"  {whose}:", ", ".join(f"{name} {max(sizes) / 1e6:,.0f} MB" for name, sizes in peaks.items()))


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "pyarrow", "scikit-learn", "sparse-dot-topn"))
    return f"{cpu} ({get_host_cpu_name()}); Python {platform.python_version()}, {libraries}"
