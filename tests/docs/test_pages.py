import re

import pytest

import rebuild
from rebuild.cli.arguments import COMMANDS
from rebuild.recipe.loader import load_recipes
from tests.docs.pages import PAGES, blocks
from tests.docs.reference import reference
from tests.support import PROJECT, write


def test_the_recipe_reference_is_current():
    assert (PROJECT / "docs/recipe-reference.md").read_text() == reference(), "run: make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        place = page.parent / target if target else page
        assert place.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", place.read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_command_setting_and_public_name_is_in_the_manual():
    python, line = ((PROJECT / f"docs/{n}.md").read_text() for n in ("python", "command-line"))
    assert [name for name in rebuild.__all__ if f"`{name}" not in python] == []
    assert all(getattr(rebuild, name) for name in rebuild.__all__)
    assert [name for name in rebuild.Options.__dataclass_fields__ if f"`{name}`" not in line] == []
    assert [name for name in COMMANDS if f"`{name}`" not in python + line] == ["completion"]


def test_the_recipes_shown_are_valid(tmp_path):
    own, *amendments, suite = blocks(PROJECT / "docs/recipes.md", "toml")
    assert own in (PROJECT / "examples/recipes/square.toml").read_text()
    write(tmp_path / "faster.patch", "")
    shipped = load_recipes().recipes["torch"].settings
    for text in amendments:
        write(tmp_path / "torch.toml", text)
        assert len(load_recipes([tmp_path]).recipes["torch"].settings) == len(shipped) + 1
    write(tmp_path / "mine.toml", own + suite)
    assert load_recipes([tmp_path]).recipes["mine"].suite.prelude.is_file()
