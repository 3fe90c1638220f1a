"""Rebuild Lua Torch7 for the GPUs you have, prove it, and keep the old install.

The names in `__all__` are the public interface, with the attributes of what they return.
They are imported on first use, so that `rebuild --help` does not pay for them.
"""

__version__ = "0.2.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rebuild.cluster.api import (
        collect_cluster_garbage,
        deploy_cluster,
        rollback_cluster,
        survey_cluster,
        verify_cluster,
    )
    from rebuild.cluster.selection import Nodes
    from rebuild.commands.add import add_rocks, remove_rocks
    from rebuild.commands.build import build, plan_build
    from rebuild.commands.exec_command import run_in_build_environment
    from rebuild.commands.export_import import export_bundle, import_bundle
    from rebuild.commands.fetch import fetch
    from rebuild.commands.generations import collect_garbage, list_generations, rollback
    from rebuild.commands.lock import lock_install, sync_install
    from rebuild.commands.model import (
        convert_model_to_cpu,
        export_model_weights,
        inspect_model,
        model_needs,
    )
    from rebuild.commands.project import build_project
    from rebuild.commands.queries import detect, doctor, list_recipes, verify_install
    from rebuild.commands.repair import repair
    from rebuild.cuda.inspection import inspect_files
    from rebuild.diagnose.explain import explain_log
    from rebuild.errors import RebuildError, UsageError
    from rebuild.events import Event
    from rebuild.request import Options

__all__ = [
    "Event",
    "Nodes",
    "Options",
    "RebuildError",
    "UsageError",
    "add_rocks",
    "build",
    "build_project",
    "collect_cluster_garbage",
    "collect_garbage",
    "convert_model_to_cpu",
    "deploy_cluster",
    "detect",
    "doctor",
    "explain_log",
    "export_bundle",
    "export_model_weights",
    "fetch",
    "import_bundle",
    "inspect_files",
    "inspect_model",
    "list_generations",
    "list_recipes",
    "lock_install",
    "model_needs",
    "plan_build",
    "remove_rocks",
    "repair",
    "rollback",
    "rollback_cluster",
    "run_in_build_environment",
    "survey_cluster",
    "sync_install",
    "verify_cluster",
    "verify_install",
]

_HOMES = {
    "commands.add": ("add_rocks", "remove_rocks"),
    "commands.build": ("build", "plan_build"),
    "commands.export_import": ("export_bundle", "import_bundle"),
    "commands.exec_command": ("run_in_build_environment",),
    "commands.fetch": ("fetch",),
    "commands.generations": ("collect_garbage", "list_generations", "rollback"),
    "commands.lock": ("lock_install", "sync_install"),
    "commands.project": ("build_project",),
    "commands.queries": ("detect", "doctor", "list_recipes", "verify_install"),
    "commands.repair": ("repair",),
    "cluster.api": (
        "collect_cluster_garbage",
        "deploy_cluster",
        "rollback_cluster",
        "survey_cluster",
        "verify_cluster",
    ),
    "cluster.selection": ("Nodes",),
    "commands.model": (
        "convert_model_to_cpu",
        "export_model_weights",
        "inspect_model",
        "model_needs",
    ),
    "cuda.inspection": ("inspect_files",),
    "diagnose.explain": ("explain_log",),
    "errors": ("RebuildError", "UsageError"),
    "events": ("Event",),
    "request": ("Options",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"rebuild.{home}"), name)
        raise AttributeError(f"module 'rebuild' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
