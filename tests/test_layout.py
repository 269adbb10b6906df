"""Imports point one way, type-only and lazy ones included, and no folder grows into a heap."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "tsdetect"
# Each may import only those before it. The empty name is the package's own `__init__`.
LAYERS = [
    *("version", "errors", "stored", "config", "results", "machine", "parallel"),
    *("stages", "scoring", "model", "detector", "video", "tracking", "loop", "geo", "placing"),
    *("survey", "reports", "runs", "review", "live", "", "profiling", "datasets", "evaluation"),
    "training",
    *("cli", "__main__"),
]
MOST_MODULES = 20


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


FILES = {module_name(path): path for path in PACKAGE.rglob("*.py")}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


@pytest.fixture(scope="module")
def imports():
    return {name: set(imported_by(path)) for name, path in FILES.items()}


def layer(module):
    return LAYERS.index([*module.split("."), ""][1])


def test_imports_point_one_way(imports):
    backwards = [
        f"{module} imports {other}"
        for module, others in imports.items()
        for other in sorted(others & FILES.keys())
        if layer(other) > layer(module)
    ]
    assert backwards == []


def test_there_is_no_cycle(imports):
    assert set(TopologicalSorter(imports).static_order()) >= FILES.keys()


def test_only_training_imports_its_libraries(imports):
    users = [
        module
        for module, others in imports.items()
        if any(other.partition(".")[0] in ("sklearn", "torch", "timm") for other in others)
    ]
    assert users and [name for name in users if not name.startswith("tsdetect.training.")] == []


def test_no_folder_is_crowded():
    counts = Counter(path.parent for path in FILES.values() if path.stem != "__init__")
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}
