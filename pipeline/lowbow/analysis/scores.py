"""How well predictions match labels. Each class is scored against the rest."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis.labels import LabelSets


class Scores(NamedTuple):
    overall: dict[str, float]
    per_class: pa.Table  # `class` is a code; only classes that are true or predicted somewhere


def score(truth: LabelSets, predicted: LabelSets, answered: NDArray[np.bool_]) -> Scores:
    """A row is right if it was answered with exactly its classes. A ratio of nothing to nothing is 0."""
    rows = len(answered)
    hits = np.intersect1d(truth.pairs(), predicted.pairs(), assume_unique=True)
    row_hits = np.bincount(hits >> 32, minlength=rows)
    right = answered & (row_hits == np.diff(truth.offsets)) & (row_hits == np.diff(predicted.offsets))

    classes = np.union1d(truth.codes, predicted.codes)
    found, support, claimed = (
        np.bincount(np.searchsorted(classes, codes), minlength=len(classes))
        for codes in (hits & 0xFFFFFFFF, truth.codes, predicted.codes)
    )
    f1 = _ratio(2 * found, support + claimed)
    per_class = {
        "class": classes,
        "support": support,
        "accuracy": 1 - (support + claimed - 2 * found) / rows,
        "precision": _ratio(found, claimed),
        "recall": _ratio(found, support),
        "f1": f1,
        "true_positives": found,
        "false_positives": claimed - found,
        "false_negatives": support - found,
    }
    overall = {
        "accuracy": right.mean(),
        "macro_f1": _ratio(f1.sum(), len(classes)),
        "micro_f1": _ratio(2 * found.sum(), support.sum() + claimed.sum()),
    }
    return Scores({name: float(value) for name, value in overall.items()}, pa.table(per_class))


def confusion(truth: LabelSets, predicted: LabelSets) -> pa.Table:
    """How often each `label` was `predicted` as each class, by code. -1 is no class.

    A class that was found counts with itself. Each one that was missed counts with each that the row was given
    wrongly, or with -1 if there is none; the same holds the other way round.
    """
    true, said = truth.pairs(), predicted.pairs()
    hits = np.intersect1d(true, said, assume_unique=True) & 0xFFFFFFFF

    def only(these: NDArray[np.int64], those: NDArray[np.int64], name: str) -> pa.Table:
        pairs = np.setdiff1d(these, those, assume_unique=True)
        return pa.table({"row": pairs >> 32, name: pairs & 0xFFFFFFFF})

    errors = only(true, said, "label").join(only(said, true, "predicted"), "row", join_type="full outer")
    label, given = (np.append(hits, errors[name].fill_null(-1).to_numpy()) for name in ("label", "predicted"))
    cells, counts = np.unique((label + 1) << 32 | (given + 1), return_counts=True)
    return pa.table({"label": (cells >> 32) - 1, "predicted": (cells & 0xFFFFFFFF) - 1, "count": counts})


def interval(accuracy: Any, rows: Any) -> tuple[Any, Any]:
    """Wilson's 95% interval of a share of some rows."""
    pull = 1.959964**2 / np.maximum(rows, 1)
    middle, reach = accuracy + pull / 2, np.sqrt(pull * accuracy * (1 - accuracy) + pull**2 / 4)
    return np.maximum(0, (middle - reach) / (1 + pull)), np.minimum(1, (middle + reach) / (1 + pull))


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.maximum(whole, 1)
