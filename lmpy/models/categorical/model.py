"""What the models of `polr` and `multinom` share, and what their summaries share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Never, cast

import numpy as np
import pandas as pd

from lmpy.data.containers import as_frame
from lmpy.diagnostics.collinearity import collinearity
from lmpy.diagnostics.diagnose import Check, CheckResult, Subject
from lmpy.errors import LmpyError
from lmpy.fitting.arguments import DEFAULTS
from lmpy.fitting.digest import Digest
from lmpy.fitting.kinds import FittedModel, Trait, unwrap
from lmpy.inference.coefficients import Covariance, estimates_of, labelled_square
from lmpy.inference.per_row import model_frame
from lmpy.inference.results import AnovaTable
from lmpy.inference.summary import Shown
from lmpy.inference.term_tests import SumsType, numeral_of
from lmpy.inference.wald import wald_by_term
from lmpy.models.base import HasDesign, Model
from lmpy.models.categorical.comparison import RefitScorer, between_fits, by_term
from lmpy.models.categorical.fit import ERROR_SHARE, CategoricalFit
from lmpy.models.categorical.leeway import DevianceTable, deviance_margin, marked, probability_margin
from lmpy.models.categorical.predictions import CategoryPredictor, predict
from lmpy.models.guesses import unused_argument
from lmpy.models.methods import HasEstimates, HasSelection, Test
from lmpy.printing.numbers import Printed, format_number, format_rounded, with_leeway
from lmpy.printing.parts import BLANK, Code, Column, Heading, Line, Part, Table, Vector
from lmpy.printing.result import Result
from lmpy.validation import one_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lmpy.plots.canvas import Target

TRAITS = Trait.ESTIMATES | Trait.MEANS | Trait.SCORES | Trait.LIKELIHOOD

#: Arguments of R's functions that only steer its optimiser.
_NOT_NEEDED = {"hess", "trace", "maxit", "reltol", "abstol", "control", "start", "maxnwts", "model"}


def refuse_unused(unused: Iterable[str], *own: str) -> None:
    for name in unused:
        if name.lower() in _NOT_NEEDED:
            raise LmpyError(f"unused argument '{name}': leave it out, as the fit converges and has its Hessian without")
        raise unused_argument(name, [*DEFAULTS, *own])


def _separation(subject: Subject) -> CheckResult:
    fit = cast(CategoricalFit, subject.fit)
    detail = "".join(f"{message[0].upper()}{message[1:]}." for message in fit.trouble[-1:])
    remedy = f'{subject.name}.drop1(test="Chisq")'
    return CheckResult("infinite estimates", len(fit.runaway), np.nan, remedy, bool(fit.runaway), detail)


def _collinearity(subject: Subject) -> CheckResult:
    found = collinearity(subject)
    return found._replace(remedy=f"{subject.name}.drop1()") if subject.fit.estimates.aliased.any() else found


class CategoricalModel(Model, HasDesign, HasEstimates, HasSelection, Result):
    """The methods that are the same for an ordered and an unordered response."""

    _scorer = RefitScorer
    _checks: ClassVar[tuple[Check, ...]] = (
        Check("Separation", _separation, "separated"),
        Check("Collinearity", _collinearity, "collinear"),
    )
    _anova_title: ClassVar[str]

    @property
    def _fit(self) -> CategoricalFit:
        return cast(CategoricalFit, self._fits[0])

    @property
    def _predictor(self) -> CategoryPredictor:
        return CategoryPredictor.of(self._fit, second_only=False)

    @property
    def _departure(self) -> str | None:
        return self._fit.departure_from_r

    @property
    def _anova_df(self) -> float:
        """The residual degrees of freedom that R's `anova` shows."""
        return self._fit.df_residual

    @property
    def lev(self) -> list[str]:
        """The categories, in their order."""
        return list(self._fit.categories)

    @property
    def edf(self) -> int:
        """The number of parameters that were estimated."""
        return self._fit.rank

    @property
    def converged(self) -> bool:
        """Whether Newton's method reached the highest likelihood."""
        return self._fit.converged

    @property
    def fitted_values(self) -> Any:
        """The probability of each category in the rows used."""
        return predict(self._fit, self._predictor, "probs", padded=False)

    def fitted(self) -> Any:
        """The probability of each category in each row. Under `na_action="exclude"`, rows with NA are there as NaN.

        >>> polr("Sat ~ Infl", dataset("housing"), weights="Freq").fitted().iloc[0].round(2).tolist()
        [0.45, 0.27, 0.28]
        """
        return self.predict(type="probs")

    def predict(self, newdata: Any = None, *, type: Literal["class", "probs"] = "class", **unused: Never) -> Any:
        """For each row of `newdata`, or of the fit's own data: the likeliest category, or all their probabilities.

        `type` is "class" or "probs". Of categories that are equally likely, the first is chosen.

        >>> fit = polr("Sat ~ Infl", dataset("housing"), weights="Freq")
        >>> fit.predict({"Infl": ["Low", "High"]}).tolist()
        ['Low', 'High']
        """
        for name in unused:
            raise LmpyError(f"unused argument '{name}': for the errors and intervals of probabilities, use emmeans")
        kind = one_of("type", type, ("class", "probs"))
        predicted = predict(self._fit, self._predictor, kind, newdata)
        return marked(predicted, probability_margin(self._fit)) if kind == "probs" else predicted

    def vcov(self, complete: bool = True) -> pd.DataFrame:
        """The covariance matrix of all the parameters; without the aliased ones if `complete` is false.

        >>> list(multinom("Sat ~ 1", dataset("housing"), weights="Freq").vcov())
        ['Medium:(Intercept)', 'High:(Intercept)']
        """
        matrix = super().vcov(complete)
        errors = np.sqrt(matrix.to_numpy().diagonal())
        return cast(pd.DataFrame, marked(matrix, 2 * ERROR_SHARE * np.outer(errors, errors)))

    def drop1(self, scope: Any = None, *, scale: float = 0, test: Test | None = "none", k: float = 2) -> AnovaTable:
        """The AIC without each term that no other contains, or each in `scope`, at a penalty of `k` a parameter.

        `test="Chisq"` adds likelihood ratio tests. These models have no `scale`.

        >>> polr("Sat ~ Infl + Cont", dataset("housing"), weights="Freq").drop1().to_frame()["AIC"].round(1).tolist()
        [3545.1, 3651.6, 3551.4]
        """
        return DevianceTable.of(super().drop1(scope, scale=scale, test=test, k=k), self._fit)

    def add1(self, scope: Any, *, scale: float = 0, test: Test | None = "none", k: float = 2) -> AnovaTable:
        """The AIC with each further term of `scope`. `scale`, `test` and `k` are as for `drop1`.

        >>> polr("Sat ~ Infl", dataset("housing"), weights="Freq").add1("~ . + Cont").to_frame()["Df"].tolist()
        [nan, 1.0]
        """
        return DevianceTable.of(super().add1(scope, scale=scale, test=test, k=k), self._fit)

    def deviance(self) -> float:
        """Minus twice the log-likelihood.

        >>> round(polr("Sat ~ Infl", dataset("housing"), weights="Freq").deviance(), 2)
        3543.42
        """
        return self._fit.deviance

    def log_lik(self) -> float:
        """The log-likelihood of the separate cases.

        >>> round(polr("Sat ~ Infl", dataset("housing"), weights="Freq").log_lik(), 2)
        -1771.71
        """
        return self._fit.log_likelihood()

    def extract_aic(self, k: float = 2) -> tuple[int, float]:
        """The number of parameters, and the AIC with a penalty of `k` for each of them.

        >>> round(polr("Sat ~ Infl", dataset("housing"), weights="Freq").extract_aic()[1], 2)
        3551.42
        """
        return self._fit.rank, self._fit.aic(k)

    def anova(
        self,
        *others: FittedModel,
        type: SumsType = 1,
        test: Literal["Chisq", "LRT", "LR", "Wald", "none", False] | None = None,
        vcov: Covariance = None,
    ) -> AnovaTable:
        """Likelihood ratio tests: between this fit and `others` that are nested, or of each term with `type` 2 or 3.

        Between fits, `test="none"` leaves out the p-values. For terms, `test="Wald"` gives Wald tests, which can take
        a robust `vcov`.

        >>> fit = polr("Sat ~ Infl + Cont", dataset("housing"), weights="Freq")
        >>> fit.anova(type=2).to_frame()["LR Chisq"].round(3).tolist()
        [110.549, 8.356]
        """
        numeral = numeral_of(type)
        if numeral == "I":
            return self._between(others, "none" if test is False else test or "Chisq", vcov)
        if others:
            raise LmpyError("anova takes one fit with a `type`, or several fits to compare")
        chosen = one_of("test", test or ("LR" if vcov is None else "Wald"), ("LR", "LRT", "Chisq", "Wald"))
        if chosen == "Wald" or (chosen == "Chisq" and vcov is not None):
            return wald_by_term(self._fit, estimates_of(self, "anova", vcov), numeral, "Chisq")
        if vcov is not None:
            raise LmpyError('a likelihood ratio test takes no `vcov`; use test="Wald"')
        return DevianceTable.of(by_term(self._fit, numeral), self._fit)

    def _between(self, others: Sequence[FittedModel], test: str, vcov: Covariance) -> AnovaTable:
        function = self._fit.request.function
        if not others:
            raise LmpyError(f'anova is not implemented for a single "{function}" object; give several fits, or type=2')
        if vcov is not None:
            raise LmpyError("a covariance matrix gives Wald tests: use it with type=2 or 3, or in waldtest")
        for other in others:
            unwrap(other, "anova", Trait.LIKELIHOOD)
            if not isinstance(other, type(self)):
                raise LmpyError(f'not all objects are of class "{function}": one is {other._kind.description}')
        models = [self, *cast(Sequence[CategoricalModel], others)]
        tests = one_of("test", test, ("Chisq", "LRT", "LR", "none")) != "none"
        return between_fits(self._anova_title, [m._fit for m in models], [m._anova_df for m in models], tests)

    def plot(self, level: float = 0.95, *, ax: Target = None) -> Figure:
        """Each category's probability against each predictor, with bands at this `level`. See also `plot_effects`.

        `ax` is your own axes, one for each predictor, or an empty figure to draw on.

        >>> figure = polr("Sat ~ Infl + Cont", dataset("housing"), weights="Freq").plot()
        """
        return self.plot_effects(level=level, ax=ax)

    def glance(self) -> pd.DataFrame:
        """broom's one row for the model.

        >>> polr("Sat ~ Infl", dataset("housing"), weights="Freq").glance()["AIC"].round(2).item()
        3551.42
        """
        return self._fit.glance()

    def augment(self, newdata: Any = None, *, type_predict: Literal["class", "probs"] = "class") -> pd.DataFrame:
        """The model frame, or `newdata`, with the predictions that `type_predict` names beside it.

        The likeliest category is in .fitted, and the probabilities are in columns such as .fitted.High.

        >>> list(polr("Sat ~ Infl", dataset("housing"), weights="Freq").augment())
        ['Sat', 'Infl', '(weights)', '.fitted']
        """
        kind = one_of("type_predict", type_predict, ("class", "probs"))
        frame = model_frame(self._fit) if newdata is None else as_frame(newdata, "newdata")
        predicted = predict(self._fit, self._predictor, kind, None if newdata is None else frame, padded=False)
        columns = predicted.to_frame(".fitted") if predicted.ndim == 1 else predicted.add_prefix(".fitted.")
        return pd.concat([frame.drop(columns=columns.columns, errors="ignore"), columns.set_axis(frame.index)], axis=1)


@dataclass(frozen=True, repr=False, eq=False)
class CategoricalSummary(Result):
    _fit: CategoricalFit
    _shown: Shown

    @property
    def _departure(self) -> str | None:
        return self._fit.departure_from_r

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._fit.deviance

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return self._fit.aic()

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlations of the estimates."""
        return labelled_square(self._fit.estimates, self._fit.estimates.correlation)

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only what is shown."""
        return vars(self) | {"_fit": self._fit.for_display(Digest())}

    def _correlation_parts(self, decimals: int) -> list[Part]:
        """The lower triangle. R prints a single correlation without its names."""
        if not self._shown.correlation or self._fit.rank < 2:
            return []
        names = self._fit.estimates.kept_names
        earlier, later = np.triu_indices(len(names), 1)
        cells = with_leeway(
            format_rounded(self.correlation.to_numpy()[later, earlier].tolist(), decimals), 0, ERROR_SHARE
        )
        triangle = np.full((len(names), len(names)), "", object)
        triangle[earlier, later] = np.fromiter(cells, object)
        columns = [Column(name, list(own[1:]), left=True) for name, own in zip(names[:-1], triangle, strict=False)]
        table = Table(names[1:], columns) if len(cells) > 1 else Vector(None, cells)
        return [BLANK, Heading("Correlation of Coefficients:"), table]


def call_parts(fit: CategoricalFit) -> list[Part]:
    return [Heading("Call:"), Code(fit.request.call_lines())]


def deviance_parts(fit: CategoricalFit, fewest_decimals: int = 0) -> list[Part]:
    def cell(value: float) -> Printed:
        text: str = format_number(value)
        if "e" not in text and len(text.partition(".")[2]) < fewest_decimals:
            text = f"{value:.{fewest_decimals}f}"
        return Printed(text, value, margin=deviance_margin(fit))

    return [BLANK, Line("Residual Deviance: ", cell(fit.deviance), " "), Line("AIC: ", cell(fit.aic()), " ")]
