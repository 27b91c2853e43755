"""A driver that holds the scheduler keeps files open for each worker. The usual limit of 1,024 allows only about 90."""

import sys

from lowbow.errors import InputError

LOCAL, QUEUED = 12, 4
"""For a worker that the driver starts itself, and for one in a batch job. Each is one more than was measured."""

SPARE = 100


def make_room(workers: int, each: int) -> None:
    """Raise this process's limit on open files as far as it must go."""
    if sys.platform == "win32":
        return
    import resource

    needed, (soft, hard) = SPARE + each * workers, resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    except ValueError:
        raise InputError(
            f"For {workers:,} workers the driver must open {needed:,} files, and this system allows it fewer. "
            "Lower --workers, or have the hard limit raised (`ulimit -Hn` shows it)."
        ) from None
