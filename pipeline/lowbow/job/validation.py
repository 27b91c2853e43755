"""Turn pydantic's findings into one message with the key, the cause and the fix."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from lowbow.errors import InputError, choices
from lowbow.job.schema import Section

Settings = TypeVar("Settings", bound=Section)


def validate(model: type[Settings], values: Mapping[str, Any]) -> Settings:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]

    # Walk down to the key at fault. What follows it in the location names a branch of a union.
    path: list[str] = []
    kind: Any = model
    value: Any = values
    for name in map(str, problem["loc"]):
        if not _is_section(kind):
            break
        if name not in kind.model_fields:
            raise InputError(_unknown(model, kind, path, name))
        field = kind.model_fields[name]
        path, kind, value = [*path, name], field.annotation, value[name]
    key = ".".join(path)

    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        raise InputError(f"{key}: {cause}" if key else str(cause))
    if _is_section(kind):
        raise InputError(f"{key} is a section, not a value. Set one of its keys: {', '.join(kind.model_fields)}.")
    fix = f"It must be {field.description}." if field.description else choices(value, get_args(kind))
    raise InputError(f"{key} cannot be {_as_toml(value)}. {fix}")


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def _unknown(model: type[Section], section: type[Section], path: list[str], name: str) -> str:
    """Suggest a key of the same name in another section, or else a similar one in this."""
    homes = [
        f"{home}.{key}"
        for home, field in model.model_fields.items()
        for key in getattr(field.annotation, "model_fields", ())
        if key == name or (not path and get_close_matches(name, [key], cutoff=0.8))
    ]
    here = [".".join([*path, key]) for key in get_close_matches(name, section.model_fields, n=1)]
    advice = " or ".join(f'"{key}"' for key in homes or here)
    fix = f"Did you mean {advice}?" if advice else f"The keys here are: {', '.join(section.model_fields)}."
    return f'There is no setting "{".".join([*path, name])}". {fix}'


def _as_toml(value: Any) -> str:
    text = str(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else text[:77] + "..."
