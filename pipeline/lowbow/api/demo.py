"""A real corpus that every installation has: SciPy's docstrings, labelled by subpackage."""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa

SUBPACKAGES = (
    "integrate",
    "interpolate",
    "linalg",
    "ndimage",
    "optimize",
    "signal",
    "sparse",
    "spatial",
    "special",
    "stats",
)
FEWEST_WORDS = 40


def scipy_docstrings() -> pa.Table:
    """id, label and text of each public function and class. The sources are parsed, not imported."""
    spec = find_spec("scipy")
    assert spec is not None, "SciPy is a dependency"
    root = Path(str(spec.origin)).parent
    rows = {}
    for label in SUBPACKAGES:
        for path in sorted((root / label).rglob("*.py")):
            if "tests" in path.relative_to(root).parts:
                continue
            for node in ast.parse(path.read_bytes()).body:
                if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.name.startswith("_"):
                    # The examples import the subpackage, which would give the label away.
                    text = re.split(r"^Examples\n-+$", ast.get_docstring(node) or "", flags=re.MULTILINE)[0]
                    if len(text.split()) >= FEWEST_WORDS:
                        rows[f"{label}.{node.name}"] = {
                            "id": f"{label}.{node.name}",
                            "label": label,
                            "text": text,
                        }
    return pa.Table.from_pylist(list(rows.values()))
