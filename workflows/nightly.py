"""One night's work: bring the store up to date, export what is new, and free what is no longer used.

python workflows/nightly.py JOB OUT [OPTIONS OF lowbow run]

OUT is a folder or an s3:// URL. Each result gives one file a table there, such as predictions-000012.parquet, with the
rows that no earlier file has. So this can fail anywhere, miss a night or run twice, and no row is lost or repeated.
"""

import json
import re
import subprocess
import sys
from typing import Any

import fsspec


def lowbow(*arguments: str) -> str:
    return subprocess.run(
        [sys.executable, "-m", "lowbow", *arguments], stdout=subprocess.PIPE, check=True, text=True
    ).stdout


def update(job: str, options: list[str]) -> dict[str, Any]:
    return dict(json.loads(lowbow("run", job, "--json", *options)))


def deliver(summary: dict[str, Any], out: str) -> None:
    filesystem, folder = fsspec.url_to_fs(out, use_listings_cache=False)
    filesystem.makedirs(folder, exist_ok=True)
    names = filesystem.ls(folder, detail=False) if filesystem.exists(folder) else []
    for table in ["neighbors", *(["predictions"] if "evaluation" in summary else [])]:
        last = max((int(x[1]) for name in names if (x := re.search(rf"/{table}-(\d+)\.parquet$", name))), default=0)
        if last != summary["result"]:
            file = f"{out}/{table}-{summary['result']:06}.parquet"
            print(lowbow("export", summary["store"], table, file, *([f"--since={last}"] if last else [])), end="")


def tidy(summary: dict[str, Any]) -> None:
    """Only after the delivery, which needs the last result that was delivered."""
    print(lowbow("gc", summary["store"]), end="")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        result = update(sys.argv[1], sys.argv[3:])
        deliver(result, sys.argv[2])
        tidy(result)
    except subprocess.CalledProcessError as error:  # lowbow has said why
        sys.exit(error.returncode)
