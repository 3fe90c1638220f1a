"""What the integration tests build."""

import shutil

from tests.support import MINI_TORCH, write

BUILD = ("torch-stack", "--source", MINI_TORCH)
TARGETS = ("--arch", "6.1,5.2")
CPU_PACKAGES = ["cwrap", "paths", "torch", "moses", "nn", "graph", "nngraph"]
GPU_PACKAGES = ["cutorch", "cunn"]


def copy_of_mini_torch(folder):
    return shutil.copytree(MINI_TORCH, folder / "checkout")


def append(path, text):
    path.write_text(path.read_text() + text)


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
    return name, "--recipes", folder
