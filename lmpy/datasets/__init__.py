"""The data sets that ship with lmpy, as R and its packages distribute them."""

from __future__ import annotations

import tomllib
from importlib import resources
from typing import Any

import pandas as pd

from lmpy.errors import LmpyError, suggestion


def catalogue() -> dict[str, Any]:
    return tomllib.loads(resources.files(__name__).joinpath("catalogue.toml").read_text("utf-8"))


def dataset(name: str) -> pd.DataFrame:
    """R's data set of this `name`, with its row names and factor levels; `attrs["source"]` credits it.

    They are mtcars, iris, PlantGrowth, ToothGrowth, warpbreaks, airquality, USArrests, longley, cars, sleepstudy,
    ChickWeight, housing and OBrienKaiserLong.

    >>> dataset("mtcars").index[0]
    'Mazda RX4'
    """
    known = catalogue()
    if name not in known:
        raise LmpyError(
            f"there is no data set {name!r}{suggestion(str(name), known) or '; there are ' + ', '.join(known)}"
        )
    entry = known[name]
    ordered = entry.get("ordered", [])
    levels = {column: pd.CategoricalDtype(each, column in ordered) for column, each in entry.get("levels", {}).items()}
    with resources.files(__name__).joinpath(f"{name}.csv").open("rb") as file:
        frame = pd.read_csv(file, dtype=levels | {"(row)": str})
    frame = frame.set_index("(row)").rename_axis(None) if "(row)" in frame else frame
    frame.attrs["source"] = entry["source"]
    return frame
