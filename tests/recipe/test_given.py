"""What --with accepts, and what it does to a recipe and a plan."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rebuild.errors import RebuildError, UsageError
from rebuild.recipe.given import parse_spec, with_given
from rebuild.recipe.loader import load_recipes
from rebuild.rocks.knowledge import library_for, table_entries
from tests.plan.machines import plan
from tests.plan.test_added_rocks import derived


@pytest.mark.parametrize(
    ("typed", "spec"),
    [
        ("sox", "sox"),
        (" OpenSSL=1.0.2\r\n", "openssl=1.0.2"),
        ("conda-forge::hdf5>=1.8,<1.9", "hdf5>=1.8,<1.9"),
        ("zlib\N{NO-BREAK SPACE}1.2.*", "zlib 1.2.*"),
        ("x264=1!152.*=h_0", "x264=1!152.*=h_0"),
    ],
)
def test_specs(typed, spec):
    assert parse_spec(typed) == spec


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        *((text, "names a channel") for text in ("bio::x", "x[channel=bio]", "file:///x.conda")),
        *((text, "not a conda") for text in ("", "x=", "x@1", "a b", "a,b", "../x", "-x", "x*")),
    ],
)
def test_what_is_no_spec(typed, said):
    with pytest.raises(UsageError, match=said):
        parse_spec(typed)


def book_with(libraries, *specs):
    book = load_recipes(derived={"mine": derived(libraries=libraries)})
    return with_given(book, {"mine": specs})


PLAIN = book_with([])


@given(st.text("aZ_1.-=<>!*,| :/\0é", max_size=8))
def test_any_text_is_refused_or_names_a_folder(typed):
    with suppress(UsageError):
        spec = parse_spec(typed)
        assert parse_spec(spec) == spec and spec.isprintable()
        assert "/" not in with_given(PLAIN, {"mine": [spec]}).recipes["mine"].libraries[0].name


@pytest.mark.parametrize(
    ("entry", "spec", "stays"),
    [
        ("openssl", "openssl=1.0.2", False),
        ("matio", "libmatio", False),
        ("protobuf", "libprotobuf=3.5", False),
        ("jpeg", "jpeg", False),
        ("boost", "libboost-devel", False),
        ("png", "zlib", True),
        ("matio", "sox", True),
    ],
)
def test_it_overrides_the_table(entry, spec, stays):
    first, *others = book_with([library_for(entry)], spec).recipes["mine"].libraries
    assert first.conda == (spec,)
    assert [other.without for other in others] == [""] * stays


def test_every_entry_of_the_table_is_a_recipes():
    tables = [entry.table for entry in table_entries()]
    assert len({each.name for each in book_with(tables).recipes["mine"].libraries}) == len(tables)


def test_it_is_consent_to_fetch_that_and_nothing_else():
    unknown = {"name": "librare", "link": ["rare"]}
    optional = library_for("sox") | {"without": "it is mute"}
    made = plan(names="mine", book=book_with([unknown, optional], "rare=1", "tone"))
    assert [download.specs for download in made.toolchain.downloads] == [("rare=1", "tone")]
    assert [text for text in made.warnings if "not found" in text] == [
        "sox was not found, so it is mute. Install it, or add --fetch-toolchain."
    ]


def test_a_library_with_no_right_version_to_fetch_is_refused_with_the_reason():
    with pytest.raises(RebuildError, match="strings lose half their letters") as raised:
        plan(names="mine", book=book_with([library_for("matio")]), fetch_toolchain=True)
    assert raised.value.hint.endswith("rebuild add mine --with PACKAGE")


def test_the_flag_is_not_advised_where_it_does_not_help():
    unknown = {"name": "librare", "link": ["rare"], "without": "it is mute"}
    made = plan(names="mine", book=book_with([unknown]), fetch_toolchain=True)
    (warning,) = (text for text in made.warnings if "librare" in text)
    assert warning.endswith("rebuild add mine --with PACKAGE") and "--fetch" not in warning
