"""Count document frequencies in each part, add them up in a tree, and choose the words at its root.

Where a sum may have too many words for one task, the words are cut into shares, which are added up apart.
"""

from collections import defaultdict
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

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
from lowbow.text.hashing import WordIndex, hashes_of, index_of
from lowbow.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from lowbow.job.schema import VocabularySettings

STAGE = Stage("vocabulary", 1)


class _Leaf(NamedTuple):
    tokens: Part
    first_slot: int
    words: int


class Share(NamedTuple):
    """Of the words. There are a power of two, so each lies within one share of any coarser cut."""

    number: int = 0
    of: int = 1

    @property
    def table(self) -> str:
        return f"counts-{self.number}" if self.number else "counts"

    def cut(self, finer: int) -> list["Share"]:
        return [Share(number, finer) for number in range(self.number, finer, self.of)]


def plan(root: Location, tokens: list[Part], fit: Selection, limits: "VocabularySettings") -> Tasks:
    """The last task writes the vocabulary."""
    tasks, facts = Tasks(STAGE, root), facts_of(root, tokens)
    starts = offsets_of(np.array([x["rows"] for x in facts])).tolist()
    leaves = [_Leaf(part, start, x["words"]) for part, start, x in zip(tokens, starts, facts, strict=False)]
    _, branches = _plan_branches(tasks, leaves, fit)
    tasks.append(plan_choice(root, list(chain(*branches)), fit.rows, limits))
    return tasks


def _plan_branches(tasks: Tasks, leaves: list[_Leaf], fit: Selection) -> tuple[int, list[list[Part]]]:
    """In how many shares some leaves are added up, and each branch's parts, which hold a table for each of those."""
    shares = 1 << (max(0, sum(leaf.words for leaf in leaves) - 1) // sizes.COUNTED_WORDS).bit_length()
    step = 1
    while step * sizes.FAN_IN < len(leaves):
        step *= sizes.FAN_IN
    return shares, [_plan_branch(tasks, leaves[x : x + step], fit, shares) for x in range(0, len(leaves), step)]


def _plan_branch(tasks: Tasks, leaves: list[_Leaf], fit: Selection, wanted: int) -> list[Part]:
    if len(leaves) == 1:
        return [tasks.add(count_part, leaves[0].tokens, leaves[0].first_slot, fit, Share().cut(wanted))]
    shares, branches = _plan_branches(tasks, leaves, fit)
    return [
        tasks.add(add_counts, [parts[share.number % len(parts)] for parts in branches], share, share.cut(wanted))
        for share in Share().cut(shares)
    ]


def plan_choice(root: Location, counts: list[Part], documents: int, limits: "VocabularySettings") -> Task:
    return STAGE.task(root, choose_words, counts, documents, limits.min_df, limits.max_df, limits.max_size)


def count_part(draft: Draft, part: Part, first_slot: int, fit: Selection, shares: list[Share]) -> Record:
    tokens = read_tokens(part)
    return _write(draft, vocabulary.count(tokens, fit.among(first_slot, first_slot + len(tokens))), shares)


def add_counts(draft: Draft, parts: list[Part], own: Share, shares: list[Share]) -> Record:
    return _write(draft, vocabulary.add_counts(part.table(own.table) for part in parts), shares)


def _write(draft: Draft, counts: pa.Table, shares: list[Share]) -> Record:
    numbers = hashes_of(counts["word"])[0] % shares[0].of if len(shares) > 1 else None
    for share in shares:
        draft.table(share.table, counts if numbers is None else counts.filter(numbers == share.number))
    return {}


def choose_words(
    draft: Draft, parts: list[Part], documents: int, min_df: float, max_df: float, max_size: int | None
) -> Record:
    holders = defaultdict(list)
    for part in parts:
        for name in part.tables():
            holders[name].append(part)
    shares = (vocabulary.add_counts(part.table(name) for part in some) for name, some in holders.items())
    chosen = vocabulary.choose(shares, documents, min_df, max_df, max_size)
    draft.table("words", pa.table({"word": chosen.words, "document_frequency": chosen.document_frequency}))
    index = index_of(chosen.words) if len(chosen.words) > sizes.INDEXED_WORDS else None
    if index:
        for name, array in index._asdict().items():
            draft.array(name, array)
    return {"words": len(chosen.words), "documents": documents, "indexed": index is not None}


def read_vocabulary(part: Part) -> Vocabulary:
    table = part.table("words")
    return Vocabulary(table["word"].combine_chunks(), table["document_frequency"].to_numpy(), part.facts()["documents"])


def read_for_numbering(part: Part) -> Vocabulary:
    """Its words are null if it has an index."""
    if not part.facts().get("indexed"):
        return read_vocabulary(part)
    frequencies = part.numbers("words", ["document_frequency"], np.int64).ravel()
    index = WordIndex(*map(part.array, WordIndex._fields))
    return Vocabulary(pa.nulls(len(frequencies)), frequencies, part.facts()["documents"], index)
