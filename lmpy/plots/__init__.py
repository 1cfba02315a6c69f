"""Plots. matplotlib is optional, so these modules are imported on use."""

import importlib.util

from lmpy.errors import LmpyError

if importlib.util.find_spec("matplotlib") is None:
    raise LmpyError("plots need lmpy's `plot` extra. Install it with: pip install matplotlib textalloc")
