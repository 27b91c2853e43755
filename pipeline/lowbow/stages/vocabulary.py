"""Count document frequencies in each part, add them up in a tree, and choose the words at its root."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lowbow.engine.task import Stage, Task, Tasks
from lowbow.ragged import offsets_of
from lowbow.stages import sizes
from lowbow.stages.catalog import Selection
from lowbow.stages.tokens import read_tokens
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft, Part, facts_of
from lowbow.storage.records import Record
from lowbow.text import vocabulary
from lowbow.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from lowbow.job.schema import VocabularySettings

STAGE = Stage("vocabulary", 1)


def plan(root: Location, tokens: list[Part], fit: Selection, limits: "VocabularySettings") -> Tasks:
    """The last task writes the vocabulary."""
    tasks, starts = Tasks(STAGE, root), offsets_of(np.array([x["rows"] for x in facts_of(root, tokens)])).tolist()
    parts = [tasks.add(count_part, part, start, fit) for part, start in zip(tokens, starts, strict=False)]
    while len(parts) > sizes.FAN_IN:
        parts = [tasks.add(add_counts, parts[x : x + sizes.FAN_IN]) for x in range(0, len(parts), sizes.FAN_IN)]
    tasks.append(plan_choice(root, parts, fit.rows, limits))
    return tasks


def plan_choice(root: Location, counts: list[Part], documents: int, limits: "VocabularySettings") -> Task:
    return STAGE.task(root, choose_words, counts, documents, limits.min_df, limits.max_df, limits.max_size)


def count_part(draft: Draft, part: Part, first_slot: int, fit: Selection) -> Record:
    tokens = read_tokens(part)
    draft.table("counts", vocabulary.count(tokens, fit.among(first_slot, first_slot + len(tokens))))
    return {}


def add_counts(draft: Draft, parts: list[Part]) -> Record:
    draft.table("counts", vocabulary.add_counts(part.table("counts") for part in parts))
    return {}


def choose_words(
    draft: Draft, parts: list[Part], documents: int, min_df: float, max_df: float, max_size: int | None
) -> Record:
    counts = vocabulary.add_counts(part.table("counts") for part in parts)
    chosen = vocabulary.choose(counts, documents, min_df, max_df, max_size)
    draft.table("words", pa.table({"word": chosen.words, "document_frequency": chosen.document_frequency}))
    return {"words": len(chosen.words), "documents": documents}


def read_vocabulary(part: Part) -> Vocabulary:
    table = part.table("words")
    return Vocabulary(table["word"].combine_chunks(), table["document_frequency"].to_numpy(), part.facts()["documents"])
