"""A plan, as lines and as JSON."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rebuild.cli.parts import picked, strings, table
from rebuild.system.text import listed, roughly, size, some

if TYPE_CHECKING:
    from rebuild.plan.model import Plan, Specification, Step, WorkStep
    from rebuild.recipe.model import Setting


_LISTS_IN_A_SETTING = "c_flags c_headers cxx_flags nvcc_flags nvcc_headers header_folders hide"


def plan_lines(plan: Plan, *, verbose: bool = False) -> list[str]:
    """With `verbose`, each step's specification too."""
    lines = [*table(_facts(plan)), "", *table((s.action, s.name, s.reason) for s in plan.steps)]
    lines += table(("remove", name) for name in plan.removed)
    if others := [step for step in plan.work if _has_another_source(step, plan)]:
        lines += ["", *table((step.name, "comes from", step.source) for step in others)]
    lines += [f"  {chore}" for chore in plan.chores]
    for step in plan.work if verbose else ():
        lines += ["", step.name, *table(_specification_rows(step))]
    return [*lines, *warning_lines(plan)]


def warning_lines(plan: Plan) -> Iterator[str]:
    for step in (step for step in plan.steps if step.replaces):
        text = f"{step.name} would replace what was changed by hand: {some(step.replaces, 20)}."
        yield f"warning: {text} {plan.where_it_stays}"
    yield from (f"warning: {warning}" for warning in plan.warnings)


def plan_data(plan: Plan) -> dict[str, Any]:
    compiler = plan.toolchain.compiler
    return picked(plan, "prefix targets targets_from relinks removed warnings") | {
        "env": {"TORCH_CUDA_ARCH_LIST": "", **plan.env},
        "toolkit": {"version": plan.toolkit or None, "path": plan.toolkit_path or None},
        "compiler": compiler and {"version": compiler.release, "path": compiler.cc},
        "fetch": [picked(each, "name about_mb licence") for each in plan.toolchain.downloads],
        "steps": [_step_data(step) for step in plan.steps],
        "estimated_seconds": round(_estimate(plan)),
        "left_out": [{"name": n, **picked(e, "message hint")} for n, e in plan.left_out.items()],
    }


def _step_data(step: Step) -> dict[str, Any]:
    return picked(step, "name action reason replaces waits_for links_after") | {
        "source": step.source and step.source.model_dump(),
        "specification": step.specification and _specification_data(step.specification),
    }


def _has_another_source(step: WorkStep, plan: Plan) -> bool:
    """Than the checkout, or what we ship."""
    in_checkout = plan.checkout and step.source.location.startswith(f"{plan.checkout}/")
    return not (in_checkout or step.is_as_shipped)


def _estimate(plan: Plan) -> float:
    from rebuild.plan.estimate import seconds_left

    return plan.pace * seconds_left(plan) if plan.changes_anything else 0


def _facts(plan: Plan) -> Iterator[tuple[str, object]]:
    yield "prefix", plan.prefix
    if plan.targets:
        yield "targets", f"{', '.join(strings(plan.targets))}, from {plan.targets_from}"
        yield from (("env", f"{name}={shlex.quote(value)}") for name, value in plan.env.items())
        if len(plan.env) > 1:
            yield "", "(the flags carry the targets that the list cannot spell)"
    if plan.toolkit:
        yield "toolkit", f"CUDA {plan.toolkit} ({plan.toolkit_path})".removesuffix(" ()")
    if plan.toolchain.compiler:
        yield "compiler", plan.toolchain.compiler
    if plan.work:
        yield "source", plan.checkout or "the recipes' own"
    if downloads := plan.toolchain.downloads:
        yield "fetch", f"{listed(downloads)} from conda-forge"
        if megabytes := sum(d.about_mb for d in downloads):
            yield "", f"{'about' if all(d.about_mb for d in downloads) else 'over'} {megabytes} MB"
        yield from (("", download.licence) for download in downloads if download.licence)
    if any(step.action == "build" for step in plan.steps):
        budget = f"{plan.budget.cores} at a time, in {size(plan.budget.memory)} of memory"
        yield "time", f"about {roughly(_estimate(plan))}, with compilers {budget}"


def _specification_data(spec: Specification) -> dict[str, Any]:
    gpu = spec.recipe.gpu
    return {
        "kind": spec.recipe.build.kind,
        "targets": strings(spec.targets),
        "toolkit": spec.toolkit and spec.toolkit.path,
        "compiler": spec.compiler and spec.compiler.cc,
        "link_time_optimisation": spec.lto,
        "compressed_gpu_code": bool(gpu and gpu.compress),
        "host_optimisation": gpu.host_optimisation if gpu else "",
        "libraries": [library.file for library in spec.libraries],
        "memory_mb": spec.memory_mb if spec.compiler else 0,
        "env": spec.env,
        "settings": [setting.model_dump(exclude_defaults=True) for setting in spec.settings],
    }


def _specification_rows(step: WorkStep) -> Iterator[tuple[str, object]]:
    facts: dict[str, Any] = {"source": step.source, "key": step.key}
    facts |= {"waits_for": list(step.waits_for), "links_after": list(step.links_after)}
    for name, value in (facts | _specification_data(step.specification)).items():
        if value and name not in ("settings", "env"):
            text = listed(value) if isinstance(value, list) else "yes" if value is True else value
            yield name.replace("_", " "), text
    yield from (("env", f"{k}={shlex.quote(v)}") for k, v in step.specification.env.items())
    for setting in step.specification.settings:
        only = f"  (if the source has {setting.when.file})" if setting.when.file else ""
        yield from ((name, f"{text}{only}") for name, text in _setting_rows(setting))


def _setting_rows(setting: Setting) -> Iterator[tuple[str, str]]:
    for name, values in (("env", setting.env), ("cmake", setting.cmake)):
        yield from ((name, f"{key}={shlex.quote(value)}") for key, value in values.items())
    for name, words in picked(setting, _LISTS_IN_A_SETTING).items():
        if words:
            yield name.replace("_", " "), shlex.join(strings(words))
    yield from (("edit", f"{edit.file}: {edit.why}") for edit in setting.edits)
