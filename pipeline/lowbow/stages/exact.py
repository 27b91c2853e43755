"""Exact top-k, block against block, in waves or within `radii`."""

from dataclasses import replace

import numpy as np

from lowbow.engine.task import Tasks
from lowbow.geometry.ranking import NOBODY, distances_of
from lowbow.stages import radii
from lowbow.stages.layout import Layout, Span, one_wave, opposites, waves
from lowbow.stages.lists import Found, Lists, load_in_turn, plan_meetings, write_lists
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record


def plan(tasks: Tasks, layout: Layout, lists: Lists, k: int) -> Lists:
    """The last meetings are halved between two tasks, so that workers finish at about the same time."""
    spans, survey = layout.spans(), radii.choose_survey(layout, k)
    opposite = opposites(spans)

    def is_last(span: Span, others: list[Span]) -> bool:
        return others == [opposite.get(span)]

    def meeting(resident: Found, partners: list[Found]) -> list[Part]:
        halved = is_last(resident.span, [partner.span for partner in partners])
        shares = [[replace(partners[0], half=half)] for half in (0, 1)] if halved else [partners]
        return [tasks.add(search_blocks, layout, k, resident, some) for some in shares]

    ordered = (sorted(wave, key=lambda x: is_last(*x)) for wave in ([one_wave(spans)] if survey else waves(spans)))
    if survey:
        lists = plan_meetings(tasks, radii.plan_radii(tasks, layout, lists, survey), ordered, k, meeting)
        return radii.plan_completions(tasks, layout, lists, k)
    return plan_meetings(tasks, lists, ordered, k, meeting)


def search_blocks(draft: Draft, layout: Layout, k: int, resident: Found, partners: list[Found]) -> Record:
    from lowbow.geometry.standings import absorb, pack
    from lowbow.geometry.teams import search_in_team

    blocks = load_in_turn(layout.part.root, lambda x: layout.block(x.span, x.limits(k), x.rows), resident, partners)
    streamed = next(blocks)
    mine = np.full((len(streamed.places), k), NOBODY)
    lists = {}
    for partner in partners:
        held = next(blocks)
        theirs, new = search_in_team(held, streamed, k, draft.threads)
        absorb(mine, *pack(new, k))
        np.minimum(streamed.limits, distances_of(mine[:, -1]), out=streamed.limits)
        if partner.parts is not None and partner != resident:
            counts, keys = pack(theirs, k)
            lists[partner.span] = np.pad(counts, (partner.rows.start, len(partner.span) - partner.rows.stop)), keys
        del held, theirs, new  # or they would split the room that the next block needs
    return write_lists(draft, {**lists, resident.span: pack(mine, k)})
