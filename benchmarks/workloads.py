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
        for name, column in simulate(self.rows, self.numbers, self.levels).items():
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
STEP = Workload("step, 100k rows × 30", 100_000, 30, task="step")
