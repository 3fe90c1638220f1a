import pytest

from rebuild.errors import UsageError
from rebuild.recipe.loader import load_recipes
from rebuild.sources.checkout import find_checkout


@pytest.mark.parametrize(("name", "says"), [("typo", "not a folder"), (".", "not laid out like")])
def test_a_wrong_source_names_each_place_that_may_have_set_it(tmp_path, name, says):
    with pytest.raises(UsageError, match=says) as refusal:
        find_checkout(tmp_path / name, "", tmp_path / "install", load_recipes().recipes, None, {})
    assert "--source, REBUILD_SOURCE or rebuild.toml" in refusal.value.hint
