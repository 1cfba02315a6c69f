"""Random nested R expressions over the data set `mixed`, each of a type that its caller accepts."""

import re

#: What each type can be, as a column or constant and as a call. `<type>` is a hole, and `{a|b}` a choice.
LEAVES = {
    "number": ["x", "z", "p", "u", "xn", "h", "k", "big"],
    "whole": ["k", "as.integer(h)", "as.integer(xn)", "nchar(w)"],
    "flag": ["b", "bn"],
    "text": ["g", "gn", "w", "s"],
    "factor": ["f", "o", "factor(gn)"],
    "date": ["d", "d2"],
    "time": ["t", "t2", "t3", "t4"],
    "zoned": ["ny", "ny2"],
    "span": ["(d - d2)", "(t - t2)", "(t4 - t)", "(t3 - t)", "(ny2 - ny)"],
    "single": ["0", "1", "2", "-1", "0.5", "3L"],
    "matrix": ["cbind(x, z)", "cbind(k, xn, p)", "mixed[, 2:4]", 'as.matrix(mixed[c("u", "x")])'],
    "basis": ["poly(x, 2)"],
}
NA_RM = "{|, na.rm = TRUE|, na.rm = TRUE}"
CALLS = {
    "number": [
        "(<number> {+|-|*} <number>)", "(<number> {+|-|*|/} <single>)", "(<single> - <number>)", "(-<number>)",
        "(<number> / p)", "(<number>^{2|3|0})", "(<whole> {%%|%/%} {2|3|-3|2.5})", "(<number> * c(1, -2))",
        "{abs|sign|floor|ceiling|trunc|atan|tanh|asinh}(<number>)", "{sqrt|log1p}(abs(<number>))", "<whole>",
        "log(p, {2|10|3})", "{round|signif}(<number>, {1|2|-1})", "{pmin|pmax}(<number>, <number>" + NA_RM + ")",
        "{pmin|pmax}(<number>, <single>)", "ifelse(<flag>, <number>, {<number>|<single>|NA})", "as.numeric(<span>)",
        "as.numeric({<factor>|<date>|<flag>})", 'as.numeric(<span>, units = "{hours|days|mins|weeks}")',
        "{pnorm|plogis}(<number>, 1, 2{|, FALSE|, log = TRUE})", "{qnorm|qlogis}(u{|, 2, 3|, lower = FALSE})",
        "ave(<number>, <group>{|, <group>}{|, FUN = median|, FUN = max|, FUN = length|, FUN = sum|, FUN = cumsum})",
        'rank(<whole>{|, "keep"|, FALSE}{|, ties = "min"|, ties = "last"|, ties = "first"|, ties = "max"})',
        "{cumsum|rev|seq_along}(<number>)", "sort(<number>, na.last = {TRUE|FALSE})", "order(<whole>, <number>)",
        "c(NA, diff(<number>))", "c(NA, head(<number>, -1))", "c(tail(<number>, -2), 0, 0)", "c(x[1], x[-length(x)])",
        "dplyr::{lag|lead}(<number>{|, 2|, order_by = z})", "{rowSums|rowMeans}(<matrix>" + NA_RM + ")",
        "<matrix>[, {1|2}]", "c(2, 3, 5)[{f|o|b + 1}]", "c(a = 1, b = 4, c = 9)[{g|gn}]", "x[k + 4]",
        "as.numeric(scale(<number>{|, FALSE|, scale = FALSE|, 1, 2}))", "identity(<number>)",
    ],
    "whole": [
        "(<whole> {+|-} <whole>)", "abs(<whole>)", "(<flag> + <flag>)", "as.integer(<factor>)", "nchar(<text>)",
        "findInterval(<whole>, c(-1, 0, 0, 2){|, TRUE|, all.inside = TRUE|, TRUE, left.open = TRUE|, left = TRUE})",
        "cut(<whole>, c(-3, 0, 3), FALSE)", "ifelse(<flag>, <whole>, 0L)", "pmax(<whole>, 0L)",
        'as.integer(format({<date>|<time>|<zoned>}, "%{j|U|W|V|u|w|y|m|d|G}"))',
    ],
    "single": [
        "{mean|median|sd|var|min|max|sum}(<number>" + NA_RM + ")", "mean(<number>, {0.1|0.25|0.5}, TRUE)",
        "quantile(<number>, {0|0.1|0.3|0.5|0.75|1}, TRUE, FALSE, {1|2|3|4|5|6|7|8|9})", "IQR(<number>, TRUE{|, 6})",
        "length(<number>)", "<number>[{1|7|length(x)|which.max(p)}]", "nlevels(<factor>)", "nrow(mixed)",
        "diff(range(<number>, finite = TRUE))", "var(<number>, <number>, TRUE)", "mean(x[which(<flag>)])",
        "{any|all}(<flag>" + NA_RM + ")", "length(unique(<text>))", "{head|tail}(<number>, 1)",
    ],
    "flag": [
        "(<number> {>|<=} {<number>|<single>})", "(<whole> {==|!=|>=} <whole>)", "(<flag> {&|OR} <flag>)", "(!<flag>)",
        "xor(<flag>, <flag>)", "is.na({<number>|<text>|<factor>|<date>})", "is.finite(<number>)", "as.logical(<whole>)",
        '({<text>|<factor>} {==|!=} {"a"|"lo"|"1"|"NA"|g})', '(<text> {<|>=} {"b"|g})', '(o {>|<=} "mid")',
        '({<text>|<factor>|<whole>} %in% {c("a", "lo", NA)|1:2|g[1:2]})', '(<date> {>|==} {<date>|"2020-03-01"})',
        '(<time> > {<time>|"2020-03-01 12:00"})', "(<zoned> < <zoned>)", "(<span> > {4|<span>})",
        'grepl("{^a|b$|[[:upper:]]|[[:digit:]]OR^x|[^[:alnum:]]|a.|[a-c]+|\\\\w\\\\>}", <text>{|, TRUE|, perl = TRUE})',
        "complete.cases(<number>, <text>)",
    ],
    "text": [
        "{toupper|tolower|trimws}(<text>)", 'trimws(<text>, "{l|right}")', "substr(<text>, {1|2|<whole>}, {1|3})",
        "substring(<text>, {2|<whole>})", 'paste(<group>, <group>{|, sep = "_"})', "paste0(<text>, <whole>)",
        "as.character({<factor>|<whole>|<flag>|<date>|<time>|<zoned>})", 'ifelse(<flag>, <text>, {"NA"|<text>|NA|1})',
        "{months|weekdays|quarters}({<date>|<time>|<zoned>}{|, TRUE})", "format({<date>|<time>|<zoned>})",
        'format({<time>|<zoned>}, "{%H|%I %p|%Y-%m|%a %e %b|%F %R %Z|%z|%D|%OS1}"{|, tz = "Asia/Kolkata"})',
        'pmin(<text>, "b")', "dplyr::lag(<text>)", "levels(f)[f]",
    ],
    "factor": [
        "{factor|as.factor|ordered|as.ordered|addNA}(<group>)", "addNA(<group>, TRUE)", "droplevels(<factor>)",
        '{factor|droplevels}(<factor>, exclude = {NULL|"a"|c("lo", NA)|NA})', "factor(<whole>, exclude = {NULL|0})",
        'factor(<whole>, {-1:2|c(2, 0, NA)}{|, "L"}{|, exclude = NULL})', "factor(g, rev(sort(unique(g))))",
        "relevel(factor(<text>), 1)", "factor(<date>)", "factor(<span> > 1, labels = 2:3, levels = c(TRUE, FALSE))",
        "reorder(<group>, <number>{|, median|, length|, max, na.rm = TRUE}{|, decreasing = TRUE})",
        "(f:factor(<flag>))",
        "interaction(<group>, <flag>{|, drop = TRUE}{|, lex.order = TRUE})", "dplyr::lead(<factor>)", 'pmax(o, "mid")',
        "cut(<whole>, {3|c(-3, 0, 1, 3)|c(-Inf, 0, Inf)}{|, include = TRUE}{|, right = FALSE})",
        "cut(<number>, {2|4|quantile(x)|seq(-1, 1, 0.5)}{|, include.lowest = TRUE}{|, dig.lab = 5}{|, ordered = TRUE})",
        'cut({<date>|<time>|<zoned>}, "{month|week|quarter|year|2 months|10 days}"{|, start.on.monday = FALSE})',
    ],
    "group": ["<text>", "<factor>", "<whole>", "<flag>"],
    "date": [
        "(<date> {+|-} {<whole>|<span>})", "as.Date({<time>|<zoned>})", 'as.Date(<zoned>, tz = "{Asia/Tokyo|EST5EDT}")',
        'trunc(<date>, "{days|month|year}")',
        "as.Date(ds)", 'as.Date(dm, "%d/%m/%Y")', 'as.Date(<whole>, origin = "2020-02-28")', "pmax(<date>, <date>)",
        'as.Date(format(<date>, "%d %B %y"), "%d %b %y")', 'as.Date(paste0(ym, "-01"))', "dplyr::lag(<date>)",
    ],
    "time": [
        "(<time> {+|-} {<span>|3600 * <whole>})", "as.POSIXct({<date>|format(<time>)})", "pmin(<time>, <time>)",
        'as.POSIXct({trunc|round}(<time>, "{mins|hours|days|months|years}"))',
    ],
    "zoned": [
        "(<zoned> + {<span>|86400 * <whole>})", 'as.POSIXct(<zoned>, tz = "{Europe/Oslo|Australia/Adelaide}")',
        # R's round to months is an hour out where the clocks change in the month.
        'as.POSIXct({trunc|round}(<zoned>, units = "{hours|days}"))', 'as.POSIXct(trunc(<zoned>, "month"))',
        'as.POSIXct(format(<date>, "%d.%m.%Y 14h"), "America/Chicago", "%d.%m.%Y %Hh")',
    ],
    "span": [
        "(<date> - {<date>|min(d)})", "(<time> - {<time>|min(t)|t[1]})", "(<zoned> - <zoned>)", "abs(<span>)",
        "(<span> {+|-} <span>)", "(<span> {*|/} 2)", "round(<span>)", 'difftime(<date>, {<date>|"2019-01-01"})',
        'difftime(<time>, {<time>|<date>}{|, units = "weeks"|, units = "h"})', "(<span> - mean(<span>, na.rm = TRUE))",
    ],
    "matrix": ["cbind(<number>, {<number>|<factor>})", "(<matrix> {*|+} {<number>|2})", "{abs|scale}(<matrix>)"],
    "basis": [
        "poly(<number>, {1|2|3}{|, raw = TRUE})", "poly(<number>, <number>, degree = 2)", "{bs|ns}(<number>, {4|5|7})",
        "{bs|ns}(<whole>, {4|6|9}{|, intercept = TRUE})", "bs(<whole>, {3|5}, degree = {1|2})",
        "bs(k, knots = {c(-3, 0)|c(0, 3)|c(-3, 3)|c(3, 3)|c(0, 0)}, degree = {1|2|3}{|, intercept = TRUE})",
        "ns(k, knots = {c(-3, 0)|0:1}{|, intercept = TRUE})", "{bs|ns}(<number>, 5, Boundary.knots = c(-1, 2))",
        "bs(x, knots = quantile(x, {c(0, 0.5)|c(0.5, 1)|0.3}))",
    ],
}  # fmt: skip
_CHOICE, _HOLE = re.compile(r"\{([^{}]*)\}"), re.compile(r"<([a-z]+)>")


def random_expression(rng, depth=3, kind=None):
    def pick(choices):
        return choices[rng.integers(len(choices))]

    if kind is None:
        kind = pick([name for name in CALLS if name not in ("single", "group")])
    elif kind in LEAVES and (depth <= 0 or rng.random() < 0.3):
        return pick(LEAVES[kind])
    template = _CHOICE.sub(lambda choice: pick(choice[1].split("|")), pick(CALLS[kind])).replace("OR", "|")
    return _HOLE.sub(lambda hole: random_expression(rng, depth - 1, hole[1]), template)
