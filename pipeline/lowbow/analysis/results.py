"""The rows of `export evaluation`, and their means over the repeats."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from lowbow.analysis.scores import interval

TEXT, NUMBER = pa.large_string(), pa.float64()

SETTINGS = {
    "method": TEXT,
    "chosen": pa.bool_(),
    "model": TEXT,
    "k": pa.int64(),
    "vote": TEXT,
    "svm_kernel": TEXT,
    "C": NUMBER,
    "gamma": NUMBER,
    "kernel": TEXT,
    "sigma": NUMBER,
    "weighting": TEXT,
    "idf_power": NUMBER,
    "label_power": NUMBER,
    "metric": TEXT,
}


def rows_of(overall: Mapping[str, Any], classes: pa.Table, scored: int, train_size: int, repeat: int) -> pa.Table:
    """A row for all classes together, whose class is null, then one for each."""
    scores = {name: [overall[name]] for name in ("accuracy", "macro_f1", "micro_f1")}
    first = pa.table({"class": pa.nulls(1, classes["class"].type), "support": [scored], **scores})
    table = pa.concat_tables([first, classes], promote_options="default")
    low, high = interval(table["accuracy"].to_numpy(), scored)
    table = table.add_column(3, "accuracy_low", pa.array(low)).add_column(4, "accuracy_high", pa.array(high))
    for index, (name, value) in enumerate({"train_size": train_size, "repeat": repeat}.items()):
        table = table.add_column(index, name, pa.repeat(value, len(table)))
    return table


def described(table: pa.Table, about: Mapping[str, Any]) -> pa.Table:
    for index, (name, kind) in enumerate(SETTINGS.items()):
        value = float("inf") if name == "sigma" and about[name] == "inf" else about[name]
        table = table.add_column(index, name, pa.repeat(pa.scalar(value, kind), len(table)))
    return table


def over_repeats(table: pa.Table) -> pa.Table:
    """One setting's means. The interval is Student's, of the mean over draws. Draws that do not vary keep their own."""
    import pyarrow.compute as pc
    from scipy import special

    averaged = "accuracy", "accuracy_low", "accuracy_high", "macro_f1", "micro_f1", "f1"
    wanted = [
        ("accuracy", "count"),
        ("accuracy", "stddev", pc.VarianceOptions(ddof=1)),
        *((x, "mean") for x in averaged),
    ]
    groups = table.group_by(["train_size", "class"], use_threads=False).aggregate(wanted)
    order = [("train_size", "ascending", "at_start"), ("class", "ascending", "at_start")]
    groups = groups.sort_by(order)
    count, mean, deviation = (groups[f"accuracy_{name}"].to_numpy() for name in ("count", "mean", "stddev"))
    reach = special.stdtrit(np.maximum(count - 1, 1), 0.975) * deviation / np.sqrt(count)
    return pa.table(
        {
            "train_size": groups["train_size"],
            "class": groups["class"],
            "repeats": count,
            "accuracy": mean,
            "accuracy_low": np.where(reach > 1e-9, np.maximum(0, mean - reach), groups["accuracy_low_mean"]),
            "accuracy_high": np.where(reach > 1e-9, np.minimum(1, mean + reach), groups["accuracy_high_mean"]),
            "accuracy_deviation": groups["accuracy_stddev"],
            **{name: groups[f"{name}_mean"] for name in averaged[3:]},
        }
    )
