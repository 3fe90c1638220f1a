"""What the integration tests build."""

import os
import shutil
import tarfile
import tempfile
from pathlib import Path

from rebuild.artifact.archive import read_manifest
from rebuild.recipe.loader import load_recipes
from rebuild.system.mirror import filling
from tests.support import LUAJIT_FOLDER, MINI_TORCH, OPENRESTY, write

BUILD = ("torch-stack", "--source", MINI_TORCH)
TARGETS = ("--arch", "6.1,5.2")
CPU_PACKAGES = ["luajit", "cwrap", "paths", "torch", "moses", "nn", "graph", "nngraph"]
GPU_PACKAGES = ["cutorch", "cunn"]


def copy_of_mini_torch(folder):
    return shutil.copytree(MINI_TORCH, folder / "checkout")


def append(path, text):
    path.write_text(path.read_text() + text)


def luajit_from_here(recipes, checkout=MINI_TORCH):
    """So that a build with no --source needs no network for its interpreter."""
    write(recipes / "luajit.toml", f'amend = true\nsource.path = "{checkout / LUAJIT_FOLDER}"\n')


def mirror_of_the_pins(folder, checkout=MINI_TORCH):
    """A mirror folder in which the pinned commits hold the rig's code. Returns its variable."""
    recipes = load_recipes().recipes
    trees = {
        r.source.commit: (checkout / r.source.folder, r.source.subfolder)
        for r in recipes.values()
        if r.source.folder
    }
    trees[recipes["luajit"].source.fallback.commit] = OPENRESTY, None
    with filling(folder) as mirror, tempfile.NamedTemporaryFile() as archive:
        for commit, (tree, subfolder) in trees.items():
            with tarfile.open(archive.name, "w") as tar:
                for entry in tree.iterdir():
                    tar.add(entry, os.path.join(subfolder or "", entry.name))
            mirror.keep(commit, Path(archive.name))
    return {"REBUILD_MIRROR": str(folder)}


def hasty_luajit(recipes, when="", source=MINI_TORCH / LUAJIT_FOLDER):
    """The options for a test that must compile an interpreter, in a third of the time."""
    setting = f'[[settings]]\n{when}\nenv.CFLAGS = "-O0"\n'
    write(recipes / "luajit.toml", f'amend = true\nsource.path = "{source}"\n{setting}')
    return "--recipes", recipes


def cache_with_luajit(folder):
    """A cache of its own in which only the interpreter is built, since that takes long."""
    (folder / "packages").mkdir(parents=True, exist_ok=True)
    for entry in Path(os.environ["XDG_CACHE_HOME"], "rebuild/packages").glob("*.tar"):
        if "libexec/luajit" in read_manifest(entry)["package"]["files"]:
            shutil.copy(entry, folder / "packages")
    return folder


def command_rock(folder, name, command, recipe=""):
    """Writes a rock that runs a shell command, with its recipe; returns the options to use it."""
    write(folder / name / f"{name}.lua", f"return '{name}'\n")
    write(
        folder / name / f"{name}-scm-1.rockspec",
        f"""package = "{name}"
version = "scm-1"
source = {{ url = "git://example.invalid/{name}" }}
build = {{
   type = "command",
   build_command = [==[{command}]==],
   install = {{ lua = {{ "{name}.lua" }} }},
}}
""",
    )
    write(folder / f"{name}.toml", f'{recipe}\n[source]\npath = "{name}"\n')
    luajit_from_here(folder)
    return name, "--recipes", folder


def worked_on(run):
    return [name for name, action in run.actions.items() if action != "keep"]
