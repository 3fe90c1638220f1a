"""Which packages must be built, and the reason for each."""

from pathlib import Path

from rebuild.configuration import is_version, release_named
from rebuild.cuda.releases import runs_machine_code
from rebuild.install.package_status import InstalledPackage
from rebuild.install.record import Package
from rebuild.plan.conditions import Conditions, missing_cures
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.specify import recipe_digest
from rebuild.recipe.model import Recipe, in_range
from rebuild.system.glibc import dotted, is_too_old
from rebuild.system.text import listed, some


def find_reasons(inputs: PlanInputs) -> dict[str, str]:
    """For the packages that are wanted, and for those that their builds drag in."""
    request, wanted, forced = inputs.request, set(inputs.to_update), inputs.forced
    reasons = {}
    for name in (name for name in inputs.lock.sources if name not in inputs.lock.left_out):
        found = inputs.facts.installed.get(name)
        why = request.rebuild_reasons.get(name) or ("--force" if name in forced else "")
        if not why and name in wanted:
            why = _own_reason(name, found, inputs) if found else "not installed"
        if not why and found and found.package:
            why = _other_tools(found.package, inputs) or _too_new_for_a_node(name, inputs)
            if not why and (recipe := inputs.book.recipes[name]).follows_the_targets:
                why = _reason_in_gpu_code(found, recipe, inputs.lock.conditions)
        if why:
            reasons[name] = why
    _spread(reasons, inputs)
    # These leave its libraries and headers as they are, so nothing above it is compiled again.
    for name in wanted - reasons.keys() if not request.mend_only else ():
        if _lacks_only_our_lua_edits(name, inputs):
            reasons[name] = "its recipe has new edits to its Lua files"
    return reasons


def _lacks_only_our_lua_edits(name: str, inputs: PlanInputs) -> bool:
    """A user's edit might be to a Lua file that writes C for the packages above."""
    book, conditions, package = inputs.book, inputs.lock.conditions, inputs.facts.built.get(name)
    has_edits = any(setting.edits for setting in book.recipes[name].settings)
    if not (package and has_edits) or book.users_files[name]:
        return False
    if inputs.lock.sources[name].origin != package.origin:
        return False
    without = recipe_digest(book, name, conditions, with_lua_edits=False)
    return package.specification == without != recipe_digest(book, name, conditions)


def _own_reason(name: str, found: InstalledPackage, inputs: PlanInputs) -> str:
    book, package, recipe = inputs.book, found.package, inputs.book.recipes[name]
    if found.missing:
        return f"files are missing: {some(found.missing)}"
    if found.damaged:
        return f"changed since it was built: {some(found.damaged)}"
    if package and (why := _unwanted_toolkit(package, inputs)):
        return why
    if recipe.gpu and (why := _reason_in_gpu_code(found, recipe, inputs.lock.conditions)):
        return why
    if package and package.lua_heap not in ("", inputs.lock.conditions.lua_heap):
        return f"the heap changes from {package.lua_heap} to {inputs.lock.conditions.lua_heap}"
    if why := inputs.facts.install.broken.get(name, ""):
        return why
    if package and (cures := missing_cures(book, name, package)):
        return f"it was built without the cure {listed(cure.name for cure in cures)}"
    return "" if inputs.request.mend_only else _moved_on(name, package, inputs)


def _moved_on(name: str, package: Package | None, inputs: PlanInputs) -> str:
    book, source = inputs.book, inputs.lock.sources[name]
    if not package:
        return "the installed Lua files differ from --source" if source.differs else ""
    if source.must_match and source.origin and source.origin.identity != package.origin.identity:
        return "its source changed"
    if package.specification:
        same = package.specification == recipe_digest(book, name, inputs.lock.conditions)
        same = same or _lacks_only_our_lua_edits(name, inputs)
    else:
        # Release 0.1 noted none. What it built from our recipes needs no more than the cures.
        same = not book.users_files[name]
    return "" if same else "its recipe changed"


def _unwanted_toolkit(package: Package, inputs: PlanInputs) -> str:
    named, tools = inputs.config.toolkit, inputs.facts.tools
    if not (version := package.cuda):
        return ""
    if is_version(named):
        same = in_range(version, release_named(named))
    else:
        # The path may be that of a wrapper, and only the toolkit itself says where it lives.
        chosen = tools.toolkits[0].path if named and tools.toolkits else None
        same = chosen in (None, Path(package.toolkit_path))
    if not same:
        return f"built with CUDA {version}, not with the toolkit asked for"
    if (driver := inputs.driver_limit) and not runs_machine_code(driver, version):
        return f"built with CUDA {version}, which a driver at CUDA {driver} cannot run"
    return ""


def _other_tools(package: Package, inputs: PlanInputs) -> str:
    """An install has one compiler and one toolkit, so these reach packages that were not named."""
    named, tools = inputs.config.compiler, inputs.facts.tools
    if named and package.compiler:
        if is_version(named):
            same = f"{package.compiler}.".startswith(f"gcc {named}.")
        elif compiler := next(iter(tools.compilers), None):
            same = package.compiler == f"gcc {compiler.release}"
            same &= package.compiler_digest in ("", tools.compiler_digests[compiler])
        else:
            same = True
        if not same:
            return f"built with {package.compiler}, not with the compiler asked for"
    if not (package.toolkit and inputs.lock.toolkit):
        return ""
    if package.toolkit != str(inputs.lock.conditions.cuda):
        return f"the toolkit changes from CUDA {package.toolkit} to {inputs.lock.conditions.cuda}"
    if package.toolkit_path != inputs.lock.toolkit:
        return f"the toolkit changes from {package.toolkit_path} to {inputs.lock.toolkit}"
    return ""


def _too_new_for_a_node(name: str, inputs: PlanInputs) -> str:
    needed, node = inputs.facts.install.glibc_needed.get(name), inputs.facts.oldest_node
    if needed and is_too_old(node, needed):
        return f"it needs glibc {dotted(needed)}, and {node}"
    return ""


def _reason_in_gpu_code(found: InstalledPackage, recipe: Recipe, conditions: Conditions) -> str:
    libraries = [code for code in found.gpu_code if code.containers or code.error]
    if not libraries and not recipe.follows_the_targets:
        return "its GPU library is missing, or holds no kernels"
    package, targets = found.package, conditions.targets
    if package and targets and package.targets != tuple(map(str, targets)):
        return f"targets change from {listed(package.targets)} to {listed(targets)}"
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


def _spread(reasons: dict[str, str], inputs: PlanInputs) -> None:
    """Adds what the builds drag in: below them, what may not match; above, what links to them."""
    recipes, installed = inputs.book.recipes, inputs.facts.installed
    dependants: dict[str, list[str]] = {}
    for name in (name for name in inputs.lock.sources if name in installed):
        for dependency in recipes[name].depends:
            dependants.setdefault(dependency, []).append(name)
    pending = list(reasons)
    for name in pending:
        dragged = dict.fromkeys(
            dependants.get(name, ()), f"compiled against {name}, which is rebuilt"
        )
        for need in (need for need in recipes[name].needs if need in inputs.lock.sources):
            if need not in installed:
                dragged[need] = f"not installed, and {name} needs it"
            elif need in recipes[name].depends and (why := _may_not_match(need, name, inputs)):
                dragged[need] = why
        for other in (o for o in dragged if o not in reasons and o not in inputs.lock.left_out):
            reasons[other] = dragged[other]
            pending.append(other)


def _may_not_match(name: str, dependant: str, inputs: PlanInputs) -> str:
    """Torch7's own packages must be of one date. Other rocks are written for any."""
    if inputs.book.recipes[dependant].general_cures:
        return ""
    package, origin = inputs.facts.installed[name].package, inputs.lock.sources[name].origin
    if not package:
        return f"nothing records that the installed {name} matches the {dependant} to be built"
    is_lost = not origin and package.origin.kind == "folder"
    if is_lost or (origin and origin.identity != package.origin.identity):
        return f"built from other sources than the {dependant} to be built"
    return ""
