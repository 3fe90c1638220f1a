"""Which package is refused when two install the same file. The builds are played."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from rebuild.artifact.merge import Artifact
from rebuild.events import silent
from rebuild.generation.collisions import collisions
from rebuild.install.record import Origin, Package, fingerprint
from rebuild.plan.model import Plan, Specification, WorkStep
from rebuild.recipe.model import Library
from rebuild.scheduler.schedule import StepResult
from rebuild.scheduler.step_runner import BuildContext
from tests.plan.machines import BOOK
from tests.support import write

MODULE, LIBRARY = "share/lua/5.1/common.lua", "lib/libtone.so"
GIVEN = Library(name="tone", conda=("tone",), given=True)


def package(identity, **more):
    return Package(key="", origin=Origin(kind="folder", location="/s", identity=identity), **more)


@pytest.fixture
def refused(tmp_path, monkeypatch):
    """Each package has only `file`. `a` and `b` are added rocks; `hand` has no recipe."""

    def artifact(name, file, text):
        write(tmp_path / name / file, text)
        return Artifact(tmp_path / name, (file,), "/sandbox")

    def run(built, held="", file=MODULE, *, alike=False, opened=False, given="", **more):
        recipes = dict(BOOK.recipes)
        for name in "ab":
            changes = {"rock": more.get("rock", name), "libraries": (GIVEN,) * (name in given)}
            recipes[name] = recipes["moses"].model_copy(update=changes)
        packages, results, steps = {}, {}, []
        for name in {*held.split(), *built.split()}:
            made = artifact(name, file, "same" if alike else name)
            if name in held.split() and name != "hand":
                packages[name] = package("1", files={file: fingerprint(made.folder, file)})
            if name in built.split():
                now = package(more.get("identity", "1"), libraries=more.get("libraries", {}))
                results[name] = StepResult(made, now)
        for name in built.split():
            spec = Specification(recipes[name], (), "")
            steps.append(WorkStep(name, "build", "", source=None, specification=spec, key=""))
        if "hand" in held:
            notes = tmp_path / "root/lib/luarocks/rocks-5.1/hand/1-1/rock_manifest"
            write(notes, 'rock_manifest = { lua = { ["common.lua"] = "0" } }')
        opens = {file: Path("/fetched")} if opened else {}
        monkeypatch.setattr("rebuild.generation.collisions.opened_libraries", lambda _: opens)
        inputs = SimpleNamespace(book=replace(BOOK, recipes=recipes))
        plan = Plan(tmp_path, (), "", tuple(steps), removed=more.get("removed", ()))
        draft = SimpleNamespace(root=tmp_path / "root", packages=packages)
        return collisions(BuildContext(inputs, plan, None, draft, silent), results)

    return run


@pytest.mark.parametrize(
    ("built", "held", "more", "expected"),
    [
        ("b", "a", {}, "b"),
        ("a b", "", {}, "b"),
        ("b", "hand", {}, "b"),
        ("nn", "a", {}, "nn"),
        ("b", "a", {"alike": True}, "b"),
        ("b", "a", {"removed": ("a",)}, ""),
        ("b", "a", {"rock": "one"}, ""),
        ("nn", "moses", {}, ""),
        # The newcomer is refused, whichever is built first.
        ("b a", "a", {}, "b"),
        # Those that stood side by side before may be rebuilt, but not from another source.
        ("b", "a b", {}, ""),
        ("b", "a b", {"identity": "2"}, "b"),
        ("nn", "a nn", {"identity": "2"}, ""),
        ("b", "a b", {"libraries": {"tone": "/new"}}, ""),
        ("b", "a b", {"libraries": {"tone": "/new"}, "given": "b"}, "b"),
        # Copies of a library.
        ("b", "a", {"file": LIBRARY}, "b"),
        ("b", "a", {"file": LIBRARY, "alike": True}, ""),
        ("a b", "", {"file": LIBRARY, "alike": True, "given": "a b"}, ""),
        ("b", "a", {"file": LIBRARY, "opened": True}, ""),
        ("b", "a", {"file": LIBRARY, "opened": True, "given": "a"}, "b"),
        ("b", "a", {"file": LIBRARY, "opened": True, "given": "b"}, "b"),
    ],
)
def test_who_is_refused(refused, built, held, more, expected):
    assert list(refused(built, held, **more)) == expected.split()


@pytest.mark.parametrize("given", ["", "a"])
def test_the_error_names_both_and_the_way_out(refused, given):
    error = refused("b", "a", given=given)["b"]
    assert error.message == f"a and b both install {MODULE}"
    assert "rebuild remove a" in error.hint and ("--with" in error.hint) == bool(given)
