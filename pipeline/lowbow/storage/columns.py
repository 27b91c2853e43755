"""Find the text, id, label and split columns in every file, and settle on one type for each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from lowbow.errors import InputError, listing
from lowbow.storage.sources import Source

ROLES = ("text", "id", "label", "split")
TEXT = pa.large_string()

Roles = tuple[dict[str, str], dict[str, str | None]]
"""By role: the columns inside one file, and the values that its folders give."""

_NEEDS = {
    "text": "strings",
    "id": "strings, numbers, dates or UUIDs",
    "label": "strings, numbers, booleans or lists of them",
    "split": 'strings such as "train" and "test"',
}


@dataclass(frozen=True)
class Columns:
    """For each role that the corpus has: its column's name, and the type that its values are read as."""

    names: dict[str, str]
    types: dict[str, pa.DataType]
    _by_kind: dict[object, Roles] = field(default_factory=dict, compare=False)

    def of(self, source: Source) -> Roles:
        if (kind := source.kind) not in self._by_kind:
            self._by_kind[kind] = self._look_up(source)
        return self._by_kind[kind]

    def _look_up(self, source: Source) -> Roles:
        inside, folders = {}, {}
        for role, wanted in self.names.items():
            name = _find(source, wanted, role)
            if name in source.schema.names:
                inside[role] = str(name)
            elif name is not None:
                folders[role] = source.partitions[name]
        return inside, folders


def resolve(sources: list[Source], wanted: Mapping[str, str | None]) -> Columns:
    """Check every file before any work. A role that is None is looked for by its own name; "" is turned off."""
    kinds = {source.kind: source for source in reversed(sources)}
    samples = sorted(kinds.values(), key=lambda source: source.name)
    names, types = {}, {}
    for role in ROLES:
        if wanted[role] == "":
            continue
        name = wanted[role] or role
        found = [_find(source, name, role) for source in samples]
        if wanted[role] is None and role != "text" and not any(found):
            continue
        if None in found:
            raise _missing(samples[found.index(None)], name, role, elsewhere=any(found))
        names[role] = name
        types[role] = _common_type(role, [(source, str(name)) for source, name in zip(samples, found, strict=True)])
    return Columns(names, types)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), TEXT, pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(kind: pa.DataType) -> bool:
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
    return isinstance(kind, lists)


def _find(source: Source, wanted: str, role: str) -> str | None:
    for names in source.schema.names, list(source.partitions):
        matches = [name for name in names if name == wanted] or [
            name for name in names if name.strip().casefold() == wanted.strip().casefold()
        ]
        if len(matches) > 1:
            raise InputError(
                f'{source.shown} has more than one column that could be "{wanted}": {listing(matches)}. '
                f"Rename one, or set corpus.{role} to an exact name."
            )
        if matches:
            return str(matches[0])
    return None


def _missing(source: Source, name: str, role: str, elsewhere: bool) -> InputError:
    start = f'{source.shown} has no column "{name}". It has: {listing([*source.schema.names, *source.partitions])}.'
    if elsewhere:
        return InputError(
            f"{start} Other files have it: add it to this one"
            + ("." if role == "text" else f", or set corpus.{role} = false to do without.")
        )
    if any(pa.types.is_struct(field.type) for field in source.schema):
        return InputError(f"{start} Set corpus.{role}. A field inside another must first become a column of its own.")
    free = [field.name for field in source.schema if field.name.casefold() not in ROLES and read_as(role, field.type)]
    return InputError(f'{start} Set corpus.{role} = "{free[0]}".' if len(free) == 1 else f"{start} Set corpus.{role}.")


def _common_type(role: str, found: list[tuple[Source, str]]) -> pa.DataType:
    folders = [source.partitions[name] for source, name in found if name not in source.schema.names]
    whole = role in ("id", "label") and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", x or "0") for x in folders)
    common, witness = pa.null(), found[0][0]
    for source, name in found:
        stored = source.schema.field(name).type if name in source.schema.names else pa.int64() if whole else TEXT
        kind = read_as(role, stored)
        if kind is None:
            off = "" if role == "text" else ", or to false to do without"
            raise InputError(
                f'Column "{name}" of {source.shown} holds {stored}, and a {role} column needs {_NEEDS[role]}. '
                f"Set corpus.{role} to another column{off}."
            )
        unified = _unify(role, common, kind)
        if unified is None:
            raise InputError(
                f'Column "{name}" holds {_spell(common)} in {witness.shown} but {_spell(kind)} in {source.shown}. '
                "Write it with one type in every file."
            )
        if unified != common:
            common, witness = unified, source
    if is_list(common) and pa.types.is_null(common.value_type):
        return pa.large_list(TEXT)
    return TEXT if pa.types.is_null(common) else common


def read_as(role: str, kind: pa.DataType) -> pa.DataType | None:
    """The type that a stored one becomes, or None if it does not suit the role."""
    if pa.types.is_dictionary(kind):
        return read_as(role, kind.value_type)
    if is_text(kind) or isinstance(kind, pa.JsonType) or (role == "id" and isinstance(kind, pa.UuidType)):
        return TEXT
    if role == "label" and is_list(kind) and not is_list(kind.value_type):
        item = read_as(role, kind.value_type)
        return None if item is None else pa.large_list(item)
    number = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64()) or pa.types.is_decimal128(kind)
    dated = pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    suits = {"id": number or dated, "label": number or dated or pa.types.is_boolean(kind)}
    return kind if pa.types.is_null(kind) or suits.get(role) else None


def _unify(role: str, a: pa.DataType, b: pa.DataType) -> pa.DataType | None:
    """Numbers widen. pandas writes whole labels as floats once one is missing, but a float would round an id."""
    try:
        common = pa.unify_schemas([pa.schema({"x": a}), pa.schema({"x": b})], promote_options="permissive")[0].type
    except pa.ArrowException:
        return None
    return None if role == "id" and pa.types.is_floating(common) and any(map(pa.types.is_integer, (a, b))) else common


def _spell(kind: pa.DataType) -> str:
    return str(kind).replace("large_", "")
