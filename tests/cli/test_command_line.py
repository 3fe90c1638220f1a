import errno
import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

import rebuild
from rebuild.cli import arguments, commands
from rebuild.cli.main import main
from rebuild.cuda.arch import Arch
from rebuild.cuda.gpus import Gpu, GpuSurvey
from rebuild.errors import RebuildError
from tests import support
from tests.cuda.binaries import container, library, ptx, sm
from tests.support import Run, write

CLEAR_SCREEN = "\x1b[2J\x07\x9b"


@pytest.fixture
def cli(capsys, home, monkeypatch):
    """Runs the command in this process, on a machine with no GPU and no Torch."""

    def run(*words):
        try:
            status = main([str(word) for word in words])
        except SystemExit as leaving:
            status = leaving.code
        return Run(status, *capsys.readouterr())

    monkeypatch.setattr(signal, "signal", lambda number, handler: None)
    monkeypatch.setattr("rebuild.cuda.gpus.detect_gpus", GpuSurvey)
    monkeypatch.setenv("PATH", str(home / "bin"))
    monkeypatch.delenv("CUDA_DISABLE_PTX_JIT", raising=False)
    return run


@pytest.fixture
def binary(home):
    file = home / "libTHC.so"
    file.write_bytes(library(container(sm(100), sm(61, packed="lz4"), ptx(61))))
    return file


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("cunn --arch 6.1 --arch 5.2", {"command": "build", "arch": ["6.1", "5.2"]}),
        ("--arch 6.1 -j4 cunn", {"command": "build", "names": ["cunn"], "jobs": 4}),
        ("cunn --force nngraph", {"names": ["cunn", "nngraph"], "force": True}),
        ("--prefix doctor verify", {"command": "verify", "prefix": "doctor"}),
        ("--json --arch=8.6 inspect a b", {"command": "inspect", "paths": ["a", "b"]}),
        ("build plan", {"command": "build", "names": ["plan"]}),
        ("explain -", {"log": "-"}),
        ("--slurm cluster survey", {"command": "cluster survey", "slurm": True}),
        ("cluster --nodes gpu1 verify", {"command": "cluster verify", "nodes": "gpu1"}),
        ("--build-on slurm cluster deploy nn", {"build_on": "slurm", "names": ["nn"]}),
    ],
)
def test_the_grammar(line, wanted):
    parsed = vars(arguments.parse(line.split()))
    assert {key: parsed[key] for key in wanted} == wanted


@pytest.mark.parametrize("command", ["", *arguments.COMMANDS])
def test_every_help_has_an_example_that_parses(cli, command):
    run = cli(*command.split(), "--help")
    example = shlex.split(run.stdout.partition("\nexample")[2].splitlines()[1])
    assert (run.status, example[0]) == (0, "rebuild")
    assert arguments.parse(example[1:]).command.startswith(command)
    assert cli("help", *command.split()) == run


def test_no_words_give_the_help_and_version_the_version(cli):
    assert cli() == cli("--help")
    assert cli("--version") == Run(0, f"rebuild {rebuild.__version__}\n", "")


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("docter", "Did you mean 'doctor'?"),
        ("-q docter", "Did you mean 'doctor'?"),
        ("verfy --full", "Did you mean 'verify'?"),
        ("explian run.log", "Did you mean 'explain'?"),
        ("recipe", "Did you mean 'recipes'?"),
        ("rollbak", "Did you mean 'rollback'?"),
        ("cluster survy", "Did you mean 'survey'?"),
        ("torch-stak", "Did you mean 'torch-stack'?"),
        ("recipes cutroch", "Did you mean 'cutorch'?"),
        ("cunn --archs=6.1", "Did you mean '--arch'?"),
        ("cutorch --arhc 6.1", "Did you mean '--arch'?"),
        ("torch --unheard-of", "'build' takes no '--unheard-of'"),
        ("cunn --fetch", "'build' takes no '--fetch'"),
        ("detect --jsno", "Did you mean '--json'?"),
        ("detect extra", "'detect' takes no 'extra'"),
        ("cluster", "required: JOB"),
        ("--force", "required: NAME"),
        ("cunn --arch", "expected one argument"),
        ("cunn --arch 6,1", "a decimal comma"),
        ("cunn -j 0", "--jobs is 0"),
        ("gc --keep-days nan", "'nan' is not a number"),
        ("inspect absent", "absent is not a file or a folder"),
        ("explain absent", "cannot read absent"),
        ("plan cunn --prefix 'a b' --arch 6.1", "cannot build with a space"),
        ("plan cunn", "Name targets like --arch 6.1,5.2"),
    ],
)
def test_usage_errors(cli, line, says):
    plain, as_json = cli(*shlex.split(line)), cli("--json", *shlex.split(line))
    assert (plain.status, plain.stdout, as_json.status) == (2, "", 2)
    assert says in plain.stderr
    assert as_json.json.keys() == {"schema", "error"} and as_json.json["schema"] == 1
    assert plain.stderr == "error: {message}\n{hint}\n".format(**as_json.json["error"])


@pytest.mark.parametrize(
    ("raised", "status", "message"),
    [
        (RebuildError("refused", "Wait."), 1, "refused"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (OSError(errno.ENOSPC, "No space left", b"/a"), 1, "/a: No space left"),
    ],
    ids=["failure", "Ctrl-C", "full disk"],
)
def test_exit_statuses(cli, monkeypatch, raised, status, message):
    def fail(given):
        raise raised

    monkeypatch.setattr(commands, "run", fail)
    run = cli("detect", "--json")
    assert (run.status, run.json["error"]["message"]) == (status, message)
    assert run.json["error"]["hint"]


def test_inspect(cli, binary):
    run = cli("inspect", binary, "--arch", "10.0,9.0,6.1")
    lines = [f"{binary}: 6.1, 10.0, PTX 6.1", "  6.1: native", "  9.0: jit", "  10.0: native"]
    assert run == Run(0, "\n".join([*lines, ""]), "")
    run = cli("inspect", binary, "--arch", "9.0", "--driver-cuda", "12.2", "--json")
    assert (run.status, run.json["error"]["message"]) == (1, "would not run: libTHC.so")
    assert run.json["files"] == [
        {
            "path": str(binary),
            "sass": ["6.1", "10.0"],
            "ptx": ["6.1"],
            "verdicts": {"9.0": "fails"},
            "error": None,
        }
    ]


def test_detect_gives_architectures_as_strings(cli, monkeypatch):
    survey = GpuSurvey((Gpu("Tesla K80", Arch(3, 7)), Gpu("Odd", None, 1)), "470.82", "nvidia-smi")
    monkeypatch.setattr("rebuild.cuda.gpus.detect_gpus", lambda: survey)
    for finder in ("find_toolkits", "find_compilers"):
        monkeypatch.setattr(f"rebuild.commands.queries.{finder}", lambda also: [])
    found = cli("detect", "--json").json
    assert [gpu["arch"] for gpu in found["gpus"]] == ["3.7", None]
    assert (found["driver"]["cuda"], found["toolkits"]) == ("11.4", [])
    assert "  0  Tesla K80  3.7\n" in cli("detect").stdout


def test_recipes(cli):
    assert [s["name"] for s in cli("recipes", "--json").json["stacks"]] == [
        "torch-cpu",
        "torch-full",
        "torch-stack",
    ]
    assert cli("recipes", "NN", "--json").json["order"] == [
        "luajit",
        "cwrap",
        "paths",
        "torch",
        "moses",
        "nn",
    ]


@pytest.mark.parametrize("shell", ["bash", "zsh", "tcsh"])
def test_completion_knows_commands_and_flags(cli, shell):
    script = cli("completion", shell).stdout
    assert all(word in script for word in ("rollback", "survey", "fetch-toolchain"))


def test_bash_completes_a_flag(cli):
    typing = "COMP_WORDS=(rebuild plan --fe); COMP_CWORD=2; _shtab_rebuild; echo ${COMPREPLY[@]}"
    script = cli("completion", "bash").stdout + typing
    done = subprocess.run(["/bin/bash", "-c", script], capture_output=True, text=True)
    assert done.stdout == "--fetch-toolchain\n"


@pytest.mark.parametrize(
    "line", ["{}", "cunn --arch {}", "cunn --{}", "inspect {}", "explain {}", "gc {}", "inspect ."]
)
@pytest.mark.parametrize("more", [[], ["--json"]])
def test_control_characters_never_reach_the_terminal(cli, binary, line, more):
    binary.rename(f"lib{CLEAR_SCREEN}\udcff.so")
    run = cli(*line.format(CLEAR_SCREEN).split(" "), *more)
    assert "2j" in (run.stdout + run.stderr).lower()
    assert not set(run.stdout + run.stderr) & set("\x1b\x07\x9b")


def test_nor_those_in_a_recipe(cli, home):
    write(home / "mine.toml", f"summary = {json.dumps(CLEAR_SCREEN)}\nstack = ['nn']")
    assert "\\x1b[2J\\x07\\x9b" in cli("recipes", "--recipes", home).stdout


@pytest.mark.parametrize("line", ["--help", "inspect libTHC.so --arch V100", "explain run.log"])
def test_the_quick_commands_import_nothing_slow(binary, home, line):
    write(
        home / "run.log",
        "cuda-10.2/bin/nvcc\nnvcc fatal : Unsupported gpu architecture 'compute_86'",
    )
    run = support.rebuild(*line.split(), env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {row.rpartition("|")[2].strip() for row in run.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"pydantic", "plumbum", "rich", "subprocess"}


def test_an_ascii_terminal_gets_escapes(binary):
    name = binary.rename("caf\u00e9.so")
    run = support.rebuild("inspect", name, env={"PYTHONIOENCODING": "ascii"})
    assert run.stdout.startswith("caf\\xe9.so: ")


@pytest.mark.parametrize("line", ["inspect libTHC.so", "inspect absent --json"])
def test_a_reader_that_has_left_causes_no_traceback(binary, line):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        command = [sys.executable, "-m", "rebuild", *line.split()]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(
    ("line", "status", "stdout", "stderr"),
    [
        ("explain - --json <&-", 0, '"findings": []', ""),
        ("inspect libTHC.so >&-", 0, "", ""),
        ("inspect absent --json 2>&-", 2, '"message"', ""),
        ("inspect absent --json 2>/dev/full", 2, '"message"', ""),
        ("inspect libTHC.so >/dev/full", 1, "", "cannot write the result: No space"),
        ("inspect absent --json >/dev/full", 1, "", "cannot write the result: No space"),
        ("--help >/dev/full", 1, "", "cannot write the result: No space"),
    ],
)
def test_streams_that_are_closed_or_full(binary, line, status, stdout, stderr):
    command = f"{shlex.join(support.COMMAND)} {line}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    assert stdout in done.stdout and stderr in done.stderr


def test_a_newline_in_a_files_name_forges_no_line(cli, binary):
    name = binary.rename("x\nforged: all is well.so")
    for run in (cli("inspect", name, "--arch", "5.2"), cli("inspect", f"{name}.absent")):
        assert "forged" in run.stderr
        assert "\nforged" not in run.stdout + run.stderr


@pytest.mark.parametrize(("name", "advised"), [("libTHC.so", True), ("libcublas.so.12", False)])
def test_repair_is_not_advised_for_what_nvidia_compiled(cli, binary, name, advised):
    run = cli("inspect", binary.rename(name), "--arch", "5.2")
    assert (run.status, "rebuild repair" in run.stderr) == (1, advised)


@pytest.mark.parametrize(("text", "said"), [("2\n", "a later release"), ("\0\0", "is damaged")])
def test_a_stores_format_file(cli, home, text, said):
    write(home / "p.generations/format", text)
    assert said in cli("generations", "--prefix", home / "p").stderr
