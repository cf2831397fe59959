"""A fit at length."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from pytulpa.dispatch import generic, no_method
from pytulpa.fit_data import FitData, posterior_of, stable_moments
from pytulpa.generics.estimates import coef, confint, tail_probabilities
from pytulpa.generics.groups import VarCorr
from pytulpa.generics.priors import PriorSummary
from pytulpa.model.regression import RegressionModel
from pytulpa.results import Layout, Result


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Result):
    """R's fields. `sigma` is the residual SD of a family that has one."""

    call: str
    formula: str | None
    family: str | None
    inference: dict[str, Any]
    n_obs: int
    n_draws: int
    level: float
    coefficients: pd.DataFrame
    random: pd.DataFrame | None
    hyperparameters: pd.DataFrame
    sigma: float | None
    reliability: dict[str, str]
    prior: dict[str, Any]
    _header: list[str]
    _facts: dict[str, str]
    _kind: str

    def layout(self, digits: int) -> Layout:
        parts: list[Any] = [*self._header, *_labelled(self._facts), "", "Fixed effects:", self.coefficients]
        if self.random is not None:
            parts += ["", "Random effects:", self.random.set_index("term").rename_axis(None)]
        if len(self.hyperparameters):
            parts += ["", "Hyperparameters:", self.hyperparameters.set_index("parameter").rename_axis(None)]
        if self.hyperparameters["sd"].isna().any():
            parts.append("NaN: the tail is too long for that moment. Read the median and the interval.")
        parts += ["", f"Fixed-effect prior: {self.prior['beta']}"]
        table = self.prior["table"]
        others = table.drop(self.coefficients.index)
        if table["from_data"].any() or table["prior"].nunique() > 1:
            parts += PriorSummary(
                table if table["prior"].drop(others.index).nunique() > 1 else others
            ).layout(digits)
        return [*parts, "", f"Reliability ({self._kind} draws):", *_labelled(self.reliability)]


def _labelled(facts: dict[str, str]) -> list[str]:
    return [f"  {label}: {text}" for label, text in facts.items()]


@generic
def summary(fit: Any, level: float = 0.95) -> Summary:
    """Estimates, intervals, priors and reliability, as R's ``summary``.

    Parameters
    ----------
    level : float
        The probability that each interval holds.

    Examples
    --------
    >>> from pytulpa import load_data, summary, tulpa
    >>> list(summary(tulpa("mpg ~ wt", load_data("mtcars"))).coefficients)
    ['estimate', 'std.error', '2.5 %', '97.5 %']
    """
    no_method("summary", fit)


@summary.register
def _(fit: FitData, level: float = 0.95) -> Summary:
    inference, model = posterior_of(fit, "summary"), fit.model
    coefficients = confint(fit, level=level)
    coefficients.insert(0, "estimate", coef(fit))
    coefficients.insert(1, "std.error", inference.spreads(slice(fit.n_fixed)))
    hyperparameters, sigma = _hyperparameters(fit, level)
    total = "effectively" if model.why_no_likelihood else "weights sum to"
    facts = {
        "inference mode": fit.inference_mode,
        "selected because": fit.selection_reason,
        **model.describe(),
        "n_obs": str(fit.N) if model.n_obs == fit.N else f"{fit.N} ({total} {model.n_obs:.10g})",
        **({"posterior draws": str(fit.n_samples)} if fit.n_samples else {}),
    }
    priors, reliability = model.prior_table(), inference.reliability()
    if model.why_no_likelihood and "log evidence" in reliability:
        reliability["log evidence"] = "undefined for a pseudo-posterior"
    return Summary(
        call=fit.call,
        formula=getattr(fit, "formula", None),
        family=getattr(fit, "family", None),
        inference={
            key: fit[key] for key in ("backend", "inference_tier", "inference_mode", "selection_reason")
        },
        n_obs=fit.N,
        n_draws=fit.n_samples,
        level=level,
        coefficients=coefficients,
        random=VarCorr(fit).table if isinstance(model, RegressionModel) and model.random else None,
        hyperparameters=hyperparameters,
        sigma=sigma,
        reliability=reliability,
        prior={"beta": _in_short(priors.iloc[: fit.n_fixed]), "table": priors},
        _header=fit.header(),
        _facts=facts,
        _kind=inference.kind,
    )


@coef.register
def _(fit: Summary) -> pd.DataFrame:
    return fit.coefficients


def _hyperparameters(fit: FitData, level: float) -> tuple[pd.DataFrame, float | None]:
    """The family's own parameters, with the residual SD beside its variance, then the random effects'."""
    model, sample = fit.model, fit.inference.sample
    draws, sd = pd.DataFrame(index=range(len(sample))), None
    if isinstance(model, RegressionModel):
        draws = pd.DataFrame(sample[:, model.aux_columns], columns=list(model.names[model.aux_columns]))
        sd = model.family.residual_sd(model.aux(sample))
        if sd is not None and model.auxiliary.names:
            draws["sigma"] = sd
        hyper = pd.DataFrame(sample[:, model.hyper_columns], columns=list(model.names[model.hyper_columns]))
        draws = pd.concat([draws, hyper], axis=1)
    lower, upper = tail_probabilities("level", level)
    columns = {"mean": draws.mean(), "sd": draws.std(), "median": draws.median()}
    columns |= {"ci_lo": draws.quantile(lower), "ci_hi": draws.quantile(upper)}
    table = pd.DataFrame(columns)
    if "phi" in draws:
        table.loc["phi", ["mean", "sd"]] = stable_moments(draws["phi"].to_numpy())
    return table.rename_axis("parameter").reset_index(), None if sd is None else float(sd.mean())


def _in_short(priors: pd.DataFrame) -> str:
    if priors["prior"].nunique() == 1:
        return priors["prior"].iloc[0] + (", from the data" if priors["from_data"].any() else "")
    return "the default, scaled to the data" if priors["from_data"].all() else "by coefficient"
