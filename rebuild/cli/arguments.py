"""The command line's grammar."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import fields

from rebuild import __version__
from rebuild.cli import streams
from rebuild.errors import UsageError, did_you_mean
from rebuild.recipe.shipped import is_shipped
from rebuild.request import Options, flag_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


def _amount(text: str) -> float:
    try:
        if 0 <= (value := float(text)) < 1e6:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number from 0 to 999999")


def _flag(text: str) -> "dict[str, Any]":
    return {"action": "store_true", "default": None, "help": text}


def _value(metavar: str, text: str, **more: object) -> "dict[str, Any]":
    return {"metavar": metavar, "help": text, **more}


# How each kind of option is typed.
_KINDS: "dict[str, dict[str, Any]]" = {
    "targets": {"metavar": "LIST", "action": "append"},
    "names": {"metavar": "NAME", "action": "append"},
    "path": {"metavar": "DIR"},
    "paths": {"metavar": "DIR", "action": "append"},
    "place": {"metavar": "DIR|URL"},
    "places": {"metavar": "URL|DIR", "action": "append"},
    "tool": {"metavar": "PATH|VERSION"},
    "version": {"metavar": "X.Y"},
    "heap": {"metavar": "small|large"},
    "count": {"metavar": "N", "type": int},
    "switch": _flag(""),
}
_COMMON = {
    f"{about['short']} {flag_of(name)}".strip(): _KINDS[about["kind"]] | {"help": about["text"]}
    for name, about in ((option.name, option.metadata) for option in fields(Options))
}
_ARGUMENTS = {
    "names": _value("NAME", "recipes or stacks; see 'rebuild recipes'", nargs="+"),
    "name": _value("NAME", "the recipe or stack to show", nargs="?"),
    "paths": _value("PATH", "files or folders", nargs="+"),
    "rocks": _value("ROCK", "NAME[@VERSION], a rockspec, a folder or GIT-URL[#REF]", nargs="+"),
    "wanted": _value(
        "NAME", "recipes, stacks, rocks as for add, projects, or a lock file", nargs="+"
    ),
    "installed": _value("ROCK", "installed rocks", nargs="+"),
    "project": _value("DIR|SCRIPT", "the project's folder, or some of its scripts", nargs="+"),
    "words": _value("COMMAND", "the command and its arguments, after --", nargs="*"),
    "log": _value("LOG", "a run's or a build's output; - for standard input"),
    "file": _value("FILE", "the bundle"),
    "lock": _value(
        "FILE", "the lock file (default: rebuild.lock)", nargs="?", default="rebuild.lock"
    ),
    "model": _value("FILE", "a file that torch.save wrote"),
    "number": _value("N", "the generation (default: the one live before)", nargs="?", type=int),
    "numbers": _value("N", "remove only these generations", nargs="*", type=int),
    "shell": {"choices": ["bash", "zsh", "tcsh"], "help": "the shell"},
    **_COMMON,
    "--dry-run": _flag("only say what would be done"),
    "--with": _value(
        "CONDA-SPEC",
        "give it this library or program from conda-forge",
        action="append",
        dest="with_packages",
    ),
    "--without": _value(
        "PACKAGE", "take back what --with gave it", action="append", dest="without_packages"
    ),
    "--date": _value("YYYY-MM-DD", "take rocks' names as they were meant then (default: from git)"),
    "--to": _value("DIR", "the folder to fill, or to add to", required=True),
    "--into": _value("DIR", "leave the install as it is, and mend a copy at this prefix"),
    "--to-cpu": _value("OUT", "write a copy that gives the same output with no GPU"),
    "--weights": _value("OUT", "write its tensors as a .safetensors file"),
    "--gpu-optional": _flag("succeed where no GPU is visible"),
    "--full": _flag("also run the packages' own tests"),
    "--test-timeout": _value("SECONDS", "limit for each test (default: 300)", type=_amount),
    "--keep-days": _value("DAYS", "keep what was live this lately (default: 14)", type=_amount),
    "--cache-size": _value("GB", "trim the package cache to this (default: 10)", type=_amount),
    "--slurm": _flag("reach the nodes through Slurm"),
    "--partition": _value("P", "only this Slurm partition"),
    "--nodes": _value("NODESET", "these nodes, such as gpu[01-16]; without --slurm, over SSH"),
    "--ssh-config": _value("FILE", "the SSH settings to use"),
    "--timeout": _value("SECONDS", "limit for each step on a node", type=_amount),
    "--no-probe": _flag("read Slurm's inventory only"),
    "--build-on": {"choices": ["here", "slurm"], "help": "where to compile (default: here)"},
    "--build-partition": _value("P", "the Slurm partition for --build-on slurm"),
    "--wait": _value("DURATION", "wait this long for busy or power-saved nodes: 90s, 30m, 2h"),
    "--slurm-option": _value(
        "OPTION", "add this to every job: --account=lab", action="append", dest="slurm_options"
    ),
    "--strict": _flag("count kernels that were not run as a failure"),
    "--json": _flag("print one JSON object"),
    "-v --verbose": _flag("show more, and the builds' output"),
    "-q --quiet": _flag("show no progress"),
}
_BUILDING = " ".join(names.split()[0] for names in _COMMON if names != "--server")
_EVERYWHERE = "--json -v -q"
_NODES = "--slurm --partition --nodes --ssh-config --timeout --wait --slurm-option"

# Each command: its job, its arguments, and an example.
COMMANDS = {
    "build": (
        "bring recipes or stacks up to date for the targets",
        f"names {_BUILDING} --dry-run",
        "torch-stack --arch 6.1,5.2 --fetch-toolchain",
    ),
    "plan": (
        "say what build would do, and why",
        f"names {_BUILDING}",
        "plan torch-stack --arch 8.6",
    ),
    "project": (
        "build what a project requires, and say which of its scripts are ready",
        f"project {_BUILDING} --server --date --dry-run",
        "project ~/char-rnn --fetch-toolchain",
    ),
    "add": (
        "build rocks that have no recipe, and keep them up to date",
        f"rocks --with --without {_BUILDING} --server --dry-run",
        "add threads lua-cjson",
    ),
    "lock": (
        "write down exactly what the install is made of",
        "lock --prefix --force",
        "lock ~/paper/rebuild.lock",
    ),
    "sync": (
        "make the install what a lock file says",
        f"lock {_BUILDING} --dry-run",
        "sync ~/paper/rebuild.lock --fetch-toolchain",
    ),
    "fetch": (
        "download all that a build needs, for a machine with no network",
        f"wanted --to --with {_BUILDING} --server",
        "fetch torch-stack --arch 8.6 --to /media/usb/torch7",
    ),
    "remove": (
        "take rocks out of the install",
        "installed --prefix --recipes --dry-run",
        "remove threads",
    ),
    "exec": (
        "run a command with the install's compiler, toolkit and targets",
        "words --prefix --recipes --arch --toolkit --compiler --cache",
        "exec -- make",
    ),
    "recipes": (
        "list recipes and stacks, or show one",
        "name --recipes --prefix",
        "recipes cutorch",
    ),
    "detect": ("show GPUs, driver, toolkits and compilers", "", "detect --json"),
    "inspect": (
        "show the GPU code in libraries or folders",
        "paths --arch --driver-cuda",
        "inspect ~/torch/install --arch 8.6",
    ),
    "verify": (
        "check the install against the targets",
        "--arch --prefix --recipes --full --test-timeout -j",
        "verify --full",
    ),
    "doctor": (
        "say what is wrong with the install on this machine",
        "--arch --prefix --recipes --driver-cuda",
        "doctor --prefix ~/torch/install",
    ),
    "repair": (
        "do the least work that mends what doctor finds",
        f"{_BUILDING} --into --gpu-optional --dry-run",
        "repair --fetch-toolchain",
    ),
    "explain": ("name the cause of the failure in a log", "log", "explain slurm-1234.out"),
    "model": (
        "show what a saved model holds and needs, or convert it",
        "model --to-cpu --weights --force",
        "model net.t7 --to-cpu net-cpu.t7",
    ),
    "generations": ("list the install's generations", "--prefix", "generations"),
    "rollback": ("go back to the generation that was live before", "number --prefix", "rollback"),
    "gc": (
        "free disk space",
        "numbers --prefix --cache --keep-days --cache-size --dry-run",
        "gc --dry-run",
    ),
    "export": ("write the install as one file", "file --prefix --force", "export torch7.tar.zst"),
    "import": (
        "make such a file the live install",
        "file --prefix --recipes",
        "import torch7.tar.zst --prefix /opt/torch/install",
    ),
    "cluster": ("survey, deploy to and look after many nodes", "", "cluster survey --slurm"),
    "cluster survey": (
        "show each node's GPUs, driver and glibc, and the targets that cover them all",
        f"{_NODES} --no-probe",
        "cluster survey --slurm --partition gpu",
    ),
    "cluster deploy": (
        "build once for all nodes, verify on them, and switch",
        f"names {_NODES} --build-on --build-partition --strict {_BUILDING} --dry-run",
        "cluster deploy torch-stack --nodes 'gpu[01-16]' --prefix /opt/torch/install",
    ),
    "cluster verify": (
        "check the install on every node",
        f"{_NODES} --prefix --recipes --force --strict",
        "cluster verify --slurm --prefix /apps/torch/install",
    ),
    "cluster rollback": (
        "go back to an earlier generation, here and on every node",
        f"number {_NODES} --prefix --recipes",
        "cluster rollback --nodes 'gpu[01-16]' --prefix /opt/torch/install",
    ),
    "cluster gc": (
        "free disk space on nodes with their own disks",
        f"numbers {_NODES} --prefix --keep-days --dry-run",
        "cluster gc --nodes 'gpu[01-16]' --prefix /opt/torch/install --dry-run",
    ),
    "completion": ("print a script for shell completion", "shell", "completion bash"),
}

_BY_FIRST_NAME = {names.split()[0]: (names.split(), keys) for names, keys in _ARGUMENTS.items()}
_OPTIONS = {
    name: keys for names, keys in _BY_FIRST_NAME.values() for name in names if name[0] == "-"
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keys: "Any") -> None:
        super().__init__(formatter_class=_formatter, allow_abbrev=False, **keys)

    def error(self, message: str) -> "NoReturn":
        raise UsageError(message, f"See '{self.prog} --help'.")

    def _print_message(self, message: str, file: object = None) -> None:
        """For --help and --version. argparse's own would hide a failure to write."""
        streams.write_result(message.splitlines())


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Left to itself, argparse imports shutil and three compression libraries to learn this.
    columns = os.get_terminal_size(1).columns if os.isatty(1) else 0
    return argparse.RawDescriptionHelpFormatter(prog, width=(columns or 80) - 2)


def make_parser(only: str = "") -> argparse.ArgumentParser:
    """With `only`, just that command is set up; the rest would cost start-up time."""
    top = _Parser(
        prog="rebuild",
        description="Rebuild Lua Torch7 for your GPUs, prove it, and keep the old install."
        "\n'rebuild NAME' is short for 'rebuild build NAME'.",
        epilog="examples:\n  rebuild torch-stack --arch 6.1,5.2 --fetch-toolchain"
        "\n  rebuild repair",
    )
    top.add_argument("--version", action="version", version=f"rebuild {__version__}")
    groups = {"": top.add_subparsers(metavar="COMMAND", required=True)}
    for command, (job, arguments, example) in COMMANDS.items():
        if only in COMMANDS and only != command.split()[0]:
            continue
        group, _, name = command.rpartition(" ")
        about, epilog = f"{job[0].upper()}{job[1:]}.", f"example:\n  rebuild {example}"
        parser = groups[group].add_parser(name, help=job, description=about, epilog=epilog)
        parser.set_defaults(command=command)
        if command == "cluster":
            groups[command] = parser.add_subparsers(metavar="JOB", required=True)
        elif not only or only in COMMANDS:
            for argument in f"{arguments} {_EVERYWHERE}".split():
                names, keys = _BY_FIRST_NAME[argument]
                parser.add_argument(*names, **keys)
    return top


def parse(words: Sequence[str]) -> argparse.Namespace:
    words, foreign = split_off_command(words)
    first = first_word(words)
    words = _with_command(_with_slurm_options_joined(words)) if words else ["--help"]
    arguments, unknown = make_parser(words[0]).parse_known_args(words)
    arguments.if_no_recipe = _as_a_mistyped_command(first)
    if foreign:
        arguments.words += foreign
    # argparse takes a list of names only in one piece, with no option in its midst.
    for several in ("names", "paths", "rocks", "wanted", "installed", "project"):
        if hasattr(arguments, several) and not any(word.startswith("-") for word in unknown):
            getattr(arguments, several).extend(unknown)
            unknown = []
    if unknown:
        word = next((word for word in unknown if word.startswith("-")), unknown[0]).split("=")[0]
        taken = f"{COMMANDS[arguments.command][1]} {_EVERYWHERE}".split()
        own = [_BY_FIRST_NAME[name][0][-1] for name in taken if name[0] == "-"]
        if not (guess := did_you_mean(word, own)) and arguments.if_no_recipe:
            raise arguments.if_no_recipe
        hint = f"{guess}See 'rebuild {arguments.command} --help'."
        raise UsageError(f"'{arguments.command}' takes no '{word}'", hint)
    return arguments


def split_off_command(words: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    """Our words, and those of the command that `exec` is to run."""
    end = words.index("--") if "--" in words else len(words)
    places = plain_words(words[:end])
    if not places or words[places[0]] != "exec":
        return words, ()
    return (
        (words[: places[1]], words[places[1] :]) if places[1:] else (words[:end], words[end + 1 :])
    )


def plain_words(words: Sequence[str]) -> list[int]:
    """The places of the words that are neither an option nor an option's value."""
    valued = {name for name, keys in _OPTIONS.items() if keys.get("action") != "store_true"}
    return [
        index
        for index, word in enumerate(words)
        if not word.startswith("-") and not (index and words[index - 1] in valued)
    ]


def first_word(words: Sequence[str]) -> str:
    return next((words[place] for place in plain_words(words)), "")


def _as_a_mistyped_command(word: str) -> UsageError | None:
    """It is read as a recipe's name, and the error would be about that."""
    if word in COMMANDS or is_shipped(word.lower()) or not (guess := did_you_mean(word, COMMANDS)):
        return None
    return UsageError(f"there is no command or recipe '{word}'", f"{guess}See 'rebuild --help'.")


def chosen(given: argparse.Namespace, *names: str) -> "dict[str, Any]":
    """The options that were given, so that the library's own defaults hold for the others."""
    return {name: value for name in names if (value := getattr(given, name, None)) is not None}


def _with_slurm_options_joined(words: Sequence[str]) -> list[str]:
    """argparse would take the value in `--slurm-option --account=lab` for an option of ours."""
    rest = iter(words)
    return [f"{word}={next(rest, '')}" if word == "--slurm-option" else word for word in rest]


def _with_command(words: list[str]) -> list[str]:
    """Puts the command first: options may come before it, and `build` may be left out."""
    places = plain_words(words)
    if not places:
        return words if {"-h", "--help", "--version"} & set(words) else ["build", *words]
    first = words[places[0]]
    if first == "help":
        return _with_command([*words[places[0] + 1 :], "--help"])
    if first not in COMMANDS or " " in first:
        return ["build", *words]
    places = places[: 2 if first == "cluster" else 1]
    command = [words[place] for place in places]
    if " ".join(command) not in COMMANDS:
        jobs = [name.split()[1] for name in COMMANDS if " " in name]
        raise UsageError(
            f"there is no command '{' '.join(command)}'",
            f"{did_you_mean(command[1], jobs)}See 'rebuild cluster --help'.",
        )
    return [*command, *(word for place, word in enumerate(words) if place not in places)]
