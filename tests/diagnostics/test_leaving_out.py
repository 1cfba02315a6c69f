"""Outside R's own text, a row is named as pandas takes it, and `diagnose` gives code that leaves that row out."""

import numpy as np
import pytest

from lmpy import LmpyError, dataset, diagnose, glm, lm


def with_outlier():
    cars = dataset("cars").astype(float)
    cars.loc[48, "dist"] = 400
    cars.loc[3, "speed"] = np.nan
    return cars


def refitted(fit):
    finding = diagnose(fit).to_frame().loc["Influential rows"]
    code = finding["detail"].splitlines()[-1] if finding["flagged"] else finding["remedy"]
    assert not finding["flagged"] or f"\n  {code}\n" in str(diagnose(fit))
    return eval(code, {"fit": fit}), finding


@pytest.mark.parametrize(
    "subset", [None, "speed > 7 | dist < 3", "-c(1, 20)", "50:11", "c(1:49, 1:5)", np.arange(50) % 3 != 1]
)
def test_the_remedy_leaves_out_the_row_that_is_named(subset):
    fit = lm("dist ~ speed", with_outlier(), subset=subset)
    without, finding = refitted(fit)
    assert "leaves out loc[48]" in finding["detail"]
    assert without.fitted().index.equals(fit.fitted().index.drop(48))
    assert refitted(without)[0].nobs() == fit.nobs() - 2


def test_repeated_labels_lose_only_the_one_row():
    cars = with_outlier().round().set_axis(list(range(25)) * 2)
    without, finding = refitted(glm("dist ~ speed", cars, family="quasipoisson"))
    assert finding["remedy"] == 'fit.update(subset="-49")' and "loc[23]" in finding["detail"]
    assert without.nobs() == 48


def test_messages_name_rows_as_pandas_takes_them():
    cars = with_outlier()
    with pytest.raises(LmpyError, match=r"is NA in row loc\[3\]"):
        lm("dist ~ speed", cars, na_action="fail")
    with pytest.raises(LmpyError, match=r"row loc\[48\] has weight -100"):
        lm("dist ~ speed", cars, weights="300 - dist")
    with pytest.raises(LmpyError, match="row 'car 48' has weight -100"):
        lm("dist ~ speed", cars.rename("car {}".format), weights="300 - dist")
