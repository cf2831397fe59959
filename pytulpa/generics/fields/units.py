"""A field's draws at its units, and R's two layouts for their summaries."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.errors import InputError, check_between, check_count, listing, suggestion
from pytulpa.fit_data import FitData, posterior_of, regression_of
from pytulpa.generics.estimates import tail_probabilities
from pytulpa.model.fields.base import Placement
from pytulpa.model.fields.term import FieldTerm
from pytulpa.model.regression import RegressionModel
from pytulpa.priors import Prior
from pytulpa.priors.frechet import Frechet


def terms_of(fit: FitData, caller: str, *sources: str) -> list[FieldTerm]:
    posterior_of(fit, caller)
    return [term for term in regression_of(fit, caller).fields.terms if term.source in sources]


def chosen(labels: Sequence[str], term: Any) -> int:
    """The place of a label, or of a number that counts from 1 as in R."""
    if isinstance(term, numbers.Real):
        return check_count("term", term, 1, len(labels)) - 1
    squeezed = ["".join(label.split()) for label in labels]
    if not isinstance(term, str) or "".join(term.split()) not in squeezed:
        raise InputError(
            f"`term` must be one of {listing(labels)}, or its position from 1; got {term!r}."
            f"{suggestion(term, labels)}"
        )
    return squeezed.index("".join(term.split()))


def hyper_draws(fit: FitData, term: FieldTerm) -> Floats:
    return regression_of(fit, "hyper_draws").field_draws(fit.inference.sample, term)[0]


def values_at(
    model: RegressionModel, draws: Floats, term: FieldTerm, placement: Placement, lines: dict[str, Floats]
) -> list[Floats]:
    """For each of its predictors, (draws, rows): the field, plus those `lines` that are coefficients."""
    effects = model.field_draws(draws, term)[1]
    fixed, parts = model.names[: model.n_fixed], []
    for prefix, own in zip(term.predictors.values(), np.hsplit(effects, len(term.predictors)), strict=True):
        total = sum(
            own[:, index] * (1.0 if weight is None else weight) for index, weight in placement.entries
        )
        if placement.matrix is not None:
            total = total + own[:, : placement.matrix.shape[1]] @ placement.matrix.T
        for template, column in lines.items():
            if (name := prefix + template.format(term.name)) in fixed:
                total = total + np.outer(draws[:, fixed.index(name)], column)
        parts.append(np.asarray(total))
    return parts


def unit_draws(fit: FitData, term: FieldTerm) -> tuple[pd.DataFrame, Floats]:
    """A row for each unit, and the draws, (n_draws, units). A multinomial adds a column `category`."""
    table, placement = term.field.units()
    model = regression_of(fit, "unit_draws")
    parts = values_at(model, fit.inference.sample, term, placement, term.field.unit_lines())
    if len(parts) == 1:
        return table, parts[0]
    tables = [table.assign(category=prefix.removesuffix(":")) for prefix in term.predictors.values()]
    return pd.concat(tables, ignore_index=True), np.hstack(parts)


def summarised(draws: Floats, level: float = 0.95) -> pd.DataFrame:
    """The columns estimate, sd, conf.low and conf.high."""
    lower, upper = np.quantile(draws, tail_probabilities("level", level), axis=0)
    moments = {"estimate": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1)}
    return pd.DataFrame(moments | {"conf.low": lower, "conf.high": upper})


def hyper_row(draws: Floats, prior: Prior, probs: Any) -> pd.Series:
    """No likelihood vanishes as a lengthscale grows, so its posterior has only its prior's moments."""
    row = with_quantiles(draws[:, None], probs).iloc[0].copy()
    if isinstance(prior, Frechet):
        row[["mean", "sd"]] = np.where(prior.shape > np.array([1, 2]), row[["mean", "sd"]], np.inf)
    return row


def with_quantiles(draws: Floats, probs: Any = (0.025, 0.5, 0.975)) -> pd.DataFrame:
    """The columns mean, sd, q2.5, q50 and q97.5."""
    probs = [check_between("probs", p, 0, 1) for p in np.ravel(probs).tolist()]
    quantiles = zip(probs, np.quantile(draws, probs, axis=0), strict=True)
    moments = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1)}
    return pd.DataFrame(moments | {f"q{100 * p:g}": values for p, values in quantiles})
