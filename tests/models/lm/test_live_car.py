"""`outlier_test` and `ncv_test` on seeded random data, against car."""

import numpy as np
import pytest

from tests.models.aov.designs import DESIGNS, SEED, assert_agree, case, several_responses

pytestmark = pytest.mark.usefixtures("rscript")

OUTLIER_ARGUMENTS = [
    ("", ""),
    (", cutoff = Inf, n.max = 4", ", cutoff=np.inf, n_max=4"),
    (", cutoff = 5, n.max = Inf, order = FALSE", ", cutoff=5, n_max=np.inf, order=False"),
    (", cutoff = 0.001", ", cutoff=0.001"),
]


def test_outliers_and_variance(tmp_path):
    rng, cases, frames = np.random.default_rng(SEED), [], {}
    for i in range(DESIGNS):
        name, formula = f"d{i}", f"y2 ~ {rng.choice(['x + f', 'f * z', 'x + twice + offset(w)', '0 + x + z'])}"
        frames[name] = frame = several_responses(rng)
        frame["y2"] *= 1 + (rng.random(len(frame)) < 0.04)
        r, py = [("", ""), (", weights = w", ", weights='w'"), (", na.action = na.exclude", ", na_action='exclude'")][
            i % 3
        ]
        linear = f"lm({formula}, {name}{r})", f"lm('{formula}', {name}{py})"
        family = rng.choice(["poisson", "Gamma", "quasipoisson"])
        counts = (
            f"glm(round(y2) ~ x + f, {family}, {name}{r})",
            f"glm('round(y2) ~ x + f', {name}, family='{family}'{py})",
        )
        theirs, ours = OUTLIER_ARGUMENTS[i % len(OUTLIER_ARGUMENTS)]
        cases += [case(name, f"car::outlierTest({a}{theirs})", f"outlier_test({b}{ours})") for a, b in (linear, counts)]
        cases.append(case(name, f"car::ncvTest({linear[0]})", f"ncv_test({linear[1]})"))
        cases.append(case(name, f"car::ncvTest({linear[0]}, ~ g + log(w))", f"ncv_test({linear[1]}, '~ g + log(w)')"))
    assert_agree(cases, frames, tmp_path)
