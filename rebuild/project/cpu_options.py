"""What to type so that a script stays on the CPU. Many use a GPU unless they are told not to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rebuild.rocks.knowledge import known
from rebuild.rocks.lua_tokens import STRING, Tokens

_COMPARES = ("==", "~=", "<", ">", "<=", ">=")
# The tests that show that 0 is a GPU's number, and so that -1 stands for none.
_ZERO_IS_A_GPU = {(">=", "0"), ("<", "0"), *((sign, "-1") for sign in _COMPARES)}
_OPTION = re.compile(r"--?[\w-]+")


class CpuOptions(NamedTuple):
    """`variables` stand before the command, and `arguments` after it."""

    variables: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()


class _Setting(NamedTuple):
    """One with no `option` is read from the environment."""

    name: str
    default: str
    option: str = ""
    help: str = ""


@dataclass
class Settings:
    """Those that a file declares, and the tests that it makes of each name."""

    declared: list[_Setting] = field(default_factory=list)
    tests: defaultdict[str, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))


def read_settings(tokens: Tokens) -> Settings:
    found = Settings([*_options(tokens), *_variables(tokens)])
    for at, word in enumerate(tokens.code):
        if word in _COMPARES:
            found.tests[tokens[at - 1]].add((word, _value(tokens, at + 1)))
    return found


def cpu_options(files: Sequence[Settings]) -> CpuOptions | None:
    """Of the files that one script loads. None if they have no setting that is understood."""
    typed: dict[_Setting, str] = {}
    for setting in (setting for file in files for setting in file.declared):
        tests = {test for file in files for test in file.tests.get(setting.name, ())}
        if value := _for_the_cpu(setting, tests):
            typed[setting] = value
    variables, arguments = {}, {}
    for (name, default, option, _), value in typed.items():
        if value != default and option:
            # torch.CmdLine turns true and false round when it meets the bare option.
            arguments[option] = [option] if value in ("true", "false") else [option, value]
        elif value != default:
            variables[name] = f"{name}={value}"
    words = (word for words in arguments.values() for word in words)
    return CpuOptions(tuple(variables.values()), tuple(words)) if typed else None


def _for_the_cpu(setting: _Setting, tests: set[tuple[str, str]]) -> str | None:
    name, default, tables = setting.name.lower(), setting.default, known()
    is_for_gpu = re.fullmatch(tables.gpu_options, name)
    if default in ("true", "false") and setting.option:
        if is_for_gpu:
            return "false"
        return "true" if re.fullmatch(tables.cpu_options, name) else None
    if not (is_for_gpu and default.removeprefix("-").isdigit()):
        return tables.cpu_choices.get(name, {}).get(default)
    if default.startswith("-"):
        return default
    if "-1" in setting.help or tests & _ZERO_IS_A_GPU:
        return "-1"
    return "0" if tests else None


def _options(tokens: Tokens) -> Iterator[_Setting]:
    """As in `cmd:option('-gpu', 0, 'which one')`."""
    for at, option in tokens.strings.items():
        if tokens.are(at - 3, ":", "option", "(", STRING, ",") and _OPTION.fullmatch(option):
            last = tokens.closing(at - 1, limit=20) - 1
            text = tokens.strings.get(last, "")
            yield _Setting(option.lstrip("-"), _value(tokens, at + 2), option, text)


def _variables(tokens: Tokens) -> Iterator[_Setting]:
    """The fields of tables, in a file that looks their names up with `os.getenv(key)`."""
    calls = (at for at, word in enumerate(tokens.code) if word == "getenv")
    if any(tokens[at + 1] == "(" and tokens[at + 2].isidentifier() for at in calls):
        for at, word in enumerate(tokens.code):
            if word == "=" and tokens[at - 2] in ("{", ",", ";"):
                yield _Setting(tokens[at - 1], _value(tokens, at + 1))


def _value(tokens: Tokens, at: int) -> str:
    return f"-{tokens[at + 1]}" if tokens[at] == "-" else tokens.strings.get(at, tokens[at])
