"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import gc
import json
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from lowbow.cli import reports
from lowbow.cli.terminal import printable, showing_progress
from lowbow.errors import LowbowError
from lowbow.version import __version__

if TYPE_CHECKING:
    from lowbow.job.schema import Job

_set = click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Set a job-file key.")
_workers = click.option("--workers", type=int, metavar="N", help="Start N local Dask worker processes.")
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LowbowError as error:
            message, status = f"error: {error}", error.exit_status
        except BrokenPipeError:
            raise  # click ends quietly
        except (OSError, MemoryError) as error:
            message, status = f"error: {str(error) or 'Out of memory'}. Mend that and run again.", 1
        except KeyboardInterrupt:
            message, status = "Interrupted. Run the same command again to resume.", 130
        click.echo(printable(message), err=True)
        raise click.exceptions.Exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lowbow")
def lowbow() -> None:
    """Compare documents as curves of local word histograms. Start with `lowbow demo`."""


@lowbow.command()
@click.argument("corpus_or_job")
@click.option("--store", metavar="DIR", help="Where results go.  [default: the corpus's name plus .lowbow]")
@_set
@click.option("--until", metavar="STAGE", help="Stop after tokens, vocabulary, curves, neighbors or distances.")
@_workers
@click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster. A scheduler file will do.")
@click.option("--refit", is_flag=True, help="Fit the vocabulary again, as a fresh store would.")
@_json
def run(
    corpus_or_job: str,
    store: str | None,
    assignments: tuple[str, ...],
    until: str | None,
    workers: int | None,
    scheduler: str | None,
    refit: bool,
    as_json: bool,
) -> None:
    """Turn a corpus into curves, neighbours and scores.

    CORPUS_OR_JOB is a Parquet file, a folder, a quoted glob, or a job file (.toml). Only what the store lacks is
    computed, so the same command resumes a run that was cut short.
    """
    summary = _execute(
        _job(corpus_or_job, store, assignments, workers=workers, scheduler=scheduler), until=until, refit=refit
    )
    _show(summary, reports.run_report(summary), as_json)


@lowbow.command()
@click.option("--store", metavar="DIR", default="demo.lowbow", show_default=True, help="Where results go.")
@_set
@_workers
@_json
def demo(store: str, assignments: tuple[str, ...], workers: int | None, as_json: bool) -> None:
    """Run on the docstrings of the installed SciPy, labelled by subpackage."""
    from lowbow.api.demo import scipy_docstrings
    from lowbow.api.store import open_store

    summary = _execute(_job(None, store, assignments, workers=workers), rows=scipy_docstrings())
    _show(summary, reports.demo_report(summary, open_store(store).neighbors().to_pylist()), as_json)


@lowbow.command()
@click.argument("store")
@_json
def status(store: str, as_json: bool) -> None:
    """Show a store's result, and any run that has not finished."""
    from lowbow.api.store import open_store

    state = open_store(store).status()
    _show(state, reports.status_report(state, store), as_json)


@lowbow.command()
@click.argument("store")
@click.argument("table")
@click.argument("out")
def export(store: str, table: str, out: str) -> None:
    """Write a table to OUT: .parquet, .csv or .jsonl.

    TABLE is neighbors, predictions, evaluation, confusion, distances, vocabulary or skipped. The distances can
    also go to .zarr, as one square array.
    """
    from lowbow.api.store import open_store

    with showing_progress():
        rows = open_store(store).export(table, out)
    click.echo(printable(f"Wrote {reports.count(rows, 'row')} to {out}"))


def _job(source: str | None, store: str | None, assignments: tuple[str, ...], **cluster: Any) -> "Job":
    from lowbow.job.loading import load_job, parse_assignments

    flags = {"store": store, **{f"cluster.{key}": value for key, value in cluster.items()}}
    return load_job(source, parse_assignments(assignments) | {key: x for key, x in flags.items() if x is not None})


def _execute(job: "Job", **options: Any) -> dict[str, Any]:
    from lowbow.api.running import execute

    with showing_progress() as listener:
        return execute(job, processes=True, listeners=[listener], **options)


def _show(record: dict[str, Any], lines: list[str], as_json: bool) -> None:
    click.echo(json.dumps(record, indent=2) if as_json else "\n".join(map(printable, lines)))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's way to say Ctrl-C
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(50_000)  # start-up makes a great many objects and no garbage
    try:
        lowbow(prog_name="lowbow")
    finally:
        gc.freeze()  # nor need they be searched on the way out
