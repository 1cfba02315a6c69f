"""`lm_list` against `lm` on each group's rows."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, LmpyWarning, dwtest, lm, lm_list
from lmpy.models.grouped import fit as groups
from lmpy.models.grouped import grouping


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(5), 600
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("yxz"))
    frame = frame.assign(g=rng.integers(0, 24, n), f=rng.choice(list("abc"), n, p=[0.5, 0.42, 0.08]), secret=1.5)
    frame = frame.assign(w=rng.integers(0, 6, n) / 2, stamp=1.7e9 + 3600 * frame.z, holes=frame.z.mask(frame.x > 1))
    return frame.assign(flat=frame.z.mask(frame.g == 3, 1), exact=frame.y.mask(frame.g == 4, 2 * frame.x))


MODELS = [
    ("y ~ x + z", {}),
    ("y ~ 1", {}),
    ("y ~ 0 + x + holes", {"weights": "w", "subset": "z > -1.5"}),
    ("y ~ x * f", {}),
    ("y ~ ordered(x > 0) + offset(z)", {"na_action": "exclude"}),
    ("y ~ stamp + flat", {"offset": "x"}),
    ("exact ~ x", {}),
    ("y ~ poly(x, 2) + scale(z)", {"weights": "w"}),
    ("y ~ I(x - mean(x)) + rank(z) + as.numeric(factor(f))", {}),
    ("y ~ c(NA, diff(x)) + cumsum(z)", {}),
]


def assert_like_lm(fits, frame, formula, arguments):
    singles = {key: lm(formula, part, **arguments) for key, part in frame.groupby("g")}
    for table in ("tidy", "glance"):
        extra = {"conf_int": True} if table == "tidy" else {}
        expected = pd.concat({key: getattr(fit, table)(**extra) for key, fit in singles.items()}, names=["g"])
        expected, found = expected.reset_index(0), getattr(fits, table)(**extra)
        order = list(expected.columns[: 2 if table == "tidy" else 1])
        expected, found = (each.sort_values(order).reset_index(drop=True) for each in (expected, found))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9, atol=1e-13)
    pd.testing.assert_series_equal(fits[3].coef(), singles[3].coef())


@pytest.mark.filterwarnings("ignore:essentially perfect")
@pytest.mark.parametrize(("formula", "arguments"), MODELS)
def test_each_group_is_its_own_lm(frame, formula, arguments):
    assert_like_lm(lm_list(f"{formula} | g", frame, **arguments), frame, formula, arguments)


@pytest.mark.parametrize(("formula", "arguments"), [MODELS[2], MODELS[3], MODELS[7]])
def test_groups_may_span_partitions(frame, formula, arguments, monkeypatch):
    monkeypatch.setattr(grouping, "_MOST_ROWS_FETCHED", 300)
    fits = lm_list(f"{formula} | g", dd.from_pandas(frame, 4), **arguments)
    assert_like_lm(fits, frame, formula, arguments)


def test_groups_may_span_blocks_and_are_not_fitted_singly(monkeypatch):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"y": rng.normal(size=90_000), "x": rng.normal(size=90_000), "g": np.arange(90_000) % 7})
    with monkeypatch.context() as patch:
        patch.setattr(groups, "fit_single", None)
        fits = lm_list("y ~ x | g", frame)
    assert_like_lm(fits, frame, "y ~ x", {})


def test_groups_that_cannot_be_fitted_are_named_once(frame):
    spoiled = frame.assign(x=frame.x.mask(frame.g == 2).mask(frame.g == 7, np.inf))
    with pytest.warns(LmpyWarning, match="'2', '7'. In '2': 0 \\(non-NA\\) cases") as caught:
        fits = lm_list("y ~ x | g", spoiled)
    assert len(caught) == 1
    assert fits.coef().index[fits.coef().isna().all(axis=1)].tolist() == [2, 7]
    assert len(dict(fits.items())) == 22
    with pytest.raises(LmpyError, match="infinite"):
        fits[7]


def test_subset_and_arrays_are_for_all_the_rows(frame):
    fits = lm_list("y ~ x + v | g", frame, subset="1:400", weights=frame.w.to_numpy(), env={"v": frame.z.to_numpy()})
    part = frame[:400].query("g == 5")
    np.testing.assert_allclose(fits.coef().loc[5], lm("y ~ x + z", part, weights="w").coef())
    np.testing.assert_allclose(fits["5"].coef(), fits.coef().loc[5])


def test_the_dot_leaves_out_the_group_and_a_pickle_the_unused_columns(frame):
    assert list(lm_list("y ~ . | g", frame[["y", "x", "g"]]).coef()) == ["(Intercept)", "x"]
    stored = pickle.dumps(lm_list("y ~ x | g", frame))
    assert b"secret" not in stored
    assert pickle.loads(stored)[1].nobs() == (frame.g == 1).sum()


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda d: lm_list("y ~ x", d), "y ~ x | group"),
        (lambda d: lm_list("y ~ x | g + f", d), "interaction"),
        (lambda d: lm_list("y ~ xx | g", d), "object 'xx' not found"),
        (lambda d: lm_list("cbind(y, z) ~ x | g", d), "one response"),
        (lambda d: lm_list("y ~ x | g", d, subset="c(1, 1, 2)"), "twice"),
        (lambda d: lm_list("y ~ x | g", d)["north"], "no group 'north'"),
        (lambda d: dwtest(lm_list("y ~ x | g", d)), "one group's fit"),
    ],
)
def test_refusals(frame, use, words):
    with pytest.raises(LmpyError) as error:
        use(frame)
    assert words in str(error.value)


def without_level(frame, level):
    """Three large groups, of which the second lacks this level."""
    frame = frame.assign(g=frame.g % 3, h=np.where(frame.z > 0, "p", "q"))
    return frame[(frame.g != 1) | (frame.f != level)]


@pytest.mark.parametrize(
    ("right", "contrast", "level", "kept"),
    [
        ("x + f", "contr.treatment", "a", ["x"]),
        ("x * f + h", "contr.treatment", "a", ["hq"]),
        ("0 + h + f + x", "contr.treatment", "a", ["x"]),
        ("f / x", "contr.treatment", "a", ["fb:x", "fc:x"]),
        ("x + f", "contr.sum", "b", ["x"]),
        ("x + f", "contr.SAS", "c", ["x"]),
    ],
)
@pytest.mark.parametrize("split", [False, True], ids=["pandas", "dask"])
def test_a_group_that_lacks_the_baseline_shows_no_other_contrast(frame, right, contrast, level, kept, split):
    frame, contrasts = without_level(frame, level), {"f": contrast}
    with pytest.warns(LmpyWarning, match=f"show as NA: '1'. '1' has no '{level}' in f") as caught:
        fits = lm_list(f"y ~ {right} | g", dd.from_pandas(frame, 2) if split else frame, contrasts=contrasts)
    assert len(caught) == 1
    own = lm(f"y ~ {right}", frame[frame.g == 1], contrasts=contrasts).coef()
    assert fits.coef().loc[1].dropna().to_dict() == pytest.approx(own[kept].to_dict())
    assert fits.tidy().query("g == 1").dropna().term.tolist() == kept
    assert fits.coef().loc[[0, 2]].notna().sum(axis=1).min() > len(own)
    assert fits[1].coef().to_dict() == pytest.approx(own.to_dict())


@pytest.mark.parametrize(("right", "level"), [("x * f", "b"), ("0 + f + x", "a"), ("cut(x, 2)", "a")])
def test_coefficients_that_keep_their_meaning_are_shown(frame, right, level):
    frame = without_level(frame, level)
    own = lm(f"y ~ {right}", frame[frame.g == 1]).coef()
    assert lm_list(f"y ~ {right} | g", frame).coef().loc[1].dropna().to_dict() == pytest.approx(own.to_dict())
