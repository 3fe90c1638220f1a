"""Reads a project: its scripts, what they load, its instructions, its saved models and its date."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from rebuild.errors import RebuildError, UsageError
from rebuild.project.model import ModelFile
from rebuild.project.readme import Instructions, read_instructions
from rebuild.project.tree import ProjectTree, root_of
from rebuild.rocks.knowledge import known, top_of
from rebuild.rocks.lua_source import Need
from rebuild.rocks.requires import Trace
from rebuild.sources.git import git
from rebuild.t7.glance import Glancer

_A_TRIAL = re.compile(r"(^|/)(tests?|specs?|examples?|demos?)/", re.IGNORECASE)
_A_START = re.compile(r"(^|/)(main|train|run|doall)[^/]*$", re.IGNORECASE)
_MODEL_ENDINGS = (".t7", ".t7b", ".net", ".th", ".th7", ".model")
# A folder may hold a data set of such files, or a thousand checkpoints.
_MOST_MODELS = 200
_STEPS, _STEPS_FOR_ONE = 400_000, 150_000
WITHOUT_HISTORY = date(2017, 7, 1)


@dataclass(frozen=True)
class Survey:
    """Rocks are built for the `served` scripts: the main ones, but for those that can never run.

    `trace` is of those, and `side_trace` of all others. The user `named` the main ones, or not.
    """

    tree: ProjectTree
    named: bool
    main: Sequence[str]
    served: Sequence[str]
    others: Sequence[str]
    trace: Trace
    side_trace: Trace
    instructions: Instructions
    models: Sequence[ModelFile]


def read_project(paths: Sequence[Path], is_elsewhere: Callable[[str], bool]) -> Survey:
    """`paths` are one folder, or scripts of one project."""
    root = root_of(paths)
    tree = ProjectTree(root, is_elsewhere)
    scripts, instructions = tree.scripts(), read_instructions(root, tree.everything)
    named = list(dict.fromkeys(str(path.relative_to(root)) for path in paths if path != root))
    started = _started_by_readme(instructions.started, tree.code_files)
    if not (main := named or started or _nearest_the_top(scripts)):
        raise UsageError(f"{root} has no Lua files", "Give a Torch7 project's folder.")
    trace = tree.trace(main)
    foreign = (n for n, use in trace.uses.items() if not use.own)
    hopeless = always_requiring(trace, (n for n in foreign if top_of(n) in known().unavailable))
    if len(served := [script for script in main if script not in hopeless]) < len(main):
        trace = tree.trace(served)
    others = sorted({*main, *started, *scripts} - {*served})
    models = sorted(_models_in(root, tree.everything), key=lambda model: model.path)
    return Survey(
        tree, bool(named), main, served, others, trace, tree.trace(others), instructions, models
    )


def always_requiring(trace: Trace, modules: Iterable[str]) -> set[str]:
    """The files that always come to require one of these."""
    uses = (trace.uses[module] for module in modules)
    sites = {f: load.need for u in uses for f, load in u.sites.items() if load.need == Need.ALWAYS}
    return {file for file, (need, _) in trace.spread(sites).items() if need == Need.ALWAYS}


def _started_by_readme(commands: Iterable[Sequence[str]], files: Sequence[str]) -> list[str]:
    """Each command is the words after a `th`, which may have been typed in a subfolder."""
    by_name: dict[str, list[str]] = {}
    for file in sorted(files, key=lambda file: file.count("/")):
        by_name.setdefault(posixpath.basename(file), []).append(file)
    started = []
    for words in commands:
        typed = posixpath.normpath(_script_among(words))
        namesakes = by_name.get(posixpath.basename(typed), [])
        ending = "/" + typed.lstrip("./")
        fitting = [file for file in namesakes if f"/{file}".endswith(ending)]
        # Or it was typed from outside, with the project's own folder in front.
        started += (fitting or [file for file in namesakes if ending.endswith(f"/{file}")])[:1]
    return list(dict.fromkeys(started))


def _nearest_the_top(scripts: Sequence[str]) -> list[str]:
    """Those in the top folder. If it has none, those nearest to it that are no tests or demos."""
    scripts = [script for script in scripts if not _A_TRIAL.search(script)] or scripts
    depth = min((script.count("/") for script in scripts), default=0)
    return sorted((script for script in scripts if script.count("/") == depth), key=_likeliest)


def _likeliest(script: str) -> tuple[bool, bool]:
    """The first gets the report's command. A file with a capital is mostly a leftover class."""
    return not _A_START.search(script), posixpath.basename(script)[0].isupper()


def _script_among(words: Sequence[str]) -> str:
    after = zip(["", *words], words, strict=False)
    return next((w for before, w in after if not w.startswith("-") and before != "-l"), "")


def _models_in(root: Path, names: Iterable[str]) -> Iterator[ModelFile]:
    """What cannot be read in a moment is passed over. The folders take turns."""
    glancer, by_folder = Glancer(_STEPS, _STEPS_FOR_ONE), dict[str, list[str]]()
    for name in (name for name in names if name.lower().endswith(_MODEL_ENDINGS)):
        by_folder.setdefault(posixpath.dirname(name), []).append(name)
    turns = sorted(turn for files in by_folder.values() for turn in enumerate(files))
    for _, name in turns[:_MOST_MODELS]:
        if (needs := glancer.needs(root / name)) and needs.rocks:
            yield ModelFile(name, needs.rocks, needs.gpu)


def parse_date(typed: str | date) -> date:
    if isinstance(typed, date):
        return date(typed.year, typed.month, typed.day)
    with suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", typed.strip()):
            return date.fromisoformat(typed.strip())
    raise UsageError(f"'{typed}' is not a date", "Write it as in --date 2016-05-31.")


def date_of(root: Path) -> date:
    """That of its last commit to a Lua file: a README is often edited years later."""
    with suppress(RebuildError, ValueError, OverflowError):
        log = git("log", "-1", "--no-show-signature", "--format=%at %ct", "--", "*.lua", cwd=root)
        # A rebase or an import renews only one of the two times.
        day = datetime.fromtimestamp(min(map(int, log.stdout.split())), UTC).date()
        is_shallow = git("rev-parse", "--is-shallow-repository", cwd=root).stdout.strip() == "true"
        # There the one commit seems to have touched every file.
        return min(day, WITHOUT_HISTORY) if is_shallow else day
    return WITHOUT_HISTORY
