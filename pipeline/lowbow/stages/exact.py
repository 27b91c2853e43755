"""Exact top-k, block against block, in waves or within `radii`."""

import numpy as np

from lowbow.engine.task import Tasks
from lowbow.geometry.ranking import NOBODY, distances_of
from lowbow.stages import radii
from lowbow.stages.layout import Layout, one_wave, waves
from lowbow.stages.lists import Found, Lists, load_in_turn, plan_meetings, write_lists
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record


def plan(tasks: Tasks, layout: Layout, lists: Lists, k: int) -> Lists:
    def meeting(resident: Found, partners: list[Found]) -> Part:
        return tasks.add(search_blocks, layout, k, resident, partners)

    if survey := radii.choose_survey(layout, k):
        lists = plan_meetings(
            tasks, radii.plan_radii(tasks, layout, lists, survey), [one_wave(layout.spans())], k, meeting
        )
        return radii.plan_completions(tasks, layout, lists, k)
    return plan_meetings(tasks, lists, waves(layout.spans()), k, meeting)


def search_blocks(draft: Draft, layout: Layout, k: int, resident: Found, partners: list[Found]) -> Record:
    from lowbow.geometry.search import search
    from lowbow.geometry.standings import absorb, pack

    blocks = load_in_turn(layout.part.root, lambda x: layout.block(x.span, x.limits(k)), resident, partners)
    streamed = next(blocks)
    mine = np.full((len(streamed.places), k), NOBODY)
    lists = {}
    for partner in partners:
        held = next(blocks)
        theirs, new = search(held, streamed, k)
        absorb(mine, *pack(new, k))
        np.minimum(streamed.limits, distances_of(mine[:, -1]), out=streamed.limits)
        if partner.parts is not None and partner != resident:
            lists[partner.span] = pack(theirs, k)
        del held, theirs, new  # or they would split the room that the next block needs
    return write_lists(draft, {**lists, resident.span: pack(mine, k)})
