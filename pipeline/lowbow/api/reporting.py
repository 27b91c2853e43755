"""Gather what a report shows. Whatever grows with the corpus is sampled or cut short."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis.labels import are_lists
from lowbow.api.exploring import brief, explore
from lowbow.api.exporting import check_target
from lowbow.api.following import last_finished
from lowbow.api.result import Result
from lowbow.api.searching import Finder
from lowbow.api.summary import result_summary
from lowbow.api.tables import batches
from lowbow.errors import InputError
from lowbow.estimators import maps
from lowbow.report import charts, page
from lowbow.report.style import POSITION, figure
from lowbow.stages import studies
from lowbow.stages.catalog import labels_of, select
from lowbow.stages.curves import read_entries, values_per_entry
from lowbow.storage import files
from lowbow.storage.files import Location
from lowbow.storage.records import Record

MAPPED, EXPLORED, LISTED = 1500, 150, 100

MAPPED_VALUES = 30_000_000
LARGEST_BYTES = 9_500_000

FINDINGS = {
    "duplicates": ("Duplicates", "Documents with a near copy"),
    "leaks": ("Leaks", "Test rows with a near copy among the training rows"),
    "doubts": ("Doubtful labels", "Rows whose neighbours agree on another label"),
}


def write_report(result: Result, path: Location) -> int:
    """Returns its bytes."""
    if Path(path.name).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A browser would not know {path} as a page. End its name with .html.")
    check_target(result, path)
    finder, summary, catalog = Finder(result), result_summary(result.root, result.manifest), result.part("catalog")
    labels = labels_of(catalog).read() if catalog.facts()["labels"] else pa.nulls(len(result.ids))
    facts, figures = _overview(result, summary, labels)
    facts["findings"] = [_finding(finder, name) for name in FINDINGS if _applies(result, name)]
    figures |= _scores(result, summary, facts)

    sample = _sample(result)
    spots = np.empty((0, 2))
    if len(sample) >= maps.FEWEST:
        spots = maps.plane(result.curves(sample), result.metric)
    names = zip(result.ids.take(sample).to_pylist(), labels.take(sample).to_pylist(), spots.tolist(), strict=False)
    dots = [{"id": name, "label": label, "x": x, "y": y} for name, label, (x, y) in names]

    count = min(EXPLORED, len(sample))
    while True:
        places = np.sort(sample[:count])
        for dot, place in zip(dots, sample.tolist(), strict=False):
            dot["number"] = int(places.searchsorted(place)) if place in places else None
        figures["map"] = dots and charts.document_map(dots)
        html = page.render({**facts, "mapped": len(dots)}, figures, explore(finder, places, labels), count)
        if len(html) <= LARGEST_BYTES or count == 1:
            break
        count //= 2
    try:
        with files.replacing(path) as draft:
            draft.write_bytes(html)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error
    return len(html)


def _sample(result: Result) -> NDArray[np.int64]:
    """Documents with a curve, in a random order but for those with neighbours, which come first."""
    census, role = result.part("census"), result.manifest.settings["neighbors"]["queries"]
    entries, asked = read_entries(census), select(result.part("catalog"), role).mask()
    places = np.random.default_rng(0).permutation(np.flatnonzero(entries))
    first = places[asked[places]][:EXPLORED]
    places = np.append(first, places[~np.isin(places, first)])[:MAPPED]
    return places[: max(1, np.searchsorted(np.cumsum(entries[places]) * values_per_entry(census), MAPPED_VALUES))]


def _overview(result: Result, summary: Record, labels: pa.Array) -> tuple[Record, dict[str, Any]]:
    settings, tokens = summary["settings"], result.part("census").table("documents", ["tokens"])["tokens"]
    known = (labels.flatten() if are_lists(labels) else labels).drop_null()
    counts = [(x["values"], x["counts"]) for x in known.value_counts().to_pylist()] if len(known) else []
    glance = {
        "documents": summary["documents"],
        "skipped": summary["skipped"],
        "words": summary["words"],
        "classes": len(counts),
    }
    curves, samples = settings["curves"], settings["curves"]["samples"]
    shape = (
        f"{len(samples)} weighted samples"
        if isinstance(samples, list)
        else f"{samples} samples with sigma {curves['sigma']}"
    )
    facts = {
        "name": brief(result.root.name),
        "glance": {name: f"{count:,}" for name, count in glance.items() if count},
        "settings": f"Result {summary['result']}, made {summary['created']}. {shape}, words weighted by "
        f"{brief(Path(curves['weighting']).name)}, {settings['distance']['metric']} distance.",
    }
    figures = {
        "classes": counts and charts.classes(counts),
        "lengths": charts.lengths(tokens.fill_null(0).to_numpy()),
        "timings": (stages := last_finished(result.root).get("stages")) and charts.timings(stages),
        "curves": charts.shares([]),
        "frame": figure([], POSITION, "Distance", yy={"rangemode": "tozero"}),
    }
    return facts, figures


def _scores(result: Result, summary: Record, facts: Record) -> dict[str, Any]:
    """Also adds its sentences to `facts`."""
    scores = summary.get("evaluation", {})
    if not scores.get("scored"):
        facts["scores"] = ""
        return {}
    facts["glance"]["accuracy"] = f"{scores['accuracy']:.1%}"
    facts["scores"] = (
        f"The model {scores['model']} was scored on {scores['scored']:,} rows ({scores['protocol']}): "
        f"accuracy {scores['accuracy']:.1%}, macro F1 {scores['macro_f1']:.3f}, micro F1 {scores['micro_f1']:.3f}."
    )
    compared = scores.get("compared", [])
    if len(compared) < 2:
        compared = studies.compare_here(result.root, result.manifest, result.job("curves", "distance", "evaluate"))
    facts["trials"] = f"Beside the baselines, with the same classifier and {compared[0]['train_size']:,} training rows"
    means = [row for row in _rows(result, "sweep").to_pylist() if row["class"] is None]
    tuned = result.job("evaluate").evaluate.tune
    return {
        "compared": charts.compared(compared),
        "learning": charts.learning(means),
        "sweep": charts.sweep(means),
        "positions": tuned and charts.positions(_rows(result, "positions")["weight"].to_pylist()),
        "confusion": charts.confusion(_rows(result, "confusion").to_pylist()),
    }


def _rows(result: Result, table: str) -> pa.Table:
    return pa.concat_tables(batches(result, table))


def _applies(result: Result, name: str) -> bool:
    needs = {"leaks": "split" in result.manifest.corpus["columns"], "doubts": result.part("catalog").facts()["labels"]}
    return bool(needs.get(name, True))


def _finding(finder: Finder, name: str) -> Record:
    (title, what), result = FINDINGS[name], finder.result
    try:
        table = _rows(result, name)
    except InputError as error:
        return {"name": name, "title": title, "note": str(error), "rows": []}
    some = table[:LISTED]
    starts = finder.starts(result.places_of(some["id"].combine_chunks())).to_pylist()
    rows = [
        {
            **{key: f"{x:.2f}" if key == "score" else brief(x) for key, x in row.items()},
            "text": brief(" ".join(text.split()), 120),
        }
        for row, text in zip(some.to_pylist(), starts, strict=True)
    ]
    rest = f" These are the first {LISTED}, and `lowbow export STORE {name}` has all." * (len(table) > LISTED)
    return {"name": name, "title": title, "note": f"{what}: {len(table):,}.{rest}", "rows": rows}
