"""Check a store. No lock is taken, and all that is written is a mark on each damaged part."""

from contextlib import suppress

from lowbow.api.rechecking import recheck
from lowbow.api.result import Result
from lowbow.errors import LowbowError
from lowbow.storage import files, folder, manifests, records, repair
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import DamageError, Part, all_parts
from lowbow.storage.records import Record


def verify(root: Location) -> Record:
    damaged = [] if folder.has_sound_marker(root) else [root / folder.MARKER]
    for number in manifests.numbers(root):
        path, spare = manifests.copies(root, number)
        # A run that is killed as it commits leaves no spare, and the next one writes it.
        damaged += [x for x in (path, spare) if not records.read(x) and (x == path or files.exists(x))]
    if damaged:
        with suppress(OSError, LowbowError):
            files.overwrite(manifests.mark_path(root), b"")
    try:
        current = manifests.current(root)
    except LowbowError:  # it is listed above
        current = []

    needed = dict.fromkeys(part for manifest in current for part in _needed(root, manifest))
    parts = list(dict.fromkeys([*needed, *all_parts(root)]))
    findings = repair.inspect(parts)
    for part, finding in zip(parts, findings, strict=True):
        if isinstance(finding, DamageError) and (part in needed or part.exists()):  # or else `gc` has just freed it
            damaged.append(finding.args[1])

    pairs, wrong = 0, list[Record]()
    if not damaged and (result := next((x for x in current if x.reaches("neighbors")), None)):
        pairs, wrong = recheck(Result(root, result))
    return {
        "store": str(root),
        "sound": not damaged and not wrong,
        "result": current[0].number if current else None,
        "parts": len(parts),
        "bytes": sum(finding for finding in findings if isinstance(finding, int)),
        "damaged": [str(path) for path in damaged],
        "pairs": pairs,
        "wrong": wrong,
    }


def _needed(root: Location, manifest: Manifest) -> list[Part]:
    """What a result cannot do without. The other parts of its tasks only led up to these."""
    parts = [part for name in manifest.outputs for part in manifest.parts(root, name)]
    parts += [Part(root, stage, key) for stage, search in manifest.searches.items() for key in search["lists"]]
    return parts + (manifest.planned(root, "curves") if manifest.reaches("curves") else [])
