"""What is known of Torch7 as a whole, as against one package: the files in `recipes/torch7/`."""

from functools import cache

from rebuild.recipe.model import Setting
from rebuild.recipe.shipped import SHIPPED
from rebuild.system.text import read_toml
from rebuild.system.validation import T, Table, validate


class Bindings(Table):
    rock: str
    file: str
    library: str
    title: str
    version: str
    variable: str
    cause: str
    bridges: dict[str, str]
    replacement: str
    replacement_gives: str

    def is_too_old(self, major: str) -> bool:
        return int(major) < min(map(int, self.bridges))

    def advice_to_replace(self, command: str) -> str:
        return f"To get {self.replacement_gives}, run: {command}"


class Conventions(Table):
    """The file explains each key."""

    usual_stack: str
    gpu_base: str
    loaded_first: str
    prompt: tuple[str, ...]
    header_folders: tuple[str, ...]
    checkout_folders: tuple[str, ...]
    tree: str
    rocks_servers: tuple[str, ...]
    rocks_provided: dict[str, str]
    cuda_cannot_start: str
    architecture_line: str
    bindings: tuple[Bindings, ...]


class _Cures(Table):
    settings: tuple[Setting, ...]


def read_knowledge(model: type[T], name: str) -> T:
    file = SHIPPED / f"torch7/{name}.toml"
    return validate(model, read_toml(file), file, context=[SHIPPED])


@cache
def conventions() -> Conventions:
    return read_knowledge(Conventions, "conventions")


@cache
def general_cures() -> tuple[Setting, ...]:
    return read_knowledge(_Cures, "cures").settings
