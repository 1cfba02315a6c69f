import io
import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from matplotlib.text import Text

from lmpy import LmpyError, LmpyWarning, dataset, emmeans, emtrends, glm, lm, multinom, polr, rlm
from tests.cases import load


def drawn(axes, gid):
    return [each for each in axes.get_children() if each.get_gid() == gid]


def test_plots_show_the_intervals_and_keep_labels_as_text():
    data = dataset("warpbreaks").assign(wool=lambda d: d.wool.map({"A": r"$\bad{$", "B": "<b>"}))
    means = emmeans(lm("breaks ~ wool * tension", data), "~ tension | wool")
    for result in (means.cld(sort=False), means.pairs().confint()):
        figure = result.plot()
        figure.savefig(io.BytesIO(), dpi=30)
        limits = [line for lines in drawn(figure.axes[0], "intervals") for line in lines.get_segments()]
        along = 1 if ".group" in result.to_frame() else 0
        np.testing.assert_allclose(np.array(limits)[:, :, along], result.to_frame()[["lower.CL", "upper.CL"]])
    assert "<b>" not in means.to_html()


def test_plot_fit_draws_a_glm_on_the_response_scale_without_a_prediction_band(mtcars):
    for fit in (glm("am ~ wt", mtcars, family="binomial"), rlm("mpg ~ wt", mtcars)):
        (axes,) = fit.plot_fit().axes
        (line,) = drawn(axes, "fit")
        assert line.get_ydata()[0] == pytest.approx(fit.fitted()[mtcars.wt.idxmin()])
        assert drawn(axes, "confidence") and not drawn(axes, "prediction")


def test_raw_points_stand_with_their_own_mean_on_its_scale():
    data = dataset("warpbreaks")
    fit = lm("log(breaks) ~ wool * tension", data)
    for scale, label, shown in (("link", "log(breaks)", np.log), ("response", "breaks", np.asarray)):
        (axes,) = emmeans(fit, "~ tension | wool", type=scale).plot(points=True).axes
        assert axes.get_ylabel() == label
        for points, (_, rows) in zip(drawn(axes, "points"), data.groupby("wool", observed=True), strict=True):
            np.testing.assert_allclose(points.get_ydata(), shown(rows.breaks))
            assert points.get_xdata().round().tolist() == rows.tension.cat.codes.tolist()


def test_counts_of_successes_are_drawn_as_proportions():
    data = load("menarche")
    fit = glm("cbind(Menarche, Total - Menarche) ~ Age", data, family="binomial")
    (axes,) = emmeans(fit, "Age", at={"Age": np.arange(9, 18)}, type="response").plot(points=True).axes
    assert axes.get_ylabel() == "proportion Menarche"
    np.testing.assert_allclose(drawn(axes, "points")[0].get_xydata().T, [data.Age, data.Menarche / data.Total])


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: emmeans(fit, "am"), "scale of a link"),
        (lambda fit: emmeans(fit, "am").pairs(), "these are contrasts"),
        (lambda fit: emtrends(fit, "am", "wt"), "do not keep"),
        (lambda fit: pickle.loads(pickle.dumps(emmeans(fit, "am", type="response"))), "do not keep"),
        (lambda fit: emmeans(fit.update(". ~ . + offset(log(hp))"), "am", type="response"), "no offset"),
    ],
)
def test_points_are_refused_where_they_would_mislead(mtcars, ask, words):
    with pytest.raises(LmpyError, match=words):
        ask(glm("carb ~ am + wt", mtcars, family="poisson")).plot(points=True)


def test_a_numeric_grid_gives_curves_with_bands(mtcars):
    means = emmeans(lm("mpg ~ factor(am) * wt", mtcars), "~ am | wt", at={"wt": np.linspace(2, 5, 25)})
    (axes,) = means.plot().axes
    assert len(drawn(axes, "band")) == 2 and not drawn(axes, "intervals")
    np.testing.assert_allclose(drawn(axes, "estimates")[1].get_ydata(), means["emmean"][1::2])
    (axes,) = means.pairs().plot().axes
    np.testing.assert_allclose(drawn(axes, "estimates")[0].get_ydata(), means.pairs()["estimate"])


def test_ratios_get_a_log_axis():
    means = emmeans(glm("breaks ~ tension", dataset("warpbreaks"), family="poisson"), "tension")
    assert means.pairs(type="response").plot().axes[0].get_xscale() == "log"
    assert means.pairs().plot().axes[0].get_xscale() == "linear"


@pytest.mark.parametrize("partitions", [None, 2])
def test_effects_are_the_means_along_each_predictor(mtcars, partitions):
    data = dd.from_pandas(mtcars, partitions) if partitions else mtcars
    fit = glm("carb ~ factor(am) * log(hp) + wt", data, family="poisson")
    by_am, by_hp, by_wt = fit.plot_effects().axes
    assert [len(drawn(axes, "estimates")) for axes in (by_am, by_hp, by_wt)] == [3, 2, 1]
    assert [by_hp.get_xscale(), by_wt.get_xscale(), by_wt.get_ylabel()] == ["log", "linear", "carb"]
    hp, rates = drawn(by_hp, "estimates")[1].get_xydata().T
    assert (hp[0], hp[-1]) == pytest.approx((mtcars.hp.min(), mtcars.hp.max()))
    np.testing.assert_allclose(
        rates, fit.predict({"am": 0 * hp + 1, "hp": hp, "wt": 0 * hp + 3.21725}, type="response")
    )
    with pytest.raises(LmpyError, match="no predictor column 'qsec'"):
        fit.plot_effects("qsec")


def test_a_covariate_with_the_values_of_the_grid_splits_the_points():
    data = dataset("ToothGrowth")
    (axes,) = emmeans(lm("len ~ supp * dose", data), "~ supp * dose", cov_reduce=np.unique).plot(points=True).axes
    for points, (_, rows) in zip(drawn(axes, "points"), data.groupby("dose"), strict=True):
        np.testing.assert_allclose(points.get_ydata(), rows.len)


def test_effects_state_the_exposure(mtcars):
    figure = glm("carb ~ wt + offset(log(hp))", mtcars, family="poisson").plot_effects()
    assert any("at hp = 147" in text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize("model", [multinom, polr])
def test_a_converted_response_goes_by_its_column(mtcars, model):
    fit = model("factor(gear, levels = c(3, 4, 5)) ~ qsec", mtcars)
    means = emmeans(fit, "~ gear", mode="prob")
    np.testing.assert_allclose(means["prob"], np.ravel(fit.predict({"qsec": [mtcars.qsec.mean()]}, type="probs")))
    assert means.plot().axes[0].get_ylabel() == "probability of gear"
    with pytest.warns(LmpyWarning, match="averaged over all the categories of 'gear'"):
        emmeans(fit, "~ qsec", mode="prob")


def test_categories_give_the_lines_and_an_interaction_gives_panels():
    figure = polr("Sat ~ Infl * Cont", load("housing"), weights="Freq").plot_effects("Infl")
    assert ["Cont = Low" in " ".join(text.get_text() for text in axes.findobj(Text)) for axes in figure.axes] == [
        True,
        False,
    ]
    assert [len(drawn(axes, "estimates")) for axes in figure.axes] == [3, 3]
    assert sum(axes.get_legend() is not None for axes in figure.axes) == 1
