"""Where plots are drawn, and where their labels go."""

import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from lmpy import LmpyError, LmpyWarning, dataset, glm, lm, prcomp


def label_boxes(axes):
    return [text.get_window_extent() for text in axes.texts if text.get_gid() in ("row", "variable")]


def test_labels_touch_no_point_and_no_other_label(mtcars):
    for figure in (lm("mpg ~ wt + hp", mtcars).plot(), prcomp(dataset("USArrests"), scale=True).biplot()):
        figure.draw_without_rendering()
        for axes in figure.axes:
            boxes, (dots,) = label_boxes(axes), [line for line in axes.lines if line.get_gid() == "points"]
            assert len(boxes) >= 3
            assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
            assert not any(box.count_contains(axes.transData.transform(dots.get_xydata())) for box in boxes)


def test_labels_go_to_the_same_places_every_time(mtcars):
    first, second = ([text.xyann for text in lm("mpg ~ wt", mtcars).plot(2).axes[0].texts] for _ in range(2))
    assert first and first == second


def test_plots_draw_on_the_callers_axes(mtcars):
    fit = lm("mpg ~ wt + hp", mtcars)
    figure, grid = pyplot.subplots(2, 3)
    assert fit.plot_terms(ax=grid[0, :2]) is fit.plot_added(ax=list(grid[1, :2])) is figure
    assert fit.plot_coefficients(ax=grid[0, 2]) is figure
    assert [bool(axes.lines) for axes in grid.flat] == [True] * 5 + [False]
    assert pyplot.get_fignums() == [figure.number]


def test_plots_fill_the_callers_figure(mtcars):
    figure = pyplot.figure()
    left, right = figure.subfigures(1, 2)
    assert lm("mpg ~ wt + hp", mtcars).plot_terms(ax=right) is figure
    assert (len(left.axes), len(right.axes)) == (0, 2)


def test_unsuitable_targets_are_refused(mtcars):
    fit, (figure, axes) = lm("mpg ~ wt + hp", mtcars), pyplot.subplots()
    for target, message in ((axes, "has 2, and 1"), (figure, "has axes already"), ("left", "not a str")):
        with pytest.raises(LmpyError, match=message):
            fit.plot_terms(ax=target)


def test_a_notebook_gets_its_own_format_once():
    code = """
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.pylabtools import select_figure_formats
from matplotlib import pyplot
from lmpy import dataset, lm
shell = InteractiveShell.instance()
shell.enable_gui = lambda gui: None
shell.enable_matplotlib("inline")
figure = lm("mpg ~ wt", dataset("mtcars")).plot_coefficients()
select_figure_formats(shell, {"svg"})
print(sorted(shell.display_formatter.format(figure)[0]), pyplot.get_fignums())
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout == "['image/svg+xml', 'text/plain'] []\n", run.stderr


def test_added_variable_slopes_are_the_coefficients_with_an_offset_and_aliasing(mtcars):
    fit = lm("mpg ~ wt + I(2 * wt) + hp + offset(qsec)", mtcars)
    slopes = [np.polyfit(*axes.lines[0].get_data(), 1)[0] for axes in fit.plot_added(id_n=0).axes]
    np.testing.assert_allclose(slopes, fit.coef()[["wt", "hp"]])


def test_plot_terms_says_that_it_leaves_interactions_out(mtcars):
    fit = lm("mpg ~ wt * hp", mtcars)
    with pytest.warns(LmpyWarning, match="appears to involve interactions"):
        assert len(fit.plot_terms().axes) == 2
    with pytest.raises(LmpyError, match="plot_fit"):
        fit.plot_terms("wt:hp")


def test_a_glms_added_variable_slope_is_its_coefficient(mtcars):
    fit = glm("carb ~ wt + hp", mtcars, family="poisson")
    x, y = fit.plot_added("hp", id_n=0).axes[0].lines[0].get_data()
    assert x @ y / (x @ x) == pytest.approx(fit.coef()["hp"], rel=1e-4)


def test_a_biplot_of_many_variables_names_the_longest_arrows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(10, 300)))
    data[7] *= 20
    (axes,) = prcomp(data).biplot().axes
    names = [text.get_text() for text in axes.texts if text.get_gid() == "variable"]
    assert "7" in names and len(names) + len(axes.collections[0].get_segments()) == 300 and len(names) == 40
