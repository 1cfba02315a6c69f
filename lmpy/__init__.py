"""lmpy: R's `lm()` for Python, to the byte.

The examples in the docstrings assume `from lmpy import *`.
"""

from typing import Any

import lazy_loader

__version__ = "0.3.0"

# The public names are listed in __init__.pyi. A program loads only the kinds of model that it uses.
_public_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        return _public_name(name)
    if name.startswith("_"):
        raise AttributeError(f"module 'lmpy' has no attribute {name!r}")
    from lmpy.models.base import Model
    from lmpy.models.guesses import no_name

    raise no_name(name, __all__, Model)
