"""For a large k: guess from a sample how far each document's k-th neighbour is, before the blocks meet.

Each wave of a search measures many neighbours that a later wave replaces. With a *radius* that holds a few more than k,
one wave is enough. A list that its radius leaves short is searched again, so no result depends on the sample.
"""

from dataclasses import replace
from functools import partial
from math import ceil, log2, sqrt
from typing import NamedTuple

import numpy as np

from lowbow.engine.task import Tasks
from lowbow.geometry.ranking import NOBODY, best, distances_of, without_own
from lowbow.stages.curves import read_curves, values_per_entry, write_curves
from lowbow.stages.layout import Layout, Span, budget
from lowbow.stages.lists import Found, Lists, write_lists
from lowbow.stages.recall import read_sample
from lowbow.storage import files
from lowbow.storage.parts import Draft, Part
from lowbow.storage.records import Record
from lowbow.storage.waiting import ahead

SHARE = 0.1
"""Of the documents, in the sample. It is at most a block."""

DEVIATIONS = 4
"""Standard deviations by which a radius errs on the long side. About one in 100,000 is then too short."""

PAIR_COST = 1 / 40
"""Of a pair with the sample in the kernel, as a share of measuring it."""

WAVE_COST = 1.15
"""Of a neighbour that waves measure, against one within a radius. The two break even from 1.1 to 1.3 on real text."""


class Survey(NamedTuple):
    """A radius is the distance to the `rank`-th nearest of `size` random documents."""

    size: int
    rank: int


def choose_survey(layout: Layout, k: int) -> Survey | None:
    """None if waves are likely to measure fewer pairs. An update's blocks mostly have their limits already."""
    spans = layout.spans()
    offering = [len(span) for span in spans if span.offers]
    offers, values = sum(offering), layout.entries() * values_per_entry(layout.census)
    size = int(min(SHARE * offers, budget(layout.census).values / max(1, values)))
    if not size or any(span.settled for span in spans):
        return None
    # The root of how many true neighbours the sample holds is about normal. It may also hold the document itself.
    rank = ceil((sqrt(k * size / offers) + DEVIATIONS * sqrt(1 - size / offers) / 2) ** 2) + 1
    in_waves = k * (1 + log2(min(len(offering), offers / k)) / 2)  # each doubling replaces half of a full list
    return Survey(size, rank) if rank * (1 + offers / size) + PAIR_COST * size < WAVE_COST * in_waves else None


def plan_radii(tasks: Tasks, layout: Layout, lists: Lists, survey: Survey) -> Lists:
    sample = tasks.add(draw_landmarks, layout, survey.size)
    return {
        span: replace(lists[span], radii=tasks.add(guess_radii, layout, span, sample, survey.rank)) for span in lists
    }


def draw_landmarks(draft: Draft, layout: Layout, size: int) -> Record:
    offering = [span for span in layout.spans() if span.offers]
    slots = np.concatenate(files.each(layout.part.root, partial(layout.column, "slot"), offering))
    write_curves(draft, read_curves(layout.census, np.random.default_rng(0).choice(slots, size, replace=False)))
    return {}


def guess_radii(draft: Draft, layout: Layout, span: Span, sample: Part, rank: int) -> Record:
    from lowbow.geometry.blocks import make_block
    from lowbow.geometry.teams import search_in_team

    points = read_sample(layout, sample)
    landmarks = make_block(points, np.arange(len(points.half_norms)), -np.inf)
    nearest, _ = search_in_team(layout.block(span, np.inf), landmarks, rank, draft.threads)
    draft.array("radii", distances_of(nearest[:, -1]))
    return {}


def plan_completions(tasks: Tasks, layout: Layout, lists: Lists, k: int) -> Lists:
    return {span: Found(span, (tasks.add(complete_lists, layout, found, k),)) for span, found in lists.items()}


def complete_lists(draft: Draft, layout: Layout, found: Found, k: int) -> Record:
    """Merge a block's lists. Those that are short meet all blocks again, with no radius."""
    from lowbow.geometry.blocks import make_block
    from lowbow.geometry.metrics import take
    from lowbow.geometry.search import search
    from lowbow.geometry.standings import pack

    keys = found.read(k)
    short = np.flatnonzero(keys[:, -1] == NOBODY)
    if len(short):
        places, nearest = layout.column("place", found.span)[short], np.full((len(short), k), NOBODY)
        few = make_block(take(layout.points(found.span), short), places, np.inf)
        offering = [span for span in layout.spans() if span.offers]
        blocks = ahead(layout.part.root, lambda span: layout.block(span, -np.inf), offering, 1)
        for _ in offering:
            new = search(few, next(blocks), k + 1)[0]  # one more, as a document may find itself
            nearest = best([nearest, without_own(new, places)], k)
            few.limits[:] = distances_of(nearest[:, -1])
        keys[short] = nearest
    return {**write_lists(draft, {found.span: pack(keys, k)}), "short": len(short)}
