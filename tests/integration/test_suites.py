"""verify --full."""

import pytest

from tests.integration.rig import command_rock
from tests.support import rebuild, write


def results(run, package="mine"):
    checks = (check for check in run.json["checks"] if check["package"] == package)
    return {
        check["name"].removeprefix("test "): (check["status"], check["detail"])
        for check in checks
        if check["name"].startswith("test ")
    }


def verify_suite(folder, suite, *words, status=0):
    _, *recipes = rock = command_rock(folder / "recipes", "mine", "true", f"[suite]\n{suite}")
    rebuild(*rock, "--prefix", folder / "install")
    options = ("--full", "--prefix", folder / "install", *recipes, *words)
    return rebuild("verify", *options, status=status)


def counting(folder):
    """Lua that notes the run, and has in `turn` how many this test has had."""
    return f"""local log = assert(io.open('{folder}/' .. name, 'a'))
log:write('x')
local turn = log:seek('end')
log:close()
"""


def test_each_test_runs_alone_and_a_failure_is_run_twice_more(built, tmp_path):
    suite = f"""list = "return {{'fine', 'wrong', 'crash', 'endless', 'inverse', 'flaky', 'known'}}"
run = '''{counting(tmp_path)}
assert(name ~= 'wrong', '\\27[31moff by one\\27[0m')
assert(name ~= 'inverse', 'Lapack library not found')
assert(name ~= 'flaky' or turn == 3, 'unlucky')
assert(io.open('scratch', 'w'))
if name == 'crash' then os.exit(0) end
while name == 'endless' do end
'''
needs = {{ LAPACK = "Lapack library not found" }}
known_wrong = {{ known = "its author erred" }}
"""
    found = results(verify_suite(tmp_path, suite, "--test-timeout", 2, "--json", status=1))
    assert {name: status for name, (status, _) in found.items()} == {
        "crash": "failed",
        "endless": "failed",
        "fine": "passed",
        "flaky": "warning",
        "inverse": "not-run",
        "known": "not-run",
        "wrong": "failed",
    }
    assert found["wrong"][1].endswith("off by one") and "\x1b" not in found["wrong"][1]
    assert found["known"][1] == "known to be wrong: its author erred"
    runs = {name: len((tmp_path / name).read_text()) for name in ("fine", "inverse", "wrong")}
    assert runs == {"fine": 1, "inverse": 1, "wrong": 3}


def test_flaky_and_known_wrong_tests_fail_nothing(built, tmp_path):
    suite = f"""list = "return {{'a', 'b', 'flaky', 'known'}}"
run = '''{counting(tmp_path)}assert(#name == 1 or turn > 1, 'unlucky')'''
known_wrong = {{ known = "its author erred" }}
"""
    report = verify_suite(tmp_path, suite).stdout
    assert "2 of its tests" in report and "test a" not in report
    assert "passed only in run 2" in report and "its author erred" in report


def test_tests_run_side_by_side(built, tmp_path):
    # Each ends only when the other has begun.
    suite = f"""list = "return {{'a', 'b'}}"
run = '''{counting(tmp_path)}repeat until io.open('{tmp_path}/' .. (name == 'a' and 'b' or 'a'))'''
"""
    run = verify_suite(tmp_path, suite, "-j", 2, "--test-timeout", 60, "--json")
    assert results(run) == dict.fromkeys("ab", ("passed", ""))


def test_the_suites_of_torch_and_nn_need_no_gpu(built):
    run = rebuild("verify", "--full", "--prefix", built.json["prefix"], "--json")
    assert results(run, "torch") == dict.fromkeys(["inverse", "mm"], ("passed", ""))
    assert list(results(run, "nn").values()) == [("passed", "")] * 4


@pytest.mark.parametrize("era", ["new", "old"])
def test_the_shipped_prelude_runs_one_test_and_gives_its_own_message(prefix, tmp_path, era):
    suite = """[suite]
prelude = "tester.lua"
list = "return test_names(require 'mine')"
run = "run_test(require 'mine', name)"
"""
    _, *recipes = rock = command_rock(tmp_path / "recipes", "mine", "true", suite)
    old_tester = """
    function torch.Tester:add(tests)
       self.testnames = {}
       for name, test in pairs(tests) do
          table.insert(self.tests, test)
          table.insert(self.testnames, name)
       end
    end
    function torch.Tester:run(names)
       for i, name in ipairs(self.testnames) do
          self._running = name
          local ok, why = pcall(name == names[1] and self.tests[i] or os.time)
          if not ok then table.insert(self.errors, name .. '\\n' .. why) end
       end
    end"""
    start = """
    return function(patterns)
       local tester = torch.Tester()
       tester:add{
          max = os.time,
          ['a-b'] = os.time,
          maxIndices = function() error('wrong size', 0) end,
          sum = function() tester:assert(false, 'off by 2') end,
       }
       tester:run(patterns)
    end"""
    tester = old_tester if era == "old" else ""
    write(tmp_path / "recipes/mine/mine.lua", f"require 'torch'{tester}{start}")
    rebuild(*rock, "--prefix", prefix)
    run = rebuild("verify", "--full", "--prefix", prefix, *recipes, "--json", status=1)
    assert results(run) == {
        "a-b": ("passed", ""),
        "max": ("passed", ""),
        "maxIndices": ("failed", "wrong size"),
        "sum": ("failed", "off by 2"),
    }
