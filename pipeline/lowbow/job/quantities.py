"""Times and sizes, as batch systems and people write them. What cannot be read is passed on, to be refused."""

import datetime
import re
from typing import Any

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def seconds(value: Any) -> Any:
    """Of "2h", "01:30:00" or "1-12:00:00". Neither 90 nor "1:30" will do: batch systems read them differently."""
    if isinstance(value, datetime.time):  # TOML, without the quotes
        value = value.strftime("%H:%M:%S")
    text = str(value).strip().lower()
    if match := re.fullmatch(r"(?:([0-9]+)-)?([0-9]+):([0-5][0-9]):([0-5][0-9])", text):
        return sum(int(number or 0) * unit for number, unit in zip(match.groups(), (86400, 3600, 60, 1), strict=True))
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|min|h|d)", text):
        return round(float(match[1]) * _SECONDS[match[2]])
    return text


def size(value: Any) -> Any:
    """The bytes of "8GB", "8G" or "8GiB", which batch systems take to be the same."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([mgt])(?:i?b)?", str(value).strip().lower())
    return round(float(match[1]) * 1024 ** (2 + "mgt".index(match[2]))) if match else str(value)
