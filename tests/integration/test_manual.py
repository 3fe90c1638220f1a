"""The commands that the manual shows. clusters.md is followed where its daemons are."""

import shutil

import pytest

from tests.docs.pages import PAGES, blocks, follow
from tests.integration.rig import BUILD, TARGETS
from tests.support import PROJECT, rebuild, stand_in_gpus, write

SAYS = {
    "README.md": "ready",
    "building.md": "6.1: native",
    "command-line.md": '"schema": 1',
    "containers.md": "elsewhere/torch",
    "explain.md": "arch-too-new-for-toolkit",
    "generations.md": "Generation 1 is live",
    "lock.md": "paper/torch",
    "python.md": "generation 1 True",
    "recipes.md": "libsquare.so holds exactly 5.2 and 6.1",
    "repairing.md": "is healthy",
}
NEED_AN_INSTALL = ("containers.md", "generations.md", "lock.md", "repairing.md")


def test_no_page_with_examples_is_left_out():
    with_examples = {page.name for page in PAGES if blocks(page, "(?:sh|python)")}
    assert with_examples == {*SAYS, "clusters.md"}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name in SAYS], ids=lambda p: p.name
)
def test_the_examples_work(built, home, page):
    path = stand_in_gpus(home / "bin", ("GeForce GTX 1080", "6.1"), driver="535.104.05")
    (home / "examples").symlink_to(PROJECT / "examples")
    shutil.copy(PROJECT / "tests/data/explain/compute-86.log", home / "build.log")
    write(home / "bin/th", f"#!/bin/sh\ncat {PROJECT}/tests/data/explain/error-98.log\n", True)
    if page.name in NEED_AN_INSTALL:
        # A bundle with cuBLAS in it is a gigabyte, and test_bundle.py has made one.
        rebuild(*(["nn", *BUILD[1:]] if page.name == "containers.md" else BUILD), *TARGETS)
        rebuild("moses", "--force")
    assert SAYS[page.name] in follow(page, path)
