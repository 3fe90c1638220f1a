"""The rules of docs/architecture.md that a program can check."""

import ast

import pytest

from tests.support import PROJECT

LAYERS = [
    {"cli"},
    {"api", "diagnose", "cluster"},
    {"builder"},
    {"plan", "verify", "store", "settings"},
    {"recipe", "cuda"},
]
SOURCES = sorted((PROJECT / "rebuild").rglob("*.py"))


def depth(part):
    return next((n for n, layer in enumerate(LAYERS) if part in layer), len(LAYERS))


def imports(file):
    """What it imports when it runs, as against for type checking only."""
    tree = ast.parse(file.read_text())
    tree.body = [
        n for n in tree.body if not (isinstance(n, ast.If) and "TYPE_" in ast.unparse(n.test))
    ]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("file", [f for f in SOURCES if f.stem != "__main__"], ids=lambda f: f.stem)
def test_imports_point_down_and_one_module_starts_programs(file):
    own = file.relative_to(PROJECT).with_suffix("").parts[1]
    names = [name.split(".") for name in imports(file)]
    assert [
        name for name in names if name[0] == "rebuild" and name[1:] and depth(name[1]) < depth(own)
    ] == []
    assert own == "process" or not {name[0] for name in names} & {"subprocess", "plumbum"}


def test_one_module_deletes_folders():
    assert [file.stem for file in SOURCES if "rmtree" in file.read_text()] == ["deletion"]


def test_the_product_does_not_know_the_test_rig():
    files = (f for top in ("rebuild", "recipes") for f in (PROJECT / top).rglob("*") if f.is_file())
    assert [f for f in files if b"mini-torch" in f.read_bytes().lower().replace(b"_", b"-")] == []
