"""Writes docs/reference/recipes.md from the models: `make docs`."""

import json
import typing

from rebuild.recipe.model import Recipe, Stack
from rebuild.system.validation import Table, table_in

HEADING = """# Recipe reference

Generated from `rebuild/recipe/model.py` by `make docs`. The [how-to](../how-to/own-recipes.md) has
examples. Patterns are globs. Files are sought beside the recipe, then among the shipped recipes.
"""


def default_of(field):
    if field.is_required():
        return "required"
    value = field.default
    return (
        "" if isinstance(value, Table) or value in (None, "", (), {}) else f"`{json.dumps(value)}`"
    )


def section(title, model, path=""):
    yield from (
        f"## {title}",
        "",
        model.__doc__,
        "",
        "| Key | Default | Meaning |",
        "|---|---|---|",
    )
    for name, field in model.model_fields.items():
        default = "the recipe's name" if name == "rock" else default_of(field)
        yield f"| `{name}` | {default} | {field.description} |"
    yield ""
    for name, field in model.model_fields.items():
        if inner := table_in(field.annotation):
            brackets = "[[{}]]" if typing.get_origin(field.annotation) is tuple else "[{}]"
            yield from section(f"`{brackets.format(path + name)}`", inner, f"{path}{name}.")


def reference():
    return "\n".join([HEADING, *section("A recipe", Recipe), *section("A stack", Stack)])


if __name__ == "__main__":
    print(reference(), end="")
