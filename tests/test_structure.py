"""The rules of docs/contributing/architecture.md that a program can check."""

import ast
import graphlib
import re

import pytest

from rebuild.recipe.loader import load_recipes
from rebuild.recipe.model import INTERPRETER
from tests.support import PROJECT

# A part imports only those after it.
PARTS = """__main__ cli __init__ commands cluster diagnose sync generation project resolve
scheduler sandbox verify plan configuration rocks artifact store migrations sources install
toolchain recipe cuda t7 system request events errors"""
PARTS = PARTS.split()
CHOICES = ["choose", "source_choice", "target_choice", "tool_choice", "toolkit_choice"]
PACKAGE = PROJECT / "rebuild"
SOURCES = sorted(PACKAGE.rglob("*.py"))


def name_of(file):
    return ".".join(file.relative_to(PROJECT).with_suffix("").parts)


def imports(file):
    """For type checking only, too."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_with(pattern, *parts):
    """`parts` are folders or modules. One that is gone must not pass for one that is clean."""
    inside = {
        part: [f for f in SOURCES if f"{name_of(f)}.".startswith(f"rebuild.{part}.")]
        for part in parts
    }
    assert all(inside.values()), inside
    files = [file for found in inside.values() for file in found] or SOURCES
    return [name_of(file) for file in files if re.search(pattern, file.read_text())]


@pytest.mark.parametrize("part", PARTS)
def test_imports_point_down(part):
    files = [file for file in SOURCES if name_of(file).split(".")[1] == part]
    used = {n.split(".")[1] for file in files for n in imports(file) if n.startswith("rebuild.")}
    assert files and used.isdisjoint(PARTS[: PARTS.index(part)])


def test_every_module_has_its_place_and_none_is_in_a_circle():
    assert {name_of(file).split(".")[1] for file in SOURCES} == set(PARTS)
    graphlib.TopologicalSorter({name_of(f): set(imports(f)) for f in SOURCES}).prepare()


def test_no_two_names_differ_only_by_a_plural_or_a_participle():
    classes = (re.findall(r"^class ([A-Z]\w+)", file.read_text(), re.MULTILINE) for file in SOURCES)
    forms = {}
    for name in {*(file.stem for file in SOURCES), *(n for names in classes for n in names)}:
        forms.setdefault(re.sub(r"(ing|ed|es|e|s)$", "", name), []).append(name)
    # `Nodes` is public, and so keeps its name.
    assert [sorted(names) for names in forms.values() if len(names) > 1] == [["Node", "Nodes"]]


def test_one_module_starts_programs_and_none_deletes_trees_unguarded():
    assert files_with(r"(import|from) (subprocess|plumbum)") == ["rebuild.system.process"]
    assert files_with(r"rmtree|os\.rmdir") == ["rebuild.system.deletion"]


def test_comparing_and_choosing_read_nothing():
    reading = (
        r"import (os|process)\b|\.(read_\w+|exists|is_file|is_dir|glob|stat|resolve)\(|\bopen\("
    )
    assert files_with(reading, "plan", *(f"resolve.{name}" for name in CHOICES)) == []


def test_the_code_names_no_rock():
    rocks = load_recipes().recipes.keys() - {INTERPRETER}
    quoted = "|".join(rf"""["'](lib)?{name}["'.]""" for name in (*rocks, "TH", "THC", "THCUNN"))
    assert (
        files_with(quoted, *PARTS[PARTS.index("commands") : PARTS.index("configuration")], "rocks")
        == []
    )
    # A saved model's classes have names such as nn.Sequential, which are no rocks.
    assert files_with(rf"""(["'])({"|".join(rocks)})\1""", "t7") == []


def test_the_product_does_not_know_the_test_rig():
    files = (f for top in ("rebuild", "recipes") for f in (PROJECT / top).rglob("*") if f.is_file())
    assert [f for f in files if b"mini-torch" in f.read_bytes().lower().replace(b"_", b"-")] == []


def test_a_rule_about_a_folder_that_is_gone_fails():
    with pytest.raises(AssertionError):
        files_with("anything", "builder")
