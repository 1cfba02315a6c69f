"""Saved fits: what they keep, what they refuse, and the sample files of each format."""

import dataclasses
import json
import pickle
import subprocess
import sys
import typing

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import lmpy
from fixtures.record import HERE
from lmpy import LmpyError, anova, aov, emmeans, fwls, glm, linear_hypothesis, lm, lm_list, load, rlm
from lmpy.data.contrasts import Contrast
from lmpy.data.values import Value
from lmpy.expressions.learned import State
from lmpy.saving.learned import STATE_RECORDS, SavedContrast, SavedValue


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(count, 3)), columns=["y", "x", "odd name"])
    return frame.assign(g=rng.choice(["a", "b", "ü"], count), w=rng.uniform(1, 2, count), k=rng.poisson(3, count))


def reloaded(model, path, **env):
    model.save(path / "fit.json")
    return load(path / "fit.json", env=env)


MODELS = {
    "plain": lambda d: lm("y ~ .", d),
    "bases": lambda d: lm("y ~ poly(x, 3) * g + ns(w, 2) + scale(`odd name`) + offset(w / 7)", d, subset="k > 0"),
    "constants": lambda d: lm(
        "y ~ x + bs(w, knots = at) + C(g, sum)", d, weights=d.w.to_numpy(), env={"at": [1.1, 1.5]}
    ),
    "contrasts": lambda d: lm("y ~ x + g", d, contrasts={"g": [[1], [0.3], [-2]]}, offset="w"),
    "few rows": lambda d: lm("y ~ x", d[3:8]),
    "aov": lambda d: aov("y ~ x + g * ordered(k > 2)", d),
    "fwls": lambda d: fwls("y ~ x + g", d, variance="~ w"),
    "step": lambda d: lm("y ~ x + g + w + I(y + x^2)", d).step("~ . + k", trace=False, steps=1),
    "dask": lambda d: lm("y ~ x + g + poly(w, 2)", dd.from_pandas(d, 3)),
    "glm": lambda d: glm("k ~ x + g + offset(log(w))", d, family="quasipoisson"),
    "glm of known theta": lambda d: glm("k ~ x + g", d, family="negative.binomial(7 / 3)"),
    "rlm": lambda d: rlm("y ~ x + g", d),
}


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("kind", MODELS)
def test_a_loaded_fit_gives_the_same_bits(kind, tmp_path):
    fit, new = MODELS[kind](rows(80)), rows(9, seed=1)
    loaded = reloaded(reloaded(fit, tmp_path), tmp_path)
    interval = "confidence" if kind.startswith(("glm", "rlm")) else "prediction"
    assert type(loaded) is type(fit)
    uses = [
        str,
        lambda each: str(each.summary()),
        lambda each: str(linear_hypothesis(each, f"{fit.coef().index[1]} = 1")),
    ]
    for use in uses + [lambda each: str(anova(each))] * (kind != "rlm"):
        assert use(loaded) == use(fit)
    for use in (
        lambda each: each.predict(new, interval=interval, se_fit=True),
        lambda each: each.predict(new, type="terms"),
        lambda each: each.model_matrix(new),
        lambda each: each.confint(),
        lambda each: each.vcov(),
        lambda each: each.glance(),
    ):
        pd.testing.assert_frame_equal(use(loaded), use(fit), check_exact=True)


def test_loaded_fits_compare_and_give_adjusted_means(tmp_path):
    frame = rows(60)
    small, large = lm("y ~ x", frame), lm("y ~ x + g + I(2 * x)", frame)
    assert str(anova(reloaded(small, tmp_path), reloaded(large, tmp_path))) == str(anova(small, large))
    assert str(emmeans(reloaded(large, tmp_path), "~ g", weights="cells")) == str(
        emmeans(large, "~ g", weights="cells")
    )
    with pytest.raises(LmpyError, match="response differs"):
        anova(reloaded(lm("y ~ x", rows(60, seed=2)), tmp_path), large)


def test_a_list_of_fits_saves(tmp_path):
    frame = rows(60)
    fits = lm_list("y ~ poly(x, 2) | g", frame)
    loaded = reloaded(fits, tmp_path)
    assert str(loaded) == str(fits) and str(pickle.loads(pickle.dumps(loaded))["a"]) == str(fits["a"])
    pd.testing.assert_frame_equal(loaded.tidy(), fits.tidy(), check_exact=True)
    pd.testing.assert_series_equal(loaded["b"].predict(frame), fits["b"].predict(frame), check_exact=True)


def test_the_file_holds_no_rows(tmp_path):
    sizes = []
    for count in (200, 20_000):
        frame = rows(count).set_axis([f"person{i}" for i in range(count)])
        fwls("y ~ poly(x, 2) + g + v", frame, env={"v": frame.w}, subset=frame.k.to_numpy() > 0).save(tmp_path / "f")
        text = (tmp_path / "f").read_text()
        assert "person" not in text and "odd name" not in text
        assert not any(repr(value) in text for value in frame[["y", "x", "w"]][:200].to_numpy().ravel().tolist())
        sizes.append(len(text))
    assert sizes[1] < 1.05 * sizes[0]


def people(count):
    ids = [f"person{i}" for i in range(count)]
    return rows(count).assign(id=ids, tag=pd.Categorical(ids))


@pytest.mark.parametrize(
    "term",
    ["ave(x, id)", "as.numeric(factor(w))", 'I(tag == "person1")', "as.numeric(cut(w, sort(x)))", "I(-ave(x, id)^2)"],
)
def test_a_term_that_keeps_a_value_for_each_row_stays_out(term, tmp_path):
    fit = lm(f"y ~ {term}", frame := people(2000))
    with pytest.warns(lmpy.LmpyWarning, match="will not predict"):
        loaded = reloaded(fit, tmp_path)
    assert (tmp_path / "fit.json").stat().st_size < 5000 and str(loaded.summary()) == str(fit.summary())
    with pytest.raises(LmpyError, match="Make it a column"):
        loaded.predict(frame[:3])


@pytest.mark.parametrize(
    ("formula", "subset"),
    [("y ~ x - tag", None), ("y ~ x", 'tag != "a"'), ("y ~ nchar(id)", None), ("I(y - ave(x, id)) ~ w", None),
     ("y ~ I(id %in% chosen)", None), ("y ~ x + tag", 'tag %in% c("person1", "person2") | x > 3')],
)  # fmt: skip
def test_ids_that_predictions_do_not_need_stay_out(formula, subset, tmp_path):
    frame = people(2000)
    env = {"chosen": frame.id[100:].tolist()}
    fit = lm(formula, pd.concat([frame, frame[:3].assign(x=[1, 2, 0])], ignore_index=True), subset=subset, env=env)
    assert reloaded(fit, tmp_path, **env).predict(frame[1:3]).equals(fit.predict(frame[1:3]))
    assert "person1999" not in (tmp_path / "fit.json").read_text()


def test_what_needs_the_rows_says_so(tmp_path):
    frame = rows(40)
    loaded = reloaded(lm("y ~ x + g", frame), tmp_path)
    for use in (loaded.resid, loaded.predict, loaded.cooks_distance, loaded.update, loaded.step, loaded.model_matrix):
        with pytest.raises(LmpyError, match="needs the rows"):
            use()
    pd.testing.assert_series_equal(loaded.update(". ~ . + w", data=frame).coef(), lm("y ~ x + g + w", frame).coef())


def test_a_python_function_is_asked_for_again(tmp_path):
    frame = rows(40)
    fit = lm("y ~ log(w)", frame, env={"log": np.log10})
    with pytest.raises(LmpyError, match='"log": log'):
        reloaded(fit, tmp_path)
    assert reloaded(fit, tmp_path, log=np.log10).predict(frame).equals(fit.predict(frame))


def test_a_loaded_fit_still_refuses_what_hangs_on_other_rows(tmp_path):
    with pytest.raises(LmpyError, match="rank"):
        reloaded(lm("y ~ rank(x)", rows(40)), tmp_path).predict(rows(3))


def test_another_process_predicts(tmp_path):
    fit = lm("y ~ ns(x, 3) + g", rows(40))
    fit.save(tmp_path / "fit.json")
    code = "import lmpy, sys; print(lmpy.load(sys.argv[1]).predict({'x': [0.3], 'g': ['b']}).item().hex())"
    run = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "fit.json"], capture_output=True, text=True, cwd=HERE.parent
    )
    assert run.stdout.strip() == fit.predict({"x": [0.3], "g": ["b"]}).item().hex()


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "fit.json"
    path.write_text("old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(LmpyError, match="No space left"):
        lm("y ~ x", rows(9)).save(path)
    with pytest.raises(LmpyError, match=r"Error\(\) strata"):
        aov("y ~ x + Error(g)", rows(30)).save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text[:-40], "cut off"),
        (lambda text: text.replace('"tol":1e-07', '"tol":1e-06'), "altered"),
        (lambda text: text.replace('"format":', '"format":9'), "newer lmpy"),
        (lambda text: "y,x\n1,2\n", "read_data"),
        (lambda text: "[" * 100_000, "no fit"),
    ],
)
@pytest.mark.parametrize("number", [1, 2])
def test_a_spoiled_file_is_refused(tmp_path, spoil, words, number):
    (tmp_path / "f").write_text(spoil((HERE / f"saved/format-{number}/aov.json").read_text()))
    with pytest.raises(LmpyError, match=words):
        load(tmp_path / "f")


@pytest.mark.parametrize("number", [1, 2])
def test_spacing_and_line_ends_do_no_harm(tmp_path, number):
    sample = HERE / f"saved/format-{number}/aov.json"
    (tmp_path / "f").write_text(json.dumps(json.loads(sample.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    assert str(load(tmp_path / "f")) == str(load(sample))


def test_a_loaded_fit_keeps_the_options_of_its_fit(tmp_path):
    frame = rows(60).assign(g=["a", "B", "c"] * 20)
    with lmpy.options(contrasts=("contr.helmert", "contr.poly"), collation="C"):
        fit = lm("y ~ x", frame)
        expected = lm("y ~ x + g", frame)
    updated = reloaded(fit, tmp_path).update(". ~ . + g", data=frame)
    assert updated.xlevels == {"g": ["B", "a", "c"]} and updated.coef().equals(expected.coef())


@pytest.mark.parametrize("variance", [None, "~ I(w > cut)"])
def test_a_loaded_fwls_fit_estimates_its_weights_again(variance, tmp_path):
    loaded = reloaded(fwls("y ~ x", rows(60), variance=variance, env={"cut": 1.5}), tmp_path)
    other = rows(50, seed=3)
    expected = fwls("y ~ x + g", other, variance=variance, env={"cut": 1.5})
    assert loaded.update(". ~ . + g", data=other).coef().equals(expected.coef())


def test_names_that_look_like_json_stay_names(tmp_path):
    frame = rows(30).rename(columns={"y": "null", "x": "nan", "w": "true"}).assign(g=["null", "1", "nan"] * 10)
    fit = lm("null ~ nan + g", frame, weights="true", data_name="null")
    loaded = reloaded(fit, tmp_path)
    assert str(loaded.summary()) == str(fit.summary()) and loaded.predict(frame).equals(fit.predict(frame))


def test_a_subclass_is_not_saved_as_its_parent(tmp_path):
    fit = lm("y ~ x", rows(9))
    with pytest.raises(LmpyError, match="save is not defined"):
        type("Other", (type(fit),), {})(fit._fits, fit._build).save(tmp_path / "f")


@pytest.mark.parametrize(("computing", "record"), [(Value, SavedValue), (Contrast, SavedContrast)])
def test_a_record_has_as_many_fields_as_what_it_saves(computing, record):
    """A field that is added with a default would otherwise be lost without a word."""
    assert len(dataclasses.fields(computing)) == len(record.__struct_fields__)


def test_every_learned_state_has_a_record_and_a_sample():
    assert len(typing.get_args(State)) == len(STATE_RECORDS)
    samples = "".join(path.read_text() for path in HERE.glob("saved/format-*/*.json"))
    assert [name for name in STATE_RECORDS if f'"kind":"{name}"' not in samples] == []
