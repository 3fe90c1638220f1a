"""The conda-forge packages that `--with` gives to a rock, and what they change in its recipe."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rebuild.errors import UsageError
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Library, Recipe
from rebuild.system.text import printable

# The names of such libraries, and so of their folders, start with this.
GIVEN = "with-"
_LONGEST_NAME = 60
_SPEC = re.compile(r"[a-z0-9_][\w.-]*(?: ?[=<>!~][\w.*=<>!~,|+ ]*| \d[\w.*!+ ]*)?", re.ASCII)
_OTHER_CHANNEL = re.compile(r"::|://|\bchannel\s*=")


def parse_spec(typed: str) -> str:
    """NAME, or NAME with a version as conda spells that."""
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    spec = " ".join(typed.lower().split()).removeprefix("conda-forge::")
    if _OTHER_CHANNEL.search(spec):
        raise UsageError(
            f"--with '{printable(typed)}' names a channel, and only conda-forge is used",
            "Give the package's name alone. --mirror URL names a site's copy of conda-forge.",
        )
    malformed = UsageError(
        f"--with '{printable(typed)}' is not a conda package",
        "Give one name for each --with, and a version if you like: --with openssl=1.0.2",
    )
    if not _SPEC.fullmatch(spec):
        raise malformed
    try:
        MatchSpec(spec)
    except InvalidMatchSpecError:
        raise malformed from None
    return spec


def package_of(spec: str) -> str:
    return re.split(r"[^\w.-]", spec)[0]


def with_given(book: RecipeBook, given: Mapping[str, Sequence[str]]) -> RecipeBook:
    """`given` has the packages of each recipe that gets any."""
    names = given.keys() & book.recipes.keys()
    changed = {name: _giving(book.recipes[name], given[name]) for name in names if given[name]}
    return replace(book, recipes={**book.recipes, **changed})


def _giving(recipe: Recipe, specs: Sequence[str]) -> Recipe:
    """They are solved together, so that they agree on what they depend on, and come first."""
    stems = {_stem(spec) for spec in specs}
    replaced = [each for each in recipe.libraries if stems & _stems_of(each)]
    given = Library(
        name=GIVEN + re.sub(r"[^a-z0-9._+]+", "-", "+".join(specs))[:_LONGEST_NAME],
        # A rock may run gcc on that as it loads.
        header=next((each.header for each in replaced if each.header), None),
        conda=tuple(specs),
        download_mb=0,
        given=True,
    )
    others = (_perhaps_given(each) for each in recipe.libraries if each not in replaced)
    return recipe.model_copy(update={"libraries": (given, *others)})


def _perhaps_given(library: Library) -> Library:
    """We cannot tell which package holds a library that we do not know, so the build decides."""
    if library.conda or library.accepted or library.gpu:
        return library
    return library.model_copy(update={"without": "it must come from --with"})


def _stems_of(library: Library) -> set[str]:
    return {_stem(name) for name in (library.name, *library.conda[:1])}


def _stem(spec: str) -> str:
    """`libboost-devel` and `boost` stand for one library."""
    return package_of(spec).removeprefix("lib").partition("-")[0]
