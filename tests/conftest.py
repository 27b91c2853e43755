from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from corpus import messages, write
from lowbow.geometry import search
from lowbow.stages import sizes

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

pytest_plugins = ["services"]

SHARED = Path(__file__).parents[2] / "shared"

LONGEST = {"workflows", "engine", "faults", "geometry"}


def pytest_collection_modifyitems(items):
    """The folders with the longest files go first, or one process would be left alone with such a file at the end."""
    items.sort(key=lambda item: item.path.parent.name not in LONGEST)


@pytest.fixture(scope="session")
def shared():
    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"needs ../shared/{name}, which is not part of the project")
        return SHARED / name

    return find


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def news():
    """A small labelled corpus with a split, in the working folder."""
    return write("news.parquet", messages(120))


@pytest.fixture(params=["float32", "fixed", "float32-screened", "fixed-screened", "changing"])
def route(request, monkeypatch):
    """Each way through the search, which would otherwise choose by the CPU and the corpus."""
    wanted = [search.Route(np.uint16 if "fixed" in request.param else np.float32, "screened" in request.param)]
    if request.param == "changing":  # each of the first two stops as soon as it has measured a pair
        wanted = [search.Route(np.uint16, True), search.Route(np.uint16, False), *wanted]
        leg = search.Leg
        monkeypatch.setattr(search, "Leg", lambda route, rows, most: leg(route, rows, most if most == np.inf else 0.0))
        monkeypatch.setattr(search, "_try_routes", lambda held, streamed, k, routes, least: routes)
    choose = search.choose_routes
    monkeypatch.setattr(search, "choose_routes", lambda held, *x: wanted if held.points.unit else choose(held, *x))


@pytest.fixture
def cut_small(monkeypatch):
    """Call it to make a small corpus take many parts, blocks, waves and tiles."""

    def cut(**overrides):
        small = {
            "READ_BYTES": 9000,
            "TEXT_BYTES": 6000,
            "CURVE_VALUES": 2500,
            "CENSUS_ROWS": 40,
            "FAN_IN": 2,
            "BLOCK_VALUES": 2200,
        }
        for name, value in {**small, "BLOCK_KEYS": 500, "TILE": 50, **overrides}.items():
            monkeypatch.setattr(sizes, name, value)

    return cut
