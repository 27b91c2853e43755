"""Task functions, in a module that worker processes can import."""

import os
import time
from pathlib import Path

import pyarrow as pa
from distributed import get_worker


def echo(draft, number):
    return {"number": number}


def add_up(draft, parts, awaited):
    while awaited and not Path(awaited).exists():
        time.sleep(0.01)
    return {"number": sum(part.facts()["number"] for part in parts)}


def sign_in(draft, name, path):
    with Path(path).open("a") as file:
        file.write(f"{name} ")
    return {}


def fail(draft, times, code):
    draft.table("half", pa.table({"a": [1]}))
    with Path("attempts").open("a") as file:
        file.write("x")
    if Path("attempts").stat().st_size <= times:
        raise OSError(code, os.strerror(code))
    return {}


def retire(draft):
    worker = get_worker()
    worker.loop.add_callback(worker.close, executor_wait=False)
    time.sleep(60)


def die(draft):
    os._exit(1)


def count_threads(draft, number):
    return {"threads": draft.threads}
