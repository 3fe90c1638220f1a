"""`lock` and `sync`: the same install again, on another machine and years later."""

import shutil
import tomllib

import pytest

from tests.integration import plain
from tests.integration.rig import CPU_PACKAGES, GPU_PACKAGES, worked_on
from tests.integration.test_wanted import AMENDMENT, says
from tests.rocks.making import commit, git, offer, rock
from tests.support import MINI_TORCH, lua, rebuild, write

ROCKS = ["below", "cloned", "mine", "served"]


@pytest.fixture
def paper(old, tmp_path):
    """A project with a lock file for rocks from a server, a repository and a folder of its own."""
    commit(below := rock(tmp_path / "repositories", "below"))
    commit(cloned := rock(tmp_path / "repositories", "cloned"))
    offer(tmp_path / "server", "below", url=f"git+file://{below}")
    served = rock(tmp_path / "files", "served", needs=["below"])
    archive = shutil.make_archive(tmp_path / "files/served", "gztar", served.parent, served.name)
    offer(tmp_path / "server", "served", url=f"file://{archive}", needs=["below"])
    folder = tmp_path / "paper"
    write(folder / "recipes/mine.toml", AMENDMENT)
    rocks = "served", f"file://{cloned}/.git", rock(folder, "mine")
    rebuild("add", *rocks, "--recipes", folder / "recipes")
    rebuild("lock", cwd=folder)
    return folder


@pytest.fixture
def colleague(tmp_path):
    """The options for another install, with an empty cache."""
    return "--prefix", plain.bare(tmp_path / "other/install"), "--cache", tmp_path / "other/cache"


def test_a_clone_gets_the_same_rocks_after_all_has_moved_on(paper, colleague, tmp_path):
    for name in ("below", "cloned"):
        write(tmp_path / f"repositories/{name}-1.0-1/{name}.lua", "return 'later'\n")
        git(tmp_path / f"repositories/{name}-1.0-1", "commit", "-am", "later")
    shutil.rmtree(tmp_path / "server")
    shutil.rmtree(paper / "recipes")
    clone = paper.rename(tmp_path / "clone")

    foreseen = rebuild("sync", *colleague, "--dry-run", "--json", cwd=clone)
    assert sorted(worked_on(foreseen)) == ROCKS and not colleague[1].is_symlink()
    assert sorted(worked_on(rebuild("sync", *colleague, "--json", cwd=clone))) == ROCKS
    assert [says(colleague[1], name) for name in ROCKS] == ["1.0-1", "1.0-1", "amended", "1.0-1"]
    assert worked_on(rebuild("sync", *colleague, "--json", cwd=clone)) == []
    rebuild("lock", "again.lock", *colleague[:2], cwd=clone)
    assert (clone / "again.lock").read_text() == (clone / "rebuild.lock").read_text()


def test_sync_takes_an_install_back_to_the_file(paper, old, tmp_path):
    assert worked_on(rebuild("sync", "--json", cwd=paper)) == []
    write(tmp_path / "repositories/cloned-1.0-1/cloned.lua", "return 'later'\n")
    git(tmp_path / "repositories/cloned-1.0-1", "commit", "-am", "later")
    rebuild("add", "cloned", rock(tmp_path, "more"), "--force")
    assert says(old, "cloned") == "later"
    run = rebuild("sync", paper / "rebuild.lock", "--json")
    assert worked_on(run) == ["cloned"] and says(old, "cloned") == "1.0-1"
    assert "keeps what the lock file does not name: more" in run.stderr


def test_a_source_that_is_not_as_locked_is_refused(paper, colleague, tmp_path):
    write(module := paper / "mine-1.0-1/mine.lua", "return 'edited'\n")
    said = rebuild("sync", *colleague, cwd=paper, status=2).stderr
    assert "mine-1.0-1, is not as the lock file has it" in said
    write(module, "return '1.0-1'\n")
    write(tmp_path / "files/served-1.0-1/served.lua", "return 'swapped'\n")
    shutil.make_archive(tmp_path / "files/served", "gztar", tmp_path / "files", "served-1.0-1")
    assert "served" in rebuild("sync", *colleague, cwd=paper, status=1).stderr
    assert not colleague[1].is_symlink()


def test_lock_overwrites_only_a_lock_file(paper):
    notes = write(paper / "notes.txt", "mine\n")
    assert "is not a lock file" in rebuild("lock", notes, status=1).stderr
    assert notes.read_text() == "mine\n"
    assert "by hand: luajit and notes" in " ".join(
        rebuild("lock", "--json", cwd=paper).json["warnings"]
    )


def test_a_rocks_own_repository_can_hold_its_lock_file(old, colleague, tmp_path):
    commit(own := rock(tmp_path, "mine"))
    rebuild("add", own)
    rebuild("lock", cwd=own)
    git(own, "add", ".")
    rebuild("sync", *colleague, cwd=own.rename(tmp_path / "clone"))
    assert says(colleague[1]) == "1.0-1"
    write(tmp_path / "clone/mine.lua", "return 'edited'\n")
    for command in ("sync", "lock"):
        run = rebuild(command, *colleague[:2], cwd=tmp_path / "clone")
        assert "clone has changed since mine was built" in run.stdout


def test_secrets_stay_out_of_the_file_and_that_is_said(old, colleague, tmp_path):
    command = "echo https://me:SECRET@files.example/data"
    build = f'type = "command", build_command = "{command}", install = {{lua = {{"keyed.lua"}}}}'
    write(tmp_path / "own/mine.toml", AMENDMENT.replace("amended", "https://a.example/?key=SECRET"))
    rocks = rock(tmp_path, "mine"), rock(tmp_path, "keyed", build=build)
    rebuild("add", *rocks, "--recipes", tmp_path / "own")
    said = rebuild("lock", file := tmp_path / "a.lock").stdout
    assert "URLs that keyed and mine may need" in said
    assert "SECRET" not in file.read_text()
    assert worked_on(rebuild("sync", file, "--json")) == []
    shutil.rmtree(tmp_path / "own")
    said = rebuild("sync", file, *colleague, "--dry-run").stdout
    assert said.count("is built from a copy in which URLs lack") == 2


def test_a_commit_that_is_changed_in_the_file_counts_for_an_existing_install(paper, old, tmp_path):
    first = git(cloned := tmp_path / "repositories/cloned-1.0-1", "rev-parse", "HEAD")
    write(cloned / "cloned.lua", "return 'later'\n")
    git(cloned, "commit", "-am", "later")
    file = paper / "rebuild.lock"
    text = file.read_text().replace(first, git(cloned, "rev-parse", "HEAD"))
    file.write_text(text[: text.index("[[recipes]]")])
    said = rebuild("sync", file).stderr
    assert (says(old, "cloned"), says(old)) == ("later", "1.0-1")
    assert "holds other files than the lock file" in said and "mine no longer follows" in said


def test_the_whole_stack_and_a_project_that_obeys_its_file(prefix, tmp_path):
    commit(cloned := rock(tmp_path, "cloned"))
    rebuild("add", f"file://{cloned}/.git", "--prefix", prefix)
    write(tmp_path / "paper/train.lua", "require 'nn'\nrequire 'cloned'\n")
    rebuild("lock", file := tmp_path / "paper/rebuild.lock", "--prefix", prefix)
    locked = tomllib.loads(file.read_text())
    assert (locked["format"], locked["targets"]) == (1, ["5.2", "6.1"])
    assert locked["sources"]["nn"]["location"] == str(MINI_TORCH / "extra/nn")
    write(cloned / "cloned.lua", "return 'later'\n")
    git(cloned, "commit", "-am", "later")

    there = "--prefix", tmp_path / "new/install"
    run = rebuild("sync", file, *there, "--json")
    assert sorted(worked_on(run)) == sorted([*CPU_PACKAGES, *GPU_PACKAGES, "cloned"])
    assert run.json["targets"] == ["5.2", "6.1"]
    assert lua(there[1], "require 'nngraph' print((require 'cloned'))") == "1.0-1"
    other = rebuild("sync", file, *there, "--arch", "6.1", "--dry-run", "--json")
    assert worked_on(other) == GPU_PACKAGES and "was built for 5.2 and 6.1" in other.stdout

    rebuild("add", "cloned", "--force", *there)
    planned = rebuild("project", file.parent, *there, "--server", tmp_path, "--dry-run", "--json")
    assert "cloned" in worked_on(planned) and f"Following {file}" in planned.stderr
