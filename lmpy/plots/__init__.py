"""Plots. matplotlib is optional, so these modules are imported on use."""

import importlib.util

from lmpy.errors import LmpyError

if importlib.util.find_spec("matplotlib") is None:
    raise LmpyError("plots need matplotlib, which lmpy's `plot` extra holds. Install it with: pip install matplotlib")
