"""A result in a few numbers."""

import logging
from collections.abc import Iterable

from lowbow.engine.progress import Progress
from lowbow.geometry.kernels import attention
from lowbow.job.schema import CurveSettings, EvaluateSettings
from lowbow.job.validation import validate
from lowbow.storage.files import Location
from lowbow.storage.manifests import Manifest
from lowbow.storage.parts import facts_of
from lowbow.storage.records import Record

log = logging.getLogger(__name__)

MANY_UNKNOWN = 0.2


def _facts(root: Location, manifest: Manifest, output: str) -> Record:
    parts = manifest.parts(root, output)
    return parts[0].facts() if parts else {}


def result_summary(root: Location, manifest: Manifest) -> Record:
    """A count that the run stopped short of is None."""
    catalog, words, census, scores = (
        _facts(root, manifest, output) for output in ("catalog", "vocabulary", "census", "scores")
    )
    summary = {
        "store": str(root),
        "result": manifest.number,
        "created": manifest.created,
        "until": manifest.until,
        "rows": catalog["rows"],
        "replaced": catalog["replaced"],
        "documents": census.get("documents"),
        "skipped": census.get("skipped"),
        "skipped_reasons": census.get("reasons"),
        "words": words.get("words"),
        "unknown_share": census.get("unknown_share"),
        "pinned": any(pin.get("pinned") for pin in (manifest.fit, *manifest.examples.values())),
        "settings": manifest.settings,
    }
    if search := manifest.searches.get("neighbors"):
        summary["search"] = search["found"]
        summary["recall"] = search["found"].get("recall", 1.0)
    if scores:
        classifier = validate(EvaluateSettings, manifest.settings["evaluate"]).classifier()
        summary["evaluation"] = {
            **dict.fromkeys(["accuracy", "macro_f1", "micro_f1"]),
            **scores,
            "model": classifier.model,
            "k": classifier.k,
            "train_size": catalog["roles"]["train"]["rows"],
            "protocol": _protocol(manifest),
            **_facts(root, manifest, "study"),
        }
    if manifest.choice:
        samples = validate(CurveSettings, manifest.settings["curves"]).sampling()
        summary["choice"] = {**manifest.choice, "positions": attention(samples, 40).round(3).tolist()}
    return summary


def _protocol(manifest: Manifest) -> str:
    if "split" in manifest.corpus["columns"]:
        return "split"
    if "seen" in manifest.examples:
        return "held-out"
    return "leave-one-out" if manifest.settings["evaluate"]["model"] == "knn" else "cross-validation"


def run_summary(root: Location, manifest: Manifest, stages: Iterable[Progress], seconds: float) -> Record:
    counts = {x.stage: {"tasks_run": x.run, "tasks_reused": x.reused, "seconds": round(x.seconds, 3)} for x in stages}
    return {
        **result_summary(root, manifest),
        "tasks_run": sum(stage["tasks_run"] for stage in counts.values()),
        "tasks_reused": sum(stage["tasks_reused"] for stage in counts.values()),
        "seconds": round(seconds, 3),
        "stages": counts,
    }


def warn_of_problems(root: Location, manifest: Manifest) -> None:
    """Tell of what is allowed, but is seldom meant."""
    catalog, names = _facts(root, manifest, "catalog"), manifest.corpus["columns"]
    unknown = _facts(root, manifest, "census").get("unknown_share", 0)
    if unknown > MANY_UNKNOWN:
        if manifest.fit["pinned"]:
            fix = "It was fitted on an earlier corpus: run with --refit."
        else:
            fix = "Check its limits" + (", and that the training rows are like the rest." if "split" in names else ".")
        log.warning("%.0f%% of the tokens are not in the vocabulary. %s", 100 * unknown, fix)
    for search in manifest.searches.values():
        found, target = search["found"], manifest.settings["neighbors"]["recall"]
        if found.get("recall", 1) < target:
            log.warning(
                "The approximate search's recall on a sample is %.3f ± %.3f, below its target of %s. "
                "Raise neighbors.recall if that is too little.",
                *(found["recall"], found["error"], target),
            )
    fits = (
        manifest.planned(root, "evaluate")
        if manifest.settings["evaluate"]["model"] == "svm" and "evaluate" in manifest.tasks
        else []
    )
    if shift := max((x.get("shift", 0) for x in facts_of(root, fits)), default=0):
        log.warning(
            "The diffusion kernel is not positive definite on these rows, so %.3g was added to its diagonal. "
            'The kernel "laplace" always is.',
            shift,
        )
    if alike := catalog.get("alike"):
        log.warning('The labels "%s" and "%s" count as two classes. If they are one, spell them alike.', *alike)
    if "label" in names and not catalog["labels"]:
        log.warning('Column "%s" holds no label, so nothing is evaluated.', names["label"])
    unused = catalog["rows"] - catalog["roles"]["train"]["rows"] - catalog["roles"]["asked"]["rows"]
    if "split" in names and catalog["labels"] and unused and not manifest.settings["evaluate"]["classes"]:
        log.warning('Labelled rows whose split is neither "train" nor "test" neither vote nor are scored: %s.', unused)
