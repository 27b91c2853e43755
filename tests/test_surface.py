"""What a user's program may rely on. `surface.txt` has a line for each thing, and a released line never changes.

After adding to the surface on purpose, `python tests/test_surface.py` writes the file again.
"""

import inspect
import json
import tempfile
from contextlib import chdir
from pathlib import Path
from types import ModuleType
from typing import Literal, get_args, get_origin

import click
import pyarrow.parquet as pq
from click.testing import CliRunner

import lowbow
from corpus import messages, write
from lowbow.api.tables import TABLES
from lowbow.cli.commands import lowbow as commands
from lowbow.job.schema import Job, SampleSettings

PINNED = Path(__file__).with_name("surface.txt")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([x.replace(annotation=x.empty) for x in parameters if x.name != "self"])


def members(name, kind):
    """Those that lowbow defines, and not scikit-learn."""
    for member in dir(kind):
        value = getattr(kind, member)
        if not member.startswith("_") and getattr(value, "__module__", "").startswith("lowbow"):
            yield f"{name}.{member}{signature(value)}"


def python_names(name="lowbow", module=lowbow):
    for member in module.__all__:
        value, path = getattr(module, member), f"{name}.{member}"
        if isinstance(value, ModuleType):
            yield from python_names(path, value)
        elif isinstance(value, type) and issubclass(value, Exception):
            yield f"{path} is a {' and a '.join(x.__name__ for x in value.__bases__)}, exit status {value.exit_status}"
        elif isinstance(value, type):
            yield path if member in ("Curves", "Store") else f"{path}{signature(value)}"  # lowbow makes those two
            yield from members(path, value)
        else:
            yield f"{path}{signature(value)}" if callable(value) else path


def attributes(store):
    texts, labels = (messages(60)[name] for name in ("text", "label"))
    curves = (vectorizer := lowbow.LowbowVectorizer()).fit_transform(texts)
    models = [
        getattr(lowbow, x)().fit(curves, labels) for x in lowbow.__all__ if x.startswith("Curve") and x != "Curves"
    ]
    for thing in store, curves, curves.samples[0], vectorizer, *models, *lowbow.segment("One. Two.")[:1]:
        parameters = thing.get_params() if hasattr(thing, "get_params") else ()
        public = [x for x in dir(thing) if x[0] != "_" and hasattr(thing, x)]  # scikit-learn 1.6 lists more than it has
        names = [x for x in public if x not in parameters and not callable(getattr(thing, x))]
        yield from (f"attribute {type(thing).__name__}.{name}" for name in names)


def flags():
    for name, command in commands.commands.items():
        yield " ".join(["command", name, *(x.name.upper() for x in command.params if isinstance(x, click.Argument))])
        for option in (x for x in command.params if isinstance(x, click.Option) and not x.hidden):
            default = f" = {option.default}" if type(option.default) in (int, str) else ""
            yield f"command {name} {option.opts[0]}{'' if option.is_flag else ' VALUE'}{default}"


def keys():
    yield "key store"
    sections = {name: type(value) for name, value in Job() if name != "store"}
    for section, model in {**sections, "curves.samples[]": SampleSettings}.items():
        for name, field in model.model_fields.items():
            default = "" if field.is_required() else f" = {field.get_default(call_default_factory=True)!r}"
            yield f"key {section}.{name}{default}"
            if get_origin(field.annotation) is Literal:
                yield from (f"key {section}.{name} takes {value!r}" for value in get_args(field.annotation))


def columns(store):
    tables = {name: getattr(store, name)().schema for name in TABLES if name != "distances"}
    store.export("distances", "distances.parquet")
    tables |= {
        "distances": pq.read_schema("distances.parquet"),
        "search": store.search("cats0").schema,
        "search by corpus": store.search(corpus="news.parquet").schema,
        "explain": store.explain("m00000", "m00001").schema,
        "graph_distances": store.graph_distances(["m00000"]).schema,
    }
    for name, schema in tables.items():
        yield from (f"table {name} column {place} is {x.name}: {x.type}" for place, x in enumerate(schema, 1))


def json_keys():
    lines = {
        "run": "run news.parquet",
        "run --dry-run": "run news.parquet --dry-run",
        "status": "status news.lowbow",
        "search": "search news.lowbow --id m00000",
        "explain": "explain news.lowbow m00000 m00001",
        "verify": "verify news.lowbow",
        "gc": "gc news.lowbow",
    }
    for name, line in lines.items():
        printed = json.loads(CliRunner().invoke(commands, f"{line} --json").stdout)
        yield from (f"json {name}: {key}" for key in printed)
        yield from (f"json {name}: evaluation.{key}" for key in printed.get("evaluation", ()))


def surface():
    store = lowbow.run(write("news.parquet", messages(120)))
    return sorted({*python_names(), *attributes(store), *flags(), *keys(), *columns(store), *json_keys()})


def test_the_public_surface_is_the_pinned_one():
    now, pinned = set(surface()), set(PINNED.read_text("utf-8").splitlines())
    assert sorted(pinned - now) == [], "users' programs may need these"
    assert sorted(now - pinned) == [], "pin these if they are to be kept for good, or make them private"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        PINNED.write_text("".join(f"{line}\n" for line in surface()), "utf-8")
