"""The plotted numbers are checked against R in fixtures/cases/plots.toml; here is the rest."""

import io
import itertools
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from lmpy import LmpyError, LmpyWarning, aov, dataset, glm, lm, prcomp, tukey_hsd
from lmpy.plots import lowess


def drawn(axes, kind):
    return [each for each in axes.get_children() if each.get_gid() == kind]


def test_the_rows_that_r_labels(mtcars):
    labels = [{text.get_text() for text in drawn(axes, "row")} for axes in lm("mpg ~ wt + hp", mtcars).plot().axes]
    assert labels == [{"Chrysler Imperial", "Toyota Corolla", "Fiat 128"}] * 3 + [
        {"Chrysler Imperial", "Maserati Bora", "Toyota Corolla"}
    ]


def test_contours_are_cooks_distance(mtcars):
    (axes,) = lm("mpg ~ wt + hp", mtcars).plot(which=5).axes
    for line, level in zip(drawn(axes, "contour"), [0.5, 0.5, 1, 1], strict=True):
        hat, residual = line.get_data()
        np.testing.assert_allclose(residual**2 * hat / (3 * (1 - hat)), level)


def test_equal_leverages_are_plotted_by_level():
    (axes,) = lm("weight ~ group", dataset("PlantGrowth")).plot(which=5).axes
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["ctrl", "trt1", "trt2"]


def test_grouping_many_points_leaves_the_smooth_as_it_is(monkeypatch):
    x, noise = np.random.default_rng(0).normal(size=(2, 60_000))
    grouped = lowess.lowess(x, np.sin(x) + noise)[1]
    monkeypatch.setattr(lowess, "_MOST_GROUPS", 10**9)
    np.testing.assert_allclose(grouped, lowess.lowess(x, np.sin(x) + noise)[1], atol=1e-3)


def test_many_points_are_visible():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    canvas = lm("y ~ x", {"x": x, "y": y}).plot(1).canvas
    canvas.draw()
    assert (np.asarray(canvas.buffer_rgba())[..., 0] < 200).mean() > 0.05


def test_fitted_curves_are_the_predictions(mtcars):
    fit = lm("mpg ~ log(wt) * factor(cyl) + hp", mtcars)
    (axes,) = fit.plot_fit("wt", by="cyl").axes
    for line, band, cyl in zip(drawn(axes, "fit"), drawn(axes, "confidence"), [4, 6, 8], strict=True):
        expected = fit.predict(pd.DataFrame({"wt": line.get_xdata(), "cyl": cyl, "hp": 123}), interval="confidence")
        np.testing.assert_allclose(line.get_ydata(), expected["fit"])
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(expected["upr"].max())
    with pytest.raises(LmpyError, match="wt, cyl, hp"):
        fit.plot_fit()


def test_interval_plots():
    fit = aov("weight ~ group", dataset("PlantGrowth"))
    differences = tukey_hsd(fit)
    for figure, limits in (
        (fit.plot_coefficients(), fit.confint()[1:]),
        (differences.plot(), differences["group"][["lwr", "upr"]]),
    ):
        np.testing.assert_allclose(
            [line[:, 0] for line in drawn(figure.axes[0], "intervals")[0].get_segments()], limits
        )


def test_biplot_rows_times_variables_give_the_data(mtcars):
    data = mtcars[["wt", "drat"]]
    (axes,) = prcomp(data).biplot().axes
    rows, variables = (np.array([text.xy for text in drawn(axes, kind)]) for kind in ("row", "variable"))
    ratios = (rows @ variables.T) / (data - data.mean()).to_numpy()
    np.testing.assert_allclose(ratios, ratios[0, 0])
    np.testing.assert_allclose(
        [bar.get_height() for bar in prcomp(data).screeplot().axes[0].patches], np.linalg.eigvalsh(data.cov())[::-1]
    )


def test_labels_stay_text():
    bad = r"$\no_such{$"  # As mathematics, it would fail to render.
    data = dataset("PlantGrowth").set_axis([f"{bad}{i}" for i in range(30)])
    data = pd.DataFrame(
        {bad: data["weight"], "_g": data["group"].cat.rename_categories(lambda level: bad + level), "x": range(30)}
    )
    fit = aov(r"`$\\no_such{$` ~ `_g` + x", data)
    one_way = fit.update(". ~ . - x")
    figures = [
        fit.plot(range(1, 7)),
        one_way.plot(5),
        fit.plot_fit("x", "_g"),
        fit.plot_fit("_g"),
        fit.plot_coefficients(),
        fit.plot_terms(),
        fit.plot_added("x"),
        tukey_hsd(one_way).plot(),
        prcomp(data[[bad, "x"]]).biplot(),
    ]
    for figure in figures:
        figure.savefig(io.BytesIO(), dpi=30)
    assert figures[2].axes[0].get_legend().get_texts()[0].get_text() == f"_g = {bad}ctrl"


def test_without_matplotlib_the_error_gives_the_command():
    code = "import sys; sys.modules['matplotlib'] = None; from lmpy import *; lm('mpg ~ wt', dataset('mtcars')).plot()"
    last = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "LmpyError" in last and "pip install matplotlib" in last


def test_the_intercept_flag_is_checked(mtcars):
    with pytest.raises(LmpyError, match="'intercept' must be True or False"):
        lm("mpg ~ wt", mtcars).plot_coefficients(intercept="no")


def test_nested_panel_numbers_are_refused(mtcars):
    with pytest.raises(LmpyError, match="'which' must be a whole number"):
        lm("mpg ~ wt", mtcars).plot(which=[1, [2, 3]])


def ticks(labels):
    return [tick.get_text() for tick in labels]


def test_coefficients_can_be_chosen(mtcars):
    fit = lm("mpg ~ wt + factor(cyl) + hp", mtcars)

    def names(**arguments):
        return ticks(fit.plot_coefficients(**arguments).axes[0].get_yticklabels())

    assert names(omit="factor(cyl)") == ["wt", "hp"]
    assert names(keep=["hp", re.compile("cyl"), "(Intercept)"], omit="factor(cyl)6") == [
        "hp",
        "factor(cyl)8",
        "(Intercept)",
    ]
    with pytest.raises(LmpyError, match="Did you mean 'wt'"):
        names(keep="wtt")


def test_ratios_get_a_log_axis_and_a_line_at_one(mtcars):
    fit = glm("am ~ wt + hp", mtcars, family="binomial")
    (axes,) = fit.plot_coefficients(exponentiate=True).axes
    assert axes.get_xscale() == "log" and axes.get_xlabel().startswith("Odds ratio")
    assert drawn(axes, "null")[0].get_xdata() == [1, 1]
    limits = [line[:, 0] for line in drawn(axes, "intervals")[0].get_segments()]
    np.testing.assert_allclose(limits, np.exp(fit.confint()[1:]))


@pytest.mark.filterwarnings("ignore::lmpy.LmpyWarning")
@pytest.mark.parametrize("exponentiate", [False, True])
def test_an_interval_without_an_end_runs_to_the_edge(mtcars, exponentiate):
    figure = glm("am ~ factor(gear)", mtcars, family="binomial").plot_coefficients(exponentiate=exponentiate)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert [line[1, 0] for line in drawn(axes, "intervals")[0].get_segments()] == [axes.get_xlim()[1]] * 2


def test_a_dose_response_curve_has_a_log_axis_and_proportions():
    data = pd.DataFrame({"dose": [0.1, 1, 10, 100, 1000], "dead": [1, 4, 9, 16, 19]})
    fit = glm("cbind(dead, 20 - dead) ~ log10(dose)", data, family="binomial")
    (axes,) = fit.plot_fit().axes
    assert (axes.get_xscale(), axes.get_ylabel()) == ("log", "proportion dead")
    np.testing.assert_allclose(np.diff(np.log10(drawn(axes, "fit")[0].get_xdata())), 4 / 199)
    assert fit.plot_terms().axes[0].get_xscale() == "log"
    for other in ("~ log10(dose) + dose", "~ log10(dose + 1)"):
        assert fit.update(other).plot_fit().axes[0].get_xscale() == "linear"


def test_a_row_number_is_written_as_pandas_takes_it():
    cars = dataset("cars")
    fit = lm("dist ~ speed", cars)
    # R labels these rows 23, 35 and 49.
    assert set(ticks(drawn(fit.plot(1).axes[0], "row"))) == {"loc[22]", "loc[34]", "loc[48]"}
    assert "loc[48]" in ticks(drawn(fit.plot_added().axes[0], "row"))
    assert "loc[48]" in ticks(drawn(prcomp(cars).biplot().axes[0], "row"))
    with pytest.warns(LmpyWarning, match=r"leverage one: loc\[49\]"):
        fit.update("~ . + I(speed == 25)").plot(2)


@pytest.mark.parametrize("unit", [1e-5, 1e-4, 1, 2e4, 1e9])
def test_the_diagnostic_panels_have_room_for_their_names(mtcars, unit):
    figure = lm(f"I(mpg * {unit}) ~ wt", mtcars).plot(range(1, 7))
    boxes = [axes.get_tightbbox() for axes in figure.axes]
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("limits", [(0.55, 4), (0.55, 7), (0.75, 3.5), (0.1, 1.6)])
def test_an_axis_of_ratios_is_labelled_on_both_sides_of_one(limits):
    fit = glm("breaks ~ tension", dataset("warpbreaks"), family="poisson")
    (axes,) = fit.plot_coefficients(exponentiate=True).axes
    low, high = axes.set_xlim(limits)
    ticks = axes.get_xticks()
    assert low <= ticks[0] < 1 < ticks[-1] <= high
