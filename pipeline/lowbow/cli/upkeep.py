"""What the commands around a run say: the dry run, `submit`, `cancel`, `verify` and `gc`."""

from lowbow.cli.reports import Summary, as_argument, count, line

MOST_LISTED = 20


def size(number: float) -> str:
    unit, name = next((x for x in ((1e12, "TB"), (1e9, "GB"), (1e6, "MB")) if number >= x[0]), (1e3, "kB"))
    return f"{number / unit:,.1f} {name}"


def forecast_report(cost: Summary) -> list[str]:
    start = f"{cost['store']}: a dry run on {count(cost['rows'], 'row')} in {count(cost['files'], 'file')}"
    repairs = [line("damaged", f"{count(cost['damaged'], 'part')} to check and make again")] * bool(cost["damaged"])
    if not cost["tasks_to_run"]:
        return [f"{start} finds nothing {'else ' if repairs else ''}to do", *repairs]
    stages = ", ".join(f"{stage} {x['tasks_to_run']:,}" for stage, x in cost["stages"].items() if x["tasks_to_run"])
    free = "" if cost["free_bytes"] is None else f", of {size(cost['free_bytes'])} free"
    hours = cost["search_core_hours"]
    time = f", roughly {hours:,.1f} core-hours if searched exactly" if hours >= 0.1 else ""
    lines = [
        f"{start}, estimated from a sample",
        line("tasks", f"{cost['tasks_to_run']:,} to run ({stages}), {cost['tasks_reused']:,} to reuse"),
        line("pairs", f"{cost['pairs']:,}{time}"),
        line("disk", f"{size(cost['disk_bytes'])} more{free}"),
        line("memory", f"{size(cost['worker_memory_bytes'])} for a worker"),
        *repairs,
    ]
    short = cost["free_bytes"] is not None and cost["disk_bytes"] > cost["free_bytes"]
    return lines + ["The disk is too small. Free some space, or put the store elsewhere."] * short


def submit_report(submission: Summary) -> list[str]:
    where = f"SLURM job {submission['slurm_job']}" if submission["slurm_job"] else f"process {submission['pid']}"
    name = as_argument(submission["store"])
    commands = f"status {name}", f"logs {name} --follow", f"cancel {name}"
    return [f"{submission['store']}: submitted as {where}", "", "Next:", *(f"  lowbow {x}" for x in commands)]


def cancel_report(state: str | None, store: str) -> str:
    if state is None:
        return f"{store}: no run to cancel"
    if state == "running":
        return f"{store}: asked to stop, and its last tasks are ending"
    if state == "done":
        return f"{store}: the run finished before it could be cancelled"
    return f"{store}: {state}. Finished tasks are kept"


def verify_report(findings: Summary, store: str) -> list[str]:
    lines = [
        f"{store}: {'sound' if findings['sound'] else 'NOT sound'}",
        line("checked", f"{count(findings['parts'], 'part')}, {size(findings['bytes'])}"),
        line("recomputed", count(findings["pairs"], "distance")),
        *(line("damaged", path) for path in findings["damaged"][:MOST_LISTED]),
    ]
    for x in findings["wrong"][:MOST_LISTED]:
        stored = "it is missing from the list" if x["stored"] is None else f"the store has {x['stored']:.6f}"
        lines.append(line("wrong", f"{x['id']} to {x['other_id']} is {x['true']:.6f}, and {stored}"))
    if findings["damaged"]:
        lines.append(f"Missing or damaged: {count(len(findings['damaged']), 'file')}. Run the job again to rebuild.")
    if findings["wrong"]:
        lines.append("The bytes are as they were written, so lowbow or a worker computed wrongly. Use a new store.")
    return lines


def gc_report(freed: Summary, store: str) -> list[str]:
    results = ", ".join(map(str, freed["results_kept"])) or "none"
    lines = [
        f"{store}: freed {size(freed['bytes_freed'])} in {count(freed['parts_removed'], 'part')}",
        line("kept", f"{size(freed['bytes_kept'])}; results: {results}"),
    ]
    if freed["bytes_unfinished"]:
        lines.append(line("unfinished", f"{size(freed['bytes_unfinished'])} of that is for resuming: see --unfinished"))
    return lines
