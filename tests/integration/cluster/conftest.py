import shutil

import pytest

from tests.support import PROJECT, write

RECIPE = """
[source]
path = "square"
[gpu]
files = ["lib/lua/*/libsquare.so"]
[[checks]]
name = "the node's own trouble"
lua = '''
local trouble = io.open(%r .. (io.popen('uname -n'):read()))
if trouble then assert(loadstring(trouble:read('*a')))() end
'''
"""


@pytest.fixture
def square(built, tmp_path):
    """The options that build a small GPU rock with no Torch below it, in seconds."""
    shutil.copytree(PROJECT / "examples/recipes/square", tmp_path / "recipes/square")
    write(tmp_path / "recipes/square.toml", RECIPE % str(tmp_path / "trouble-on-"))
    return "--recipes", tmp_path / "recipes"
