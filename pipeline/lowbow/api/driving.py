"""Take a locked store from its last result to the next, and mend whatever damage lies on the way."""

import logging
from dataclasses import replace

from lowbow.api.following import last_finished, unfinished
from lowbow.engine.journal import Journal
from lowbow.engine.runner import Runner
from lowbow.errors import LowbowError
from lowbow.job.schema import Job
from lowbow.stages.pinning import restore_catalog
from lowbow.stages.plan import run_stages
from lowbow.stages.run import Corpus, Run, new_manifest
from lowbow.storage import files, manifests, repair
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import DamageError, Part, all_parts

log = logging.getLogger(__name__)

TABLES = ("catalog", "vocabulary", "weights", "census", "neighbors", "segments", "predictions", "scores", "study")
"""The outputs that exports read. They are small beside the curves, so a run checks those that it did not write."""

SWEEP_AFTER = 3
"""So many damaged parts suggest more, and one pass over the store is quicker than starting over for each."""


def drive(job: Job, corpus: Corpus, until: str, refit: bool, runner: Runner, journal: Journal) -> Manifest:
    root, finished = journal.root, last_finished(journal.root)
    # A number is never used twice, though its manifest be lost: someone may hold an export of it.
    highest = max([*manifests.numbers(root), finished.get("highest", 0)])
    journal.note(until=until, highest=highest)
    mended = manifests.mend(root) + repair.withdraw(repair.marked(root))
    earlier = manifests.current(root)
    unreported = {record["committed"] for record in unfinished(root) if "committed" in record}

    if refit and job.evaluate.tune is None and earlier and earlier[0].settings["evaluate"].get("tune"):
        log.warning("The store was tuned, and --refit starts as a fresh one would. Add --tune to tune it again.")

    met: list[Part] = []
    while True:
        run = Run(root, job, corpus, [] if refit else earlier, runner, new_manifest(highest + 1, job, corpus, until))
        try:
            run_stages(run)
            run.manifest.previous = _previous(run.manifest, earlier, unreported)
            _check_tables(run, journal.driver.run)
            break
        except DamageError as error:
            part, path = error.args
            if met.count(part) == 2:
                raise LowbowError(f"{path} cannot be read back as it was written. Check the disk.") from error
            met.append(part)
            mended += repair.withdraw(all_parts(root) if len(met) == SWEEP_AFTER else [part])
            runner.start_over()

    manifest = run.manifest
    manifest.tasks = {stage: list(progress.keys) for stage, progress in runner.stages.items() if progress.keys}
    if earlier and manifest.restates(earlier[0]):
        # A repair is run so that a failed export can be tried again, and must leave its rows as they were.
        worked = mended or any(progress.run for progress in runner.stages.values())
        was_idle = finished.get("idle") and finished["result"] == earlier[0].number
        journal.note(idle=bool(was_idle or not (worked or earlier[0].number in unreported)))
    if earlier and manifest.repeats(earlier[0]):
        manifest = replace(manifest, number=earlier[0].number, created=earlier[0].created)
    else:
        journal.note(committed=manifest.number, highest=manifest.number)
        journal.confirm()
        manifests.commit(root, manifest)
    journal.note(result=manifest.number)
    return manifest


def _previous(manifest: Manifest, earlier: list[Manifest], unreported: set[int]) -> int | None:
    """The result against which rows are new. A run that died after its commit led to no export, so is passed over."""
    last = next((x for x in earlier if x.reaches(manifest.until)), None)
    if last is None:
        return None
    again = last is earlier[0] and manifest.restates(last)
    return last.previous if again or last.number in unreported else last.number


def _check_tables(run: Run, number: int) -> None:
    parts = [part for name in TABLES for part in run.manifest.parts(run.root, name)]
    known = next((x for x in run.earlier if x.number == run.manifest.previous), None)
    if previous := known or manifests.read(run.root, run.manifest.previous):
        restore_catalog(run, previous)
        parts += [part for part in previous.parts(run.root, "catalog") if part.exists()]
    files.each(run.root, lambda part: part.receipt["run"] == number or part.check(), parts)
