"""The seeded data that every tool is timed on."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


def simulate(rows: int, numbers: int, levels: tuple[int, ...], seed: int = 0) -> pd.DataFrame:
    """Normal predictors x1, x2, ..., half of which matter; level numbers g1, g2, ...; and a response y."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{j + 1}": rng.normal(size=rows) for j in range(numbers)})
    response = frame.iloc[:, ::2].sum(axis=1) + rng.normal(size=rows)
    groups = {f"g{j + 1}": rng.integers(0, count, rows) for j, count in enumerate(levels)}
    return frame.assign(**groups, y=response + sum(np.sin(each) for each in groups.values()))


def with_text(frame: pd.DataFrame) -> pd.DataFrame:
    """The level numbers as a text column."""
    return frame.assign(
        **{name: "level" + frame[name].astype(int).astype(str) for name in frame if name.startswith("g")}
    )


def general_frame(rows: int) -> pd.DataFrame:
    """Besides y and x1 to x5: text g1, a categorical g2, a weight w, a count k, a flag b and a share u."""
    frame, rng = with_text(simulate(rows, 5, (3, 4), seed=rows)), np.random.default_rng(rows + 1)
    frame = frame.assign(g2=frame["g2"].astype("category"), w=rng.uniform(1, 3, rows), u=rng.uniform(size=rows))
    return frame.assign(k=rng.poisson(4, rows), b=(frame["x1"] + rng.logistic(size=rows) > 0).astype(int))


def duration(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 0.1 else f"{seconds:.3g} s"


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    numbers: int
    levels: tuple[int, ...] = ()
    terms: str = ""
    task: str = "summary"

    @property
    def formula(self) -> str:
        columns = [f"x{j + 1}" for j in range(self.numbers)] + [f"g{j + 1}" for j in range(len(self.levels))]
        return f"y ~ {self.terms or ' + '.join(columns)}"

    def write(self, folder: Path) -> None:
        """A file of doubles for each column, which R and Python read alike."""
        frame = simulate(self.rows, self.numbers, self.levels)
        if self.task == "logistic":
            frame["y"] = frame["y"] / frame["y"].std() + np.random.default_rng(1).logistic(size=self.rows) > 0
        if self.task == "strata":
            frame["g1"], frame["g2"] = np.divmod(np.arange(self.rows), self.levels[1])
        if self.task == "glm_nb":
            rng = np.random.default_rng(1)
            frame["y"] = rng.poisson(np.exp(1 + frame["y"] / frame["y"].std() / 2) * rng.gamma(2, 1 / 2, self.rows))
        if self.task in ("polr", "multinom"):
            latent = frame["y"] / frame["y"].std() + np.random.default_rng(1).logistic(size=self.rows)
            frame["y"] = pd.qcut(latent, 5, labels=False)
        for name, column in frame.items():
            column.to_numpy(float).tofile(folder / str(name))


PEER_WORKLOADS = [
    Workload("32 rows × 2", 32, 2),
    Workload("1M rows × 20", 1_000_000, 20),
    Workload("500k rows, 3 numbers, 200 levels", 500_000, 3, (200,)),
    Workload("20k rows × 500", 20_000, 500),
    Workload("100k rows, 20 × 10 levels crossed", 100_000, 1, (20, 10), "x1 + g1 * g2"),
    Workload("100k rows, 100 levels × a number", 100_000, 1, (100,), "g1 * x1"),
]
ROW_COUNTS = [
    Workload("500k rows × 20", 500_000, 20),
    Workload("5M rows × 20", 5_000_000, 20),
    Workload("500k rows, 3 numbers, 200 levels", 500_000, 3, (200,)),
    Workload("5M rows, 3 numbers, 200 levels", 5_000_000, 3, (200,)),
]
MANY_LEVELS = Workload("100k rows, 2,000 + 10 levels", 100_000, 1, (2000, 10))
LOGISTIC = [
    Workload("200 rows × 4", 200, 4, task="logistic"),
    Workload("1M rows × 20", 1_000_000, 20, task="logistic"),
    Workload("1M rows, 5 numbers, 20 levels", 1_000_000, 5, (20,), task="logistic"),
    Workload("200k rows, 3 numbers, 100 levels", 200_000, 3, (100,), task="logistic"),
]
OUTCOMES = [
    Workload("glm_nb, 200k rows × 18", 200_000, 17, task="glm_nb"),
    Workload("polr, 200k rows × 18, 5 categories", 200_000, 17, task="polr"),
    Workload("multinom, 200k rows × 18, 5 categories", 200_000, 17, task="multinom"),
]
GROUPS = Workload("10,000 groups of 20 rows", 200_000, 2, (10_000,), "x1 + x2 | g1", task="groups")
STRATA = Workload("Error(id/t), 300 subjects at 200 times", 60_000, 1, (300, 200), "g2 + Error(g1/g2)", task="strata")
STEP = Workload("step, 100k rows × 30", 100_000, 30, task="step")
