"""Every test gets a home of its own, and none of the caller's settings."""

import os
import shutil

import plumbum  # noqa: F401  pytest-subprocess intercepts plumbum only if this comes first.
import pytest
from hypothesis import HealthCheck, settings

from tests.programs import OPTIONAL

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

_SETTINGS = ("REBUILD_", "XDG_", "SLURM_", "LUA_", "LUAROCKS_", "TORCH_")


def pytest_configure():
    for name in [name for name in os.environ if name.startswith(_SETTINGS)]:
        del os.environ[name]
    # Or each of a thousand runs of the command would compile its modules again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder)
    return folder


def pytest_collection_modifyitems(items):
    """The longest file starts first, or one worker would be left alone with it."""
    items.sort(key=lambda item: item.path.name != "test_toolkits.py")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail what skips, GPU tests aside")


def _skip_for_a_missing_program():
    try:
        return (yield)
    except FileNotFoundError as error:
        if error.filename in OPTIONAL and not shutil.which(error.filename):
            pytest.skip(f"needs {error.filename}")
        raise


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skip_for_a_missing_program())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skip_for_a_missing_program())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and item.config.getoption("--no-skips")
        and not item.get_closest_marker("gpu")
    ):
        report.outcome = "failed"
        report.longrepr = f"would be skipped: {report.longrepr[-1]}"
    return report
