"""Rebuild Lua Torch7 for the GPUs you have, prove it, and keep the old install.

The names in `__init__.pyi` are the public interface, with the attributes of what they return.
They are imported on first use, so that `rebuild --help` does not pay for them.
"""

import os
import re
from importlib import import_module

__version__ = "0.3.0"

with open(os.path.join(os.path.dirname(__file__), "__init__.pyi"), encoding="utf-8") as _stub:
    _imports = re.findall(r"from (\S+) import \(?\s*(\w+)", _stub.read())
_MODULE_OF = {name: module for module, name in _imports}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'rebuild' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
