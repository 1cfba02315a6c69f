"""Where a design is balanced and its variances are positive, a mixed model's F tests are those of `Error()`."""

import itertools
import os

import numpy as np
import pandas as pd
import pytest

from lmpy import aov, lmer

SEED = int(os.environ.get("LMPY_SEED", "1"))

DESIGNS = {
    "blocks": ("a", "id", ["id"]),
    "split plot": ("group * a", "id", ["id"]),
    "two within": ("group * a * b", "id/(a * b)", ["id", "id:a", "id:b"]),
    "split-split plot": ("group * a * b", "id/a", ["id", "id:a"]),
    "nested treatment": ("a / b", "id", ["id"]),
}


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("design", DESIGNS)
def test_f_tests_equal_those_of_the_strata(design, number):
    fixed, error, groupings = DESIGNS[design]
    rng = np.random.default_rng([SEED, number])
    groups, each, a, b = rng.integers(2, 4), rng.integers(4, 8), rng.integers(2, 5), rng.integers(2, 4)
    cells = itertools.product(range(groups * each), range(a), range(b))
    frame = pd.DataFrame(cells, columns=["id", "a", "b"]).assign(group=lambda rows: rows["id"] % groups)
    frame["y"] = rng.normal(size=len(frame)) + 0.3 * frame["a"]
    for grouping in groupings:
        codes = frame.groupby(grouping.split(":")).ngroup()
        frame["y"] += (12 if grouping == "id" else 3) * rng.normal(size=codes.max() + 1)[codes]
    frame = frame.astype(dict.fromkeys(["id", "a", "b", "group"], "category"))
    strata = aov(f"y ~ {fixed} + Error({error})", frame).tidy()
    error_df = strata[strata["term"] == "Residuals"].set_index("stratum")["df"]
    expected = strata[strata["term"] != "Residuals"].set_index("term")
    fit = lmer(f"y ~ {fixed} + {' + '.join(f'(1 | {each})' for each in groupings)}", frame)
    for type, ddf in itertools.product((1, 2, 3), ("Satterthwaite", "Kenward-Roger")):
        table = fit.anova(type=type, ddf=ddf).to_frame().loc[expected.index]
        np.testing.assert_array_equal(table["NumDF"], expected["df"])
        np.testing.assert_allclose(table["DenDF"], error_df[expected["stratum"]], rtol=1e-6)
        np.testing.assert_allclose(table["F value"], expected["statistic"], rtol=1e-6)
        np.testing.assert_allclose(table["Pr(>F)"], expected["p.value"], rtol=1e-5)
