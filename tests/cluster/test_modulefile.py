import subprocess
from pathlib import Path

import pytest

from rebuild.store.launcher import MODULE, version_of, write_modulefile
from tests.support import write

LMOD = Path("/usr/share/lmod/lmod/init/bash")
RELEASED = "#%Module1.0\n# Written by rebuild, for Lmod and Environment Modules.\nset prefix /old\n"


@pytest.mark.parametrize(
    ("prefix", "version"),
    [
        ("/apps/torch-cuda12", "apps-torch-cuda12"),
        ("/home/me/.torch/install", "home-me--torch-install"),
        ("/apps/t@1+x/cuda12.8.lua", "apps-t-1-x-cuda12.8-lua"),
    ],
)
def test_the_version_is_the_path_in_characters_that_module_accepts(prefix, version):
    assert version_of(Path(prefix)) == version


@pytest.mark.parametrize(
    ("text", "by_hand", "replaced"),
    [(RELEASED, [], True), (RELEASED, [MODULE], False), ("#%Module1.0\n# Mine\n", [], False)],
)
def test_the_released_modulefile_is_replaced_unless_it_is_someones_work(
    tmp_path, text, by_hand, replaced
):
    module = write(tmp_path / MODULE, text)
    write_modulefile(Path("/apps/torch"), tmp_path, by_hand)
    assert (module / "apps-torch").is_file() if replaced else module.read_text() == text


@pytest.mark.skipif(not LMOD.exists(), reason="needs Lmod")
def test_two_installs_stand_side_by_side(tmp_path):
    first, second = tmp_path / "a", tmp_path / "z $x[y]"
    roots = first, tmp_path / "z"
    for prefix, root in zip((first, second), roots, strict=True):
        write_modulefile(prefix, root)
    write(tmp_path / "site/torch7/2017", "#%Module1.0\n")
    script = f"""
        . {LMOD}; module use ~/site; module use "$1/share/modulefiles"
        module load torch7; echo "$TORCH_PREFIX"; module use "$2/share/modulefiles"
        module load torch7/{version_of(second)}; echo "$TORCH_PREFIX"; echo "$PATH$LUA_PATH"
        module help torch7/{version_of(first)}"""
    done = subprocess.run(
        ["bash", "-c", script, "bash", *roots],
        env={"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines()[:3] == [str(first), str(second), f"{second}/bin:/usr/bin:/bin"]
    assert f"Lua Torch7, installed in {first}." in done.stderr
