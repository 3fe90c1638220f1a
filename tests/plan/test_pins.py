"""What keeps a source where it is: the live install's pins, and a lock file."""

from dataclasses import replace
from pathlib import Path

import pytest

from rebuild.install.lock_file import LockedLibrary, LockedRecipe, LockFile
from rebuild.install.record import Origin
from rebuild.resolve.choose import resolve_tools
from rebuild.resolve.departures import departures
from rebuild.sources.checkout import Folder
from tests.plan.machines import BOOK, OPENBLAS, after, inputs, plan

OLDER = Origin(kind="git", location="https://example.org/nn.git", identity="1" * 40)
TODAYS = BOOK.recipes["nn"].source.commit
FIRST = plan(checkout=None)
INSTALLED = after(FIRST)
SOURCES = {name: found.package.origin for name, found in INSTALLED.items()}
AS_BUILT = LockFile(sources=SOURCES, targets=("5.2", "6.1"), toolkit=FIRST.toolkit)


def amendment(text):
    return (LockedRecipe(path="/mine/nn.toml", text=text),)


@pytest.mark.parametrize(
    ("stored", "more", "commit"),
    [
        ({}, {}, OLDER.identity),
        ({}, {"force": True}, OLDER.identity),
        ({}, {"upstream": True}, TODAYS),
        ({"recipes": amendment("[build]")}, {}, OLDER.identity),
        ({"recipes": amendment("[source]")}, {}, TODAYS),
    ],
)
def test_a_live_commit_outlasts_a_newer_pin(stored, more, commit):
    stored_lock = LockFile(sources={"nn": OLDER}, **stored)
    lock = inputs(INSTALLED, checkout=None, stored_lock=stored_lock, **more).lock
    assert lock.sources["nn"].origin.identity == commit


@pytest.mark.parametrize(
    ("found", "problem"),
    [
        ({"digest": "2" * 64}, None),
        ({"digest": "3" * 64}, "the source of nn, /here, is not as the lock file has it"),
        ({"state": "missing"}, "the source of nn, /here, is missing"),
    ],
)
def test_a_locked_folder_is_checked_by_its_digest(found, problem):
    file = LockFile(sources={"nn": Origin(kind="folder", location="/there", identity="2" * 64)})
    folders = {"nn": Folder(Path("/here"), **found)}
    choice = inputs(names="nn", lock_file=file, folders=folders).lock.sources["nn"]
    assert (choice.problem and choice.problem.message) == problem
    assert choice.origin.location == ("/there" if problem else "/here")


def said(file=AS_BUILT, installed=INSTALLED, **more):
    return list(departures(resolve_tools(inputs(installed, checkout=None, lock_file=file, **more))))


def test_an_install_as_locked_departs_in_nothing():
    assert said() == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"targets": ("3.5",)}, "built for 3.5 with CUDA"),
        ({"toolkit": "8.0"}, "with CUDA 8.0, and this install is for 5.2 and 6.1"),
        ({"lua_heap": "large"}, "has the large heap"),
        ({"by_hand": ("mine",)}, "cannot bring what was installed by hand: mine"),
        ({"sources": {n: o for n, o in SOURCES.items() if n != "nngraph"}}, "not name: nngraph"),
        (
            {"libraries": {OPENBLAS.name: LockedLibrary(asked=(), packages=("openblas=0.2.20",))}},
            "torch does not get the lock file's openblas=0.2.20. Add --fetch-toolchain",
        ),
    ],
)
def test_each_departure_from_a_lock_file_is_said(change, words):
    (sentence,) = said(AS_BUILT.model_copy(update=change))
    assert words in sentence


def test_edits_by_hand_that_stay_are_said():
    edited = INSTALLED | {"nn": replace(INSTALLED["nn"], edited=("nn/Linear.lua",))}
    assert said(installed=edited) == [
        "Your edits to nn/Linear.lua stay, and the lock file has none."
    ]


def test_an_amendment_that_the_lock_file_drops_is_said():
    (sentence,) = said(stored_lock=LockFile(recipes=amendment("[build]")))
    assert sentence.startswith("nn no longer follows /mine/nn.toml")
