"""The numbers are checked against R in fixtures/cases/. Here is what is shown, and where."""

import pickle
import re

import pytest

from lmpy import (
    LmpyError,
    LmpyWarning,
    dataset,
    glm,
    glm_nb,
    lm,
    lmer,
    multinom,
    polr,
    regression_table,
    rlm,
    vcov_cl,
    vcov_hc,
)


@pytest.fixture
def fits(mtcars):
    return [lm("mpg ~ wt + hp", mtcars), lm("mpg ~ wt + factor(cyl)", mtcars)]


def words(table):
    return [line.split() for line in str(table).splitlines()]


def test_keep_and_omit_take_coefficients_terms_and_patterns(fits):
    def shown(**arguments):
        return list(regression_table(fits, **arguments).to_frame().index)

    assert shown(keep=["factor(cyl)", "wt"]) == ["factor(cyl)6", "factor(cyl)8", "wt"]
    assert shown(omit=["(Intercept)", re.compile("8$")]) == ["wt", "hp", "factor(cyl)6"]
    assert shown(keep="factor(cyl)", omit="factor(cyl)6") == ["factor(cyl)8"]


def test_a_row_stands_for_a_factors_dummies(fits):
    table = regression_table(fits, indicate={"Cylinders": "factor(cyl)"}, keep="wt", statistics=["nobs"])
    assert words(table)[2:6] == [
        ["wt", "-3.878", "***", "-3.206", "***"],
        ["(0.633)", "(0.754)"],
        ["Cylinders", "no", "yes"],
        ["n", "32", "32"],
    ]
    assert b"cyl" not in pickle.dumps(table)


def test_renamed_coefficients_of_different_fits_share_a_row(mtcars):
    fits = [lm("mpg ~ wt", mtcars), lm("mpg ~ I(wt)", mtcars)]
    lines = words(regression_table(fits, rename={"wt": "Weight", "I(wt)": "Weight", "mpg": "Miles"}))
    assert lines[1] == ["Response", "Miles", "Miles"]
    assert lines[4] == ["Weight", "-5.344", "***", "-5.344", "***"]


def test_star_levels(fits):
    # R gives hp a p-value of 0.00145.
    lines = words(regression_table(fits[0], keep="hp", stars=[0.001, 0.1]))
    assert lines[2] == ["hp", "-0.032", "*"] and " ".join(lines[-1]) == "** p < 0.001, * p < 0.1"
    assert "*" not in str(regression_table(fits, stars=None))


def test_intervals_take_the_place_of_errors(fits):
    lines = words(regression_table(fits[0], keep="wt", conf_int=True))
    assert lines[3] == ["[-5.172,", "-2.584]"] and lines[-2][:3] == ["95%", "confidence", "intervals"]


def test_a_caption_stays_text_in_every_format(fits):
    table = regression_table(fits, caption="<b>50% & up", label="tab:fuel")
    assert r"\caption{\textless{}b\textgreater{}50\% \& up}\label{tab:fuel}" in table.to_latex()
    assert table.to_markdown().startswith("Table: &lt;b&gt;50% &amp; up {#tab:fuel}\n")
    assert 'id="tab:fuel"' in table.to_html() and "<b>" not in table.to_html()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep": "wtt"}, "Did you mean 'wt'"),
        ({"omit": re.compile("^x")}, "no coefficient or term"),
        ({"omit": 3}, "no coefficient or term"),
        ({"indicate": ["hp"]}, "takes a dict"),
        ({"rename": {"weight": "W"}}, "no coefficient or response"),
        ({"rename": {"hp": "wt"}}, "two coefficients of one fit"),
        ({"stars": [5]}, "p-values"),
        ({"statistics": ["R2"]}, "r.squared"),
        ({"label": "tab:a"}, "needs a `caption`"),
        ({"caption": "A", "label": "a}\\input{b"}, "letters, digits"),
        ({"df": "clusters"}, "needs a covariance from vcov_cl"),
        ({"df": "clusters", "vcov": vcov_hc}, "needs a covariance from vcov_cl"),
        ({"df": "residual"}, "'df' should be one of"),
        ({"df": 0}, "positive number"),
        ({"df": [3]}, "as many entries"),
        ({"rows": {"Sample": ["all"]}}, "1 values for 'Sample'"),
        ({"rows": {"Sample": {"(3)": "all"}}}, "the titles are"),
        ({"notes": 5}, "takes text"),
    ],
)
def test_refusals(fits, arguments, message):
    with pytest.raises(LmpyError, match=message):
        regression_table(fits, **arguments)


def test_each_kind_of_fit_shows_only_its_own_statistics(mtcars):
    fits = [rlm("mpg ~ wt + hp", mtcars), glm("am ~ wt", mtcars, family="binomial")]
    assert words(regression_table(fits, keep=[]))[2:6] == [
        ["n", "32", "32"],
        ["Residual", "std.", "error", "2.006"],
        ["Log-likelihood", "-9.588"],
        ["AIC", "23.176"],
    ]


@pytest.mark.parametrize(
    "arguments", [{"conf_int": "no"}, {"exponentiate": "no"}, {"keep": re.compile(b"wt")}, {"omit": [[["wt", "hp"]]]}]
)
def test_arguments_of_the_wrong_kind_are_refused(fits, arguments):
    with pytest.raises(LmpyError, match=next(iter(arguments))):
        regression_table(fits, **arguments)


def test_titles_that_print_alike_lose_no_fit(fits):
    assert regression_table({1: fits[0], "1": fits[1]}).tidy()["model"].nunique() == 2


def by_cylinders(fit):
    return vcov_cl(fit, "~ cyl")


def test_the_table_says_how_many_clusters_and_which_df(fits):
    usual = str(regression_table(fits[0], keep="wt", vcov=by_cylinders))
    few = str(regression_table(fits[0], keep="wt", vcov=by_cylinders, df="clusters"))
    # R's coeftest gives wt p = 5.7e-06 on 29 df, and 0.031 on 2.
    assert "-3.878 ***" in usual and "Tests use t with 29 df (residual)." in usual
    assert ["wt", "-3.878", "*"] in words(few) and "Tests use t with 2 df (clusters - 1)." in few
    assert ["Clusters", "3"] in words(few)


def test_each_column_can_have_its_own_df(fits):
    table = regression_table([fits[0]] * 3, vcov=[None, by_cylinders, None], df=[5, "clusters", float("inf")])
    note = "t with 5 df in (1); t with 2 df (clusters - 1) in (2); the normal distribution in (3)."
    assert note in " ".join(str(table).split())
    beside = regression_table(fits, vcov=[None, by_cylinders], df="clusters")
    assert "29 df (residual) in (1)" in str(beside)


def test_the_callers_rows_and_notes(fits):
    rows = {"Sample": ["all", "<US>"], "Mean": 20.090625, "Weeks": {"(2)": 12}, "Controls": [False, True]}
    table = regression_table(fits, keep=[], statistics=["nobs"], rows=rows, notes=["From 1974.", "50% & up"])
    assert words(table)[2:7] == [
        ["Sample", "all", "<US>"],
        ["Mean", "20.091", "20.091"],
        ["Weeks", "12"],
        ["Controls", "no", "yes"],
        ["n", "32", "32"],
    ]
    assert str(table).endswith("From 1974.\n50% & up") and r"50\% \& up" in table.to_latex()


def test_reference_levels_stand_among_their_factors_levels(mtcars):
    fits = [
        lm("mpg ~ wt + factor(cyl)", mtcars),
        lm("mpg ~ factor(cyl)", mtcars, contrasts={"factor(cyl)": "contr.SAS"}),
    ]
    table = regression_table(fits, keep="factor(cyl)", reference_levels=True, rename={"factor(cyl)4": "Four"})
    rows = [row for row in words(table) if row and row[0].startswith(("F", "f"))][:3]
    assert [row[0] for row in rows] == ["Four", "factor(cyl)6", "factor(cyl)8"]
    assert rows[0][1] == rows[2][-1] == "ref."
    alone = regression_table(fits[0], reference_levels=True)
    assert words(alone)[6:8] == [["factor(cyl)4", "ref."], ["factor(cyl)6", "-4.256", "**"]]
    assert "factor(cyl)4" not in alone.to_frame().index


@pytest.mark.parametrize("formula", ["mpg ~ 0 + factor(cyl)", "mpg ~ ordered(cyl)", "mpg ~ C(factor(cyl), sum)"])
def test_only_dummies_have_a_reference_level(mtcars, formula):
    assert "ref." not in str(regression_table(lm(formula, mtcars), reference_levels=True))


def test_a_table_has_one_notation(mtcars):
    # In R, hp has the coefficient -0.03177295 with the error 0.00902971.
    small = words(regression_table(lm("mpg ~ wt + I(hp * 1000)", mtcars)))
    assert small[4][1] == "-3.878" and small[6][-2:] == ["-0.0000318", "**"] and small[7] == ["(0.0000090)"]
    tiny = words(regression_table(lm("mpg ~ wt + I(hp * 1e20)", mtcars)))
    assert tiny[4][1] == "-3.878e+00" and tiny[6][-2] == "-3.177e-22"
    assert words(regression_table(lm("scale(mpg) ~ scale(wt)", mtcars)))[2] == ["(Intercept)", "0.000"]


def test_a_glm_can_show_a_pseudo_r_squared(fits, mtcars):
    # R: 1 - logLik(fit) / logLik(update(fit, . ~ 1)) is 0.5564145.
    table = regression_table([fits[0], glm("am ~ wt", mtcars, family="binomial")], statistics=["pseudo.r.squared"])
    assert ["Pseudo-R²", "0.556"] in words(table)


def test_a_separated_fit_warns_again(mtcars):
    with pytest.warns(LmpyWarning):
        fit = glm("am ~ factor(gear)", mtcars, family="binomial")
    with pytest.warns(LmpyWarning, match="factor\\(gear\\)"):
        regression_table(fit)


def test_a_mixed_model_shows_its_variance_components():
    table = regression_table(lmer("Reaction ~ Days + (Days | Subject)", dataset("sleepstudy")), digits=2)
    rows = {" ".join(row[:-1]): row[-1] for row in words(table) if row}
    # lme4's VarCorr.
    assert [rows[f"SD {name}"] for name in ("(Intercept) | Subject", "Days | Subject", "Residual")] == [
        "24.74",
        "5.92",
        "25.59",
    ]
    assert rows["Groups: Subject"] == "18" and "Satterthwaite's df" in str(table)


def test_a_negative_binomial_shows_theta():
    table = regression_table(glm_nb("breaks ~ tension", dataset("warpbreaks")))
    assert ["θ", "9.155"] in words(table)


def test_ordered_and_unordered_outcomes():
    ordered = polr("Sat ~ Infl", dataset("housing"), weights="Freq")
    table = regression_table([ordered, ordered.update("~ . + Cont")], statistics="pseudo.r.squared")
    assert list(table.to_frame().index) == ["InflMedium", "InflHigh", "ContHigh", "Low|Medium", "Medium|High"]
    assert next(row for row in words(table) if "Pseudo-R²" in row)[1] == "0.029"
    unordered = multinom("Sat ~ Cont", dataset("housing"), weights="Freq")
    rows = words(regression_table(unordered, keep="Cont", reference_levels=True))
    assert rows[0] == ["(1):", "Medium", "(1):", "High"] and rows[2] == ["ContLow", "ref.", "ref."]


def test_a_multinomial_fit_has_a_column_for_each_category():
    ordered = polr("Sat ~ Infl + Cont", dataset("housing"), weights="Freq")
    unordered = multinom(ordered)
    table = regression_table(
        {"A": ordered, "B": unordered},
        keep="InflHigh",
        indicate={"Contact": "Cont"},
        rename={"InflHigh": "Much", "Low": "Poor", "High": "Good"},
        rows={"Sample": ["x", "y"]},
    )
    found = table.tidy().set_index("model")["estimate"]
    assert list(found.index) == ["A", "B: Medium", "B: Good"]
    assert found.tolist() == [ordered.coef()["InflHigh"], *unordered.coef()["InflHigh"]]
    for row in (["Contact", "yes", "yes", "yes"], ["Sample", "x", "y", "y"], ["n", "1681", "1681"]):
        assert row in words(table)
    assert "The reference category in B is Poor." in str(table)
    binary = regression_table(multinom("am ~ wt", dataset("mtcars")), keep="wt")
    assert list(binary.tidy()["model"]) == ["(1): 1"] and "The reference category is 0." in str(binary)


def test_cutpoints_have_no_stars_and_are_exponentiated_as_in_broom():
    table = regression_table(polr("Sat ~ Infl", dataset("housing"), weights="Freq"), exponentiate=True, digits=2)
    assert ["Medium|High", "2.58"] in words(table) and ["InflHigh", "3.49", "***"] in words(table)
    assert "Cutpoints are exponentiated too" in str(table)


def test_variance_components_of_several_fits_stay_together():
    fits = [lmer(f"Reaction ~ Days + ({effects} | Subject)", dataset("sleepstudy")) for effects in ("1", "Days")]
    for order in (fits, fits[::-1]):
        rows = words(regression_table(order, statistics="components"))
        assert [row[0] for row in rows[6:12]] == ["SD", "SD", "Cor", "SD", "Groups:", "REML"]


def test_ratios_get_more_decimals_only_where_the_limits_would_look_alike(mtcars):
    def rows(formula):
        return words(regression_table(glm(formula, mtcars, family="poisson"), exponentiate=True, digits=2))[4:6]

    # R's profile limits for hp are 1.0028 and 1.0082.
    assert rows("carb ~ hp") == [["hp", "1.01", "***"], ["[1.00,", "1.01]"]]
    assert rows("carb ~ I(hp*10)") == [["I(hp", "*", "10)", "1.001", "***"], ["[1.000,", "1.001]"]]


def test_a_new_name_carries_into_interactions(mtcars):
    fit = lm("mpg ~ wt * factor(am) + wt:hp", mtcars)
    table = regression_table(fit, rename={"wt": "Weight", "factor(am)1": "Manual", "hp": "Power"})
    assert list(table.to_frame().index[1:]) == ["Weight", "Manual", "Weight:Manual", "Weight:Power"]
    assert "Both" in regression_table(fit, rename={"wt": "Weight", "wt:hp": "Both"}).to_frame().index


def test_a_response_is_headed_without_the_order_of_its_levels(mtcars):
    response = "factor(gear, levels = c(5, 4, 3))"
    fit = polr(f"{response} ~ wt", mtcars)
    assert words(regression_table(fit))[1] == ["Response", "gear"]
    for name in ("gear", response):
        assert words(regression_table(fit, rename={name: "Gears"}))[1] == ["Response", "Gears"]
