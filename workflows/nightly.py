"""One night's work: bring the store up to date, export what is new, and free what is no longer used.

python workflows/nightly.py JOB OUT [OPTIONS OF lowbow run, but not --dry-run]

OUT is a folder or an s3:// URL. Each result gives one file a table there, named by its time and its number,
with the rows that no earlier file has. So this can fail anywhere, miss a night or run twice, and no row is lost.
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
    if summary["until"] != "evaluate":
        return
    filesystem, folder = fsspec.url_to_fs(out, use_listings_cache=False)
    if "file" in filesystem.protocol:  # on S3 this would create a mistyped bucket
        filesystem.makedirs(folder, exist_ok=True)
    names = sorted(filesystem.ls(folder, detail=False)) if filesystem.exists(folder) else []
    result = re.sub("[-:]", "", summary["created"][:19]), f"{summary['result']:06}"
    for table in ["neighbors", *(["predictions"] if "evaluation" in summary else [])]:
        delivered = [x.groups() for name in names if (x := re.search(rf"/{table}-(\w+)-(\d+)\.parquet$", name))]
        if result not in delivered:
            last = int(delivered[-1][1]) if delivered else 0
            since = [f"--since={last}"] if 0 < last < summary["result"] else []  # or else the store is a new one
            print(
                lowbow("export", summary["store"], table, f"{out}/{table}-{'-'.join(result)}.parquet", *since), end=""
            )


def tidy(summary: dict[str, Any]) -> None:
    """Only after the delivery, which needs the last result that was delivered."""
    print(lowbow("gc", summary["store"]), end="")


if __name__ == "__main__":
    if len(sys.argv) < 3 or "--dry-run" in sys.argv:
        sys.exit(__doc__)
    try:
        result = update(sys.argv[1], sys.argv[3:])
        deliver(result, sys.argv[2])
        tidy(result)
    except subprocess.CalledProcessError as error:  # lowbow has said why
        sys.exit(error.returncode)
