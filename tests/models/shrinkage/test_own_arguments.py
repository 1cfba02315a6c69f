"""`ncomp` and `lambdas`, given after the fit."""

import dask.dataframe as dd
import numpy as np
import pytest

from lmpy import LmpyError, lm_ridge, load, pcr

FORMULA = "mpg ~ wt + hp + disp + factor(cyl)"


@pytest.mark.parametrize(
    ("first", "change", "last"),
    [
        ({"variance": 0.9, "scale": True}, {"ncomp": 4}, {"ncomp": 4, "scale": True}),
        ({"ncomp": 1}, {"eigenvalue": 0.2, "scale": True}, {"eigenvalue": 0.2, "scale": True}),
        ({"ncomp": 2, "scale": True}, {"scale": None}, {"ncomp": 2}),
        ({"ncomp": 2}, {"ncomp": None}, {}),
        ({"ncomp": 2}, {"variance": None, "subset": "am == 1"}, {"ncomp": 2, "subset": "am == 1"}),
    ],
)
def test_update_takes_the_arguments_of_pcr(mtcars, first, change, last):
    assert str(pcr(FORMULA, mtcars, **first).update(**change)) == str(pcr(FORMULA, mtcars, **last))


def test_update_takes_other_penalties(mtcars):
    path = lm_ridge(FORMULA, mtcars, lambdas=[1, 2])
    assert (
        path.update(lambdas=5).update(". ~ . - hp").coef().equals(lm_ridge(f"{FORMULA} - hp", mtcars, lambdas=5).coef())
    )
    assert path.update(lambdas=None).lambdas.tolist() == [0]


def test_another_ncomp_predicts_as_its_own_fit_does(mtcars, tmp_path):
    mtcars = mtcars.assign(hp=mtcars.hp.mask(mtcars.carb == 3))
    fit, other = (pcr(FORMULA, mtcars, ncomp=ncomp, scale=True, na_action="exclude") for ncomp in (1, 3))
    fit.save(tmp_path / "fit.json")
    loaded = load(tmp_path / "fit.json")
    lazy = fit.predict(dd.from_pandas(mtcars, 2, sort=False), ncomp=3).compute()
    for found in (fit.predict(ncomp=3), fit.predict(mtcars, ncomp=[1, 3])[3], loaded.predict(mtcars, ncomp=3), lazy):
        np.testing.assert_allclose(found, other.predict(mtcars))
    np.testing.assert_allclose(*(each.predict(mtcars, ncomp=3, interval="prediction") for each in (fit, other)))
    np.testing.assert_allclose(fit.coef(3), other.coef())
    with pytest.raises(LmpyError, match="needs the rows"):
        loaded.predict(mtcars, ncomp=3, se_fit=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"ncomp": 6}, "only 5 directions"),
        ({"ncomp": [1, 0]}, "'ncomp' must be"),
        ({"ncomp": [None]}, "'ncomp' must be"),
        ({"ncomp": []}, "empty"),
        ({"ncomp": [1, 2], "se_fit": True}, "one `ncomp` at a time"),
    ],
)
def test_a_bad_ncomp_is_refused(mtcars, arguments, words):
    with pytest.raises(LmpyError, match=words):
        pcr(FORMULA, mtcars).predict(mtcars, **arguments)
