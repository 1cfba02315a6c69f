"""Finding a command's output, in any text."""

import contextlib
import time

import numpy as np
import pytest

from fixtures.record import HERE
from lmpy import LmpyError, anova, aov, dataset, emmeans, lm, model_tables, shapiro_test, t_test, vcov_hc
from lmpy.testing import assert_matches_r, parse_summary
from tests.testing.test_report import FORMS, ported

PIECES = [
    *("> ", "+ ", "## ", "#> ", "```", "```r\n", "\n", "\n\n", "    ", '"', "'", "`", "(", ")", "{", "[1] ", "|", "$"),
    *("<pre>", "</pre>", "<table>", "<tr>", "<td>", "</td>", "</table>", "<![", "<!--", "&#", "&#99999999999;", "\\"),
    *("# A tibble: 9 × 9\n", "Warning: ", "NA", "Inf", "1e999", "< ", "…", "~", "\0", "\ud800", "²", "٣", "9" * 500),
    *("|--|--|\n", "$fit\n", ";", "cat(1)", "-", ".", "*", 'attr(,"assign")', "function"),
]


def damaged(text, rng):
    for _ in range(rng.integers(1, 5) ** 3):
        at = rng.integers(len(text) + 1)
        piece = PIECES[rng.integers(len(PIECES))] if rng.random() < 0.7 else text[rng.integers(len(text) + 1) :][:80]
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 5, 200]) :]
    return text


@pytest.mark.parametrize("form", FORMS)
def test_damaged_text_passes_or_fails_or_is_refused(form):
    rng, outcomes = np.random.default_rng(0), set()
    whole = (HERE / "report" / form).read_text("utf-8")
    for (command, occurrence), result in list(ported().items())[::2]:
        try:
            assert_matches_r(result, damaged(whole, rng), command=command, occurrence=occurrence)
            outcomes.add("passes")
        except (AssertionError, LmpyError) as error:
            outcomes.add(type(error))
    assert len(outcomes) > 1


def test_an_undecoded_byte_is_a_difference(mtcars):
    with pytest.raises(AssertionError):
        assert_matches_r(lm("mpg ~ wt", mtcars).coef(), "\udce9")


@pytest.mark.parametrize(
    "log",
    [
        "> AIC( fit )   # it's 166\n[1] 166.0294\n> ",
        "R> x <- 1\nR> stats::AIC(\n+   fit\n+ )\n[1] 166.0294\n",
        "> x <- 'AIC(fit)'; x\n[1] \"AIC(fit)\"\n> print(AIC(fit))\n[1] 166.0294\n",
        "> (a <- AIC(fit))\n[1] 166.0294\nWarning message:\nIn f() : 2 things\n> BIC(fit)\n[1] 170.4266",
        "> AIC(fit)\n[1] 166.0294\n> AIC(fit)\n[1] 166.0294\n",
        "\x1b[34m> AIC(fit)\x1b[0m\r\n[1] 166.0294\r\n",
        "``` r\nBIC(fit)\n#> [1] 170.4266\nAIC(fit)\n#> [1] 166.0294\n```\n",
        "    AIC(fit)\n\n    ## [1] 166.0294\n",
        '<pre class="r"><code>AIC(fit)</code></pre>\n<pre><code>## [1] 166.0294</code></pre>',
    ],
)
def test_a_command_is_found_however_it_was_typed(mtcars, log):
    assert_matches_r(lm("mpg ~ wt", mtcars).aic(), log, command="AIC(fit)")
    with pytest.raises(AssertionError, match=r"R has 166\.0294"):
        assert_matches_r(lm("mpg ~ wt", mtcars).bic(), log, command="AIC(fit)")


@pytest.mark.parametrize(
    ("log", "arguments", "words"),
    [
        ("> # AIC(fit)\n> BIC(fit)\n[1] 1.5", {"command": "AIC(fit)"}, "no command AIC.*nearest are: BIC"),
        ("> AIC(fit) + 1\n[1] 1.5", {"command": "AIC(fit)"}, "no command"),
        ("[1] 1.5", {"command": "AIC(fit)"}, "shows no command"),
        ("> a; b\n  x \n1.5 \n[1] 2.5", {"command": "a"}, "cannot be told apart"),
        ("> a\n[1] 1.5", {"command": "a; b"}, "one R command"),
        ("> a\n[1] 1.5", {"command": ""}, "one R command"),
        ("> a\n[1] 1.5", {"command": 1}, "R code as text"),
        ("> a\n[1] 1.5", {"occurrence": 1}, "give `command` too"),
        ("> a\n[1] 1.5", {"command": "a", "occurrence": 1.0}, "counts from 1"),
        (b"[1] 1.5", {}, "text, or a Path"),
        (str(HERE / "report/report.md"), {}, "pass Path"),
        (HERE / "report/trial.rds", {}, "not UTF-8"),
        (HERE / "report", {}, "cannot read"),
    ],
)
def test_what_cannot_be_found_is_refused(log, arguments, words):
    with pytest.raises(LmpyError, match=words):
        assert_matches_r(1.5, log, **arguments)


def test_a_long_name_of_the_data_takes_no_long_time(mtcars):
    start = time.process_time()
    with pytest.raises(AssertionError):
        assert_matches_r(shapiro_test(lm("mpg ~ wt", mtcars)), "Shapiro-Wilk normality test\ndata: " + "x" * 100_000)
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    "piece", ["> a\n", "a;", "(", " ", "1", "## x\n", "```\n", "<pre>", "<a ", "|-", "Warning: x\n"]
)
def test_a_long_text_takes_no_long_time(piece):
    summary, start = lm("mpg ~ wt", dataset("mtcars")).summary(), time.process_time()
    text = "> a\nCall:\n" + piece * (100_000 // len(piece)) + "\n."
    for command in (None, "a"):
        with pytest.raises((AssertionError, LmpyError)):
            assert_matches_r(summary, text, command=command)
    with contextlib.suppress(LmpyError):
        parse_summary(text)
    assert time.process_time() - start < 4


def test_a_line_of_spaces_is_among_the_bytes_of_a_log():
    log = (
        '> model.tables(f, "means")\n'
        "Tables of means\n"
        "Grand mean\n"
        "      \n"
        "5.073 \n"
        "\n"
        " group \n"
        "group\n"
        " ctrl  trt1  trt2 \n"
        "5.032 4.661 5.526 \n"
    )
    tables = model_tables(aov("weight ~ group", dataset("PlantGrowth")), "means")
    assert_matches_r(tables, log, command='model.tables(f, "means")', exact=True)


def test_cars_message_on_the_covariance_is_no_part_of_its_table():
    log = (
        "> car::Anova(lm(mpg ~ wt, mtcars), white.adjust = TRUE)\n"
        "Coefficient covariances computed by hccm()\n"
        "Analysis of Deviance Table (Type II tests)\n"
        "\n"
        "Response: mpg\n"
        "          Df      F    Pr(>F)\n"
        "wt         1 52.429 4.636e-08\n"
        "Residuals 30                 \n"
    )
    assert_matches_r(anova(lm("mpg ~ wt", dataset("mtcars")), type=2, vcov=vcov_hc), log)


def test_the_names_of_samples_do_not_matter():
    log = (
        "> t.test(1:10, c(7:20, 200))\n"
        "\n"
        "\tWelch Two Sample t-test\n"
        "\n"
        "data:  1:10 and c(7:20, 200)\n"
        "t = -1.6329, df = 14.165, p-value = 0.1245\n"
        "alternative hypothesis: true difference in means is not equal to 0\n"
        "95 percent confidence interval:\n"
        " -47.242900   6.376233\n"
        "sample estimates:\n"
        "mean of x mean of y \n"
        "  5.50000  25.93333 \n"
        "\n"
    )
    assert_matches_r(t_test(range(1, 11), [*range(7, 21), 200]), log)


def test_the_defaults_of_emmeans_are_named_as_the_cause():
    means = emmeans(lm("weight ~ group", dataset("PlantGrowth")), "~ group")
    log = (
        '> contrast(e, "trt.vs.ctrl")\n'
        " contrast    estimate    SE df t.ratio p.value\n"
        " trt1 - ctrl   -0.371 0.279 27  -1.331  0.3296\n"
        " trt2 - ctrl    0.494 0.279 27   1.772  0.1582\n"
        "\n"
        "P value adjustment: dunnettx method for 2 tests \n"
    )
    with pytest.raises(AssertionError, match="R approximates Dunnett"):
        assert_matches_r(means.contrast("trt.vs.ctrl"), log)
    log = (
        "> cld(e)\n"
        " group emmean    SE df lower.CL upper.CL .group\n"
        " trt1    4.66 0.197 27     4.26     5.07  1    \n"
        " ctrl    5.03 0.197 27     4.63     5.44  12   \n"
        " trt2    5.53 0.197 27     5.12     5.93   2   \n"
        "\n"
        "Confidence level used: 0.95 \n"
        "P value adjustment: tukey method for comparing a family of 3 estimates \n"
        "significance level used: alpha = 0.05 \n"
        "NOTE: If two or more means share the same grouping symbol,\n"
        "      then we cannot show them to be different.\n"
        "      But we also did not show them to be the same. \n"
    )
    with pytest.raises(AssertionError, match="Letters = letters"):
        assert_matches_r(means.cld(), log)
