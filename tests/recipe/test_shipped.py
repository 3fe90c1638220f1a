"""The shipped recipes against upstream's facts, written out here a second time."""

import pytest

from rebuild.recipe.loader import load_recipes

BOOK = load_recipes()
# Name, repository, commit; then folder, rockspec and what it needs.
PINS = """
cwrap torch/cwrap dbd0a623dc4dfb4b8169d5aecc6dd9aec2f22792
    pkg/cwrap rocks/cwrap-scm-1.rockspec
paths torch/paths 4ebe222ba12589fb9d86c1d3895d7f509df77b6a
    pkg/paths rocks/paths-scm-1.rockspec
torch torch/torch7 814ea4afd6beb110705d2456de03876841fcf1fd
    pkg/torch rocks/torch-scm-1.rockspec cwrap,paths
moses Yonaba/Moses ded0a9b773bb78ded2c1dd5da721bbee4a3e32c6
    extra/moses rockspec/moses-1.6.1-1.rockspec
nn torch/nn 872682558c48ee661ebff693aa5a41fcdefa7873
    extra/nn rocks/nn-scm-1.rockspec torch,moses
graph torch/graph 37dac07a19eb3809b8081514bc781206241863a0
    extra/graph rocks/graph-scm-1.rockspec torch
nngraph torch/nngraph 3ed3b9ba9d1adf72c1fe15291a1e50b843cf04f9
    extra/nngraph nngraph-scm-1.rockspec torch,graph,nn
cutorch torch/cutorch 5e9d86cb982a6048d3077aeb0e0cee19847b4c08
    extra/cutorch rocks/cutorch-scm-1.rockspec torch
cunn torch/cunn 1ae6aa08bd062bb609d126ca7a2d8f5411797b8c
    extra/cunn rocks/cunn-scm-1.rockspec torch,nn,cutorch
luafilesystem lunarmodules/luafilesystem 3c4e563d9c140319e28c419f2710b51a2f6d6d24
    extra/luafilesystem rockspecs/luafilesystem-1.6.3-1.rockspec
penlight lunarmodules/Penlight 6d108e6a699fbafd5dace1019d03f4b4b18231fa
    extra/penlight penlight-scm-1.rockspec luafilesystem
sundown torch/sundown-ffi 4324669b1adbde92cef2dbf4550428a13a03ca6f
    pkg/sundown rocks/sundown-scm-1.rockspec
dok torch/dok 1b36900e1bfa6ee7f48db52c577bdeb7d9e85909
    pkg/dok rocks/dok-scm-1.rockspec sundown
sys torch/sys f073f057d3fd2148866eaa0444a62ababfdf935e
    pkg/sys sys-1.1-0.rockspec torch
xlua torch/xlua 41308fe696bf8b0892f4ad4f9857d12a87a3f75e
    pkg/xlua xlua-1.0-0.rockspec torch,sys
trepl torch/trepl e5e17e3a56997123bd6c66cb8575175d3a6945bb
    exe/trepl trepl-scm-1.rockspec torch,penlight
optim torch/optim 656c42af1f996e4a5d6aae3b9aeac831ca162241
    pkg/optim optim-1.0.5-0.rockspec torch,xlua
image torch/image 5aa18819b6a7b44751f8a858bd232d1c07b67985
    pkg/image image-1.1.alpha-0.rockspec torch,sys,xlua,dok
"""
ROWS = [row.split() for row in PINS.replace("\n    ", " ").strip().splitlines()]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_pins(row):
    name, repository, commit, folder, rockspec, *needs = row
    recipe = BOOK.recipes[name]
    assert (recipe.source.git, recipe.source.commit) == (f"https://github.com/{repository}", commit)
    assert (recipe.source.folder, recipe.build.rockspec) == (folder, rockspec)
    assert set(",".join(needs).split(",")) - {""} <= set(recipe.needs)


def test_the_full_stack_is_every_recipe():
    expected = sorted(["luajit", *(row[0] for row in ROWS)])
    assert sorted(BOOK.in_order(["torch-full"])) == expected
    assert {*expected} - {*BOOK.in_order(["torch-cpu"])} == {"cutorch", "cunn"}
    assert BOOK.recipes.keys() - {*expected} == {"cudnn-bridge", "cudnn6-bridge", "cudnn7-bridge"}


def test_cunn_inherits_flags_but_no_edits():
    assert BOOK.compiled_against("cunn") == ["cwrap", "torch", "nn", "cutorch"]
    settings = BOOK.settings_of("cunn")
    assert settings[0].cmake["CUDA_ARCH_NAME"] == "Manual"
    assert not any("TopK" in edit.file for setting in settings for edit in setting.edits)
