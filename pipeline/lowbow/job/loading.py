"""Assemble a job from a job file or a corpus path, and from settings given beside it."""

import tomllib
from collections.abc import Iterable, Mapping
from math import prod
from pathlib import Path
from typing import Any

from lowbow.errors import InputError
from lowbow.job.schema import Job, is_address
from lowbow.job.validation import validate
from lowbow.storage.decoding import UNPACKERS
from lowbow.storage.files import Location, expanded, locate, retrace
from lowbow.storage.listing import split_pattern

SWEEPS = (
    *(f"curves.{name}" for name in ("kernel", "sigma", "weighting", "idf_power", "label_power")),
    "distance.metric",
    *(f"evaluate.{name}" for name in ("model", "k", "vote", "svm_kernel", "C", "gamma")),
)
"""The keys that take a list of values to try."""

MOST_SETTINGS = 1000


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE pairs. The value is TOML; anything else is a string."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise InputError(f'"{assignment}" is not KEY=VALUE. Write it as in --set curves.sigma=0.1.')
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def load_job(source: str | None, settings: Mapping[str, Any]) -> Job:
    """The job for a corpus or a job file, or for rows in memory if None. `settings` have the last word.

    A key of `settings` is dotted, as in "curves.sigma", or names a section that holds a mapping.
    """
    file = locate(source) if source is not None and source.lower().endswith(".toml") else None
    if file is not None and not isinstance(file, Path):
        raise InputError(f"The job file {file} is on S3. Copy it to a disk: its corpus and store may stay on S3.")
    values = _read_job_file(file) if file else {"corpus": {"path": source}}
    _update(values, settings)
    try:
        job = _validate_sweep(values)
    except InputError as error:
        raise (
            InputError(f"{file}{' with --set' if set(settings) - {'store'} else ''}: {error}") if file else error
        ) from None
    if source is not None and job.corpus.path is None:
        raise InputError(f'{source} names no corpus. Add a [corpus] section with path = "your-file.parquet".')
    return job if job.store else job.model_copy(update={"store": _default_store(job.corpus.path)})


def _validate_sweep(values: dict[str, Any]) -> Job:
    sweep: dict[str, list[Any]] = {}
    for key in SWEEPS:
        home, name = key.split(".")
        if isinstance(section := values.get(home), dict) and isinstance(given := section.get(name), list | tuple):
            if not 0 < len(given) <= MOST_SETTINGS:
                raise InputError(f"{key} lists {len(given):,} values. Give from 1 to {MOST_SETTINGS:,}.")
            tried = (validate(Job, {home: {name: x.item() if hasattr(x, "item") else x}}) for x in given)
            sweep[key] = list(dict.fromkeys(getattr(getattr(job, home), name) for job in tried))
            section[name] = sweep[key][0]
    if (count := prod(map(len, sweep.values()))) > MOST_SETTINGS:
        raise InputError(f"The lists make {count:,} combinations, and the limit is {MOST_SETTINGS:,}. Shorten them.")
    job = validate(Job, values)
    job.sweep.update({key: given for key, given in sweep.items() if len(given) > 1})
    if "curves.sigma" in job.sweep and isinstance(job.curves.samples, list):
        raise InputError("curves.samples gives each sample its sigma, so curves.sigma cannot be swept. Drop one list.")
    return job


def _read_job_file(path: Path) -> dict[str, Any]:
    retrace(path)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (see byte {error.start}). Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    for section, key in (values, "store"), (values.get("corpus"), "path"), (values.get("cluster"), "scheduler"):
        value = section.get(key) if isinstance(section, dict) else None
        if value and isinstance(section, dict) and isinstance(value, str) and "://" not in value:
            section[key] = value if key == "scheduler" and is_address(value) else str(path.parent / expanded(value))
    if isinstance(curves := values.get("curves"), dict) and "weighting" in curves:
        names = curves["weighting"] if isinstance(curves["weighting"], list) else [curves["weighting"]]
        is_file = [isinstance(x, str) and "." in x and "://" not in x for x in names]
        curves["weighting"] = [str(path.parent / expanded(x)) if f else x for x, f in zip(names, is_file, strict=True)]
    return values


def _update(values: dict[str, Any], settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        name, dot, rest = str(key).partition(".")
        if dot or isinstance(value, Mapping):
            if not isinstance(values.get(name), dict):
                values[name] = {}
            _update(values[name], {rest: value} if dot else value)
        else:
            values[name] = value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers and arrays


def _stem(name: str) -> str:
    path = Path(name)
    return Path(path.stem).stem if path.suffix.lower() in UNPACKERS else path.stem


def _default_store(corpus: Location | None) -> Path:
    named = split_pattern(corpus)[0] if corpus else Path("corpus")
    if not isinstance(named, Path):
        return Path(f"{_stem(named.name)}.lowbow")
    named = named.resolve()
    return Path(f"{(named.name if named.is_dir() else _stem(named.name)) or 'corpus'}.lowbow")
