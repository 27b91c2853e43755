"""A driver that holds the scheduler keeps files open for each worker, soon more than the usual limit of 1,024."""

import sys

from lowbow.errors import InputError

LOCAL, QUEUED = 12, 4
"""For a worker that the driver starts itself, and for one in a batch job. Each is one more than was measured."""

SPARE = 64


def most_workers(each: int) -> int:
    """That the hard limit allows."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return sys.maxsize if hard == resource.RLIM_INFINITY else (hard - SPARE) // each


def make_room(workers: int, each: int) -> None:
    """Raise this process's soft limit as far as it must go."""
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
            f"With --workers {workers} the driver must open {needed:,} files, and this system allows it fewer. "
            "Ask for fewer workers, or have the hard limit raised (`ulimit -Hn` shows it)."
        ) from None
