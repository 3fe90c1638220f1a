"""Which check speaks for a cure."""

from types import SimpleNamespace

import pytest

from rebuild.diagnose.behaviour import uncured
from rebuild.install.package_status import InstalledPackage
from rebuild.recipe.loader import load_recipes
from rebuild.verify.check import Check

AMENDMENT = """amend = true
[[settings]]
cure = { name = "sums", cause = "undetermined", without = "Sums are wrong.", check = "sum" }
[[checks]]
name = "sum"
lua = ""
[[checks]]
name = "summary"
lua = ""
"""


@pytest.mark.parametrize(("own", "other"), [("failed", "passed"), ("passed", "failed")])
def test_a_check_whose_name_only_begins_alike_has_no_say(tmp_path, own, other):
    (tmp_path / "moses.toml").write_text(AMENDMENT)
    packages = {"moses": InstalledPackage(None)}
    exam = SimpleNamespace(book=load_recipes([tmp_path]), packages=packages, repair="")
    faults, _ = uncured(exam, [Check("moses", "summary", other), Check("moses", "sum", own)])
    assert [fault.packages for fault in faults] == ([("moses",)] if own == "failed" else [])
