"""What `project` says of each script, what it builds for them, and its exit status."""

import json
import os
import shutil
import struct
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rebuild
from rebuild.cli.project_report import project_report
from rebuild.project.cpu_options import cpu_options, read_settings
from rebuild.project.readme import read_instructions
from rebuild.project.survey import date_of
from rebuild.rocks.acquire import Acquirer
from rebuild.rocks.lua_tokens import Tokens
from rebuild.rocks.server_history import ServerHistory, repository_of
from rebuild.sources.fetcher import SourceFetcher
from rebuild.t7.glance import Glancer
from tests.rocks.making import changed_hands, commit, commit_on, git, offer, rock, rockspec
from tests.servers import serving
from tests.support import PROJECT, write

MODELS = PROJECT / "tests/data/models"
GPU, ABSENT = "require 'cunn'", "require 'absent'"


def notebook(language):
    cells = [{"cell_type": "code", "source": ["x = 1\n", ABSENT]}]
    return json.dumps({"metadata": {"language_info": {"name": language}}, "cells": cells})


@pytest.fixture
def plan(tmp_path):
    """A dry run on a machine with no GPU and no install."""
    (tmp_path / "server").mkdir()

    def run(files, *scripts, date=None, **more):
        for name, text in files.items():
            write(tmp_path / "p" / name, text)
        more.setdefault("server", tmp_path / "server")
        options = rebuild.Options(prefix=tmp_path / "install", fetch_toolchain=True, **more)
        paths = [tmp_path / "p" / script for script in scripts] or tmp_path / "p"
        return rebuild.build_project(paths, options, date=date, dry_run=True)

    return run


def verdicts(result):
    return " ".join(f"{'*' * s.main}{s.path}:{s.status}" for s in result.scripts)


def sources(result):
    return {step.name: step.source.location for step in result.build.plan.steps}


def test_a_verdict_for_each_script(plan, tmp_path):
    write(tmp_path / "sibling/x.lua", GPU)
    write(tmp_path / "util/far.lua", GPU)
    write(tmp_path / "linked/deep.lua", GPU)
    write(tmp_path / "p/lib/gpu.lua", GPU)
    write(tmp_path / "p/lib/helper.lua", "function M.to_gpu() require 'cudnn' end")
    write(tmp_path / "p/lib/computes.lua", "\nrequire(opt.framework)")
    (tmp_path / "p/link").symlink_to("../linked")
    expected = {
        "plain.lua": ("require 'nn' pcall(require, 'absent') pcall(require, name)", "ready"),
        "guarded.lua": (f"if gpu then {GPU} net:cuda() end", "ready"),
        "chosen.lua": ("x = gpu and net:get(1):cuda() or net", "ready"),
        "helped.lua": ("require 'lib.helper'", "ready"),
        "file.lua": ("if gpu then dofile 'lib/gpu.lua' end", "ready"),
        "windows.lua": ("if show then require 'qt' end", "ready"),
        "compiled.lua": ("require 'libdone'", "ready"),
        "computed.lua": ("require 'lib.computes'", "unsure"),
        "perhaps.lua": (f"if lsun then {ABSENT} end", "unsure"),
        "gone.lua": ("dofile '../nowhere/y.lua'", "unsure"),
        "gpu.lua": ("require 'lib.gpu'", "needs-gpu"),
        "moves.lua": ("pcall(require, 'cunn') function main() x:cuda() end main()", "needs-gpu"),
        "device.lua": ("pcall(require, 'cunn') cutorch.setDevice(1)", "needs-gpu"),
        "waits.lua": ("if gpu then cutorch.synchronize() end timer.synchronize()", "ready"),
        "sibling.lua": ("dofile('../sibling/x.lua')", "needs-gpu"),
        "path.lua": ("package.path = package.path .. ';../util/?.lua' require 'far'", "needs-gpu"),
        "link.lua": ("require 'link.deep'", "needs-gpu"),
        "kernel.lua": ("require 'libcensus'", "needs-gpu"),
        "make.lua": ("require 'libfast'", "needs-make"),
        "webcam.lua": (f"require 'qt' {ABSENT}", "unsupported"),
        "lacks.lua": (f"{GPU} {ABSENT}", "lacks"),
        "asserts.lua": ("assert(pcall(require, 'absent'))", "lacks"),
        "tool": (f"#!/usr/bin/env th\n{ABSENT}", "lacks"),
        "old.th": (ABSENT, "lacks"),
        "LOUD.LUA": (ABSENT, "lacks"),
        "book.ipynb": (notebook("lua"), "lacks"),
    }
    others = {"python.ipynb": notebook("python"), "bad.ipynb": "[", "run": "#!/bin/sh\n"}
    others |= {"saved.th": "\4\0\0\0", "LICENSE": "require 'a'", "Makefile": ""}
    others |= dict.fromkeys(("fast.c", "census.cu", "done.c", "libdone.so"), "")
    result = plan({name: code for name, (code, _) in expected.items()} | others)
    scripts = {script.path: script for script in result.scripts}
    assert {n: s.status for n, s in scripts.items()} == {n: v for n, (_, v) in expected.items()}
    assert scripts["computed.lua"].needs == ("lib/computes.lua:2",)
    assert scripts["lacks.lua"].needs == ("absent", "cunn")
    assert f"-- make -C {tmp_path}/p" in scripts["make.lua"].hint
    assert all(script.hint for script in result.scripts if script.status != "ready")


TWO = {"train.lua": "", "tools/b.lua": ABSENT}


@pytest.mark.parametrize(
    ("files", "named", "expected", "works"),
    [
        (TWO, [], "*train.lua:ready tools/b.lua:lacks", True),
        (TWO, ["train.lua", "tools/b.lua"], "*train.lua:ready *tools/b.lua:lacks", False),
        (TWO | {"README.md": "cd tools\n$ A=1 th -i b.lua -x"}, [], "*tools/b.lua:lacks", False),
        ({"a.lua": "", "b.lua": GPU}, [], "*a.lua:ready *b.lua:needs-gpu", True),
        ({"a.lua": "", "b.lua": GPU}, ["a.lua", "b.lua"], "*a.lua:ready *b.lua:needs-gpu", False),
        ({"a.lua": "", "b.lua": ABSENT}, [], "*a.lua:ready *b.lua:lacks", False),
        ({"b.lua": GPU, "t/a.lua": ""}, [], "*b.lua:needs-gpu t/a.lua:ready", False),
        ({"src/a.lua": "require(x)", "test/b.lua": ABSENT}, [], "*src/a.lua:unsure test/", True),
        ({"a.lua": "require 'b'", "b.lua": "require 'a'"}, [], "*a.lua:ready", True),
        (
            dict.fromkeys(("Layer.lua", "plot.lua", "train.lua"), ""),
            [],
            "*train.lua:ready *plot.lua:ready *Layer.lua:ready",
            True,
        ),
        (
            {"a.lua": "", "t/b.lua": f"require 'optim' {GPU}"},
            [],
            "*a.lua:ready t/b.lua:needs-gpu",
            True,
        ),
    ],
)
def test_the_main_scripts_decide(plan, files, named, expected, works):
    result = plan(files, *named)
    assert verdicts(result).startswith(expected) and result.works == works
    assert (project_report(result).failure is None) == works


def test_nothing_is_built_for_a_side_script_or_one_that_can_never_run(plan, tmp_path):
    for name in ("wanted", "camera", "web"):
        offer(tmp_path / "server", name)
    files = {"train.lua": "require 'wanted.a' require 'wanted.b' require 'absent.c'"}
    files |= {"cam.lua": "require 'qt' require 'camera'", "x/web.lua": "require 'web'"}
    result = plan(files | {"x/test.lua": "require 'wanted'"})
    assert {"wanted", "camera", "web"} & sources(result).keys() == {"wanted"}
    assert verdicts(result).endswith("x/test.lua:ready x/web.lua:lacks")
    assert f"rebuild project {tmp_path}/p/x/web.lua --prefix" in result.scripts[-1].hint
    lines = [" ".join(line.split()) for line in project_report(result).lines]
    assert "will be built wanted" in lines
    assert sum(line.startswith("cannot be had absent,") for line in lines) == 1


def test_nothing_is_built_for_a_gpu_script_beside_one_that_can_run(plan):
    result = plan({"a.lua": "require 'nn'", "b.lua": f"require 'optim' {GPU}"})
    assert verdicts(result) == "*a.lua:ready *b.lua:needs-gpu" and result.works
    assert {"nn", "optim"} & sources(result).keys() == {"nn"}


def test_a_side_script_is_not_sent_after_what_was_sought_in_vain(plan):
    main, side = plan({"a.lua": ABSENT, "t/b.lua": ABSENT}).scripts
    assert side.hint == main.hint and "rebuild add URL" in side.hint


def test_the_files_of_a_projects_own_rock_do_not_lack_it(plan):
    spec = rockspec("cells", build='type = "builtin", modules = {["cells.Gate"] = "Gate.lua"}')
    files = {"cells-1.0-1.rockspec": spec, "init.lua": "require 'cells.Gate'", "Gate.lua": ""}
    result = plan(files | {"a.lua": "", "README": "th a.lua"})
    assert {script.status for script in result.scripts} == {"ready"}


FROM_VARIABLES = "for key in pairs(o) do o[key] = os.getenv(key) or o[key] end"


@pytest.mark.parametrize(
    ("code", "typed"),
    [
        ("c:option('-gpu', 0) x = o.gpu >= 0", "-gpu -1"),
        ("c:option('--gpuid', 1, 'which') x = o.gpuid ~= -1 or o.gpuid == 0", "--gpuid -1"),
        ("c:option('-gpu', '0', 'or -1 for none') x = o.gpu > 0", "-gpu -1"),
        ("c:option('-use_cuda', 1) x = o.use_cuda == 1", "-use_cuda 0"),
        ("c:option('-cuda', true)", "-cuda"),
        ("c:option('-cpu', false) c:option('-backend', 'cudnn')", "-cpu -backend nn"),
        (
            f"o = {{gpu = 1, cudnn = 1}} {FROM_VARIABLES} x = o.gpu > 0, o.cudnn > 0",
            "gpu=0 cudnn=0",
        ),
        ("c:option('-gpu', -1) c:option('--cuda', false)", ""),
        ("c:option('-gpu', 0) x = o.gpu > 0", ""),
        ("c:option('-gpu', 1)", None),
        ("-- c:option('-gpu', 0)\nx = o.gpu >= 0", None),
        ("c:option('-layers', 2) c:option('-verbose', true) x = o.layers > 0", None),
        ("o = {gpu = 1} x = os.getenv('HOME'), o.gpu > 0", None),
    ],
)
def test_what_keeps_a_script_on_the_cpu(code, typed):
    found = cpu_options([read_settings(Tokens(code))])
    assert (found and " ".join([*found.variables, *found.arguments])) == typed


@given(
    st.lists(
        st.sampled_from(
            [*[":option(", "'-gpu'", ",", "-", "1", ")", "{", "gpu", "=", ">", "getenv(k)"], "'"]
        )
    )
)
def test_any_options_can_be_read(words):
    found = cpu_options([read_settings(Tokens(" ".join(words)))])
    assert not found or {*found.variables, *found.arguments} <= {
        "-gpu",
        "-1",
        "0",
        "gpu=0",
        "gpu=-1",
    }


@pytest.mark.parametrize(
    ("arch", "command"), [(None, "cudnn=0 {th} a.lua -gpu -1"), ("6.1", "{th} a.lua")]
)
def test_the_command_asks_for_the_cpu_where_there_is_no_gpu(plan, tmp_path, arch, command):
    script = f"require 'options' if o.gpu >= 0 or o.cudnn == 1 then {GPU} end"
    options = f"c:option('-gpu', 0) o = {{cudnn = 1}} {FROM_VARIABLES}"
    result = plan({"a.lua": script, "options.lua": options}, arch=arch)
    assert result.command.partition(" && ")[2] == command.format(th=tmp_path / "install/bin/th")


def test_the_report_fits_on_a_screen_and_ends_with_the_command(plan, tmp_path):
    files = {f"tools/t{n}.lua": f"require 'r{n}'" for n in range(50)}
    files |= {"src/it's.lua": "require 'util'", "src/util.lua": ""}
    lines = project_report(plan(files | {"README": "th src/it's.lua"})).lines
    assert len(lines[lines.index("Side scripts") :]) <= 12
    assert lines[-1].endswith(
        f"""cd {tmp_path}/p/src && {tmp_path}/install/bin/th 'it'"'"'s.lua'"""
    )


def test_targets_stand_for_a_gpu(plan):
    result = plan({"a.lua": f"{GPU} x:cuda()"}, arch="6.1")
    assert result.works and result.for_another_machine and "cunn" in sources(result)


@pytest.mark.parametrize(
    ("paths", "date", "message"),
    [
        (["a.lua", "."], None, "one folder is needed"),
        (["gone.lua"], None, "there is no folder or script"),
        ([], "2016-13-01", "is not a date"),
    ],
)
def test_bad_arguments(plan, paths, date, message):
    with pytest.raises(rebuild.UsageError, match=message):
        plan({"a.lua": ""}, *paths, date=date)


README = """Run `th a.lua`, with 4th gear.
    $ sudo luarocks --local install https://x.example/a-scm-1.rockspec
    git clone --depth 1 -b R5 \\
        git@github.com:bob/b.git && cd b && luarocks make
    git clone https://x.example/data
    luarocks install uuid; luarocks\xa0install ../evil; th b.lua
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_a_readme_says(tmp_path, encoding):
    (tmp_path / "README.md").write_bytes(README.replace("\n", "\r\n").encode(encoding))
    write(tmp_path / "notes.md", "luarocks install other")
    found = read_instructions(tmp_path, ["README.md", "notes.md"])
    assert (found.started, found.rocks) == ([["a.lua"], ["b.lua"]], {"uuid"})
    assert [(address.place, address.is_made) for address in found.addresses] == [
        ("https://x.example/a-scm-1.rockspec", True),
        ("https://github.com/bob/b.git#R5", True),
        ("https://x.example/data", False),
    ]


@given(st.lists(st.sampled_from([*README.split(), "\n", "-b", "\0"]), max_size=30).map(" ".join))
def test_any_readme_can_be_read(tmp_path_factory, text):
    file = write(tmp_path_factory.getbasetemp() / "readme/README", text)
    found = read_instructions(file.parent, [file.name])
    assert all(":" in address.place for address in found.addresses)


def test_an_address_is_taken_only_for_a_required_module_that_no_server_has(plan, tmp_path):
    web = tmp_path / "web"
    offer(tmp_path / "server", "served")
    offer(tmp_path / "second", "uuid")
    for name in ("served", "unasked", "nn"):
        offer(web, name)
    offer(web, "oddly-named", build='modules = {warp = "oddly-named.lua"}')
    commit(cloned := rock(tmp_path, "torch-cloned", build='type = "make"'))
    code = " ".join(f"require '{m}'" for m in ("served", "warp", "cloned", "uuid", "nn", "dead"))
    with serving(web) as server:
        names = ("served", "unasked", "nn", "oddly-named", "dead")
        readme = "".join(f"luarocks install {server.url}/{n}-1.0-1.rockspec\n" for n in names)
        script = f"git clone file://{cloned}\nluarocks make\nluarocks install uuid"
        files = {"a.lua": code, "README.md": readme, "install_deps.sh": script}
        result = plan(files, server=[tmp_path / "server", tmp_path / "second"])
    assert result.addresses.keys() == {"oddly-named", "torch-cloned"}
    found = sources(result)
    assert "server-sources" in found["served"] and "web" not in found["nn"]
    assert "unasked" not in found and "uuid" in found
    assert [m.problem.partition(" http")[0] for m in result.lacking] == ["README.md names"]
    assert f"{server.url}/oddly-named-1.0-1.rockspec" in "\n".join(project_report(result).lines)


@pytest.mark.parametrize(
    ("day", "owner"),
    [(None, "first"), ("2014-01-01", "first"), ("2017-10-09", "first"), ("2017-10-10", "fork")],
)
def test_a_name_means_what_it_meant_on_the_projects_date(plan, tmp_path, day, owner):
    changed_hands(tmp_path, tmp_path / "server")
    result = plan({"a.lua": "require 'rnn'"}, date=day)
    assert f"/{owner}/rnn" in sources(result)["rnn"] and bool(result.former) == (owner == "first")
    (step,) = (step for step in result.build.plan.steps if step.name == "rnn")
    summary = step.specification.recipe.summary
    assert (summary == "the last of the first") == (owner == "first")


def test_the_history_of_a_server_on_github(tmp_path, monkeypatch):
    changed_hands(tmp_path, tmp_path / "server")
    leading = f'[url "{tmp_path}/"]\ninsteadOf = https://github.com/torch/\n'
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(write(tmp_path / "gitconfig", leading)))
    monkeypatch.setattr("rebuild.system.download.ATTEMPTS", 1)
    warnings = []
    acquirer = Acquirer(tmp_path, SourceFetcher(tmp_path / "clones"), warnings.append)

    def former(repository):
        place = f"https://raw.githubusercontent.com/torch/{repository}/main"
        return ServerHistory(place, date(2016, 1, 1), acquirer).former_offer("rnn")

    assert "/first/rnn" in former("server").former and not warnings
    assert former("gone") is None and "as they are meant today" in warnings[0]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("git://github.com/A/b.git", "https://github.com/a/b/archive/v1.tar.gz", True),
        ("git@host.example:a/b", "git+https://host.example/a/b.git/", True),
        ("https://x.example/b-1.tar.gz", "https://x.example/b-2.tar.gz", True),
        ("git://github.com/a/rnn", "git://github.com/b/rnn", False),
    ],
)
def test_one_repository_in_other_words(one, other, is_same):
    assert (repository_of(one) == repository_of(other)) == is_same


def test_a_projects_date_is_that_of_its_last_lua_commit(tmp_path):
    project = write(tmp_path / "p/src/a.lua", "").parents[1]
    assert date_of(project) == date(2017, 7, 1)
    commit_on("2016-02-03", project)
    write(project / "README", "")
    commit_on("2021-01-01", project)
    git(tmp_path, "clone", "--depth=1", f"file://{project}", "shallow")
    assert (date_of(project), date_of(tmp_path / "shallow")) == (date(2016, 2, 3), date(2017, 7, 1))


def test_saved_models_count_and_others_are_passed_over(plan, tmp_path):
    write(tmp_path / "p/cut.t7", "\4\0\0\0\1")
    for name in ("graph-double.t7", "cudnn-classifier.t7"):
        shutil.copy(MODELS / name, tmp_path / "p")
    os.mkfifo(tmp_path / "p/pipe.t7")
    result = plan({"a.lua": ""})
    assert result.works and "nngraph" in sources(result) and "cutorch" not in sources(result)
    file = tmp_path / "p/cudnn-classifier"
    assert [model.hint for model in result.models] == [
        f"rebuild model {file}.t7 --to-cpu {file}-cpu.t7",
        "",
    ]


def test_a_long_table_is_given_up_on_and_a_large_tensor_is_not(tmp_path):
    entries = (struct.pack("<idid", 1, n, 1, n) for n in range(1000))
    (table := tmp_path / "table.t7").write_bytes(struct.pack("<3i", 3, 1, 1000) + b"".join(entries))
    with (storage := tmp_path / "storage.t7").open("wb") as file:
        file.write(struct.pack("<3i", 4, 1, 17) + b"torch.ByteStorage" + struct.pack("<q", 10**10))
        file.truncate(file.tell() + 10**10)
    assert Glancer(10_000, 10_000).needs(table)
    glancer = Glancer(1500, 1000)
    assert glancer.needs(table) is None and glancer.needs(storage).rocks == ("torch",)
    assert glancer.needs(table) is None and glancer.needs(storage) is None
