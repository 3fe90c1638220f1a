"""The programs that tests use and the README does not ask for. Without one, its tests skip."""

import shutil
import subprocess
from functools import cache

import pytest

COMPILERS = ("cc", "gcc", "g++", "make")
LMOD = "/usr/share/lmod/lmod/libexec/lmod"
# A test that starts one of these itself need not ask first: conftest.py skips it.
OPTIONAL = {*COMPILERS, "c++", "nm", "readelf", "localedef", "zstd", "unshare", "setpriv"}


def needs(*programs, path=None):
    if missing := [name for name in programs if not shutil.which(name, path=path)]:
        pytest.skip(f"needs {', '.join(missing)}")


def needs_namespaces(*options):
    """`options` are those of unshare."""
    needs("unshare")
    if not _may_unshare(*options):
        pytest.skip(f"'unshare {' '.join(options)}' is not permitted here")


@cache
def _may_unshare(*options):
    return subprocess.run(["unshare", *options, "true"], capture_output=True).returncode == 0
