"""Find damaged parts, and withdraw them so that their tasks count as not done."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from lowbow.storage import files
from lowbow.storage.files import Location
from lowbow.storage.parts import DamageError, Part
from lowbow.threads import threaded_map

log = logging.getLogger(__name__)


def inspect(parts: Iterable[Part]) -> list[int | DamageError]:
    """For each part its bytes, or what is wrong with it."""

    def one(part: Part) -> int | DamageError:
        try:
            return replace(part).check()  # a copy reads its receipt afresh
        except DamageError as error:
            return error

    return threaded_map(one, parts, files.REQUESTS // 2)


def marked(root: Location) -> list[Part]:
    """The parts in which a reader has met damage."""
    names = [name for name in files.names(root / "damaged") if "-" in name and not name.startswith(".")]
    return [Part(root, *name.split("-", 1)) for name in names]


def withdraw(suspects: list[Part]) -> int:
    """Remove the receipts of those that are damaged, and return how many. Only the store's driver may."""
    count = 0
    for part, finding in zip(suspects, inspect(suspects), strict=True):
        if isinstance(finding, DamageError) and part.exists():
            log.warning("%s is missing or damaged. Its part is made again if the result needs it.", finding.args[1])
            files.remove(part.receipt_path)
            count += 1
        files.remove(part.mark_path)
    return count
