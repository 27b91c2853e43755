"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import gc
import json
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from lowbow.cli import finding, reports, upkeep
from lowbow.cli.terminal import printable, showing_progress
from lowbow.engine.startup import ARROW_RESERVE, forgo_blas_threads, forgo_pandas
from lowbow.errors import LowbowError
from lowbow.interrupts import interrupt_once, unmasked
from lowbow.version import __version__

if TYPE_CHECKING:
    from lowbow.job.schema import Job
    from lowbow.storage.files import Location

_set = click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Set a job-file key.")
_workers = click.option("--workers", type=int, metavar="N", help="Start N Dask workers, here or in the batch system.")
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with unmasked():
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


def _job_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.argument("corpus_or_job"),
        click.option(
            "--store", metavar="DIR", help="A folder or s3:// URL.  [default: the corpus's name plus .lowbow]"
        ),
        _set,
        click.option(
            "--until", metavar="STAGE", help="Stop after tokens, vocabulary, curves, neighbors, distances or segments."
        ),
        _workers,
        click.option("--scheduler", metavar="ADDRESS", help="Run on a Dask cluster. A scheduler file will do."),
        click.option("--tune", is_flag=True, help="Choose the settings that the job leaves open, on training rows."),
        click.option("--refit", is_flag=True, help="Fit the vocabulary again, as a fresh store would."),
        click.option("--dry-run", is_flag=True, help="Estimate tasks, pairs, disk and memory. Change nothing."),
        _json,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@lowbow.command()
@_job_options
@click.option("--submission", type=int, hidden=True)
@click.pass_obj
def run(
    alone: bool, /, until: str | None, refit: bool, dry_run: bool, as_json: bool, submission: int | None, **options: Any
) -> None:
    """Turn a corpus into curves, neighbours and scores.

    CORPUS_OR_JOB is a Parquet, CSV, TSV or JSON Lines file, a folder of those or of text files, a quoted glob, an s3://
    URL, or a job file (.toml). Only what the store lacks is computed, so the same command resumes a run.
    """
    from lowbow.engine.forking import head_start

    if dry_run:
        _forecast(_job(**options), until, refit, as_json)
        return
    with ExitStack() as early:
        if alone and options["workers"]:
            early.enter_context(head_start())
        if alone:
            forgo_blas_threads()
            forgo_pandas()
        job = _job(**options)
        if job.cluster.kind != "local" or job.cluster.scheduler:
            early.close()
        summary = _execute(job, until=until, refit=refit, submission=submission)
    _show(summary, reports.run_report(summary), as_json)


@lowbow.command()
@_job_options
def submit(until: str | None, refit: bool, dry_run: bool, as_json: bool, **job: Any) -> None:
    """Start `run` apart from this shell, and return. With cluster.kind = "slurm" it runs as a batch job."""
    from lowbow.api import submitting

    if dry_run:
        _forecast(_job(**job), until, refit, as_json)
        return
    flags = {"until": until, **{name: job[name] for name in ("workers", "scheduler")}}
    options = (
        [f"--{name}={x}" for name, x in flags.items() if x is not None] + ["--refit"] * refit + ["--tune"] * job["tune"]
    )
    arguments = [*options, *(f"--set={x}" for x in job["assignments"]), "--", job["corpus_or_job"]]
    with showing_progress():
        submission = submitting.submit(_job(**job), until, refit, arguments)
    _show(submission, upkeep.submit_report(submission), as_json)


@lowbow.command()
@click.option("--store", metavar="DIR", default="demo.lowbow", show_default=True, help="Where results go.")
@_set
@_workers
@_json
def demo(store: str, assignments: tuple[str, ...], workers: int | None, as_json: bool) -> None:
    """Run on the docstrings of the installed SciPy, labelled by subpackage."""
    from lowbow.api.demo import scipy_docstrings
    from lowbow.api.store import open_store

    summary = _execute(_job(None, store, assignments, workers=workers), rows=iter([scipy_docstrings()]))
    _show(summary, reports.demo_report(summary, open_store(store).neighbors().to_pylist()), as_json)


@lowbow.command()
@click.argument("corpus")
@click.option("--out", metavar="FILE", help="The job file.  [default: the corpus's name plus .toml]")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Set a key of [corpus].")
def init(corpus: str, out: str | None, assignments: tuple[str, ...]) -> None:
    """Write a commented job file for a corpus, from the columns that it has."""
    from lowbow.api.starting import write_job

    with showing_progress():
        path, columns = write_job(_job(corpus, None, assignments), out)
    _show({}, reports.init_report(str(path), columns), False)


@lowbow.command()
@click.argument("store")
@_json
def status(store: str, as_json: bool) -> None:
    """Show a store's result, and how its last run stands."""
    from lowbow.api.store import open_store

    state = open_store(store).status()
    _show(state, reports.status_report(state, store), as_json)


@lowbow.command()
@click.argument("store")
@click.argument("table")
@click.argument("out")
@click.option("--new", is_flag=True, help="Keep the rows that the last run added or corrected.")
@click.option("--since", type=int, metavar="RESULT", help="Keep those of every result after this number.")
@click.option("--max-distance", type=float, metavar="D", help="Of near copies, for duplicates and leaks.")
def export(store: str, table: str, out: str, new: bool, since: int | None, max_distance: float | None) -> None:
    """Write a table to OUT: .parquet, .csv or .jsonl.

    TABLE is neighbors, predictions, evaluation, sweep, confusion, duplicates, leaks, doubts, distances, segments,
    summaries, vocabulary, positions or skipped. The distances can also go to .zarr, as one square array.
    """
    from lowbow.api.store import open_store

    with showing_progress():
        rows = open_store(store).export(table, out, new=new, since=since, max_distance=max_distance)
    click.echo(printable(f"Wrote {reports.count(rows, 'row')} to {out}"))


@lowbow.command()
@click.argument("store")
@click.option("--id", "id", metavar="ID", help="Near a document of the store.")
@click.option("--text", metavar="TEXT", help="Near a text.")
@click.option("--corpus", metavar="PATH", help="Near each row of another corpus.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Name its columns or its encoding.")
@click.option("-k", type=int, default=10, show_default=True, help="Hits for each.")
@_json
@click.pass_obj
def search(
    alone: bool, /, store: str, k: int, assignments: tuple[str, ...], as_json: bool, **query: str | None
) -> None:
    """Show the documents that are nearest to an id, a text or the rows of another corpus."""
    from lowbow.api.store import open_store
    from lowbow.job.loading import parse_assignments

    if alone:
        forgo_pandas()
    with showing_progress():
        hits = open_store(store).search(k=k, settings=parse_assignments(assignments), **query).to_pylist()
    _show({"hits": hits}, [] if as_json else finding.hits_report(hits), as_json)


@lowbow.command()
@click.argument("store")
@click.argument("id")
@click.argument("other_id")
@_json
def explain(store: str, id: str, other_id: str, as_json: bool) -> None:
    """Show how far apart two documents are at each position, and by which words."""
    from lowbow.api.store import open_store
    from lowbow.storage.records import plain

    with showing_progress():
        rows = open_store(store).explain(id, other_id).to_pylist()
    distance = sum(row["weight"] * row["distance"] for row in rows)
    record = {"id": id, "other_id": other_id, "distance": distance, "samples": plain(rows)}
    _show(record, finding.explain_report(record), as_json)


@lowbow.command()
@click.argument("store")
@click.argument("out")
def report(store: str, out: str) -> None:
    """Write one HTML file: scores, a map, duplicates, doubtful labels, and an explorer of documents."""
    from lowbow.api.store import open_store

    with showing_progress():
        size = open_store(store).report(out)
    click.echo(printable(f"Wrote {out} ({size / 1e6:.1f} MB). Open it in a browser."))


@lowbow.command()
@click.argument("store")
@click.option("--run", "number", type=click.IntRange(1), metavar="N", help="An earlier run, by its number.")
@click.option("--follow", is_flag=True, help="Go on printing until the run ends.")
def logs(store: str, number: int | None, follow: bool) -> None:
    """Print the log of a store's last run."""
    from lowbow.api.following import log_lines

    for line in log_lines(_root(store), number, follow):
        click.echo(printable(line))


@lowbow.command()
@click.argument("store")
def cancel(store: str) -> None:
    """Stop the run that is working on a store, or waiting to. Finished tasks are kept."""
    from lowbow.api import following

    click.echo(printable(upkeep.cancel_report(following.cancel(_root(store)), store)))


@lowbow.command()
@click.argument("store")
@_json
def verify(store: str, as_json: bool) -> None:
    """Check every stored byte, and compute some distances again. The next run rebuilds what is damaged."""
    from lowbow.api import verifying

    with showing_progress():
        findings = verifying.verify(_root(store))
    _show(findings, upkeep.verify_report(findings, store), as_json)
    if not findings["sound"]:
        raise click.exceptions.Exit(1)


@lowbow.command("gc")
@click.argument("store")
@click.option("--keep", type=click.IntRange(1), default=2, show_default=True, metavar="N", help="Results to keep.")
@click.option("--unfinished", is_flag=True, help="Also free the work of runs that could still be resumed.")
@_json
def collect(store: str, keep: int, unfinished: bool, as_json: bool) -> None:
    """Free what none of the last results uses."""
    from lowbow.api import collecting

    with showing_progress():
        freed = collecting.collect(_root(store), keep, unfinished)
    _show(freed, upkeep.gc_report(freed, store), as_json)


def _root(store: str) -> "Location":
    from lowbow.storage import files, folder

    folder.require_store(root := files.locate(store))
    return root.absolute()


def _forecast(job: "Job", until: str | None, refit: bool, as_json: bool) -> None:
    from lowbow.api.running import dry_run

    with showing_progress():
        forecast = dry_run(job, until, refit)
    _show(forecast, upkeep.forecast_report(forecast), as_json)


def _job(
    corpus_or_job: str | None, store: str | None, assignments: tuple[str, ...], tune: bool = False, **cluster: Any
) -> "Job":
    from lowbow.job.loading import load_job, parse_assignments

    flags = {
        "store": store,
        "evaluate.tune": tune or None,
        **{f"cluster.{key}": value for key, value in cluster.items()},
    }
    return load_job(
        corpus_or_job, parse_assignments(assignments) | {key: x for key, x in flags.items() if x is not None}
    )


def _execute(job: "Job", **options: Any) -> dict[str, Any]:
    from lowbow.api.running import execute

    with showing_progress() as listener:
        return execute(job, processes=True, listeners=[listener], **options)


def _show(record: dict[str, Any], lines: list[str], as_json: bool) -> None:
    click.echo(json.dumps(record, indent=2, default=str) if as_json else "\n".join(map(printable, lines)))


def main() -> None:
    interrupt_once()
    os.environ.update(ARROW_RESERVE | os.environ)
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(300_000)  # start-up makes a great many objects and no garbage
    try:
        lowbow(prog_name="lowbow", obj=True)  # the process is lowbow's alone
    finally:
        gc.freeze()  # nor need they be searched on the way out
