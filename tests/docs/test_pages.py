import re

import pytest

import rebuild
from rebuild.cli.arguments import COMMANDS
from rebuild.recipe.loader import load_recipes
from tests.docs.pages import (
    PAGES,
    Example,
    blocks_in,
    example_in,
    examples_in,
    follow,
    is_as_shown,
    text_of,
)
from tests.docs.reference import reference
from tests.docs.walks import LEFT_OUT, ON_A_CLUSTER, ON_ONE_MACHINE
from tests.support import PROJECT, write


def test_the_recipe_reference_is_current():
    assert text_of("docs/reference/recipes.md") == reference(), "run: make docs"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        place = (PROJECT / page).parent / target if target else PROJECT / page
        assert place.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", place.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = text_of("README.md")
    assert [page for page in PAGES if page.startswith("docs/") and f"({page})" not in readme] == []


@pytest.mark.parametrize("page", PAGES)
def test_each_example_is_either_run_or_left_out_for_a_reason(page):
    walks = [walk for walk in (*ON_ONE_MACHINE, *ON_A_CLUSTER) if walk.page == page]
    run = {example for walk in walks for example in walk.examples()}
    left_out = {example_in(page, start) for start in LEFT_OUT.get(page, ())}
    assert not run & left_out
    assert run | left_out == set(examples_in(page)), "list it in tests/docs/walks.py"
    # Commands in a block of any other kind would escape this test.
    assert {language for language, _ in blocks_in(page)} <= {"console", "python", "toml", "text"}


@pytest.mark.parametrize(
    ("shown", "output", "fits"),
    [
        ("", "anything\n", True),
        ("a  b\n", "  a b\n\n", True),
        ("a\n", "a\nb\n", False),
        ("b\n", "a\nb\n", False),
        ("...\nb\n...\n", "b\n", True),
        ("...\nb\n...\n", "a\nb\nc\nd\n", True),
        ("...\nb\n...\n", "a\nab\n", False),
        ("...\nb\n...\na\n", "a\nb\n", False),
        ("a ... (z)\n", "a b c (z)\n", True),
        ("a ... z\n", "a b\nc z\n", False),
        ("1.5\n", "125\n", False),
    ],
)
def test_shown_output_is_compared_line_by_line(shown, output, fits):
    assert is_as_shown(output, shown) == fits


@pytest.mark.parametrize(
    "text", ["$ false\n", "$ echo a\nb\n", "$ echo error: a\nerror: a\n", "$ exit\n$ true\n"]
)
def test_an_example_that_is_untrue_fails(text):
    with pytest.raises(AssertionError):
        follow([Example("console", text)])


def test_every_command_setting_and_public_name_is_in_the_manual():
    python, line = (text_of(f"docs/reference/{name}.md") for name in ("python", "command-line"))
    assert [name for name in rebuild.__all__ if f"`{name}" not in python] == []
    assert all(getattr(rebuild, name) for name in rebuild.__all__)
    assert [name for name in rebuild.Options.__dataclass_fields__ if f"`{name}`" not in line] == []
    assert [name for name in COMMANDS if f"`{name}`" not in python + line] == ["completion"]


def test_the_recipes_shown_are_valid(tmp_path):
    blocks = blocks_in("docs/how-to/own-recipes.md")
    own, *amendments, suite = (text for language, text in blocks if language == "toml")
    assert own in (PROJECT / "examples/recipes/square.toml").read_text()
    write(tmp_path / "faster.patch", "")
    shipped = load_recipes().recipes["torch"].settings
    for text in amendments:
        write(tmp_path / "torch.toml", text)
        assert len(load_recipes([tmp_path]).recipes["torch"].settings) == len(shipped) + 1
    write(tmp_path / "mine.toml", own + suite)
    assert load_recipes([tmp_path]).recipes["mine"].suite.prelude.is_file()
