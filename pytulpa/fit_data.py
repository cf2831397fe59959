"""What a fit holds. It sits below the generics, which `Fit` adds as methods."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, check_count, suggestion
from pytulpa.inference.base import Inference
from pytulpa.inference.smc import SmcInference, Tempered
from pytulpa.model.base import Model
from pytulpa.model.regression import RegressionModel
from pytulpa.priors.coefficients import NORMAL
from pytulpa.priors.special import Stated
from pytulpa.results import Layout, Result
from pytulpa.spellings import FUNCTIONS, answer

_FIELDS = (
    *("draws", "means", "param_names", "n_fixed", "fixed_names", "N", "n_samples", "n_params"),
    *("backend", "inference_mode", "inference_tier", "selection_reason", "call", "control", "seed"),
    *("log_evidence", "log_evidence_mcse", "tempered_draws", "tempered_beta", "mode_overridden"),
)
_FEWEST_FOR_TAILS = 50  # draws, below which none lies beyond the nearest to the 1% point
_TIER_NAMES = {1: "exact", 2: "structured"}


@dataclass(frozen=True, repr=False, eq=False)
class FitData(Result):
    """A model and what a mode made of it. Their `exposed` attributes are the fit's fields too."""

    model: Model
    inference: Inference
    backend: str
    mode_asked: str
    selection_reason: str

    mode_overridden = False  # R redirects some modes; here the one named always runs

    def keys(self) -> list[str]:
        return [*_FIELDS, *self.model.exposed, *self.inference.exposed]

    def __getattr__(self, name: str) -> Any:
        known = dir(type(self))
        if not name.startswith("_") and "inference" in vars(self):
            known += self.keys()
            if name in self.inference.exposed:
                return getattr(self.inference, name)
            if name in self.model.exposed:
                return self.model.field(name, pd.Series(plug_in(self), self.param_names))
        hint = answer(FUNCTIONS, name) or suggestion(name, known)
        raise AttributeError(f"This fit has no field {name!r}.{hint}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.model.exposed, *self.inference.exposed]

    @functools.cached_property
    def draws(self) -> pd.DataFrame | None:
        """Equally weighted draws, one column a parameter. An approximation at a point has none."""
        return None if self.inference.kind == "point" else self._labelled(self.inference.sample)

    @functools.cached_property
    def tempered_draws(self) -> pd.DataFrame | None:
        """Draws at temperature 1 / log n, if `control` had ``wbic=True``."""
        return None if self._tempered is None else self._labelled(self._tempered.sample)

    @property
    def tempered_beta(self) -> float | None:
        return None if self._tempered is None else self._tempered.beta

    @property
    def _tempered(self) -> Tempered | None:
        return self.inference.tempered if isinstance(self.inference, SmcInference) else None

    def _labelled(self, sample: Floats) -> pd.DataFrame:
        return pd.DataFrame(sample, columns=list(self.model.names), copy=True)

    @property
    def means(self) -> pd.Series:
        return pd.Series(self.inference.estimates(slice(None)), self.param_names)

    @functools.cached_property
    def long_tailed(self) -> Bools:
        """The parameters that have no usable mean. A normal prior rules that out, unless its SD has none."""
        found, model = np.zeros(self.n_params, bool), self.model

        def flagged(columns: slice) -> bool:
            found[columns] = np.isnan(stable_moments(self.inference.sample[:, columns])[0])
            return bool(found[columns].any())

        if self.n_samples < _FEWEST_FOR_TAILS:
            return found
        if not isinstance(model, RegressionModel):
            flagged(slice(None))
            return found
        # A shrunk slope has a mean, though the spike at zero would make its tails seem to decide it.
        shrunk = [j for each in model.prior.special if not isinstance(each, Stated) for j in each.which]
        if (np.delete(model.prior.df, shrunk) != NORMAL).any():
            flagged(slice(model.n_fixed))
            found[shrunk] = False
        flagged(model.aux_columns)
        flagged(model.field_hyper_columns)
        if flagged(slice(model.hyper_columns.start, model.field_hyper_columns.start)):
            flagged(model.group_columns)
        return found

    @property
    def param_names(self) -> list[str]:
        return list(self.model.names)

    @property
    def fixed_names(self) -> list[str]:
        return list(self.model.names[: self.n_fixed])

    @property
    def n_fixed(self) -> int:
        return self.model.n_fixed

    @property
    def n_params(self) -> int:
        return len(self.model.names)

    @property
    def n_samples(self) -> int:
        return 0 if self.inference.kind == "point" else len(self.inference.sample)

    @property
    def N(self) -> int:
        return self.model.n_rows

    @property
    def inference_tier(self) -> int:
        return self.inference.tier

    @property
    def inference_mode(self) -> str:
        return _TIER_NAMES[self.inference.tier]

    @property
    def control(self) -> Any:
        return self.inference.control

    @property
    def seed(self) -> int | None:
        return self.inference.control.seed

    @property
    def log_evidence(self) -> float:
        """NaN where the mode gives none, the prior is improper, or the weights are a survey's."""
        return self.inference.log_evidence

    @property
    def log_evidence_mcse(self) -> float:
        return self.inference.log_evidence_mcse

    @property
    def call(self) -> str:
        return self.model.call(self.mode_asked)

    def header(self) -> list[str]:
        return [f"tulpa fit  ({self.backend}, tier {self.inference_tier})", f"Call: {self.call}"]

    def layout(self, digits: int) -> Layout:
        lines = [*self.header(), f"  n_obs: {self.N}", ""]
        if self.inference.temperature < 1:
            return [
                *lines,
                f"Stopped at temperature {self.inference.temperature:.4f}, short of the posterior.",
            ]
        estimates = pd.Series(plug_in(self)[: self.n_fixed], self.fixed_names)
        return [
            *lines,
            *(["Coefficients:", *_named_vector(estimates, digits)] if self.n_fixed else ["No coefficients"]),
            "",
            *self.inference.warnings(),
            "Use summary() for more.",
        ]


def _named_vector(values: pd.Series, digits: int, width: int = 80) -> list[str]:
    """R's print of a named vector: names above values, wrapped."""
    cells = [(str(name), _decimals(value, digits)) for name, value in values.items()]
    size = max((len(text) for cell in cells for text in cell), default=1)
    across = max(width // (size + 1), 1)
    return [
        " ".join(cell[line].rjust(size) for cell in cells[start : start + across])
        for start in range(0, len(cells), across)
        for line in (0, 1)
    ]


def _decimals(value: float, digits: int) -> str:
    """Fixed decimals, unless they would show under two figures of the value, or a great many."""
    if value == 0 or 10.0 ** min(1 - digits, 0) <= abs(value) < 1e9:
        return f"{value:.{digits}f}"
    return f"{value:.{max(digits - 1, 0)}e}"


def plug_in(fit: FitData) -> Floats:
    """One value a parameter, (parameters,): its estimate, but the median of one that has no usable mean."""
    point = fit.inference.estimates(slice(None))
    if fit.long_tailed.any():
        point[fit.long_tailed] = np.median(fit.inference.sample[:, fit.long_tailed], axis=0)
    return point


def spreads_of(fit: FitData, columns: Any) -> Floats:
    """The posterior SDs. Where there is no usable mean there is no SD either."""
    return np.where(fit.long_tailed[columns], np.nan, fit.inference.spreads(columns))


def stable_moments(draws: Floats) -> Floats:
    """The mean and SD along the first axis. Each is NaN if the outermost 1% of the draws decide it.

    That marks a tail too long for the moment to exist, or for any run to estimate it. The size of a
    negative binomial has one wherever the counts could be Poisson, and so has a coefficient that separates
    the data under a Cauchy prior.
    """
    bottom, lower, upper, top = np.quantile(draws, [0.01, 0.25, 0.75, 0.99], axis=0, method="nearest")
    capped, sd = np.clip(draws, bottom, top), draws.std(axis=0, ddof=1)
    usable = np.abs(draws - capped).mean(axis=0) <= (upper - lower) / 4
    return np.where(
        [usable, usable & (sd <= 1.5 * capped.std(axis=0, ddof=1))], [draws.mean(axis=0), sd], np.nan
    )


def posterior_of(fit: FitData, caller: str) -> Inference:
    """The fit's inference, provided that it reached the posterior."""
    if fit.inference.temperature < 1:
        raise InputError(
            f"{caller}() needs the posterior, but this run stopped at temperature "
            f"{fit.inference.temperature:.4g}. Fit again with `bridge_end=1`."
        )
    return fit.inference


def tempered_of(fit: FitData, caller: str) -> Tempered:
    """The draws at WBIC's temperature. Posterior draws are never reweighted to stand in for them."""
    if fit.model.why_no_likelihood:
        raise InputError(fit.model.why_no_likelihood)
    if fit._tempered is None:
        raise InputError(
            f"{caller} needs draws tempered at beta = 1 / log(n), and this fit has none. "
            'Fit again with mode="smc", control=dict(wbic=True).'
        )
    return fit._tempered


def regression_of(fit: FitData, caller: str) -> RegressionModel:
    """The fit's model, provided that it came from a formula."""
    if not isinstance(fit.model, RegressionModel):
        raise InputError(f"{caller}() needs a fit made from a formula by tulpa(); this is a custom model.")
    return fit.model


def thinned(sample: Floats, ndraws: int | None) -> Floats:
    """Take `ndraws` evenly spaced draws, or all of them."""
    if ndraws is None:
        return sample
    count = check_count("ndraws", ndraws, 1, len(sample))
    return sample[np.arange(count) * len(sample) // count]
