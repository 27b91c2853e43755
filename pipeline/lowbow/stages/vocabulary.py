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
from lowbow.storage.parts import Draft, Part, facts_of, fetch_each, read_tables
from lowbow.storage.records import Record
from lowbow.text import vocabulary
from lowbow.text.hashing import WordIndex, index_of
from lowbow.text.shares import BUCKETS, Share, add_shares, count_shares, split
from lowbow.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from lowbow.job.schema import VocabularySettings

STAGE = Stage("vocabulary", 1)


class _Leaf(NamedTuple):
    tokens: Part
    first_slot: int
    words: int


def plan(root: Location, tokens: list[Part], fit: Selection, limits: "VocabularySettings") -> Tasks:
    """The last task writes the vocabulary."""
    tasks, facts = Tasks(STAGE, root), facts_of(root, tokens)
    starts = offsets_of(np.array([x["rows"] for x in facts])).tolist()
    leaves = [_Leaf(part, start, x["words"]) for part, start, x in zip(tokens, starts, facts, strict=False)]
    shares, branches = _plan_branches(tasks, leaves, fit)
    counts = _plan_sums(tasks, branches, shares, shares) if shares > 1 else list(chain(*branches))
    tasks.append(plan_choice(root, counts, fit.rows, limits))
    return tasks


def _plan_branches(tasks: Tasks, leaves: list[_Leaf], fit: Selection, least: int = 1) -> tuple[int, list[list[Part]]]:
    """In how many shares some leaves are added up, and each branch's parts, which hold a table for each of those."""
    shares, step = max(least, count_shares(sum(leaf.words for leaf in leaves), sizes.COUNTED_WORDS)), 1
    while step * sizes.SUMMANDS < len(leaves):
        step *= sizes.SUMMANDS
    return shares, [_plan_branch(tasks, leaves[x : x + step], fit, shares) for x in range(0, len(leaves), step)]


def _plan_branch(tasks: Tasks, leaves: list[_Leaf], fit: Selection, wanted: int) -> list[Part]:
    if len(leaves) == 1:
        return [tasks.add(count_part, leaves[0].tokens, leaves[0].first_slot, fit, Share().cut(wanted))]
    # Words that must be hashed anyway are hashed at the leaves: a sum by buckets takes half the memory.
    shares, branches = _plan_branches(tasks, leaves, fit, min(2, wanted))
    return _plan_sums(tasks, branches, shares, wanted)


def _plan_sums(tasks: Tasks, branches: list[list[Part]], shares: int, wanted: int) -> list[Part]:
    return [
        tasks.add(add_counts, [x[share.start * len(x) // BUCKETS] for x in branches], share, share.cut(wanted))
        for share in Share().cut(shares)
    ]


def plan_choice(root: Location, counts: list[Part], documents: int, limits: "VocabularySettings") -> Task:
    return STAGE.task(root, choose_words, counts, documents, limits.min_df, limits.max_df, limits.max_size)


def count_part(draft: Draft, part: Part, first_slot: int, fit: Selection, shares: list[Share]) -> Record:
    tokens = read_tokens(part)
    return _write(draft, vocabulary.count(tokens, fit.among(first_slot, first_slot + len(tokens))), shares)


def add_counts(draft: Draft, parts: list[Part], own: Share, shares: list[Share]) -> Record:
    return _write(draft, add_shares(list(read_tables(parts, _table(own))), own), shares)


def _write(draft: Draft, counts: pa.Table, shares: list[Share]) -> Record:
    for share, some in zip(shares, split(counts, shares), strict=True):
        draft.table(_table(share), some)
    return {}


def _table(share: Share) -> str:
    return f"counts-{share.start}" if share.start else "counts"


def choose_words(
    draft: Draft, parts: list[Part], documents: int, min_df: float, max_df: float, max_size: int | None
) -> Record:
    holders = defaultdict(list)
    for part in fetch_each(parts):
        for name in part.tables():
            holders[name].append(part)
    shares = (
        vocabulary.add_counts(read_tables(some, name)) if len(some) > 1 else some[0].table(name)
        for name, some in holders.items()
    )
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
    part = part.fetched("words", *WordIndex._fields)
    frequencies = part.numbers("words", ["document_frequency"], np.int64).ravel()
    index = WordIndex(*map(part.array, WordIndex._fields))
    return Vocabulary(pa.nulls(len(frequencies)), frequencies, part.facts()["documents"], index)
