from dataclasses import replace

from rebuild.cuda.gpus import GpuSurvey
from rebuild.install.tree import Install
from rebuild.verify.all_checks import Verifier
from tests.plan.machines import BOOK
from tests.support import targets_in


def test_a_linked_library_is_checked_although_the_package_has_no_kernels(tmp_path):
    recipe = BOOK.recipes["cudnn-bridge"].model_copy(update={"gpu": None})
    book = replace(BOOK, recipes={"mine": recipe})
    verifier = Verifier(Install(tmp_path), book, targets_in("6.1"), GpuSurvey())
    assert [check.name for check in verifier._check_code("mine")] == ["cudnn's GPU code"]
