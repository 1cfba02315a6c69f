import numpy as np
import pytest

from tests.anova_tables.designs import DESIGNS, SEED, assert_agree, case, repeated_measures

pytestmark = pytest.mark.usefixtures("rscript")

STRATA = [
    "g * a + Error(id/a)",
    "g * a * b + Error(id/(a * b))",
    "g * a + b + x + Error(id/(a + b))",
    "a * b + age + Error(id/a/b)",
    "g * a + Error(id)",
    "g + a + Error(site/id/a)",
    "g + a * b + Error(site/seat/(a * b))",
    "g * t + Error(id/t)",
    "g + b + Error(id/(t * b))",
    "g + x + Error(id + a)",
    "g * b + Error(id * a)",
    "a + b + Error(id + visit)",
    "a + b + Error(visit + id + id:b)",
    "0 + g + a + Error(id/a)",
    "g + a + Error(age)",
    "g + a + Error(id:a)",
    "1 + Error(id/a)",
    "g + a + Error(id/poly(x, 2))",
]


def test_strata(tmp_path):
    rng, cases, frames = np.random.default_rng(SEED), [], {}
    for i in range(max(DESIGNS, 2 * len(STRATA))):
        name, formula = f"d{i}", f"y ~ {STRATA[i // 2 % len(STRATA)]}"
        frames[name] = repeated_measures(rng, complete=i % 2 == 0)
        r, py = f"aov({formula}, data = {name})", f"aov('{formula}', data={name}, data_name='{name}')"
        cases += [case(name, r, py), case(name, f"summary({r})", f"{py}.summary()")]
        cases.append(case(name, f"unlist(coef({r}))", f"{py}.coef()", values=True))
    assert_agree(cases, frames, tmp_path)
