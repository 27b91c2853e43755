"""Approximate top-k. Blocks meet twice: to find candidates from their indexes, then to measure those on the curves."""

import numpy as np

from lowbow.engine.task import Tasks
from lowbow.geometry.ranking import NOBODY, places_of
from lowbow.stages.indexes import POSTED, SKETCHES, Index, fetch_indexes
from lowbow.stages.layout import Layout, Span, one_wave, waves
from lowbow.stages.lists import Found, Lists, load_in_turn, no_lists, plan_meetings, write_lists
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record


def plan(tasks: Tasks, layout: Layout, indexes: dict[Span, Index], effort: Part, k: int) -> Lists:
    spans, room = layout.spans(), effort.facts()["candidates"]

    def probing(resident: Found, partners: list[Found]) -> list[Part]:
        sides = [(found, indexes[found.span]) for found in (resident, *partners)]
        return [tasks.add(probe_blocks, effort, sides[0], sides[1:])]

    found = plan_meetings(tasks, no_lists(spans), waves(spans), room, probing)
    offering = [indexes[span] for span in spans if span.offers]
    candidates = {span: tasks.add(name_candidates, x, indexes[span], offering, k, room) for span, x in found.items()}

    def rescoring(resident: Found, partners: list[Found]) -> list[Part]:
        sides = [(x.span, None if x.parts is None else candidates[x.span]) for x in (resident, *partners)]
        return [tasks.add(rescore_blocks, layout, k, sides[0], sides[1:])]

    return plan_meetings(tasks, no_lists(spans), [one_wave(spans, longer=4)], k, rescoring)


def probe_blocks(
    draft: Draft, effort: Part, resident: tuple[Found, Index], partners: list[tuple[Found, Index]]
) -> Record:
    from lowbow.geometry.candidates import collect, demand, make_candidates
    from lowbow.geometry.cells import baselines, thresholds
    from lowbow.geometry.outlines import outline
    from lowbow.geometry.probing import Cells, probe
    from lowbow.geometry.standings import absorb, pack

    facts = effort.facts()
    room, average = facts["candidates"], np.array(facts["average"], np.float32)

    def load(side: tuple[Found, Index]) -> Cells:
        found, index = side[0], side[1].fetched("order", "reluctance", *SKETCHES, *POSTED)
        sketches, rows = index.sketches(), index.rows()
        candidates = make_candidates(sketches, rows, 0 if found.parts is None else room)
        if found.parts:
            demand(candidates, found.read(room)[:, -1][rows - found.span.start])
        outlines = outline(sketches)
        least = thresholds(baselines(outlines, average), index.reluctance(), facts["margin"])
        return Cells(outlines, index.signposts(), least, candidates)

    loaded = load_in_turn(effort.root, load, resident, partners)
    mine, keys, lists = next(loaded), np.full((len(resident[0].span), room), NOBODY), {}
    for found, _ in partners:
        theirs = next(loaded)
        probe(mine, theirs)
        absorb(keys, *collect(mine.candidates, theirs.candidates))
        demand(mine.candidates, keys[:, -1][mine.candidates.names - resident[0].span.start])
        if found.parts is not None and theirs is not mine:
            lists[found.span] = collect(theirs.candidates, mine.candidates)
        del theirs  # before the next is read
    return write_lists(draft, {**lists, resident[0].span: pack(keys, room)})


def name_candidates(draft: Draft, found: Found, index: Index, offering: list[Index], k: int, room: int) -> Record:
    """A document with too few meets all others, so that a short list lacks nobody."""
    from lowbow.geometry.probing import rank_among

    keys = found.read(room)
    short = np.flatnonzero(keys[:, k - 1] == NOBODY)
    if len(short):
        own = index.sketches()
        others = fetch_indexes(offering, "order", *SKETCHES)
        blocks = ((own if x == index else x.sketches(), x.rows()) for x in others)
        keys[short] = rank_among(blocks, own[np.argsort(index.rows())[short]], found.span.start + short, room)
    draft.array("rows", places_of(keys))
    return {"short": len(short)}


def rescore_blocks(
    draft: Draft, layout: Layout, k: int, resident: tuple[Span, Part | None], partners: list[tuple[Span, Part | None]]
) -> Record:
    from lowbow.geometry.rescoring import Finalists, make_finalists, rescore
    from lowbow.geometry.standings import pack

    def load(side: tuple[Span, Part | None]) -> Finalists:
        span, candidates = side
        rows = candidates.array("rows") if candidates else np.empty((len(span), 0), np.int32)
        return make_finalists(*layout.documents(span), span.start, rows, k)

    loaded = load_in_turn(layout.part.root, load, resident, partners)
    mine, lists = next(loaded), {}
    for span, candidates in partners:
        theirs = next(loaded)
        rescore(mine, theirs)
        if candidates and theirs is not mine:
            lists[span] = pack(theirs.nearest, k)
        del theirs  # before the next is read
    return write_lists(draft, {**lists, resident[0]: pack(mine.nearest, k)})
