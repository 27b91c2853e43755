"""Blocks for the tests that call the search below its public functions."""

import numpy as np

from lowbow.geometry.blocks import make_block
from lowbow.geometry.metrics import embed


def block_of(curves, first=0, limit=np.inf):
    """Its places count from `first`."""
    return make_block(embed(curves, "fisher"), first + np.arange(len(curves)), limit)
