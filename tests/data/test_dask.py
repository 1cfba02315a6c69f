"""A Dask frame gives what the same data gives in memory."""

import datetime
import pickle
import sys
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

from lmpy import LmpyError, anova, bptest, emmeans, lm, multinom, vcov_hc
from lmpy.data import quantiles
from lmpy.data.dask import partitions as distributed

ROWS = 600


def make_frame():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, ROWS))
    frame = pd.DataFrame({"y": x + noise, "x": x, "p": rng.lognormal(size=ROWS), "k": rng.integers(0, 4, ROWS)})
    frame = frame.assign(g=rng.choice(["b", "C", "d"], ROWS), day=pd.date_range("2020", periods=ROWS))
    frame.loc[5:9, "x"] = np.nan
    # Only the last partition shows the baseline level, and that the dates are times.
    frame.loc[ROWS - 4 :, "g"] = "a"
    frame.loc[ROWS - 1, "day"] += pd.Timedelta(hours=1)
    return frame


FRAME = make_frame()


def cut_at(frame, cuts):
    parts = [dask.delayed(frame[start:end]) for start, end in zip([0, *cuts], [*cuts, len(frame)], strict=True)]
    return dd.from_delayed(parts, meta=frame[:0])


@pytest.fixture(scope="module")
def parts():
    return cut_at(FRAME, [0, 100, 100, 350, 590])


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ .", {}),
        ("y ~ scale(x) * factor(k) + g + poly(p, 3)", {"weights": "k + (x > 0)", "subset": "p < quantile(p, 0.9)"}),
        ("y ~ ns(p, 3) + cut(p, 2) + factor(k) + I(x - mean(x, na.rm = TRUE)) + x", {"na_action": "exclude"}),
        ("y ~ as.numeric(factor(g)) + I(p > median(p)) + poly(k, 3, raw = TRUE)", {"offset": "p / sd(p)"}),
        ("y ~ x", {"subset": "p > 9"}),
    ],
)
def test_same_results(parts, formula, arguments):
    ours, theirs = (lm(formula, data, data_name="d", **arguments) for data in (parts, FRAME))
    for result in (lambda fit: fit.summary(), lambda fit: fit.anova(), lambda fit: fit.drop1(test="F")):
        assert str(result(ours)) == str(result(theirs))
    for table in (lambda fit: fit.confint(), vcov_hc):
        pd.testing.assert_frame_equal(table(ours), table(theirs))
    pd.testing.assert_series_equal(ours.resid().compute(), theirs.resid(), check_index_type=False)
    pd.testing.assert_frame_equal(
        ours.predict(parts, se_fit=True).compute(), theirs.predict(FRAME, se_fit=True), check_column_type=False
    )


@settings(max_examples=8)
@given(st.lists(st.integers(0, ROWS), max_size=9).map(sorted))
def test_the_partitioning_changes_nothing(cuts):
    ours, theirs = (
        str(lm("y ~ bs(p, 5) + g + day", data, data_name="d").summary()) for data in (cut_at(FRAME, cuts), FRAME)
    )
    assert ours == theirs


def test_selection_and_dask_weights(parts):
    fit = lm("y ~ x + g + k + p", parts, weights=parts["p"], subset=parts["k"] > 0)
    plain = lm("y ~ x + g + k + p", FRAME, weights="p", subset="k > 0")
    assert str(anova(fit.step(trace=False), fit)) == str(anova(plain.step(trace=False), plain))


def test_categories_that_each_partition_found_for_itself(parts):
    unknown, known = parts.astype({"g": "category", "k": "category"}), FRAME.astype({"g": "category", "k": "category"})
    pd.testing.assert_series_equal(lm("y ~ g + k", unknown).coef(), lm("y ~ g + k", known).coef())
    # Dask's placeholder would be an empty category of the response.
    pd.testing.assert_frame_equal(multinom("g ~ x", unknown).coef(), multinom("g ~ x", known).coef())


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda d: lm("y ~ rank(x)", d), "'rank' cannot be computed across"),
        (lambda d: lm("y ~ I(x * 1:2)", d), r"'\*' cannot be computed across"),
        (lambda d: lm("y ~ I(x - x[1])", d), r"'\[' cannot be computed across"),
        (lambda d: lm("y ~ I(k %in% p)", d), "'%in%' cannot be computed across"),
        (lambda d: lm("y ~ f(x)", d, env={"f": lambda x: x - x.mean()}), "'f' cannot be computed across"),
        (lambda d: lm("y ~ x", d, subset="1:9"), "condition on its columns"),
        (lambda d: lm("y ~ x", d, weights=np.ones(ROWS)), "both be Dask collections"),
        (lambda d: lm("y ~ x", d).hatvalues(), "hatvalues needs the data in memory"),
        (lambda d: bptest(lm("y ~ x", d)), "bptest needs the data in memory"),
    ],
)
def test_what_needs_all_rows_at_once_is_refused(parts, use, words):
    with pytest.raises(LmpyError, match=words):
        use(parts)


@pytest.mark.parametrize("most_gathered", [0, 50, 10**6])
def test_quantiles_are_exact(monkeypatch, most_gathered):
    monkeypatch.setattr(quantiles, "_MOST_GATHERED", most_gathered)
    values = np.concatenate([np.random.default_rng(1).normal(size=2001), np.zeros(500), 1 + 1e-14 * np.arange(500)])
    pieces = distributed.Columns(dd.from_pandas(pd.DataFrame({"v": values}), 5), {})(["v"]).map(
        lambda piece: piece["v"].to_numpy()
    )
    shares = [0, 0.125, 0.25, 0.5, 0.75, 1]
    np.testing.assert_array_equal(
        quantiles.quantiles(pieces, shares), np.sort(values)[[int(3000 * share) for share in shares]]
    )


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_in_a_terminal(parts, capsys, monkeypatch, terminal):
    monkeypatch.setattr(distributed, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    lm("y ~ x", parts)
    assert ("100% Completed" in capsys.readouterr().out) == terminal


def test_a_cluster_of_two_processes(tmp_path, monkeypatch, capsys):
    dd.from_pandas(FRAME, 4).to_parquet(tmp_path)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        data = dd.read_parquet(tmp_path)
        text = str(lm("y ~ poly(p, 2) + g", data, data_name="d").summary())
        with pytest.raises(LmpyError, match="missing values in object"):
            lm("y ~ x", data, na_action="fail")
        # A notebook without ipywidgets.
        monkeypatch.setattr(distributed, "_QUIET_SECONDS", 0.001)
        monkeypatch.setattr("distributed.diagnostics.progressbar.is_kernel", lambda: True)
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
        monkeypatch.setitem(sys.modules, "ipywidgets", None)
        assert lm("y ~ p", data).nobs() == ROWS and "Completed" in capsys.readouterr().out
    assert text == str(lm("y ~ poly(p, 2) + g", FRAME, data_name="d").summary())


def test_new_data_in_partitions_is_not_predicted_a_partition_at_a_time(parts):
    with pytest.raises(LmpyError, match="'diff' cannot be computed across"):
        lm("y ~ c(0, diff(p))", FRAME).predict(parts)


def test_a_dask_series_must_cover_the_rows():
    data = dd.from_pandas(FRAME, 3)
    with pytest.raises(LmpyError, match="has no value for row"):
        lm("y ~ x", data, weights=data[data["k"] > 0]["p"])
    with pytest.raises(LmpyError, match="partitioned like the data"):
        lm("y ~ x", data, weights=dd.from_pandas(FRAME["p"], 2))


def test_a_fit_pickles_and_ignores_later_assignments():
    data = dd.from_pandas(FRAME, 3)
    fit = lm("y ~ x", data)
    data["x"] = 10 * data["x"]
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(fit)).update().coef(), lm("y ~ x", FRAME).coef())


@pytest.mark.parametrize(
    ("cells", "kind"),
    [([Decimal(1), Decimal(2)], "Decimals"), ([datetime.date(2024, 1, 1), None], "dates"), ([True, None], "flags")],
)
def test_columns_that_dask_made_text_of_are_refused(cells, kind):
    frame = FRAME[:8].assign(v=pd.Series(cells * 4, dtype=object), s=pd.Series(list("1212" * 2), dtype=object))
    for data in (dd.from_pandas(frame, 2), cut_at(frame, [0, 4])):
        for formula, changed in (("y ~ v", data), ("y ~ I(w == 1)", data.rename(columns={"v": "w"}))):
            with pytest.raises(LmpyError, match=f"column '[vw]' held {kind}"):
                lm(formula, changed)
        assert list(lm("y ~ s", data).coef().index) == ["(Intercept)", "s2"]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [([Decimal(1), Decimal("2.5")], "numbers"), ([datetime.date(2024, 1, 1), None], "dates"), ([True, None], "flags")],
)
def test_persisting_does_not_hide_them(cells, kind):
    frame = FRAME[:8].assign(v=pd.Series(cells * 4, dtype=object), s=["01", "02"] * 4, k=["1", "2"] * 4)
    data = dd.from_pandas(frame, 2).persist()
    for formula, changed in (("y ~ v", data), ("y ~ I(w == 1)", data.rename(columns={"v": "w"}))):
        with pytest.raises(LmpyError, match=f"column '[vw]' is text that looks like {kind}"):
            lm(formula, changed)
    for formula in ("y ~ s", "y ~ factor(k)", "y ~ as.numeric(k)"):
        pd.testing.assert_series_equal(lm(formula, data).coef(), lm(formula, frame).coef())
    assert len(emmeans(lm("y ~ factor(k)", data), "k").to_frame()) == 2


def test_a_private_name_that_dask_drops_is_noticed(monkeypatch):
    data = dd.from_pandas(FRAME, 2)
    monkeypatch.delattr("dask.dataframe.dask_expr._expr.ArrowStringConversion")
    with pytest.raises(LmpyError, match="with this version of Dask"):
        lm("y ~ g", data)


def test_categories_sort_as_in_memory():
    frame = FRAME[:6].assign(s=["2", "2", "9", "9", "10", "10"], k=[2, 2, 9, 9, 10, 10])
    types = {"s": "category", "k": "category"}
    for data in (dd.from_pandas(frame, 3).astype(types), dd.from_pandas(frame, 3).categorize(["s", "k"])):
        for formula in ("p ~ s", "p ~ k", "k == 2 ~ p"):
            pd.testing.assert_series_equal(lm(formula, data).coef(), lm(formula, frame.astype(types)).coef())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda piece, rng: piece[rng.random(len(piece)) < 0.5], "it had .* rows and now has"),
        (lambda piece, rng: piece.assign(p=rng.random(len(piece))), "column 'p' has other values"),
        (lambda piece, rng: piece.assign(k=rng.permutation(piece["k"])), "column 'k' has other values"),
        (lambda piece, rng: piece.assign(g=piece["g"].array[rng.permutation(len(piece))]), "column 'g' has other"),
    ],
)
def test_rows_that_change_between_passes_are_refused(change, words):
    rng = np.random.default_rng(0)
    data = dd.from_pandas(FRAME, 2)
    with pytest.raises(LmpyError, match=f"changed between passes over it: {words}"):
        lm("y ~ p + k + g", data.map_partitions(lambda piece: change(piece, rng), meta=data._meta))


def test_rows_may_change_their_order_but_files_not_their_rows(tmp_path):
    rng = np.random.default_rng(0)
    FRAME.to_csv(tmp_path / "d.csv")
    data = dd.read_csv(tmp_path / "d.csv")
    fit = lm("y ~ p + g", data.map_partitions(lambda piece: piece.sample(frac=1, random_state=rng), meta=data._meta))
    pd.testing.assert_series_equal(fit.coef(), lm("y ~ p + g", FRAME).coef())
    FRAME.assign(y=FRAME["y"].to_numpy()[::-1]).to_csv(tmp_path / "d.csv")
    with pytest.raises(LmpyError, match="changed between passes"):
        str(fit.summary())
