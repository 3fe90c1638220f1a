"""What a deployment says when no toolkit serves its nodes: the groups, and a command for each."""

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.cluster.groups import Group
from rebuild.cluster.model import fold
from rebuild.cluster.survey import Survey
from rebuild.configuration import Configuration, release_named
from rebuild.cuda import releases
from rebuild.errors import RebuildError
from rebuild.recipe.model import in_range
from rebuild.request import Options, flag_of
from rebuild.system.text import some


@dataclass(frozen=True)
class Invocation:
    """The deployment as it was asked for. `flags` are those that are not among `options`."""

    names: Sequence[str]
    options: Options
    flags: Sequence[str]
    naming_nodes: Callable[[Iterable[str]], list[str]]

    def for_groups(self, groups: Sequence[Group], config: Configuration) -> list[list[str]]:
        return [
            [
                *("rebuild", "cluster", "deploy", *self.names, *self.naming_nodes(group.names)),
                *as_flags(**vars(_narrowed(self.options, config, group, prefix))),
                *self.flags,
            ]
            for group, prefix in zip(groups, _prefixes(config.prefix, groups), strict=True)
        ]


class GroupsError(RebuildError):
    """No toolkit serves all nodes. `commands` has the words that deploy to each of `groups`."""

    def __init__(
        self,
        survey: Survey,
        commands: Sequence[Sequence[str]],
        cause: RebuildError | None = None,
    ) -> None:
        """`cause` is the planner's refusal, where a toolkit for all exists but is out of reach."""
        self.survey, self.groups, self.commands, self.cause = survey, survey.groups, commands, cause
        lines = ["no one CUDA toolkit serves all of these nodes:"]
        advice = "Give each group an install of its own:"
        if cause:
            lines = [cause.message, "The nodes fall into these groups:"]
            advice = f"{cause.hint} Or give each group an install of its own:"
        super().__init__(
            "\n".join([*lines, *(f"  {_describe(group)}" for group in self.groups)]),
            "\n".join([advice, *(f"  {shlex.join(words)}" for words in commands)]),
        )


def _describe(group: Group) -> str:
    oldest = group.oldest_driver
    driver = f", drivers from CUDA {oldest} (on {group.oldest_driver_node})" if oldest else ""
    return f"{fold(group.names)}: {some(group.targets, 9)}{driver}; {group.describe_toolkits()}"


def _prefixes(prefix: Path, groups: Sequence[Group]) -> list[str]:
    newest = [group.toolkits[-1] for group in groups]
    majors = [release.major for release in newest]
    return [f"{prefix}-cuda{r.major if majors.count(r.major) == 1 else r}" for r in newest]


def _narrowed(options: Options, config: Configuration, group: Group, prefix: str) -> Options:
    """A target or a CUDA version that the group cannot have would only be refused again."""
    options = replace(options, prefix=prefix)
    if named := config.own_targets:
        chips = releases.chips_of(group.toolkits[-1])
        possible = [target for target in named.targets if target.arch.chip in chips]
        if len(possible) < len(named.targets):
            options = replace(options, arch=",".join(map(str, possible or group.targets)))
    if not any(in_range(release, release_named(config.toolkit)) for release in group.toolkits):
        options = replace(options, toolkit=None)
    return options


def as_flags(**values: object) -> list[str]:
    """The words that give these options on a command line."""
    words = []
    for name, value in values.items():
        flag = flag_of(name)
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for one in value if isinstance(value, list | tuple) else [value]:
                text = os.fspath(one) if isinstance(one, os.PathLike) else str(one)
                words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return words
