"""What a deployment says when no toolkit serves its nodes: the groups, and a command for each."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rebuild.cluster.model import fold
from rebuild.cluster.selection import Nodes
from rebuild.cluster.survey import Survey
from rebuild.configuration import Configuration, release_named
from rebuild.cuda import releases
from rebuild.errors import RebuildError
from rebuild.recipe.model import in_range
from rebuild.request import Options, flag_of
from rebuild.system.text import some


@dataclass(frozen=True)
class Invocation:
    """The arguments of `deploy_cluster`. `config` is what its `options` come to."""

    names: Sequence[str]
    nodes: Nodes
    options: Options
    config: Configuration
    build_on: str
    build_partition: str | None
    strict: bool
    dry_run: bool

    def for_groups(self, groups: Sequence[Survey]) -> list[list[str]]:
        """For each group, the words of the same command for only its nodes, at its own prefix."""
        alike = _as_flags(
            timeout=f"{self.nodes.timeout:g}" if self.nodes.timeout else None,
            wait=self.nodes.wait or None,
            slurm_option=self.nodes.job_options,
            build_on=self.build_on if self.build_on == "slurm" else None,
            build_partition=self.build_partition or None,
            strict=self.strict,
            dry_run=self.dry_run,
        )
        return [
            [
                *("rebuild", "cluster", "deploy", *self.names),
                *self.nodes.flags_naming(group.names),
                *_as_flags(**vars(_narrowed(self.options, self.config, group, prefix))),
                *alike,
            ]
            for group, prefix in zip(groups, _prefixes(self.config.prefix, groups), strict=True)
        ]


class GroupsError(RebuildError):
    """No toolkit serves all nodes. `commands` has the words that deploy to each of their groups."""

    def __init__(self, survey: Survey, asked: Invocation, cause: RebuildError | None) -> None:
        """`cause` is the planner's refusal, where a toolkit for all exists but is out of reach."""
        self.survey, self.commands = survey, asked.for_groups(survey.groups)
        heading = "no one CUDA toolkit serves all of these nodes:"
        self._advice = "Give each group an install of its own:"
        if cause:
            heading = f"{cause.message}\nThe nodes fall into these groups:"
            self._advice = f"{cause.hint} Or give each group an install of its own:"
        super().__init__("\n  ".join([heading, *map(_describe, survey.groups)]), self._hint())

    def add_flags(self, flags: Sequence[str]) -> None:
        """For those that only the command line has, such as --json."""
        self.commands = [[*words, *flags] for words in self.commands]
        self.hint = self._hint()

    def _hint(self) -> str:
        return "\n  ".join([self._advice, *map(shlex.join, self.commands)])


def _describe(group: Survey) -> str:
    oldest = group.oldest_driver
    driver = f", drivers from CUDA {oldest} (on {group.cluster.driver_node})" if oldest else ""
    return f"{fold(group.names)}: {some(group.targets, 9)}{driver}; {group.describe_toolkits()}"


def _prefixes(prefix: Path, groups: Sequence[Survey]) -> list[str]:
    newest = [group.toolkits[-1] for group in groups]
    majors = [release.major for release in newest]
    return [f"{prefix}-cuda{r.major if majors.count(r.major) == 1 else r}" for r in newest]


def _narrowed(options: Options, config: Configuration, group: Survey, prefix: str) -> Options:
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


def _as_flags(**values: object) -> list[str]:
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
