"""What follows from a task's inputs: the text of its key, and the parts that it reads.

A large search has millions of meetings among a few thousand blocks. So a plan looks into each object once, and then
knows it by its identity. Inputs must not change.
"""

from collections.abc import Iterable
from dataclasses import is_dataclass
from functools import cache
from typing import Any

from lowbow.storage.parts import Part
from lowbow.storage.records import compared, spell

MOST_CHARACTERS, MOST_PARTS = 1000, 16
"""In an answer that is kept. A longer one is seldom wanted twice, and all of them could fill a gigabyte."""


@cache
def _holds_others(kind: Any) -> bool:
    return issubclass(kind, (list, tuple)) or is_dataclass(kind)


class Spelling:
    """Gives the same text as `records.spell`."""

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._kept: list[Any] = []  # or a new object could take the identity of one that is gone

    def of(self, value: Any) -> str:
        if value.__class__ is int:
            return str(value)
        if isinstance(value, (list, tuple)):
            return f"[{','.join(self._each(value))}]"
        text = self._fields(value) if _holds_others(value.__class__) else spell(value)
        if len(text) <= MOST_CHARACTERS:
            self._texts[id(value)] = text
            self._kept.append(value)
        return text

    def _fields(self, value: Any) -> str:
        names = compared(value.__class__)
        fields = zip(names, self._each([getattr(value, name) for name in names]), strict=True)
        return "{" + ",".join([f'"{name}":{text}' for name, text in sorted(fields)]) + "}"

    def _each(self, values: Iterable[Any]) -> list[str]:
        return [self._texts.get(id(value)) or self.of(value) for value in values]


class Needs:
    """Finds parts, also in fields that are not compared. Its caller keeps what it has asked about."""

    def __init__(self) -> None:
        self._parts: dict[int, dict[str, Part]] = {}

    def among(self, values: Iterable[Any]) -> dict[str, Part]:
        """By key, in order."""
        parts: dict[str, Part] = {}
        for value in values:
            if not _holds_others(value.__class__):
                continue
            if id(value) in self._parts:
                parts |= self._parts[id(value)]
            elif isinstance(value, Part):
                parts[value.key] = value
            elif isinstance(value, (list, tuple)):
                parts |= self.among(value)
            else:
                parts |= (inner := self.among(vars(value).values()))
                if len(inner) <= MOST_PARTS:
                    self._parts[id(value)] = inner
        return parts
