from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from corpus import messages, write
from lowbow.geometry import search
from lowbow.geometry.blocks import Leg, Route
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

TURNS = {"test_neighbors.py": -2, **dict.fromkeys(["workflows", "engine", "faults", "nfs"], -1), "geometry": 1}


def pytest_collection_modifyitems(items):
    """The longest files go first, or one process would be left alone with such a file at the end.

    The first also compiles the forms of the kernel that the last need. Side by side, each would compile them.
    """
    items.sort(key=lambda item: TURNS.get(item.path.name) or TURNS.get(item.path.parent.name, 0))


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """On busy cores, BLAS's threads make the references up to twenty times as slow."""
    with threadpool_limits(1):
        yield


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


ROUTES = {
    "float32": [Route(np.float32, False)],
    "fixed": [Route(np.uint16, False)],
    "float32-screened": [Route(np.float32, True)],
    "fixed-screened": [Route(np.uint16, True)],
    "skipping-loners": [Route(np.uint16, False, True)],
    "changing": [Route(np.uint16, True), Route(np.uint16, False, True), Route(np.float32, False, True)],
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    """Each way through the search, which would otherwise choose by the CPU and the corpus.

    A route that is not the last stops as soon as it has measured a pair.
    """
    wanted, choose = ROUTES[request.param], search.choose_routes
    monkeypatch.setattr(search, "choose_routes", lambda held, *x: wanted if held.points.unit else choose(held, *x))
    monkeypatch.setattr(search, "try_routes", lambda held, streamed, k, routes, least: routes)
    monkeypatch.setattr(search, "Leg", lambda route, rows, most: Leg(route, rows, most if most == np.inf else 0.0))


@pytest.fixture
def cut_small(monkeypatch):
    """Call it to make a small corpus take many parts, blocks, waves and tiles."""

    def cut(**overrides):
        small = {
            "READ_BYTES": 9000,
            "TEXT_BYTES": 6000,
            "COUNTED_WORDS": 1000,
            "SUMMANDS": 2,
            "INDEXED_WORDS": 50,
            "CURVE_VALUES": 2500,
            "CENSUS_ROWS": 40,
            "FAN_IN": 2,
            "BLOCK_VALUES": 2200,
        }
        for name, value in {**small, "BLOCK_KEYS": 500, "TILE": 50, **overrides}.items():
            monkeypatch.setattr(sizes, name, value)

    return cut
