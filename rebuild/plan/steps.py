"""Which packages to build, in what order, and the reason for each."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rebuild.cuda.arch import Target
from rebuild.files import digest_text
from rebuild.plan.model import Step
from rebuild.recipe.book import RecipeBook
from rebuild.recipe.model import Limit
from rebuild.store.installed import Installed
from rebuild.store.record import Origin
from rebuild.text import listed, some


@dataclass(frozen=True)
class SourceChoice:
    """Where a package would come from if it were built.

    `binding`: an install from anywhere else is out of date.
    `differs`: its Lua files are not those of the package that someone installed by hand.
    `problem`: why it cannot be built from, with `hint`.
    `limits`: those of the recipe's that this version falls under.
    `unfit`: why the checkout's folder was passed over.
    """

    origin: Origin | None
    binding: bool = True
    differs: bool = False
    problem: str = ""
    hint: str = ""
    limits: tuple[Limit, ...] = ()
    unfit: str = ""


@dataclass(frozen=True)
class Facts:
    """`sources` leaves out optional packages that the checkout lacks.

    `forced` gives reasons to build that are known from outside, such as --force.
    `broken` gives those that only running the install shows.
    `least` builds nothing merely because its source or recipe has moved on.
    """

    book: RecipeBook
    wanted: Sequence[str]
    installed: Mapping[str, Installed]
    sources: Mapping[str, SourceChoice]
    targets: Sequence[Target] = ()
    toolkit: str = ""
    forced: Mapping[str, str] = field(default_factory=dict)
    broken: Mapping[str, str] = field(default_factory=dict)
    lua_heap: str = "small"
    least: bool = False


def plan_steps(facts: Facts) -> tuple[Step, ...]:
    book = facts.book
    order = [n for n in book.in_order([*facts.wanted, *facts.installed]) if n in facts.sources]
    wanted = [name for name in book.in_order(facts.wanted) if name in facts.sources]
    reasons = {name: why for name in wanted if (why := _reason_to_build(name, facts))}
    _spread(reasons, order, facts)
    shown = {*wanted, *reasons}
    return tuple(_step(name, reasons.get(name), facts) for name in order if name in shown)


def with_cache(
    steps: Sequence[Step], facts: Facts, tools: Mapping[str, object], cached: Container[str]
) -> tuple[Step, ...]:
    """Gives each step to build its key, and turns those in the cache into restores.

    `tools` holds, for each package, whatever outside its recipe decides the result.
    """
    # What is compiled against an edited header must not be restored where that header is not.
    keys = {
        name: found.package.key + found.edits_digest
        for name, found in facts.installed.items()
        if found.package
    }
    result = []
    for step in steps:
        if step.action == "build" and step.source:
            recipe = facts.book.recipes[step.name]
            keys[step.name] = digest_text(
                step.name,
                step.source.identity,
                facts.book.digests[step.name],
                [str(target) for target in facts.targets] if recipe.gpu else [],
                tools[step.name],
                [keys.get(dependency) for dependency in recipe.depends],
            )
            action = "restore" if keys[step.name] in cached else step.action
            step = replace(step, key=keys[step.name], action=action)
        result.append(step)
    return tuple(result)


def _spread(reasons: dict[str, str], order: Sequence[str], facts: Facts) -> None:
    """Adds what the builds drag in: below them, what may not match; above, what links to them."""
    recipes = facts.book.recipes
    dependents: dict[str, list[str]] = {name: [] for name in order}
    for name in order:
        for dependency in recipes[name].depends:
            dependents.get(dependency, []).append(name)
    pending = list(reasons)
    for name in pending:
        dragged = {
            other: f"compiled against {name}, which is rebuilt"
            for other in dependents[name]
            if other in facts.installed
        }
        for need in (need for need in recipes[name].needs if need in facts.sources):
            if need not in facts.installed:
                dragged[need] = f"not installed, and {name} needs it"
            elif need in recipes[name].depends and (why := _may_not_match(need, name, facts)):
                dragged[need] = why
        for other in (other for other in dragged if other not in reasons):
            reasons[other] = dragged[other]
            pending.append(other)


def _may_not_match(name: str, dependent: str, facts: Facts) -> str:
    package, origin = facts.installed[name].package, facts.sources[name].origin
    if not package:
        return f"nothing records that the installed {name} matches the {dependent} to be built"
    if origin and origin.identity != package.origin.identity:
        return f"built from other sources than the {dependent} to be built"
    return ""


def _reason_to_build(name: str, facts: Facts) -> str:
    found, source = facts.installed.get(name), facts.sources[name]
    if name in facts.forced:
        return facts.forced[name]
    if not found:
        return "not installed"
    if found.missing:
        return f"files are missing: {some(found.missing)}"
    if found.damaged:
        return f"changed since it was built: {some(found.damaged)}"
    if facts.book.recipes[name].gpu and (why := _reason_in_gpu_code(found, facts)):
        return why
    if found.package and found.package.lua_heap not in ("", facts.lua_heap):
        return f"the heap changes from {found.package.lua_heap} to {facts.lua_heap}"
    if name in facts.broken:
        return facts.broken[name]
    if facts.least:
        return ""
    if not found.package:
        outdated = source.binding and source.differs
        return "the installed Lua files differ from --source" if outdated else ""
    if source.binding and source.origin and source.origin.identity != found.package.origin.identity:
        return "its source changed"
    return "its recipe changed" if found.package.recipe != facts.book.digests[name] else ""


def _reason_in_gpu_code(found: Installed, facts: Facts) -> str:
    libraries = [code for code in found.gpu_code if code.containers or code.error]
    if not libraries:
        return "its GPU library is missing, or holds no kernels"
    package, targets = found.package, facts.targets
    if package and targets and package.targets != tuple(map(str, targets)):
        return f"targets change from {listed(package.targets)} to {listed(targets)}"
    if package and facts.toolkit and package.toolkit != facts.toolkit:
        return f"the toolkit changes from CUDA {package.toolkit} to {facts.toolkit}"
    for code in libraries:
        lacking = [
            target
            for target in targets
            if code.verdict(target.arch) != "native"
            or (target.ptx and target.arch.virtual not in code.ptx)
        ]
        if lacking:
            return f"{code.path.name} holds {code.describe()}; it lacks {listed(lacking)}"
    return ""


def _step(name: str, reason: str | None, facts: Facts) -> Step:
    found = facts.installed.get(name)
    if reason:
        replaces = (*found.edited, *found.damaged) if found else ()
        return Step(name, "build", reason, facts.sources[name].origin, replaces)
    assert found
    if not found.package:
        serves = ", and has code for every target" if facts.book.recipes[name].gpu else ""
        return Step(name, "keep", f"installed by hand{serves}")
    edits = f"; your edits to {some(found.edited)} stay" if found.edited else ""
    return Step(name, "keep", f"up to date{edits}", found.package.origin)
