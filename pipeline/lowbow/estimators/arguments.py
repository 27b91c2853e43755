"""Check an estimator's parameters and labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.multiclass import type_of_target

from lowbow.analysis.labels import LabelSets, from_pairs
from lowbow.errors import InputError
from lowbow.job.validation import Settings, validate


def section_of(model: type[Settings], /, **values: Any) -> Settings:
    return validate(model, {name: x.item() if isinstance(x, np.generic) else x for name, x in values.items()})


def targets_of(y: Any, rows: int) -> tuple[LabelSets, NDArray[Any], bool]:
    """The labels, their classes, and whether a document can have several."""
    wanted = "Give a class for each document, or a matrix of zeros and ones, as MultiLabelBinarizer makes."
    try:
        y = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        kind = type_of_target(y)
    except (TypeError, ValueError) as error:
        raise InputError(f"These labels cannot be used ({error}). {wanted}") from None
    if kind not in ("binary", "multiclass", "multilabel-indicator"):
        raise InputError(f"The labels are {kind}. {wanted}")
    if len(y) != rows or not rows:
        raise InputError(f"There are {len(y):,} labels for {rows:,} documents. {wanted}")
    if kind == "multilabel-indicator":
        owners, codes = np.nonzero(y > 0)
        return from_pairs(owners << 32 | codes, rows), np.arange(y.shape[1]), True
    classes, codes = np.unique(y.ravel(), return_inverse=True)
    return LabelSets(np.arange(rows + 1), codes), classes, False
