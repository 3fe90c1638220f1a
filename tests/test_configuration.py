import pytest

from rebuild import Options
from rebuild.configuration import resolve
from rebuild.errors import UsageError
from rebuild.system import places
from tests.support import write


@pytest.fixture(autouse=True)
def no_torch_on_path(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home / "bin"))


def targets(**options):
    settings = resolve(Options(**options))
    return settings.targets and " ".join(map(str, settings.targets.targets)), settings.targets_from


def test_defaults(home):
    settings = resolve(None)
    assert (settings.prefix, settings.cache) == (home / "torch/install", home / ".cache/rebuild")
    assert (settings.targets, settings.jobs, settings.fetch_toolchain) == (None, None, None)


def test_each_place_beats_the_one_before(home, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "3.5")
    assert targets() == ("3.5", "TORCH_CUDA_ARCH_LIST")
    file = write(home / ".config/rebuild/rebuild.toml", "arch = 5.2")
    assert targets() == ("5.2", str(file))
    file = write(home / "rebuild.toml", "arch = 6.1")
    assert targets() == ("6.1", str(file))
    monkeypatch.setenv("REBUILD_ARCH", "7.0")
    assert targets() == ("7.0", "REBUILD_ARCH")
    assert targets(arch=["8.6", "V100"]) == ("7.0 8.6", "--arch")
    assert targets(arch="Auto")[0] is None


def test_settings_merge_key_by_key(home, monkeypatch):
    write(home / "rebuild.toml", "jobs = 3\nptx = true\nFetch-Toolchain = true\ntoolkit = 12.4")
    monkeypatch.setenv("REBUILD_PTX", "0")
    monkeypatch.setenv("REBUILD_JOBS", "")
    monkeypatch.setenv("REBUILD_RECIPES", "a::/b")
    settings = resolve(Options(driver_cuda="12.2"))
    assert (settings.jobs, settings.ptx, settings.fetch_toolchain) == (3, False, True)
    assert (settings.toolkit, settings.driver) == ("12.4", (12, 2))
    assert [str(folder) for folder in settings.recipes] == [f"{home}/a", "/b"]


@pytest.mark.parametrize(
    ("line", "means"),
    [
        ("arch = 6.1", "6.1"),
        ("arch = 61", "6.1"),
        ("arch = 10.0", "10.0"),
        ("arch = [8, 9]", "8.0 9.0"),
        ('ARCH = [6.1, "V100", "8.6+ptx"]', "6.1 7.0 8.6+PTX"),
        ('\ufeffarch = "6.1,5.2"\r\n', "5.2 6.1"),
    ],
)
def test_arch_as_people_write_it(home, line, means):
    write(home / "rebuild.toml", line)
    assert targets()[0] == means


def test_paths_count_from_where_they_are_written(home, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "etc"))
    text = 'prefix = "~/Zo\u00eb"\nsource = "../distro/"\nrecipes = "mine"\ntoolkit = "cuda-12"'
    write(home / "etc/rebuild/rebuild.toml", text)
    settings = resolve(Options(cache="here"))
    assert (settings.prefix, settings.source) == (home / "Zo\u00eb", home / "etc/distro")
    assert (settings.recipes, settings.cache) == ((home / "etc/rebuild/mine",), home / "here")
    assert settings.toolkit == f"{home}/etc/rebuild/cuda-12"


def test_upstream_overrules_a_source_from_a_weaker_place(home):
    write(home / "rebuild.toml", 'source = "distro"')
    assert resolve(Options(upstream=True)).source is None
    with pytest.raises(UsageError, match="exclude each other"):
        resolve(Options(upstream=True, source="distro"))


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("archs = 6.1", "unknown key 'archs'"),
        ("arch = 6.3", "there is no such architecture as 6.3"),
        ("arch = []", "the list of targets is empty"),
        ("arch = true", "key 'arch': "),
        ("arch = 6.1\nArch = 8.6", "key 'arch' is given twice"),
        ("jobs = 0", "key 'jobs': "),
        ('prefix = ""', "key 'prefix': must be a path"),
        ("toolkit = 124", "key 'toolkit': must be a version such as 12.4"),
        ('driver_cuda = "535.104"', "key 'driver_cuda': must be a version such as 12.4"),
    ],
)
def test_a_bad_setting_names_its_file(home, line, says):
    file = write(home / "rebuild.toml", line)
    with pytest.raises(UsageError) as raised:
        resolve(None)
    assert raised.value.message.startswith(f"{file}: {says}")


def test_a_bad_flag_or_variable_is_named(monkeypatch):
    with pytest.raises(UsageError, match=r"--toolkit is '12\.': must be a version"):
        resolve(Options(toolkit="12."))
    monkeypatch.setenv("REBUILD_JOBS", "many")
    with pytest.raises(UsageError, match="REBUILD_JOBS is 'many'"):
        resolve(None)


def test_places_follow_absolute_xdg_variables_only(home, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", "/data")
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert str(places.toolchains_folder()) == "/data/rebuild/toolchains"
    assert places.cache_folder() == home / ".cache/rebuild"


def test_can_write_writes_nothing(home):
    assert places.can_write(home / "a/b") and not (home / "a").exists()
    assert not places.can_write(write(home / "file", "") / "below")
