"""What builds by hand get: the install's own tools and targets, and the fixes for old rocks."""

from dataclasses import replace

from rebuild.cuda.targets import TargetList
from rebuild.cuda.toolkits import Toolkit
from rebuild.plan.conditions import Conditions
from rebuild.plan.inputs import PlanInputs
from rebuild.plan.model import Specification
from rebuild.plan.specify import resolved_settings
from rebuild.recipe.model import Gpu, Recipe, Source
from rebuild.resolve.tool_choice import choose_compiler, choose_cuda, fitting_compilers
from rebuild.resolve.toolkit_choice import Choice


def specify_manual_build_env(inputs: PlanInputs) -> Specification:
    """It downloads nothing, and does without."""
    chosen, targets = inputs.lock.toolchain, inputs.lock.conditions.targets
    toolkit = (chosen.toolkit or _toolkit(inputs)) if targets else None
    compilers = [*filter(None, [chosen.compiler]), *fitting_compilers(inputs)]
    gpu = Gpu() if toolkit else None
    recipe = Recipe(rock="by-hand", source=Source(folder="by-hand"), general_cures=True, gpu=gpu)
    conditions = Conditions(targets, toolkit.version if toolkit else None)
    settings = resolved_settings(inputs.book.settings_for(recipe), conditions)
    return Specification(
        recipe,
        tuple(setting for setting in settings if not setting.when.file),
        digest="",
        targets=targets if toolkit else (),
        toolkit=toolkit,
        compiler=choose_compiler(toolkit, compilers),
        make=inputs.facts.tools.make,
        toolkit_extras=chosen.toolkit_extras,
    )


def _toolkit(inputs: PlanInputs) -> Toolkit | None:
    facts, targets = inputs.facts, inputs.lock.conditions.targets
    for toolkit in () if inputs.config.toolkit else facts.tools.toolkits:
        if str(toolkit.path) == facts.toolkit_path and all(toolkit.builds(t.arch) for t in targets):
            return toolkit
    # No package's demands count: it is for any rock.
    bare = replace(inputs, lock=replace(inputs.lock, sources={}))
    choice = choose_cuda(bare, TargetList(targets), may_fetch=False)
    return choice.toolkit if isinstance(choice, Choice) else None
