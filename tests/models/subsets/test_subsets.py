"""regsubsets against brute force, and the ordinary fits that it hands over."""

import itertools
import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, LmpyWarning, dataset, progress, regsubsets
from lmpy.models.subsets import search as subset_search


def problem(seed, columns=9, rows=30):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + seed % 3 * rng.normal(size=(rows, 1))
    if seed % 4 == 1:
        x[:, 2], x[:, 5], x[:, 7] = x[:, 0] - x[:, 1], 2 * x[:, 4], 3
    if seed % 4 == 2:
        x[:, 1], x[:, 6] = x[:, 0] + 1e-5 * x[:, 1], x[:, 3] + 1e-4 * x[:, 6]
    slopes = [np.ones(columns), np.zeros(columns), rng.normal(size=columns)][seed // 4 % 3]
    frame = pd.DataFrame(x * 10.0 ** rng.integers(-3, 4, columns)).add_prefix("x")
    return frame.assign(y=x @ slopes + rng.normal(size=rows))


def brute_force(frame, size, forced):
    x = frame.drop(columns="y").to_numpy()
    x, y = x / np.linalg.norm(x, axis=0), frame["y"].to_numpy()
    found = []
    for subset in itertools.combinations(range(x.shape[1]), size):
        if set(forced) <= set(subset):
            design = np.column_stack([np.ones(len(x)), x[:, subset]])
            coefficients, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
            found += [np.square(y - design @ coefficients).sum()] if rank == size + 1 else []
    return sorted(found)


@pytest.mark.parametrize("seed", range(24))
def test_exhaustive_search_agrees_with_brute_force(seed):
    frame, forced = problem(seed, rows=7 if seed % 7 == 6 else 30), [3] if seed % 5 == 0 else []
    nbest, nvmax = 1 + 2 * (seed >= 12), [None, 3, 5][seed % 3]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LmpyWarning)
        table = regsubsets("y ~ .", frame, nvmax=nvmax, nbest=nbest, force_in=[f"x{j}" for j in forced]).to_frame()
    expected = [
        rss for size in range(len(forced) + 1, (nvmax or 9) + 1) for rss in brute_force(frame, size, forced)[:nbest]
    ]
    np.testing.assert_allclose(table["rss"], expected, rtol=1e-7, atol=1e-15)


@pytest.mark.parametrize("seed", range(6))
def test_no_bound_cuts_off_a_leader_among_columns_that_matter_equally(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 11)) + seed * rng.normal(size=(400, 1)) * (-1) ** (np.arange(11) * seed // 3)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x.sum(axis=1) + rng.normal(size=400))
    expected = [rss for size in range(1, 12) for rss in brute_force(frame, size, [])[:2]]
    np.testing.assert_allclose(regsubsets("y ~ .", frame, nvmax=None, nbest=2).to_frame()["rss"], expected)


def test_columns_that_matter_equally_are_pruned(monkeypatch):
    rng, visited, branches = np.random.default_rng(0), [], subset_search._split
    x = rng.normal(size=(2000, 22)) + rng.normal(size=(2000, 1))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x.sum(axis=1) + rng.normal(size=2000))
    monkeypatch.setattr(
        subset_search, "_split", lambda each, *rest: visited.append(len(each.least_rss)) or branches(each, *rest)
    )
    regsubsets("y ~ .", frame, nvmax=None)
    assert sum(visited) < 2**22 / 200


def test_an_exact_fit_ends_the_search():
    frame = problem(0, 40, 100).assign(
        y=lambda frame: frame["x3"] / frame["x3"].std() + frame["x9"] / frame["x9"].std()
    )
    assert list(regsubsets("y ~ .", frame, nvmax=None).coef(2).index) == ["(Intercept)", "x3", "x9"]


@pytest.mark.parametrize(("columns", "nvmax"), [(150, 20), (1000, 8)])
def test_a_hopeless_search_is_refused(columns, nvmax):
    with pytest.raises(LmpyError, match="more than an hour"):
        regsubsets("y ~ .", problem(4, columns, 300), nvmax=nvmax)


def test_a_long_search_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(subset_search, "_SECOND", 1e3)
    monkeypatch.setattr(progress, "QUIET_SECONDS", np.inf)
    regsubsets("y ~ .", problem(0, 15))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    regsubsets("y ~ .", problem(0, 15))
    assert "regsubsets: about" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("Ozone ~ .", {}),
        ("Ozone ~ Solar.R + Wind * factor(Month) + poly(Temp, 2)", {"subset": "Day > 2", "weights": "Day"}),
        ("Ozone ~ ordered(Month) + Solar.R + (Day > 9):Wind + offset(Temp)", {"subset": "-(1:9)"}),
        ("Ozone ~ factor(Month) + Solar.R + Wind - 1", {"contrasts": {"factor(Month)": "contr.sum"}}),
    ],
)
def test_each_model_is_an_ordinary_fit_on_the_same_rows(formula, arguments):
    air = dataset("airquality")
    best = regsubsets(formula, air, nvmax=None, **arguments)
    for number, rss in best.summary().rss.items():
        fit = best.fit(number)
        assert fit.deviance() == pytest.approx(rss) == fit.update().deviance()
        np.testing.assert_allclose(np.sort(fit.coef()), np.sort(best.coef(number)))
        np.testing.assert_allclose(fit.predict(air)[fit.fitted().index], fit.fitted())


def test_dask_gives_the_same():
    air = dataset("airquality")
    here, there = (regsubsets("Ozone ~ .", data) for data in (air, dd.from_pandas(air, 3)))
    pd.testing.assert_frame_equal(there.to_frame(), here.to_frame())
    pd.testing.assert_series_equal(there.fit(2).coef(), here.coef(2))


def test_a_pickle_has_no_rows(mtcars):
    best = regsubsets("mpg ~ .", mtcars)
    saved = pickle.dumps(best)
    assert b"Mazda" not in saved
    assert str(pickle.loads(saved).summary()) == str(best.summary())
    with pytest.raises(LmpyError, match="needs the rows"):
        pickle.loads(saved).fit(1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"force_in": "wtt"}, "Did you mean 'wt'"),
        ({"force_in": [1]}, "Give names"),
        ({"force_in": "wt", "force_out": "wt"}, "in and out"),
        ({"force_in": ["wt", "hp"]}, "no column to choose"),
        ({"nvmax": 0}, "'nvmax'"),
        ({"nbest": 2, "method": "forward"}, "`nbest` needs"),
    ],
)
def test_refusals(mtcars, arguments, words):
    with pytest.raises(LmpyError, match=words):
        regsubsets("mpg ~ wt + hp", mtcars, **arguments)


@pytest.mark.parametrize("factor", ["Species", "factor(Species)", "toupper(Species)", "ordered(Species)"])
def test_a_chosen_dummy_refuses_a_level_that_the_search_never_saw(factor):
    iris = dataset("iris").astype({"Species": str})
    fit = regsubsets(f"Sepal.Length ~ Sepal.Width + {factor}", iris).fit(1)
    assert "==" in fit.formula
    for model in (fit, fit.update(". ~ . + Petal.Width"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(model.predict(iris), model.fitted())
        with pytest.raises(LmpyError, match=r"(?i)new level.* virginca"):
            model.predict(iris[:1].assign(Species="virginca"))
    assert len(fit.update(". ~ Sepal.Width").predict({"Sepal.Width": [3]})) == 1
