"""The random effects' SDs and correlations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import distinct_names
from pytulpa.dispatch import generic_for
from pytulpa.errors import check_between
from pytulpa.fit_data import FitData, plug_in, posterior_of, regression_of
from pytulpa.results import Layout, Result


@dataclass(frozen=True, repr=False, eq=False)
class VarianceComponents(Result):
    """R's table, whose columns are fields too, and the matrices that R attaches to it, by term."""

    table: pd.DataFrame
    cov: dict[str, pd.DataFrame]
    correlation: dict[str, pd.DataFrame]

    def keys(self) -> list[str]:
        return [*self.table, *super().keys()]

    def __getattr__(self, name: str) -> pd.Series:
        if name in ("term", "coef", "sd", "source"):
            return self.table[name]
        raise AttributeError(f"VarCorr's result has no field {name!r}.")

    def layout(self, digits: int) -> Layout:
        if self.table.empty:
            return ["No random effects."]
        parts: list[Any] = [self.table.set_index("term").rename_axis(None)]
        for label, matrix in self.correlation.items():
            if np.count_nonzero(matrix) > len(matrix):
                parts += ["", f"Correlations in {label}:", matrix]
        return parts


@generic_for(FitData)
def VarCorr(fit: FitData, sigma: float = 1) -> VarianceComponents:
    """The random effects' SDs and correlations, as R's ``VarCorr``. Each is a posterior mean.

    An SD whose tail is too long for a mean has its median.

    Parameters
    ----------
    sigma : float
        Multiplies the random effects' SDs.

    Returns
    -------
    VarianceComponents
        `table` has `term`, `coef`, `sd` and `source`, with a Residual row for a normal response.
        `correlation` and `cov` hold a matrix for each term; `cov` is built from those SDs and
        correlations. A factor's second term is keyed ``"g.1"``.

    Examples
    --------
    >>> from pytulpa import VarCorr, load_data, tulpa
    >>> components = VarCorr(tulpa("Reaction ~ Days + (Days | Subject)", load_data("sleepstudy")))
    >>> list(components["term"]), components.correlation["Subject"].shape
    (['Subject', 'Subject', 'Residual'], (2, 2))
    """
    inference, model = posterior_of(fit, "VarCorr"), regression_of(fit, "VarCorr")
    sigma, estimated = (
        check_between("sigma", sigma, 0),
        "estimated" if inference.kind == "point" else "sampled",
    )
    rows, cov, correlation = [], {}, {}
    centres = plug_in(fit) if fit.n_samples else inference.sample.mean(axis=0)
    terms = model.random.by_term(centres[None, model.hyper_columns])
    for key, (term, means) in zip(distinct_names(term.label for term, _ in terms), terms, strict=True):
        sds, names = sigma * term.sds(means)[0], list(term.columns)
        source = "conditioned" if term.held else estimated
        rows += [(term.label, name, sd, source) for name, sd in zip(names, sds, strict=True)]
        correlation[key] = pd.DataFrame(term.correlations(means)[..., 0], names, names)
        cov[key] = correlation[key] * np.outer(sds, sds)
    residual = model.family.residual_sd(model.aux(inference.sample))
    if rows and residual is not None:
        rows.append(("Residual", "", residual.mean(), estimated if model.auxiliary.names else "conditioned"))
    return VarianceComponents(pd.DataFrame(rows, columns=["term", "coef", "sd", "source"]), cov, correlation)
