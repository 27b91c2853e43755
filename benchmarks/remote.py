"""Jobs on S3 beside the same on a disk, with the server as it is and with a delay before each of its answers.

python benchmarks/remote.py s3://BUCKET/PREFIX [ROUNDS]

AWS_ENDPOINT_URL names the server, as http://HOST:PORT. A new folder below the prefix is written, and removed again.
"""

import asyncio
import os
import secrets
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from commands import write
from lowbow.storage import files
from lowbow.storage.files import Location
from passages import APPROXIMATE, passages
from timing import compare, launch, machine

DELAY = 0.025
FILES = 2000


async def relay(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    address, asked = urlsplit(os.environ["AWS_ENDPOINT_URL"]), asyncio.Event()
    answers, server = await asyncio.open_connection(address.hostname, address.port, limit=1 << 20)

    async def copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
        with closing(target):
            while data := await source.read(1 << 20):
                if source is requests:
                    asked.set()
                elif asked.is_set():
                    asked.clear()
                    await asyncio.sleep(DELAY)
                target.write(data)
                await target.drain()

    await asyncio.gather(copy(requests, server), copy(answers, client), return_exceptions=True)


def delayed_endpoint() -> str:
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0, limit=1 << 20))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def run(folder: Location, corpus: str, *options: str, **environment: str) -> int:
    """Returns a worker's peak in bytes."""
    places = folder / corpus, "--store", folder / f"{secrets.token_hex(4)}.lowbow"
    return launch("-m", "lowbow", "run", *places, "--workers", 2, *options, **environment)[1]


def main(bucket: Location, rounds: int = 2) -> None:
    print(machine())
    pieces, far = passages(), delayed_endpoint()
    contents = {"passages.parquet": Path(write(pieces)).read_bytes()}
    contents |= {f"files/{number}.txt": text.encode() for number, text in enumerate(pieces[:FILES])}
    for folder in Path("disk"), bucket:
        files.write_all(folder, contents)
    for name, job in {
        "Passages": ["passages.parquet"],
        "Passages, approximate": ["passages.parquet", *APPROXIMATE, "neighbors.recall=0.9"],
        f"{FILES:,} files of one passage": ["files"],
    }.items():
        run(Path("disk"), *job)  # compile
        contenders: dict[str, Callable[[], int]] = {
            "a disk": partial(run, Path("disk"), *job),
            "S3": partial(run, bucket, *job),
            f"S3, {1000 * DELAY:.0f} ms away": partial(run, bucket, *job, AWS_ENDPOINT_URL=far),
        }
        compare(name, contenders, rounds, ["a disk"], "a worker")


if __name__ == "__main__":
    own = files.locate(sys.argv[1]) / secrets.token_hex(4)
    try:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            main(own, *map(int, sys.argv[2:]))
    finally:
        files.remove_all(own)
