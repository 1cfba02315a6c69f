"""Random mixed models: unbalanced, nested, crossed, weighted, badly scaled, and with variances that are truly zero."""

from typing import NamedTuple

import numpy as np
import pandas as pd

FIXED = ["1", "x", "x + f", "x * f", "f * h", "f * h + x", "x * z + h", "f * between", "o + between + x", "f * h * x"]
EFFECTS = ["1 |"] * 6 + ["x |"] * 3 + ["0 + x |", "x ||", "h |", "0 + h |", "x + z |", "x + z ||"]
GROUPINGS = {
    "single": ["g"],
    "nested": ["school/g"],
    "nested apart": ["school", "school:g"],
    "three levels": ["region", "school", "g"],
    "crossed": ["g", "item"],
    "three crossed": ["g", "item", "rater"],
    "nested and crossed": ["g", "school", "item"],
    "interaction": ["g", "g:h"],
}


class Design(NamedTuple):
    formula: str
    frame: pd.DataFrame
    reml: bool
    weighted: bool
    sum_contrasts: bool
    #: The same rows with x and y in awkward units, or None.
    rescaled: pd.DataFrame | None

    @property
    def arguments(self):
        contrasts = {name: "contr.sum" for name in "fh" if self.sum_contrasts and name in self.fixed.split()}
        return {"reml": self.reml, "weights": "w" if self.weighted else None, "contrasts": contrasts or None}

    @property
    def fixed(self):
        return self.formula.partition("(")[0]


def random_design(seed, number):
    rng = np.random.default_rng([seed, number])
    groups = int(rng.choice([6, 12, 24, 40]))
    g = np.repeat(np.arange(groups), rng.integers(*[(2, 12), (5, 20)][rng.integers(2)], groups))
    size = len(g)
    school = np.sort(rng.permutation(groups) % max(3, groups // 3))
    frame = pd.DataFrame(
        {
            "g": g + 1,
            "school": [f"s{each}" for each in school[g]],
            "region": school[g] // 2 + 1,
            "item": rng.integers(rng.integers(4, 20), size=size),
            "rater": rng.choice(list("klmnp"), size),
            "x": rng.normal(rng.choice([0, 2]), 1, size),
            "z": rng.normal(size=size),
            "f": rng.choice(list("abc"), size, p=[0.4, 0.35, 0.25]),
            "h": rng.choice(["u", "v"], size),
            "o": rng.integers(3, size=size),
            "between": np.array(["lo", "hi"])[g % 2],
            "w": rng.uniform(0.2, 3, size),
        }
    )
    frame["o"] = pd.Categorical(frame["o"], ordered=True)
    weighted = rng.random() < 0.25
    y = rng.normal(size=size) / np.sqrt(frame["w"] if weighted else 1) + 0.5 * frame["x"] + 0.4 * (frame["f"] == "b")
    groupings = GROUPINGS[rng.choice(list(GROUPINGS))]
    effects = [rng.choice(EFFECTS) if rng.random() < 1.3 / len(groupings) else "1 |" for _ in groupings]
    effects = ["1 |" if ":h" in name and "h" in each else each for each, name in zip(effects, groupings, strict=True)]
    if "g:h" in groupings and "h" in effects[0]:
        effects[0] = "x |"
    for name in dict.fromkeys(part for each in groupings for part in (each, *each.split("/"))):
        codes = frame.groupby(name.replace("/", ":").split(":")).ngroup().to_numpy()
        for column in (1, frame["x"], frame["z"], frame["h"] == "v"):
            spread = rng.choice([0, 0.4, 1, 4], p=[0.15, 0.35, 0.4, 0.1])
            if np.ndim(column) == 0 or any(each != "1 |" for each in effects):
                y = y + spread * rng.normal(size=codes.max() + 1)[codes] * column
    frame["y"] = y
    if rng.random() < 0.2:
        frame.loc[rng.choice(size, 2), rng.choice(["y", "x"])] = np.nan
    terms = [f"({each} {name})" for each, name in zip(effects, groupings, strict=True)]
    rescaled = None
    if rng.random() < 0.25:
        # Independent effects are another model when x has another origin.
        origin = 0 if any("||" in each or "0 + x" in each for each in effects) else rng.choice([2000, 1e5])
        unit = 10.0 ** rng.integers(-8, 9)
        rescaled = frame.assign(x=(frame["x"] + origin) * unit, y=(frame["y"] + 1e4) * 10.0 ** rng.integers(-8, 9))
    formula = f"y ~ {rng.choice(FIXED)} + {' + '.join(terms)}"
    return Design(formula, frame, bool(rng.random() < 0.75), bool(weighted), bool(rng.random() < 0.25), rescaled)
