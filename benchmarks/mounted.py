"""How many round trips to an NFS server a job waits for: what a delay adds to its time, over that delay.

python benchmarks/mounted.py [ROUNDS]

It runs in the tests' guest, on one thread. System calls are so slow there that its seconds say nothing by themselves.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from unittest.mock import patch

import lowbow
import peer
from commands import write
from corpora import texts
from lowbow.storage import mounts
from timing import best_times, machine

SERVER, CLIENT = Path("/run/disk"), Path("/run/here/4")
ROUND_TRIP = 0.01


def ours(corpus: str) -> None:
    lowbow.run(corpus, f"{corpus}.lowbow", until="neighbors")


def in_turn(corpus: str) -> None:
    with patch.object(mounts, "is_shared", lambda _: False):
        ours(corpus)


def theirs(corpus: str) -> None:
    peer.main("sparse_dot_topn", corpus, f"{corpus}.out", 1, 10, (1, 1), "word")


CONTENDERS = {"sparse_dot_topn": theirs, "lowbow": ours, "lowbow, as on a local disk": in_turn}


def on_next(copies: list[Path], work: Callable[[str], None]) -> None:
    work(str(CLIENT / copies.pop()))


def times(corpus: Path, delay: float, rounds: int) -> dict[str, float]:
    """Each run has a copy of its own, which the client has not seen."""
    copies = [Path(secrets.token_hex(4) + corpus.suffix) for _ in range(rounds * len(CONTENDERS))]
    for copy in copies:
        (shutil.copytree if corpus.is_dir() else shutil.copy)(corpus, SERVER / copy)
    os.sync()
    subprocess.run(f"tc qdisc replace dev lo root netem delay {1000 * delay / 2}ms".split(), check=True)
    return best_times({name: partial(on_next, copies, work) for name, work in CONTENDERS.items()}, rounds)


def compare(title: str, corpus: Path, rounds: int) -> None:
    ours(str(corpus))  # compile
    theirs(str(corpus))
    near, far = times(corpus, 0, rounds), times(corpus, ROUND_TRIP, rounds)
    print(f"\n{title}, in {len(list(Path(f'{corpus}.lowbow').glob('receipts/*/*')))} tasks")
    for name in CONTENDERS:
        waits = (far[name] - near[name]) / ROUND_TRIP
        print(f"  {name:<28}{waits:7,.0f} round trips ({near[name]:.1f} s, then {far[name]:.1f} s)")


def main(rounds: int = 1) -> None:
    print(machine())
    messages = texts("20 Newsgroups")
    Path("files/all").mkdir(parents=True)
    for number, text in enumerate(messages[::18][:1000]):
        Path("files/all", str(number)).write_text(text)
    compare("1,000 messages as files", Path("files"), rounds)
    compare(f"{len(messages[::2]):,} messages in Parquet", Path(write(messages[::2])), rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        if CLIENT.is_mount():
            main(*map(int, sys.argv[1:]))
        else:
            sys.path.append(str(Path(__file__).parents[1] / "tests"))
            from nfs.guest import run_in_guest

            status, output = run_in_guest(Path(scratch), sys.executable, __file__, *sys.argv[1:], seconds=3600)
            print(output)
            sys.exit(status != 0)
