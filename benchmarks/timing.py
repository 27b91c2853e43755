"""Time contenders in turn, so that a noisy machine treats them alike."""

import platform
import time
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path


def best_times(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each one's fewest seconds over the rounds."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            started = time.perf_counter()
            work()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def show(title: str, times: Mapping[str, float], peers: Iterable[str]) -> None:
    print(f"\n{title}")
    for name, seconds in times.items():
        ratios = "" if name in peers else ", ".join(f"{times[peer] / seconds:.1f}x {peer}" for peer in peers)
        print(f"  {name:<28}{seconds:7.2f} s  {ratios}", flush=True)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    cpu = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "pyarrow", "scikit-learn", "sparse-dot-topn"))
    return f"{cpu}; Python {platform.python_version()}, {libraries}"
