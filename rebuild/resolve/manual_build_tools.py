"""What builds by hand get: the install's own tools and targets, and the general cures."""

from contextlib import suppress
from dataclasses import replace

from rebuild.cuda.arch import Target
from rebuild.cuda.targets import TargetList
from rebuild.cuda.toolkits import Toolkit
from rebuild.plan.inputs import Facts, Request
from rebuild.plan.model import Specification
from rebuild.plan.specify import Conditions, resolved_settings
from rebuild.recipe.model import Gpu, Recipe, Source
from rebuild.resolve.tool_choice import choose_cuda, fitting_compilers, last_gpu_build
from rebuild.resolve.toolkit_choice import choose_compiler
from rebuild.resolve.toolkit_refusal import NoToolkitError
from rebuild.toolchain.model import Toolchain


def specify_manual_build_env(
    request: Request, facts: Facts, targets: tuple[Target, ...], chosen: Toolchain
) -> Specification | None:
    """None if this machine's tools are not known. It downloads nothing, and does without."""
    if not facts.tools:
        return None
    toolkit = (chosen.toolkit or _toolkit(request, facts, targets)) if targets else None
    compilers = [*filter(None, [chosen.compiler]), *fitting_compilers(request, facts)]
    gpu = Gpu() if toolkit else None
    recipe = Recipe(rock="kit", source=Source(folder="kit"), general_cures=True, gpu=gpu)
    conditions = Conditions(targets, toolkit.version if toolkit else None)
    settings = resolved_settings(request.book.settings_for(recipe), conditions)
    return Specification(
        recipe,
        tuple(setting for setting in settings if not setting.when.file),
        digest="",
        targets=targets if toolkit else (),
        toolkit=toolkit,
        compiler=choose_compiler(toolkit, compilers),
        make=facts.tools.make,
        toolkit_extras=chosen.toolkit_extras,
    )


def _toolkit(request: Request, facts: Facts, targets: tuple[Target, ...]) -> Toolkit | None:
    assert facts.tools
    last = None if request.config.toolkit else last_gpu_build(facts)
    for toolkit in facts.tools.toolkits:
        builds_them = all(toolkit.builds(target.arch) for target in targets)
        if last and last.toolkit_path == str(toolkit.path) and builds_them:
            return toolkit
    at_hand = replace(request, config=replace(request.config, fetch_toolchain=False))
    with suppress(NoToolkitError):
        return choose_cuda(at_hand, facts, {}, TargetList(targets)).toolkit
    return None
