"""History, undo and disk space."""

from collections.abc import Collection

from rebuild import configuration
from rebuild.request import Options
from rebuild.store import gc, history
from rebuild.store.layout import Store


def list_generations(options: Options | None = None) -> list[history.Generation]:
    """The generations of the prefix, oldest first."""
    return history.list_generations(Store(configuration.resolve(options).prefix))


def rollback(number: int | None = None, options: Options | None = None) -> history.Rollback:
    """Make generation `number` live, or the one that was live before."""
    return history.roll_back(Store(configuration.resolve(options).prefix), number)


def collect_garbage(
    numbers: Collection[int] = (),
    options: Options | None = None,
    *,
    keep_days: float = gc.KEEP_DAYS,
    cache_bytes: int = gc.CACHE_BYTES,
    dry_run: bool = False,
) -> gc.Collected:
    """Remove the generations named, or whatever is no longer in use."""
    resolved = configuration.resolve(options)
    return gc.collect(
        Store(resolved.prefix),
        resolved.cache,
        numbers,
        keep_days=keep_days,
        cache_bytes=cache_bytes,
        dry_run=dry_run,
    )
