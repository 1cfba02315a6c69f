"""`print(fit)` and `summary(fit)` of a glm."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from lmpy.fitting.digest import Digest
from lmpy.inference.per_row import resid
from lmpy.inference.summary import FitSummary, coefficient_cells, deleted_lines
from lmpy.models.glm.families import Family
from lmpy.models.glm.fit import GlmFit
from lmpy.printing.numbers import Printed, count, format_number, format_numbers, format_significant, with_leeway
from lmpy.printing.parts import BLANK, Code, Heading, Line, Part, Vector
from lmpy.printing.tables import table_digits


def glm_parts(fit: GlmFit) -> list[Part]:
    digits = table_digits(3)
    names = fit.design.names
    table = [Heading("Coefficients:"), Vector(names, coefficient_cells([fit], digits), gap=2)]
    null, deviance = _with_noise_allowance(
        fit, [format_significant(each, digits) for each in (fit.null_deviance, fit.deviance)]
    )
    aic = Printed("NA") if fit.family.quasi else format_significant(fit.aic(), digits)
    return [
        *(BLANK, Code(fit.request.call_lines(), "Call:  "), BLANK),
        *(table if names else [Line("No coefficients"), BLANK]),
        BLANK,
        Line("Degrees of Freedom: ", count(fit.df_null), " Total (i.e. Null);  ", count(fit.df_residual), " Residual"),
        *deleted_lines(fit),
        Line("Null Deviance:\t    ", null, " "),
        Line("Residual Deviance: ", deviance, " \tAIC: ", aic),
    ]


def _with_noise_allowance(fit: GlmFit, deviances: list[Printed]) -> list[Printed]:
    """Let a comparison with R ignore differences that are tiny beside the null deviance, as in a saturated model."""
    return with_leeway(deviances, 1e-9 * fit.null_deviance if math.isfinite(fit.null_deviance) else 0)


@dataclass(frozen=True, repr=False, eq=False)
class GlmSummary(FitSummary):
    """The coefficient table, the dispersion and the deviances of a glm.

    >>> summary = glm("breaks ~ wool + tension", dataset("warpbreaks"), family="quasipoisson").summary()
    >>> round(summary.dispersion, 3), round(summary.deviance, 2)
    (4.262, 210.39)
    """

    _fit: GlmFit

    @property
    def dispersion(self) -> float:
        """One for the binomial and Poisson families; else Pearson's statistic over the residual degrees of freedom."""
        return self._fit.dispersion

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._fit.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with the intercept and offset alone."""
        return self._fit.null_deviance

    @property
    def df_residual(self) -> int:
        """The degrees of freedom of `deviance`."""
        return self._fit.df_residual

    @property
    def df_null(self) -> int:
        """The degrees of freedom of `null_deviance`."""
        return self._fit.df_null

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN for a quasi family."""
        return self._fit.aic()

    @property
    def iter(self) -> int:
        """The number of Fisher scoring iterations."""
        return self._fit.iterations

    @property
    def family(self) -> Family:
        """The family and its link."""
        return self._fit.control.family

    @property
    def cov_scaled(self) -> Any:
        """`cov_unscaled` times the dispersion."""
        return self.cov_unscaled * self.dispersion

    @property
    def deviance_resid(self) -> Any:
        """The deviance residuals."""
        return resid(self._fit, "deviance")

    def __getstate__(self) -> dict[str, Any]:
        """A pickle keeps only what is shown."""
        return vars(self) | {"_fit": self._fit.for_display(Digest())}

    def _layout(self) -> list[Part]:
        fit = self._fit
        digits = self._shown.digits or table_digits(3)
        null, deviance = _with_noise_allowance(
            fit, format_numbers([fit.null_deviance, fit.deviance], max(5, digits + 1))
        )
        df_null, df = format_numbers([fit.df_null, fit.df_residual], scipen=100)
        aic = Printed("NA") if fit.family.quasi else format_number(fit.aic(), max(4, digits + 1))
        correlations = self._correlation_parts(2)
        return [
            *(BLANK, Heading("Call:"), Code(fit.request.call_lines()), BLANK),
            *self._coefficient_parts(digits),
            BLANK,
            Line(
                f"(Dispersion parameter for {fit.family.name} family taken to be ", format_number(fit.dispersion), ")"
            ),
            BLANK,
            Line("    Null deviance: ", null, "  on ", df_null, "  degrees of freedom"),
            Line("Residual deviance: ", deviance, "  on ", df, "  degrees of freedom"),
            *deleted_lines(fit),
            *(Line("AIC: ", aic), BLANK),
            Line("Number of Fisher Scoring iterations: ", count(fit.iterations)),
            *correlations,
            BLANK,
        ]
