"""The file with which a generation's interpreter says how to get a module that is missing."""

from collections.abc import Mapping
from pathlib import Path

from rebuild.recipe.shipped import SHIPPED
from rebuild.system import files, scripts
from rebuild.system.text import read_toml

_SOURCE = Path(__file__).with_name("scripts") / "missing-module.lua"


def write_advice(prefix: Path, root: Path) -> None:
    """`recipes/luajit/missing_module.h` looks for it beside the program."""
    tables = read_toml(SHIPPED / "torch7/rocks.toml")
    values = {
        "prefix = ''": f"prefix = {scripts.literal(str(prefix))}",
        "rocks = {}": f"rocks = {_table(tables['modules'])}",
        "unavailable = {}": f"unavailable = {_table(tables['unavailable'])}",
    }
    text = _SOURCE.read_text()
    for blank, filled in values.items():
        text = text.replace(blank, filled, 1)
    (root / "libexec").mkdir(exist_ok=True)
    files.write_text(root / "libexec/luajit-missing-module.lua", text)


def _table(entries: Mapping[str, str]) -> str:
    rows = (f"   [{scripts.literal(k)}] = {scripts.literal(v)},\n" for k, v in entries.items())
    return f"{{\n{''.join(rows)}}}"
