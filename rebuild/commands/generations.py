"""History and undo."""

from rebuild import configuration
from rebuild.request import Options
from rebuild.store import history
from rebuild.store.layout import Store


def list_generations(options: Options | None = None) -> list[history.Generation]:
    """The generations of the prefix, oldest first."""
    return history.list_generations(Store(configuration.resolve(options).prefix))


def rollback(number: int | None = None, options: Options | None = None) -> history.Rollback:
    """Make generation `number` live, or the one that was live before."""
    return history.roll_back(Store(configuration.resolve(options).prefix), number)
