"""A step's key stands for all that its build can see."""

from collections.abc import Mapping

from rebuild.install.record import Origin
from rebuild.plan.inputs import Facts, PlanInputs
from rebuild.plan.model import Specification
from rebuild.plan.specify import optional_digest
from rebuild.recipe.model import INTERPRETER
from rebuild.system.files import digest_text

Builds = Mapping[str, tuple[Origin, Specification]]


def cache_keys(inputs: PlanInputs, builds: Builds) -> dict[str, str]:
    """No path goes into a key: the same tools at another place build the same thing."""
    facts = inputs.facts
    system, around = facts.tools.system, (_lua(builds, facts), facts.install.loose_files)
    keys: dict[str, str] = {}
    # Each package with all below it: an edited header reaches what is compiled far above.
    lineage: dict[str, str] = {}
    for name in inputs.lock.sources:
        below = [lineage.get(need) for need in inputs.book.recipes[name].needs]
        if name in builds:
            origin, spec = builds[name]
            recipe = spec.digest + optional_digest(inputs.book, name, inputs.lock.conditions)
            keys[name] = digest_text(
                (name, origin.identity, recipe, list(map(str, spec.targets)), below),
                facts.shims,
                None if name == INTERPRETER else around,
                spec.compiler and (system, spec.compiler.version, spec.compiler_digest, spec.lto),
                spec.toolkit and spec.toolkit.build,
                [library.identity for library in spec.libraries],
            )
            lineage[name] = digest_text(keys[name], "", below)
        elif found := facts.installed.get(name):
            key = found.package and found.package.key
            lineage[name] = digest_text(key, found.edits_digest, below)
    return keys


def _lua(builds: Builds, facts: Facts) -> object:
    """The interpreter's headers follow from its source, and are the same for either heap."""
    install, found = facts.install, facts.installed.get(INTERPRETER)
    tree = install.lua_version, install.has_luarocks_2
    if INTERPRETER in builds:
        return tree, builds[INTERPRETER][0].identity, ""
    if found and found.package:
        return tree, found.package.origin.identity, found.edits_digest
    return tree, install.lua_headers
