"""Each block's lists of keys while blocks meet, and the finished lists in corpus order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lowbow.engine.task import Tasks
from lowbow.geometry.kinds import LARGEST_DISTANCE
from lowbow.geometry.ranking import NOBODY, Keys, distances_of, keys_of, places_of
from lowbow.stages import sizes
from lowbow.stages.layout import Layout, Search, Span, Wave
from lowbow.storage.files import Location
from lowbow.storage.parts import Draft, Part, fetch_each
from lowbow.storage.records import Record
from lowbow.storage.waiting import ahead
from lowbow.threads import Answer, Item

if TYPE_CHECKING:
    from lowbow.geometry.standings import Packed

FINISHED = "place", "neighbor", "distance"


@dataclass(frozen=True)
class Found:
    """A block, and the parts that hold keys for it so far. It has None if it is to get no keys."""

    span: Span
    parts: tuple[Part, ...] | None
    radii: Part | None = None  # limits to start from, in place of keys
    half: int | None = None  # the first or the second, if a meeting leaves the other to another task

    @property
    def rows(self) -> slice:
        """Those of the block that take part in a meeting."""
        size = len(self.span)
        return slice(0, size) if self.half is None else slice(self.half * size // 2, (self.half + 1) * size // 2)

    def read(self, width: int) -> Keys:
        """In order. A key may be in two parts: a settled block meets again old neighbours that are searched afresh."""
        from lowbow.geometry.standings import absorb

        keys = np.full((len(self.span), width), NOBODY)
        for part in fetch_each(self.parts or (), "counts", "keys"):
            first_row, start, stop = part.facts()["blocks"][str(self.span.number)]
            absorb(keys, part.array("counts")[first_row : first_row + len(keys)], part.array("keys")[start:stop])
        return keys

    def limits(self, width: int) -> NDArray[np.float32]:
        if self.parts is None:
            return np.full(len(self.span), -np.inf, np.float32)
        return self.radii.array("radii") if self.radii else distances_of(self.read(width)[:, -1])


def write_lists(draft: Draft, lists: "dict[Span, Packed]") -> Record:
    blocks, first_row, start = {}, 0, 0
    for span, (_, keys) in lists.items():
        blocks[str(span.number)] = [first_row, start, start + len(keys)]
        first_row, start = first_row + len(span), start + len(keys)
    for name, arrays in zip(("counts", "keys"), zip(*lists.values(), strict=True), strict=True):
        draft.array(name, np.concatenate(arrays))
    return {"blocks": blocks}


Lists = dict[Span, Found]


def no_lists(spans: list[Span]) -> Lists:
    return {span: Found(span, ()) for span in spans if span.asks}


def plan_meetings(
    tasks: Tasks, lists: Lists, waves: Iterable[Wave], width: int, meeting: Callable[[Found, list[Found]], list[Part]]
) -> Lists:
    """Each wave starts from the lists that those before it left. Lists in many parts are merged between waves."""
    # There may be millions of meetings. So they share each `Found`, and look it up by its block's number.
    silent = cache(partial(Found, parts=None))
    for wave in waves:
        asking = {span.number: found for span, found in _merged(tasks, lists, width, sizes.FAN_IN // 2).items()}
        parts = {number: list(found.parts or ()) for number, found in asking.items()}
        for span, others in wave:
            served = asking if span.offers else {}
            planned = meeting(asking[span.number], [served.get(x.number) or silent(x) for x in others])
            for number in {span.number, *(x.number for x in others if x.number in served)}:
                parts[number] += planned
        lists = {found.span: Found(found.span, tuple(parts[number])) for number, found in asking.items()}
    return lists


def load_in_turn(
    root: Location, load: Callable[[Item], Answer], resident: Item, partners: list[Item]
) -> Iterator[Answer]:
    """A meeting's resident, then each partner. The resident is loaded once, though it may be among them."""
    loaded = ahead(root, load, [resident, *(partner for partner in partners if partner != resident)], 1)
    yield (own := next(loaded))
    for partner in partners:
        yield own if partner == resident else next(loaded)


def _merged(tasks: Tasks, lists: Lists, width: int, most: int) -> Lists:
    """A block whose keys lie in more than `most` parts gets a task that puts them in one."""
    return {
        span: Found(span, (tasks.add(merge, found, width),)) if len(found.parts or ()) > most else found
        for span, found in lists.items()
    }


def merge(draft: Draft, found: Found, width: int) -> Record:
    from lowbow.geometry.standings import pack

    return write_lists(draft, {found.span: pack(found.read(width), width)})


def plan_gathers(tasks: Tasks, search: Search, layout: Layout, lists: Lists) -> list[Part]:
    """The approximate search does not look for documents that share no word, so it lists none that it came across."""
    beyond = None if search.recall is None else LARGEST_DISTANCE[search.metric]
    numbered = {span.number: found for span, found in _merged(tasks, lists, search.width, sizes.FAN_IN).items()}
    return [
        tasks.add(gather, layout.part, number, [numbered[x] for x in blocks], search.width, beyond)
        for number, (_, _, blocks) in enumerate(layout.part.facts()["gathers"])
    ]


def gather(draft: Draft, layout: Part, number: int, lists: list[Found], k: int, beyond: float | None) -> Record:
    start, stop, _ = layout.facts()["gathers"][number]
    places, sources = (column.to_numpy() for column in layout.table(f"sources-{number}"))
    keys = np.full((len(sources), k), NOBODY)
    stored = ahead(layout.root, lambda found: found.read(k), lists, sizes.LARGE_LEAD)
    for found in lists:
        inside = np.flatnonzero((sources >= found.span.start) & (sources < found.span.stop))
        keys[inside] = next(stored)[sources[inside] - found.span.start]
    if beyond is not None:
        keys[distances_of(keys) >= np.float32(beyond)] = NOBODY
    draft.array("neighbor", places_of(keys))
    draft.array("distance", distances_of(keys))
    if len(places) < stop - start:
        draft.array("place", places)
    return {"start": start, "stop": stop, "rows": len(places), "pairs": int((keys != NOBODY).sum())}


def read_places(part: Part) -> NDArray[np.int64]:
    """Of the documents that have a row in a part of finished lists. They rise, and include all of its queries."""
    facts = part.facts()
    places = np.arange(facts["start"], facts["stop"])
    return places if facts.get("rows", len(places)) == len(places) else part.array("place")


def read_lists(part: Part) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """The rows' places, then [row, rank] neighbours (-1 for nobody) and their distances."""
    part = part.fetched(*FINISHED)
    return read_places(part), part.array("neighbor"), part.array("distance")


def read_each(parts: list[Part]) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]]:
    return map(read_lists, fetch_each(parts, *FINISHED, lead=sizes.LARGE_LEAD))


def read_rows(parts: list[Part], places: NDArray[np.int64], k: int) -> Keys:
    """The finished lists of some documents."""
    keys = np.full((len(places), k), NOBODY)
    wanted = [part for part in fetch_each(parts) if _within(places, part).any()]
    for part, (listed, neighbors, distances) in zip(wanted, read_each(wanted), strict=True):
        inside = np.flatnonzero(_within(places, part))
        inside = inside[np.isin(places[inside], listed)]
        rows = np.searchsorted(listed, places[inside])
        keys[inside] = keys_of(distances[rows], neighbors[rows])
    return keys


def _within(places: NDArray[np.int64], part: Part) -> NDArray[np.bool_]:
    return np.asarray((places >= part.facts()["start"]) & (places < part.facts()["stop"]))
