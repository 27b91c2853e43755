import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import lowbow
from lowbow.geometry import jit, linking

SCRIPT = """
import logging, numpy
from lowbow.geometry.probe import probe
logging.basicConfig(level="INFO")
print(probe(numpy.zeros(1, "f4")), probe(numpy.zeros(1, "f8")))
"""


def test_compiled_code_is_announced_then_cached_until_a_helper_changes():
    """On a copy of the package, with a loop of its own whose helper is in another file."""
    shutil.copytree(Path(lowbow.__file__).parent, "lowbow", ignore=shutil.ignore_patterns("__pycache__"))
    header = "from lowbow.geometry.jit import compiled, inlined\n"
    probe = "from lowbow.geometry.step import step\n@compiled\ndef probe(x):\n    return x.itemsize + step()\n"
    Path("lowbow/geometry/probe.py").write_text(header + probe)

    def run(step):
        Path("lowbow/geometry/step.py").write_text(f"{header}@inlined\ndef step():\n    return {step}\n")
        environment = {**os.environ, "NUMBA_CACHE_DIR": "cache", "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True)
        return done.stdout.strip(), done.stderr.count("Compiling the kernel")

    assert [run(0), run(0)] == [("4 8", 1), ("4 8", 0)]
    assert len(list(Path("cache").rglob("*.nbi"))) == 2  # no two versions share an index
    assert run(100) == ("104 108", 1)


@pytest.mark.parametrize("renamed", [False, True])
def test_a_step_gets_machine_code_only_inside_its_caller(renamed, monkeypatch):
    """This rests on numba's private names. Without them it is compiled as any function is."""
    if renamed:
        monkeypatch.setattr(linking._Step, "__init__", lambda *_: None)  # which sets them

    @jit.called
    def step(x):
        return x + 1

    loop = numba.njit(lambda x: 2 * step(x))
    assert loop(3) == 8
    [compiled] = step.overloads.values()
    assert (compiled.fndesc.mangled_name in compiled.library.get_asm_str()) == renamed
