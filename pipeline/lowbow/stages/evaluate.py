"""Let each asked row's nearest training rows vote, and score any predictions against the labels."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.analysis import labels as label_sets
from lowbow.analysis import scores
from lowbow.analysis.voting import Vote, Votes, say_of, vote
from lowbow.engine.task import Stage, Tasks
from lowbow.stages.catalog import Labels, Selection
from lowbow.stages.lists import read_lists
from lowbow.storage.parts import Draft, Part, read_tables
from lowbow.storage.records import Record

STAGE = Stage("evaluate", 8)


def plan_votes(tasks: Tasks, lists: list[Part], k: int, how: Vote, labels: Labels, asked: Selection) -> list[Part]:
    """A vote for each part of neighbour lists."""
    return [tasks.add(predict, part, k, how, labels, asked) for part in lists]


def predict(draft: Draft, lists: Part, k: int, how: Vote, labels: Labels, asked: Selection) -> Record:
    places, neighbors, distances = read_lists(lists)
    rows, known = np.flatnonzero(asked.mask()[places]), labels.read()
    voters = neighbors[rows, :k]
    there = voters >= 0
    sets = label_sets.encode(known.take(voters[there]), label_sets.classes_of(known))  # not those of the whole corpus
    voters[there] = np.arange(there.sum())
    votes = vote(voters, sets, label_sets.are_lists(known), say_of(distances[rows, :k], how))
    return write_predictions(draft, places[rows], votes, known)


def write_predictions(draft: Draft, places: NDArray[np.int64], votes: Votes, known: pa.Array) -> Record:
    answered = ~np.isnan(votes.scores)
    said = label_sets.decode(votes.winners, label_sets.classes_of(known), answered, label_sets.are_lists(known))
    scores = pa.array(votes.scores, mask=~answered)
    draft.table("predictions", pa.table({"place": places, "predicted": said, "score": scores}))
    return {"rows": len(places)}


def score(draft: Draft, votes: list[Part], labels: Labels, scored: Selection) -> Record:
    """A scored row that got no answer, for lack of a curve, counts as wrong."""
    predictions = pa.concat_tables(read_tables(votes, "predictions"))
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
