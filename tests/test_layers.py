"""Imports point down the layers, so that there are no circles."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import sklearn_mle

ROOT = Path(sklearn_mle.__file__).parent
LAYERS = [
    *("linalg", "families", "data", "terms", "distributions", "posterior", "least_squares"),
    *("fitting", "guards", "streaming", "linear", "mixed", "lasso", "selection", "additive"),
    *(
        "curves",
        "networks",
        "boosting",
        "persistence",
        "compose",
        "features",
        "inference",
        "totals",
    ),
    "estimators",
]


def imports():
    """Return the package's modules that each one imports, wherever in it the import stands."""
    graph = {}
    for path in ROOT.rglob("*.py"):
        parts = path.relative_to(ROOT.parent).with_suffix("").parts
        nodes = [n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)]
        graph[".".join(parts).removesuffix(".__init__")] = {
            resolve_name(
                "." * node.level + (node.module or node.names[0].name), ".".join(parts[:-1])
            )
            for node in nodes
            if node.level
        }
    return graph


def test_there_is_no_import_circle():
    graph = imports()
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_no_layer_imports_a_higher_one():
    def height(module):
        layer = [*module.split("."), ""][1]
        return LAYERS.index(layer) if layer in LAYERS else None

    upward = [
        (module, other)
        for module, others in imports().items()
        for other in others
        if None not in (height(module), height(other)) and height(other) > height(module)
    ]
    assert upward == []
