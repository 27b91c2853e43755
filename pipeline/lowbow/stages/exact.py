"""Exact top-k, block against block, in waves."""

import numpy as np

from lowbow.engine.task import Tasks
from lowbow.geometry.ranking import NOBODY, distances_of
from lowbow.stages.layout import Layout, waves
from lowbow.stages.lists import Found, Lists, plan_meetings, write_lists
from lowbow.storage.parts import Draft
from lowbow.storage.records import Record


def plan(tasks: Tasks, layout: Layout, lists: Lists, k: int) -> Lists:
    return plan_meetings(tasks, lists, waves(layout.spans()), k, lambda *x: tasks.add(search_blocks, layout, k, *x))


def search_blocks(draft: Draft, layout: Layout, k: int, resident: Found, partners: list[Found]) -> Record:
    from lowbow.geometry.blocks import Block
    from lowbow.geometry.search import search
    from lowbow.geometry.standings import absorb, pack

    def load(found: Found) -> Block:
        return Block(layout.points(found.span), layout.column("place", found.span), found.limits(k))

    streamed = load(resident)
    mine = np.full((len(streamed.places), k), NOBODY)
    lists = {}
    for partner in partners:
        theirs, new = search(streamed if partner == resident else load(partner), streamed, k)
        absorb(mine, *pack(new, k))
        np.minimum(streamed.limits, distances_of(mine[:, -1]), out=streamed.limits)
        if partner.parts is not None and partner != resident:
            lists[partner.span] = pack(theirs, k)
        del theirs, new  # or they would split the room that the next block needs
    return write_lists(draft, {**lists, resident.span: pack(mine, k)})
