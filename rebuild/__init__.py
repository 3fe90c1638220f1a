"""Rebuild Lua Torch7 for the GPUs you have, prove it, and keep the old install.

The names in `__all__` are the public interface, with the attributes of what they return.
They are imported on first use, so that `rebuild --help` does not pay for them.
"""

__version__ = "0.2.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rebuild.api import (
        build,
        collect_garbage,
        detect,
        doctor,
        export_bundle,
        import_bundle,
        list_generations,
        list_recipes,
        plan_build,
        repair,
        rollback,
        verify_install,
    )
    from rebuild.cluster.api import Nodes, deploy_cluster, survey_cluster, verify_cluster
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
    "build",
    "collect_garbage",
    "deploy_cluster",
    "detect",
    "doctor",
    "explain_log",
    "export_bundle",
    "import_bundle",
    "inspect_files",
    "list_generations",
    "list_recipes",
    "plan_build",
    "repair",
    "rollback",
    "survey_cluster",
    "verify_cluster",
    "verify_install",
]

# Every other name is in `api`.
_HOMES = {
    "Event": "events",
    "Options": "request",
    "RebuildError": "errors",
    "UsageError": "errors",
    "explain_log": "diagnose.explain",
    "inspect_files": "cuda.inspection",
    **dict.fromkeys(("Nodes", "deploy_cluster", "survey_cluster", "verify_cluster"), "cluster.api"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in __all__:
            raise AttributeError(f"module 'rebuild' has no attribute {name!r}")
        return getattr(import_module(f"rebuild.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
