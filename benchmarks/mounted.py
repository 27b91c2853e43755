"""A corpus and its results on NFS, beside the faster peer, with the server at several distances.

python benchmarks/mounted.py [ROUNDS]

It runs in the tests' guest, which has one core and slow system calls. Both contenders are imported beforehand.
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

import lowbow
import peer
from commands import write
from corpora import texts
from timing import best_times, machine, show

SERVER, CLIENT = Path("/mnt/disk"), Path("/mnt/here/4")
ROUND_TRIPS = 0, 0.5, 2
"""That are added, in milliseconds."""

CONTENDERS: dict[str, Callable[[str], object]] = {
    "sparse_dot_topn": lambda corpus: peer.main("sparse_dot_topn", corpus, f"{corpus}.out", 1, 10, (1, 1), "word"),
    "lowbow": lambda corpus: lowbow.run(corpus, f"{corpus}.lowbow", until="neighbors"),
}


def on_next(copies: list[Path], work: Callable[[str], object]) -> None:
    work(str(CLIENT / copies.pop()))


def compare(title: str, corpus: Path, rounds: int) -> None:
    """Each run has a copy of its own, which the client has not seen."""
    for work in CONTENDERS.values():
        work(str(corpus))  # compile
    for milliseconds in ROUND_TRIPS:
        copies = [Path(secrets.token_hex(4) + corpus.suffix) for _ in range(rounds * len(CONTENDERS))]
        for copy in copies:
            (shutil.copytree if corpus.is_dir() else shutil.copy)(corpus, SERVER / copy)
        os.sync()
        subprocess.run(f"tc qdisc replace dev lo root netem delay {milliseconds / 2}ms".split(), check=True)
        contenders = {name: partial(on_next, copies, work) for name, work in CONTENDERS.items()}
        show(f"{title}, {milliseconds} ms away", best_times(contenders, rounds), ["sparse_dot_topn"])


def main(rounds: int = 2) -> None:
    print(machine())
    messages = texts("20 Newsgroups")
    Path("files/all").mkdir(parents=True)
    for number, text in enumerate(few := messages[::9]):
        Path("files/all", str(number)).write_text(text)
    compare(f"{len(few):,} messages as files", Path("files"), rounds)
    compare(f"{len(messages[::2]):,} messages in Parquet", Path(write(messages[::2])), rounds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        if CLIENT.is_mount():
            main(*map(int, sys.argv[1:]))
        else:
            sys.path.append(str(Path(__file__).parents[1] / "tests"))
            from nfs.guest import run_in_guest

            status, output = run_in_guest(Path(scratch), sys.executable, __file__, *sys.argv[1:])
            print(output)
            sys.exit(status != 0)
