"""Let each asked row's nearest training rows vote, then score the votes against the labels."""

import numpy as np
import pyarrow as pa

from lowbow.analysis import labels as label_sets
from lowbow.analysis import scores
from lowbow.analysis.voting import vote
from lowbow.engine.task import Stage, Tasks
from lowbow.stages.catalog import Labels, Selection
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record

STAGE = Stage("evaluate", 3)


def plan(root: Location, lists: list[Part], k: int, labels: Labels, asked: Selection, scored: Selection) -> Tasks:
    """A vote for each part of neighbour lists, then the one task that scores them."""
    tasks = Tasks(STAGE, root)
    votes = [tasks.add(predict, part, k, labels, asked) for part in lists]
    tasks.add(score, votes, labels, scored)
    return tasks


def predict(draft: Draft, lists: Part, k: int, labels: Labels, asked: Selection) -> Record:
    start, neighbors = lists.facts()["start"], lists.array("neighbor")
    rows = np.flatnonzero(asked.mask()[start : start + len(neighbors)])
    known = labels.read()
    classes, many = label_sets.classes_of(known), label_sets.are_lists(known)
    votes = vote(neighbors[rows, :k], label_sets.encode(known, classes), many)
    answered = ~np.isnan(votes.scores)
    predictions = {
        "place": start + rows,
        "predicted": label_sets.decode(votes.winners, classes, answered, many),
        "score": pa.array(votes.scores, mask=~answered),
    }
    draft.table("predictions", pa.table(predictions))
    return {"rows": len(rows)}


def score(draft: Draft, votes: list[Part], labels: Labels, scored: Selection) -> Record:
    """A scored row that got no answer, for lack of a curve, counts as wrong."""
    predictions = pa.concat_tables(part.table("predictions") for part in votes)
    facts: Record = {
        "scored": scored.rows,
        "predicted": len(predictions) - predictions["predicted"].null_count,
    }
    if not scored.rows:
        return facts
    predictions = predictions.filter(scored.mask()[predictions["place"].to_numpy()])
    known, said = labels.read(), predictions["predicted"].combine_chunks()
    classes = label_sets.classes_of(known)
    truth = label_sets.encode(known.take(predictions["place"].to_numpy()), classes)
    predicted = label_sets.encode(said, classes)

    def named(table: pa.Table, *columns: str) -> pa.Table:
        for name in columns:
            codes = table[name].to_numpy()
            table = table.set_column(
                table.column_names.index(name), name, classes.take(pa.array(codes, mask=codes < 0))
            )
        return table

    overall, per_class = scores.score(truth, predicted, said.is_valid().to_numpy(zero_copy_only=False))
    draft.table("classes", named(per_class, "class"))
    draft.table("confusion", named(scores.confusion(truth, predicted), "label", "predicted"))
    return {**overall, **facts, "unanswered": said.null_count, "classes": len(per_class)}
