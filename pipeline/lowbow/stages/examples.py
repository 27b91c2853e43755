"""Gather the tokens and labels of some rows into one part, for the tasks that learn from them."""

import numpy as np
import pyarrow as pa

from lowbow.analysis import labels as label_sets
from lowbow.engine.task import Stage
from lowbow.experiments.examples import Examples, Quota, lots_of
from lowbow.ragged import offsets_of, rows_by_piece
from lowbow.stages import sizes
from lowbow.stages.catalog import Labels, Selection
from lowbow.stages.tokens import CONTENTS, read_lengths, read_tokens
from lowbow.stages.vocabulary import read_for_numbering, read_vocabulary
from lowbow.storage.parts import Draft, Part, fetch_each
from lowbow.storage.records import Record
from lowbow.text.tokens import Tokens, join

STAGE = Stage("examples", 1)


def take_examples(
    draft: Draft,
    tokens: list[Part],
    words: Part,
    roles: tuple[Selection, Selection, Selection],
    labels: Labels | None,
    seed: int,
    quota: Quota,
) -> Record:
    rows, known = gather(tokens, words, roles, labels, seed, quota)
    draft.table("rows", rows)
    draft.array("ids", known.ids)
    return {"rows": len(rows), "tokens": len(known.ids)}


def gather(
    tokens: list[Part], words: Part, roles: tuple[Selection, ...], labels: Labels | None, seed: int, quota: Quota
) -> tuple[pa.Table, Tokens]:
    """`roles` train, are scored, and may shape weights with their labels. The first two each get the quota."""
    slots, vocabulary = roles[0].slots(), read_for_numbering(words)
    lengths = np.concatenate([read_lengths(x).fill_null(0).to_numpy() for x in fetch_each(tokens, "lengths")])[slots]
    lots = lots_of(roles[0].text_hashes(), seed)
    trains, tests = (quota.fill(role.mask(), lots, lengths) for role in roles[:2])
    places = np.flatnonzero(trains | tests)

    wanted = np.sort(slots[places])
    among = dict(rows_by_piece([part.facts()["rows"] for part in tokens], wanted))
    parts = zip(fetch_each([tokens[x] for x in among], *CONTENTS, lead=sizes.LARGE_LEAD), among.values(), strict=True)
    known = join([vocabulary.number(read_tokens(part).take(rows)) for part, rows in parts])
    known = known.take(wanted.searchsorted(slots[places]))
    columns = {"lots": lots, "trains": trains, "tests": tests, "seen": roles[2].mask()}
    table = pa.table(columns).take(places).append_column("length", pa.array(np.diff(known.offsets)))
    return table.append_column("label", labels.read().take(places) if labels else pa.nulls(len(places))), known


def audit(
    draft: Draft, sample: Part, _: list[Part], seen: Selection, unseen: Selection, labels: Labels, seed: int
) -> Record:
    """Compare a pinned sample with the corpus as it is now. The tokens make the key follow the texts."""
    then, lots, staying = sample.table("rows", ["lots", "label"]), lots_of(seen.text_hashes(), seed), seen.mask()
    taught = np.isin(lots, then["lots"].to_numpy())
    clean = unseen.mask() & ~(taught & ~np.isin(lots, lots[staying]))  # a copy of a training row is the user's affair
    digest = draft.table("roles", pa.table({"unseen": clean}))
    known = set(zip(then["lots"].to_pylist(), map(repr, then["label"].to_pylist()), strict=True))
    rows = np.flatnonzero(taught & staying)
    now = zip(lots[rows].tolist(), map(repr, labels.read().take(rows).to_pylist()), strict=True)
    relabelled = sum(pair not in known for pair in now) / max(1, len(rows))
    return {"roles": {"unseen": {"rows": int(clean.sum()), "digest": digest}}, "relabelled": relabelled}


def read_known(part: Part, words: Part) -> Tokens:
    offsets = offsets_of(part.table("rows", ["length"])["length"].to_numpy())
    return Tokens(offsets, part.array("ids"), read_vocabulary(words).words)


def read_examples(part: Part, words: Part) -> tuple[Examples, pa.Array]:
    return examples_of(part.table("rows"), read_known(part, words))


def examples_of(rows: pa.Table, known: Tokens) -> tuple[Examples, pa.Array]:
    """And their classes."""
    labels = rows["label"].combine_chunks()
    classes = label_sets.classes_of(labels)
    columns = (rows[name].to_numpy() for name in ("lots", "trains", "tests", "seen"))
    sets = label_sets.encode(labels, classes)
    return Examples(known, sets, max(1, len(classes)), label_sets.are_lists(labels), *columns), classes
