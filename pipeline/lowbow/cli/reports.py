"""Summaries for people to read."""

import shlex
from typing import Any

Summary = dict[str, Any]

BARS = "▁▂▃▄▅▆▇█"
MODELS = {"svm": "SVM", "logistic": "logistic regression", "density": "kernel density", "gaussian": "Gaussian"}
PROTOCOLS = {
    "held-out": " that tuning never saw",
    "leave-one-out": ", leave-one-out",
    "cross-validation": ", in five folds",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_argument(store: str) -> str:
    return shlex.quote(f"./{store}" if store.startswith("-") else store)


def run_report(summary: Summary) -> list[str]:
    work = f"{count(summary['tasks_run'], 'task')} run, {summary['tasks_reused']:,} reused"
    return [
        f"{summary['store']}: {work}, {summary['seconds']:.1f} s",
        *_result(summary),
        *_next(summary, summary["store"]),
    ]


def demo_report(summary: Summary, neighbors: list[Summary]) -> list[str]:
    example = [row for row in neighbors if row["id"] == "linalg.svd"][:3]
    nearest = [
        "Nearest to linalg.svd:",
        *(f"  {row['distance']:.3f}  {row['neighbor_id']}" for row in example),
        "",
    ]
    return [
        "The corpus is the installed SciPy's docstrings, labelled by subpackage.",
        *(nearest if example else []),
        *run_report(summary),
        "  lowbow run YOUR_FILE.csv",
    ]


def init_report(path: str, columns: dict[str, str]) -> list[str]:
    roles = (line(role, columns.get(role, "none")) for role in ("text", "id", "label", "split"))
    return [f"Wrote {path}, with these columns:", *roles, "", "Next:", f"  lowbow run {as_argument(path)}"]


def status_report(status: Summary, store: str) -> list[str]:
    if status["result"] is None:
        lines = [f"{store}: no result yet"]
    else:
        corpus = f"{status['corpus'] or 'a table in memory'} ({count(status['files'], 'file')})"
        lines = [
            f"{store}: result {status['result']}, made {status['created']}",
            line("corpus", corpus),
            *_result(status),
        ]
    if (run := status["run"]) and run["state"] != "done":
        return [*lines, "", *_unfinished(run)]
    if run:
        lines.append(line("last run", ", ".join(f"{name} {x['seconds']:.1f} s" for name, x in run["stages"].items())))
    return lines + (_next(status, store) if status["result"] is not None else [])


def _unfinished(run: Summary) -> list[str]:
    verb = {"running": "is", "queued": "is", "stopped": "has", "failed": "has"}.get(run["state"], "was")
    job = f", SLURM job {run['slurm_job']}" if run["slurm_job"] else ""
    lines = [f"Run {run['number']} {verb} {run['state']} (begun {run['started']} on {run['host']}{job})."]
    for stage, x in run["stages"].items():
        lines.append(line(stage, f"{x['tasks_run'] + x['tasks_reused']:,} of {count(x['tasks'], 'task')} done"))
    if run["error"]:
        lines.append(line("error", run["error"]))
    if run["state"] not in ("running", "queued", "submitted"):
        lines.append(f"{'Mend that, then run' if run['error'] else 'Run'} the same command again to resume.")
    return lines


def line(name: str, text: str) -> str:
    return f"  {name:<11} {text}"


def _result(summary: Summary) -> list[str]:
    settings = summary["settings"]
    curves, wanted = settings["curves"], settings["neighbors"]
    if summary["documents"] is None:
        rows = count(summary["rows"], "row")
    else:
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in summary["skipped_reasons"].items())
        rows = f"{summary['documents']:,} with a curve, {summary['skipped']:,} skipped" + (
            f" ({reasons})" if reasons else ""
        )
    if summary["replaced"]:
        rows += f"; {count(summary['replaced'], 'row')} replaced by a later one"
    lines = [line("documents", rows)]

    if summary["words"] is not None:
        words = count(summary["words"], "word") + (", pinned until --refit" if summary["pinned"] else "")
        if summary["unknown_share"] is not None:
            words += f"; {summary['unknown_share']:.1%} of tokens unknown"
        lines.append(line("vocabulary", words))
    if summary["documents"] is not None:
        lines.append(line("curves", _shape(curves)))
    if "choice" in summary:
        lines += _choice(summary["choice"], settings["evaluate"]["tune"])
    if summary["until"] in ("neighbors", "distances", "segments", "evaluate"):
        who = "each document" if wanted["queries"] == "all" else f"each {wanted['queries']} document"
        among = " among the training rows" if wanted["against"] == "train" else ""
        many = f"{'the' if wanted['k'] < summary['documents'] else 'up to'} {wanted['k']:,}"
        lines.append(line("neighbors", f"{many} nearest to {who}{among}, by {settings['distance']['metric']} distance"))
        if wanted["method"] == "approximate":
            lines.append(line("recall", _recall(summary["search"])))
    if "evaluation" in summary:
        lines.append(line("evaluation", _scores(summary["evaluation"])))
        lines += _compared(summary["evaluation"].get("compared", []))
    elif summary["until"] == "evaluate":
        lines.append(
            line("evaluation", "none, as there are no labels (name their column with --set corpus.label=NAME)")
        )
    return lines


def _shape(curves: Summary) -> str:
    if isinstance(curves["samples"], list):
        total = sum(x["weight"] for x in curves["samples"])
        where = (
            "the whole" if x["sigma"] == "inf" else f"at {x['mu']:g} with sigma {x['sigma']:g}"
            for x in curves["samples"]
        )
        return ", ".join(f"{x['weight'] / total:.0%} {text}" for x, text in zip(curves["samples"], where, strict=True))
    shape = f"{count(curves['samples'], 'sample')}, {curves['kernel']} kernel, sigma {curves['sigma']}"
    return "the bag of words (sigma inf)" if curves["sigma"] == "inf" else shape


def _choice(choice: Summary, tuned: bool) -> list[str]:
    values = ", ".join(f"{key.split('.')[1]} {x}" for key, x in choice["settings"].items() if key != "curves.samples")
    how = f"the best of {count(choice['tried'], 'setting')} on {count(choice['rows'], 'training row')}"
    lines = [
        line(
            "tuned" if tuned else "chosen",
            f"{values}: " * bool(values) + how + ", pinned until --refit" * choice["pinned"],
        )
    ]
    if tuned:
        bars = "".join(BARS[round(x / max(choice["positions"]) * (len(BARS) - 1))] for x in choice["positions"])
        lines.append(line("label lies", f"start {bars} end"))
    return lines


def _compared(rows: list[Summary]) -> list[str]:
    if not rows:
        return []
    draws = f", the mean of {rows[0]['repeats']:,} draws" * (rows[0]["repeats"] > 1)
    form = "{method:<20} {accuracy:6.1%}  ({accuracy_low:.1%} to {accuracy_high:.1%})"
    return [
        line("trials", f"accuracy with {count(rows[0]['train_size'], 'training row')}{draws}, and its 95% interval"),
        *(line("", form.format(**row)) for row in rows),
    ]


def _recall(search: Summary) -> str:
    if search["method"] == "exact":
        return "1, as the search was exact"
    return f"{search['recall']:.3f} ± {search['error']:.3f}, measured on {count(search['sample'], 'document')}"


def _scores(scores: Summary) -> str:
    if not scores["scored"]:
        return f"no labelled test rows; {count(scores['predicted'], 'row')} predicted"
    rows = (
        count(scores["scored"], "test row")
        if scores["protocol"] == "split"
        else count(scores["scored"], "row") + PROTOCOLS[scores["protocol"]]
    )
    micro = "" if abs(scores["micro_f1"] - scores["accuracy"]) < 1e-9 else f", micro F1 {scores['micro_f1']:.3f}"
    voters = scores["train_size"] - (scores["protocol"] != "split")
    model = MODELS.get(scores["model"]) or f"{min(scores['k'], voters)}-NN"
    return f"{model} on {rows}: accuracy {scores['accuracy']:.1%}, macro F1 {scores['macro_f1']:.3f}{micro}"


def _next(summary: Summary, store: str) -> list[str]:
    if summary["until"] != "evaluate":
        return ["", f"Stopped after {summary['until']}. Run again without --until to finish."]
    scores = summary.get("evaluation")
    tables = {
        "neighbors": True,
        "predictions": scores,
        "evaluation": scores and scores["scored"],
        "sweep": scores and "compared" in scores,
        "skipped": summary["skipped"],
    }
    return [
        "",
        "Next:",
        f"  lowbow report {as_argument(store)} report.html",
        *(f"  lowbow export {as_argument(store)} {table} {table}.csv" for table, there in tables.items() if there),
    ]
