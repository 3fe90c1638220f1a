import shutil

import pytest

from rebuild.errors import UsageError
from rebuild.plan.conditions import Conditions
from rebuild.plan.specify import recipe_digest
from rebuild.recipe.loader import files_named_by, load_recipes
from rebuild.recipe.model import in_range
from rebuild.recipe.shipped import SHIPPED
from tests.support import write

SOURCE = '\n[source]\npath = "src"\n'


@pytest.fixture
def load(tmp_path):
    def load(**texts):
        for name, text in texts.items():
            write(tmp_path / f"{name}.toml", text)
        return load_recipes([tmp_path])

    return load


def test_a_recipe_of_ten_lines(load, tmp_path):
    book = load(Warp='depends = ["CuTorch"]' + SOURCE + '[gpu]\nfiles = ["lib/libwarp.so"]')
    assert (book.recipes["warp"].rock, book.recipes["warp"].source.path) == (
        "warp",
        tmp_path / "src",
    )
    assert book.in_order(["WARP"]) == ["luajit", "cwrap", "paths", "torch", "cutorch", "warp"]
    assert book.settings_of("warp") == [s for s in book.recipes["cutorch"].settings if s.inherited]


@pytest.mark.parametrize(
    ("text", "says", "hint"),
    [
        ('depends = ["toch"]' + SOURCE, "key 'depends': there is no recipe 'toch'", "'torch'?"),
        ('lua_depends = ["mine"]' + SOURCE, "key 'lua_depends': a cycle: mine -> mine", "Remove"),
        ('depends = ["torch-stack"]' + SOURCE, "key 'depends': 'torch-stack' is a stack", "Name"),
        ('stack = ["nope"]', "key 'stack': there is no recipe 'nope'", "--recipes"),
        ("depend = []" + SOURCE, "unknown key 'depend'", "Did you mean 'depends'?"),
        ('[Source]\npath = "x"', "unknown key 'Source'", "Did you mean 'source'?"),
        (
            SOURCE + '[[settings]]\nwhen.cdua = "9"',
            "unknown key 'settings[1].when.cdua'",
            "'cuda'?",
        ),
        (SOURCE + "[gpu]\nfile = []", "unknown key 'gpu.file'", "Did you mean 'files'?"),
        ("", "key 'source' is missing", "Add it"),
        (
            "format = 4" + SOURCE,
            "key 'format' is 4; this release reads format 1, 2 or 3",
            "Upgrade",
        ),
        ("format = 4\nnew = 1" + SOURCE, "key 'format' is 4", "Upgrade"),
        ('depends = "torch"' + SOURCE, "key 'depends': Input should be a list", ""),
        ('[source]\ngit = "url"', "key 'source': git and commit go together", ""),
        ('[source]\ngit = "url"\ncommit = "5e9d86c"', "key 'source.commit': ", ""),
        ('[source]\nfolder = "../up"', "key 'source.folder': '../up' must be a relative", ""),
        (SOURCE + '[[settings]]\nwhen.cuda = "9+"', "key 'settings[1].when.cuda': '9+' is not", ""),
        (
            SOURCE + '[[settings]]\nenv.A = "{archs}"',
            "key 'settings[1].env.A': {archs} is none",
            "",
        ),
        (SOURCE + '[[settings]]\npatches = ["x"]', "key 'settings[1].patches[1]': there is no", ""),
        ("amend = true", "key 'amend': there is no recipe 'mine' to amend", "Name the file"),
    ],
)
def test_errors_name_the_file_and_the_key(load, tmp_path, text, says, hint):
    with pytest.raises(UsageError) as raised:
        load(mine=text)
    assert raised.value.message.startswith(f"{tmp_path}/mine.toml: {says}")
    assert hint in raised.value.hint


def test_a_cycle_is_spelt_out(load):
    with pytest.raises(UsageError, match=r"c\.toml: key 'depends': a cycle: a -> b -> c -> a"):
        load(**{name: f'depends = ["{need}"]{SOURCE}' for name, need in ("ab", "bc", "ca")})


def test_a_cycle_through_shipped_recipes_names_the_users_file(load, tmp_path):
    with pytest.raises(UsageError, match="a cycle") as raised:
        load(cwrap='amend = true\nlua_depends = ["nn"]')
    assert f"{tmp_path}/cwrap.toml: key 'lua_depends': nn" in raised.value.hint


def test_a_chain_longer_than_pythons_stack(load):
    book = load(r0=SOURCE, **{f"r{n}": f'depends = ["r{n - 1}"]{SOURCE}' for n in range(1, 1100)})
    assert book.in_order(["r1099"]) == ["luajit", *(f"r{n}" for n in range(1100))]


def test_an_override_replaces(load):
    recipe = load(cunn=SOURCE).recipes["cunn"]
    assert (recipe.depends, recipe.gpu, recipe.source.git) == ((), None, None)


def test_an_amendment_adds_to_lists_and_merges_tables(load):
    text = f'amend = true\n[source]\ncommit = "{"a" * 40}"\n[[settings]]\nnvcc_flags = ["-G"]'
    old, new = load().recipes["cutorch"], load(cutorch=text).recipes["cutorch"]
    assert (new.source.commit, new.source.git) == ("a" * 40, old.source.git)
    assert (new.settings[:-1], new.settings[-1].nvcc_flags) == (old.settings, ("-G",))
    stacks = load(**{"torch-stack": 'amend = true\nstack = ["optim"]'}).stacks
    assert stacks["torch-stack"].stack[-2:] == ("cunn", "optim")


def test_an_error_in_an_amendment_counts_its_own_tables(load):
    with pytest.raises(UsageError, match=r"cutorch\.toml: unknown key 'settings\[1\]\.flags'"):
        load(cutorch="amend = true\n[[settings]]\nflags = []")


def test_a_later_folder_wins(tmp_path):
    for name in "ab":
        write(tmp_path / name / "mine.toml", f'summary = "{name}"{SOURCE}')
    assert load_recipes([tmp_path / "a", tmp_path / "b"]).recipes["mine"].summary == "b"


def test_other_files_in_the_folder_are_passed_over(load, tmp_path):
    for name in ("rebuild.toml", "pyproject.toml", "._mine.toml", "mine.toml~", "README.md"):
        write(tmp_path / name, "junk")
    assert load().files == load_recipes().files


def test_folders_and_file_names_that_will_not_do(load, tmp_path):
    with pytest.raises(UsageError, match="is not a folder"):
        load_recipes([tmp_path / "absent"])
    with pytest.raises(UsageError, match="name the same recipe"):
        load(mine=SOURCE, MINE=SOURCE)
    with pytest.raises(UsageError, match="not a recipe's name"):
        load(**{"A copy": SOURCE})


def test_paths_count_from_the_recipe_or_from_home(load, home):
    assert load(a='[source]\npath = "~/caf\u00e9"').recipes["a"].source.path == home / "caf\u00e9"


def test_a_library_to_link_keeps_its_letter_case(load):
    book = load(a=SOURCE + '[[libraries]]\nname = "x11"\nlink = ["X11"]')
    assert book.recipes["a"].libraries[0].link == ("X11",)


def test_a_digest_follows_contents_not_places_or_prose(tmp_path):
    copy = shutil.copytree(SHIPPED, tmp_path / "copy")
    write(copy / "nn.toml", 'amend = true\nsummary = "other words"')

    def digests(*folders):
        book = load_recipes(folders)
        return {name: recipe_digest(book, name, Conditions(cuda=(12, 1))) for name in book.recipes}

    assert digests(copy) == digests()
    write(copy / "compat/legacy_warp.h", "// changed")
    assert digests(copy)["cutorch"] != digests()["cutorch"]


def test_a_recipe_that_was_copied_from_release_0_2_loads(tmp_path):
    write(tmp_path / "mine.toml", f'format = 2\nstill_good = ["{"0" * 64}"]\n{SOURCE}')
    assert "mine" in load_recipes([tmp_path]).recipes


@pytest.mark.parametrize(
    ("bounds", "inside"),
    [
        ("", [9.0, 11.1, 11.2, 12.9]),
        (">=9,<11.2", [9.0, 11.1]),
        ("11", [11.1, 11.2]),
        ("<=11", [9.0, 11.1, 11.2]),
        (" > 11 ", [12.9]),
        ("==11.2", [11.2]),
    ],
)
def test_ranges(bounds, inside):
    versions = [(9, 0), (11, 1), (11, 2), (12, 9)]
    assert [float(f"{a}.{b}") for a, b in versions if in_range((a, b), bounds)] == inside


@pytest.mark.parametrize(
    ("setting", "counts"),
    [
        ('c_headers = ["first.h"]', True),
        ('c_headers = ["first.inc"]', True),
        ('edits = [{file="a.c", anchor="a", replacement="b", why="", preamble="first.h"}]', False),
    ],
)
def test_a_neighbour_is_in_the_digest_and_the_lock_if_a_build_gets_it(tmp_path, setting, counts):
    write(tmp_path / "paths.toml", f"amend = true\n[[settings]]\n{setting}\n")
    for name in ("first.h", "first.inc"):
        write(tmp_path / name, '#include "second.h"\n')
    digests = set()
    for text in ("#define N 1\n", "#define N 2\n"):
        neighbour = write(tmp_path / "second.h", text)
        book = load_recipes([tmp_path])
        digests.add(recipe_digest(book, "paths", Conditions((), None)))
    assert (len(digests) == 2) == counts
    assert (neighbour in files_named_by(book, "paths")) == counts


WHOLE, AMENDMENT, BROKEN = SOURCE, "amend = true", "["


@pytest.mark.parametrize(
    ("remembered", "named", "in_force"),
    [
        (WHOLE, None, "old"),
        (AMENDMENT, None, "old"),
        (WHOLE, WHOLE, "new"),
        (AMENDMENT, WHOLE, "new"),
        (WHOLE, AMENDMENT, "old new"),
        (AMENDMENT, AMENDMENT, "new"),
        (BROKEN, AMENDMENT, "new"),
        (BROKEN, WHOLE, "new"),
    ],
)
def test_a_file_that_is_named_now_and_one_from_before(tmp_path, remembered, named, in_force):
    old = write(tmp_path / "old/nn.toml", remembered)
    folders = [write(tmp_path / "new/nn.toml", named).parent] if named else []
    book = load_recipes(folders, {old: old})
    assert [path.parent.name for path in book.users_files["nn"]] == in_force.split()


@pytest.mark.parametrize(
    ("change", "gone"),
    [
        ("optional = true", ""),
        (f'commit = "{"2" * 40}"', "kept sha256"),
        ('path = "src"', "kept sha256"),
        (f'git = "fork"\ncommit = "{"2" * 40}"', "kept sha256 subfolder"),
        (f'kept = "b.tar"\nsha256 = "{"2" * 64}"', "git commit"),
    ],
)
def test_what_described_a_source_goes_with_it(tmp_path, change, gone):
    old = {"git": "url", "commit": "1" * 40, "subfolder": "s", "kept": "a.tar", "sha256": "1" * 64}
    lines = "".join(f'{key} = "{value}"\n' for key, value in old.items())
    write(tmp_path / "a/mine.toml", f"[source]\n{lines}")
    write(tmp_path / "b/mine.toml", f"amend = true\n[source]\n{change}")
    source = load_recipes([tmp_path / "a", tmp_path / "b"]).recipes["mine"].source
    assert {key for key in old if not getattr(source, key)} == {*gone.split()}


@pytest.mark.parametrize(
    ("text", "is_forked", "is_pinned"),
    [
        ('summary = "x"', False, True),
        (SOURCE, True, False),
        ('[[settings]]\npatches = ["nn.toml"]', False, False),
    ],
)
def test_what_an_amendment_leaves_as_shipped(load, text, is_forked, is_pinned):
    book = load(nn=f"amend = true\n{text}")
    assert ("nn" in book.forked, "nn" in book.pinned) == (is_forked, is_pinned)
    assert "torch" in book.pinned - book.forked
