"""Take a locked store from its last result to the next, and mend whatever damage lies on the way."""

from lowbow.api.following import unreported
from lowbow.engine.journal import Journal
from lowbow.engine.runner import Runner
from lowbow.errors import LowbowError
from lowbow.job.schema import Job
from lowbow.stages.plan import Corpus, Run, new_manifest, restore_catalog, run_stages
from lowbow.storage import files, manifests, repair
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import DamageError, Part, all_parts

TABLES = ("catalog", "vocabulary", "census", "neighbors", "predictions", "scores")
"""The outputs that exports read. They are small beside the curves, so a run checks those that it did not write."""

SWEEP_AFTER = 3
"""So many damaged parts suggest more, and one pass over the store is quicker than starting over for each."""


def drive(job: Job, corpus: Corpus, until: str, refit: bool, runner: Runner, journal: Journal) -> Manifest:
    root = journal.root
    number = max(manifests.numbers(root), default=0) + 1
    mended = manifests.mend(root) + repair.withdraw(repair.marked(root))
    earlier, pending = manifests.current(root), unreported(root)

    met: list[Part] = []
    while True:
        run = Run(root, job, corpus, [] if refit else earlier, runner, new_manifest(number, job, corpus, until))
        try:
            run_stages(run)
            repeats = bool(earlier) and run.manifest.repeats(earlier[0])
            run.manifest.previous = earlier[0].previous if repeats else _previous(earlier, until, pending)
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
    worked = mended or any(progress.run for progress in runner.stages.values())
    if repeats:
        journal.note(result=earlier[0].number, idle=not worked and earlier[0].number not in pending)
    else:
        journal.note(result=number)
        journal.confirm()
        manifests.commit(root, manifest)
    return manifest


def _previous(earlier: list[Manifest], until: str, pending: set[int]) -> int | None:
    """A run that died after its commit led to no export, so its rows are still new."""
    last = next((manifest for manifest in earlier if manifest.reaches(until)), None)
    if last is None:
        return None
    return last.previous if last.number in pending else last.number


def _check_tables(run: Run, number: int) -> None:
    parts = [part for name in TABLES for part in run.manifest.parts(run.root, name)]
    if previous := manifests.read(run.root, run.manifest.previous):
        restore_catalog(run, previous)
        parts += [part for part in previous.parts(run.root, "catalog") if part.exists()]
    files.each(run.root, lambda part: part.receipt["run"] == number or part.check(), parts)
