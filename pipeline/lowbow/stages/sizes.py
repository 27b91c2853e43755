"""How work is cut into tasks. These bound a task's memory. No result depends on one, unless its note says so."""

READ_BYTES = 8 << 20
"""Small files are packed, and large ones split between row groups, into reads of about this size."""

READ_FILES = 2000

SMALL_READS = 4
"""More than these are joined, if they fit into one read. Their rows are tokenized again, but not searched again."""

TEXT_BYTES = 12 << 20
"""A read that turns out larger is cut into parts of this much text. A text table's reads have at most so much."""

PART_TOKENS = 3 << 20
"""It is cut finer where characters or n-grams would give a part more tokens than this."""

COUNTED_WORDS = 3 << 20
"""In the counts that one task adds up. More are shared among tasks."""

SUMMANDS = 32
"""Counts that are added in one step. Each step reads and writes most words again."""

INDEXED_WORDS = 1 << 20
"""A larger vocabulary has an index. It gains nothing at this size, and two thirds of a lookup at five million."""

CURVE_VALUES = 16 << 20
"""Tokens x samples in one part of curves."""

CENSUS_ROWS, CENSUS_PIECES = 1 << 16, 16
"""The least rows in a piece of the census, and the most pieces. Where files are shuffled, each reads every part."""

LARGE_LEAD = 3
"""Parts of tokens or curves, or blocks' lists and indexes, that a task fetches from a server beyond the one in use."""

FAN_IN = 8
"""Lists that are merged in one step."""

BLOCK_VALUES = 8 << 20
"""Entries x (samples + 1) in one block of a search. A task holds two blocks, in about 16 times as many bytes.

From a remote store it also fetches a third.
"""

SKETCHED_VALUES = 16 << 20
"""The same in the approximate search, in about 10 times as many bytes. Its result does depend on this."""

LONG_VALUES = 1200
"""In an average document. Past this the exact search's blocks grow, up to twofold, and fewer pairs are worth sharing.

A meeting of few documents spends much of its time on reading them.
"""

APPROXIMATE_FROM = 70
"""Pairs, over documents^1.5. The exact search of fewer is as quick."""

APPROXIMATE_K = 120
"""Past this k that number rises with k^1.5, as lists of candidates are made for a few dozen."""

RECALL_SAMPLE = 512
"""Queries on which the approximate search is tuned, and as many on which its recall is measured."""

BLOCK_KEYS = 1 << 20
"""Documents x k in one block, and in one part of the finished neighbours."""

LONG_LIST = 256
"""Past this k, the exact search's blocks shrink only with its root, until they hold four times as many keys."""

SHARED_PAIRS = 20_000_000
"""A search with more pairs has at least four blocks, so that workers can share it."""

EXAMPLES = 50_000, 20_000_000
"""Rows and tokens that word weights are learned from, and that each side of a trial has. Their results depend on it."""

VALIDATION, VALIDATION_FITTED = (10_000, 6_000_000), 6_000
"""The same for choosing among settings, and the rows if a model has to be fitted for each. So does the choice."""

FEWEST_EXAMPLES = 6

DRAWS = 64
"""Of training rows, in one task."""

TILE = 2048
"""The longest side of a tile of the matrix."""


def blocks_per_task(blocks: int) -> int:
    """How many others one block meets in a task: tasks then grow with the blocks, not with their pairs."""
    return min(32, -(-blocks // 12))
