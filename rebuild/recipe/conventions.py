"""What is known of Torch7 as a whole, as against one package: `recipes/torch7/conventions.toml`."""

from functools import cache

from rebuild.recipe.loader import SHIPPED
from rebuild.system.text import read_toml
from rebuild.system.validation import Table, validate


class Bindings(Table):
    rock: str
    file: str
    library: str
    title: str
    version: str
    variable: str
    cause: str


class Conventions(Table):
    """The file explains each key."""

    usual_stack: str
    gpu_base: str
    tree: str
    rocks_servers: tuple[str, ...]
    rocks_provided: dict[str, str]
    cuda_cannot_start: str
    architecture_line: str
    bindings: tuple[Bindings, ...]


@cache
def conventions() -> Conventions:
    file = SHIPPED / "torch7/conventions.toml"
    return validate(Conventions, read_toml(file), file)
