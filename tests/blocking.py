"""Blocks for the tests that call the search below its public functions."""

import numpy as np

from lowbow.geometry.blocks import Block
from lowbow.geometry.metrics import embed


def block_of(curves, first=0, limit=np.inf):
    """Its places count from `first`."""
    return Block(embed(curves, "fisher"), first + np.arange(len(curves)), np.full(len(curves), limit, "f4"))
