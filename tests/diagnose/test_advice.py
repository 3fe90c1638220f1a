"""Advice is about what the log names, fits its setting, and holds commands that exist."""

import io
import json
import re
import shlex
from pathlib import Path

import pytest

from rebuild.cli import arguments
from rebuild.cuda.gpus import GpuSurvey
from rebuild.diagnose import logsearch, logtext, machine
from rebuild.diagnose.causes import load_table
from rebuild.diagnose.explain import explain_log
from rebuild.recipe.loader import load_recipes
from tests.diagnose.test_explain_cases import PASTES

REPORTS = Path(__file__).parents[1] / "data" / "explain-reports"
EXPECTED = json.loads((REPORTS / "expected.json").read_text())
SHARE = "/u/torch/install/share/lua/5.1"
CHAIN = f"/u/torch/install/bin/luajit: {SHARE}/trepl/init.lua:389: {SHARE}/trepl/init.lua:389: "
TRACEBACK = f"\nstack traceback:\n\t{SHARE}/trepl/init.lua:389: in function 'require'\n"
USUAL = ("wrapped", "cut-37", "markdown-escaped", "html")
INSTALLING = "Installing https://rocks.invalid/{}-scm-1.rockspec...\n"

KINDS = (REPORTS / "kinds.txt").read_text()


def explain(log):
    return explain_log(io.BytesIO(log.encode() if isinstance(log, str) else log))


def commands_in(remedy):
    """The words of each `rebuild ...`, also at the end of a pipe."""
    return [shlex.split(text) for text in re.findall(r"(?:`|\| )rebuild ([^`]*)`", remedy)]


@pytest.mark.parametrize("name", EXPECTED)
def test_public_reports(name):
    log = (REPORTS / name).read_text()
    (finding,) = explain(log)
    assert finding.cause == EXPECTED[name]["cause"]
    assert EXPECTED[name]["advice"] in finding.remedy
    assert finding.evidence.count("trepl/init.lua") <= 1 and "traceback" not in finding.evidence
    if not re.search("cutorch|cunn|THC", log):
        assert not re.search("cutorch|torch-stack", finding.remedy)


@pytest.mark.parametrize(
    "paste",
    [pytest.param(name, marks=() if name in USUAL else pytest.mark.thorough) for name in PASTES],
)
def test_causes_and_commands_survive_pasting(paste):
    def read(change):
        logs = {name: change((REPORTS / name).read_text()) for name in EXPECTED}
        return {
            name: [(finding.cause, commands_in(finding.remedy)) for finding in explain(log)]
            for name, log in logs.items()
        }

    assert read(PASTES[paste]) == read(str)


@pytest.mark.parametrize("row", KINDS.strip().splitlines())
def test_kinds_of_advice(row):
    cause, advice, log = row.split(" | ")
    (finding,) = explain(log)
    assert finding.cause == cause and advice in finding.remedy


@pytest.mark.parametrize(
    "passed_on",
    [
        CHAIN,
        CHAIN + f"{SHARE}/trepl/init.lua:389: " * 30,
        f"{CHAIN}{SHARE}/threads/threads.lua:183: [thread 2 callback] ",
        f"{CHAIN}{SHARE}/nn/Container.lua:67: \nIn 3 module of nn.Sequential:\n",
    ],
    ids=["trepl", "deep", "thread", "module"],
)
def test_the_evidence_is_the_innermost_error(passed_on):
    innermost = "./data.lua:12: Error: the sizes differ"
    (finding,) = explain(passed_on + innermost + TRACEBACK)
    assert finding.evidence == innermost
    assert "build failed" not in finding.summary and "rebuild add" not in finding.remedy


def test_the_evidence_is_what_stands_above_a_traceback():
    assert explain(f"the sizes differ{TRACEBACK}")[0].evidence == "the sizes differ"


def test_the_evidence_of_a_cmake_error_holds_its_message():
    (finding,) = explain("CMake Error at CMakeLists.txt:4 (add_library):\n  No sources given\n")
    assert finding.evidence.endswith("(add_library): No sources given")


def test_an_unknown_cause_offers_doctor_and_never_clears_the_install():
    table = load_table()
    for rule in (rule for rule in table.rules if rule.cause == "undetermined"):
        for text in (rule.remedy, *(table.notes[name].text for name in rule.notes)):
            assert "`rebuild doctor`" in text
            assert not re.search("not point to|probably in the script", rule.summary + text)


def test_the_rock_that_failed_is_the_last_one_begun(monkeypatch):
    monkeypatch.setattr(logtext, "CHUNK", 512)
    monkeypatch.setattr(logsearch, "OVERLAP", 512)
    done = "".join(f"{INSTALLING.format(f'rock{n}')}{'compiling ' * 99}" for n in range(20))
    failure = "compiling " * 999 + "cc1: all warnings being treated as errors"
    assert "`rebuild add rock19`" in explain(done + failure)[0].remedy
    assert "rock19" not in explain(f"{done} is now built and installed {failure}")[0].remedy


@pytest.mark.parametrize(
    "name", ["a;touch b", "$(touch b)", "a`b`", "--force", "a b", "{build}", "../a", "a\x1b]0;b"]
)
def test_an_odd_name_never_becomes_a_command_or_an_option(name):
    (finding,) = explain(f"a.lua:1: module '{name}' not found:No LuaRocks module found for {name}")
    for words in commands_in(finding.remedy):
        assert all(re.fullmatch(r"\w+|--fetch-toolchain", word) for word in words)
    assert not re.search("touch|--force", finding.remedy)


def test_every_command_in_every_remedy_parses():
    table, book = load_table(), load_recipes()
    texts = {rule.remedy for rule in table.rules} | {note.text for note in table.notes.values()}
    texts.add(table.unnamed["doubt"])
    stacks = {*table.stack_of.values(), table.unnamed["gpu"], table.unnamed["cpu"]}
    builds = ["rebuild add tds", *(f"rebuild {name}" for name in stacks)]
    filled = (re.sub("{(build|add)}", build, text) for text in texts for build in builds)
    commands = {tuple(words) for text in filled for words in commands_in(text)}
    assert len(commands) > 40
    for words in commands:
        parsed = arguments.parse(words)
        if parsed.command == "build":
            assert book.in_order(parsed.names), words


@pytest.mark.parametrize(
    ("variable", "problem", "advice"),
    [
        ("WSL_DISTRO_NAME", "NVIDIA-SMI has failed", "driver of Windows"),
        ("WSL_DISTRO_NAME", "", "driver of Windows"),
        ("COLAB_RELEASE_TAG", "", "Change runtime type"),
    ],
)
def test_doctor_knows_wsl_and_notebooks(variable, problem, advice, monkeypatch, tmp_path):
    monkeypatch.setattr(machine, "_ROOT", tmp_path)
    monkeypatch.setattr("os.environ", {variable: "yes", "PATH": ""})
    (finding,) = machine.device_findings(GpuSurvey(problem=problem))
    assert advice in finding.remedy
