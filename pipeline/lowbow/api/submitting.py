"""Hand a job to a driver that outlives the shell."""

from pathlib import Path

from lowbow.api.clusters import request_of
from lowbow.api.following import last_run
from lowbow.api.running import inspect, last_stage, store_of
from lowbow.engine import detached
from lowbow.engine.journal import Journal
from lowbow.errors import StoreBusyError
from lowbow.job.schema import Job
from lowbow.storage import folder, sources
from lowbow.storage.records import Record


def submit(job: Job, until: str | None, refit: bool, arguments: list[str]) -> Record:
    """`arguments` are those of `lowbow run` for the job. What can be refused now is not left to fail in the night."""
    root, cluster = store_of(job).absolute(), job.cluster
    last_stage(until, refit)
    existed = folder.check_usable(store_of(job))
    if existed and (run := last_run(root)) and run["state"] == "queued":
        raise StoreBusyError(f"A run is queued for {root} already. Wait for it, or stop it with `lowbow cancel`.")
    found = inspect(job, remember=not existed)  # a run may hold its lock
    with Journal(root, "submit") as journal:
        sources.note_sources(found.sources, root)
        number = journal.driver.run
        output = root / f"logs/{number}.out" if isinstance(root, Path) else Path(f"{root.name}-{number}.out").absolute()
        output.parent.mkdir(exist_ok=True)
        command = ["run", f"--store={root}", f"--submission={number}", *arguments]
        if cluster.kind == "slurm":
            seconds = cluster.driver_walltime or cluster.walltime + cluster.wait
            launch = detached.as_slurm_job(command, output, request_of(cluster), seconds)
            journal.say(f"The driver is SLURM job {launch['slurm_job']}.")
        else:
            launch = detached.as_process(command, output)
        journal.note(detached={**launch, "output": str(output)})
    where = {"slurm_job": launch.get("slurm_job"), "pid": launch.get("process", {}).get("pid")}
    return {"store": str(store_of(job)), **where, "output": str(output)}
