"""What an earlier search still says of a corpus that has changed.

A document is *kept* if it has the same id and curve, can be a neighbour or not as before, and is in the same order
among the kept ones. It is *settled* if it also needs no list, or had one and lost nobody from it. Two settled documents
need not be compared again.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lowbow.engine.task import Tasks
from lowbow.geometry.ranking import distances_of, keys_of, places_of
from lowbow.stages import sizes
from lowbow.stages.catalog import places_in
from lowbow.stages.curves import read_prints
from lowbow.stages.layout import Layout, Search, Span
from lowbow.stages.lists import Found, Lists, no_lists, read_places, read_rows, write_lists
from lowbow.storage.parts import Draft, Part, fetch_each
from lowbow.storage.records import Record


@dataclass(frozen=True)
class Earlier:
    search: Search
    catalog: Part
    lists: list[Part]


def compare(draft: Draft, earlier: Earlier, search: Search, catalog: Part) -> Record:
    old_ids, ids = (x.table("documents", ["id"])["id"] for x in (earlier.catalog, catalog))
    was = places_in(old_ids, ids)
    same = (read_prints(earlier.search.census)[was] == read_prints(search.census)).all(axis=1)
    kept = _in_order(
        np.flatnonzero((was >= 0) & same & (earlier.search.against.mask()[was] == search.against.mask())), was
    )
    gone = np.ones(len(old_ids) + 1, bool)
    gone[was[kept]] = gone[-1] = False  # the last answers for nobody

    whole = earlier.search.queries.mask().copy()
    for part in fetch_each(earlier.lists, "place", "neighbor", lead=sizes.LARGE_LEAD):
        whole[read_places(part)] &= ~gone[part.array("neighbor")].any(axis=1)
    settled = np.zeros(len(ids), bool)
    settled[kept] = whole[was[kept]] | ~search.queries.mask()[kept]
    draft.table("new", pa.table({"settled": settled}))
    starts = kept[np.diff(kept - was[kept], prepend=0) != 0]  # of the stretches that moved as one: mostly a few
    draft.table("moves", pa.table({"was": was[starts], "now": starts}))
    return {"settled": int(settled.sum())}


def _in_order(places: NDArray[np.int64], was: NDArray[np.int64]) -> NDArray[np.int64]:
    """Without those that moved later, or else those that moved earlier. Order breaks ties."""
    old = was[places]
    choices = old == np.maximum.accumulate(old), old == np.minimum.accumulate(old[::-1])[::-1]
    return np.compress(max(choices, key=np.count_nonzero), places)


def plan_carrying(tasks: Tasks, layout: Layout, changes: Part, earlier: Earlier) -> Lists:
    lists = no_lists(layout.spans())
    for span in lists:
        if span.settled:
            lists[span] = Found(span, (tasks.add(carry, layout, span, changes, earlier.lists, earlier.search.width),))
    return lists


def carry(draft: Draft, layout: Layout, span: Span, changes: Part, lists: list[Part], k: int) -> Record:
    """A settled block's old lists, with the places that their documents have now."""
    from lowbow.geometry.standings import pack

    was, now = (column.to_numpy() for column in changes.table("moves"))
    keys = read_rows(lists, _moved(layout.column("place", span), now, was), k)
    return write_lists(draft, {span: pack(keys_of(distances_of(keys), _moved(places_of(keys), was, now)), k)})


def _moved(places: NDArray[np.integer], starts: NDArray[np.int64], targets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each moves as the last of the `starts` up to it does. Those before the first stay, and so does nobody's -1."""
    return np.asarray(places + np.append(0, targets - starts)[np.searchsorted(starts, places, "right")])
