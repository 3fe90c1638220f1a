"""The foot of a terminal: a bar for each running task, and a line that sums them up."""

from collections.abc import Iterable

from rich import progress
from rich.console import Console, Group
from rich.live import Live
from rich.table import Column
from rich.text import Text

from rebuild.system.text import printable


class Bars:
    def __init__(self) -> None:
        console = Console(stderr=True)
        one_line = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._rows: dict[str, progress.TaskID] = {}
        self._summary = Text()
        self._tasks = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[line]}", "dim", markup=False, table_column=one_line),
            console=console,
            expand=True,
        )
        foot = Group(self._tasks, self._summary)
        self._live = Live(foot, console=console, transient=True, redirect_stdout=False)
        self._live.start()

    def add(self, name: str, label: str) -> None:
        self._rows[name] = self._tasks.add_task(printable(label), total=None, line="")

    def show_share(self, name: str, share: float | None) -> None:
        self._tasks.update(self._rows[name], total=1, completed=share)

    def show_line(self, name: str, line: str) -> None:
        self._tasks.update(self._rows[name], line=printable(line))

    def remove(self, name: str) -> None:
        self._tasks.remove_task(self._rows.pop(name))

    def sum_up(self, text: str) -> None:
        self._summary.plain = text
        self._live.refresh()

    def print_above(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._live.console.out(printable(line), highlight=False)

    def close(self) -> None:
        self._live.stop()
