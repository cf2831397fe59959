"""Information, evidence and predictive error over a range of prior scales."""

import dataclasses
import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria import total_and_se
from pytulpa.criteria.inputs import as_vector, numeric_array
from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError
from pytulpa.executors import Outcomes, check_executor, failure_lines, run_jobs
from pytulpa.families.rows import Rows
from pytulpa.fit_data import FitData, regression_of
from pytulpa.generics.information.estimate import (
    Flattened,
    flat_log_mass,
    information,
    n_coefficients,
    with_normal_prior,
)
from pytulpa.generics.prediction.cases import Cases
from pytulpa.generics.refits import SmcPosterior, portable, smc_control
from pytulpa.generics.unseen import Unseen
from pytulpa.imports import Deferred, scipy
from pytulpa.model.regression import RegressionModel
from pytulpa.results import Layout, Result
from pytulpa.seeds import derived_seed

_FLAT = "flat prior"
_INFORMATION = ("prior_information", "likelihood_information")
_COLUMNS = [
    *(name + suffix for name in (*_INFORMATION, "log_evidence") for suffix in ("", "_mcse")),
    *("error", "se_error", "log_score", "se_log_score"),
]
_MOST_SCALES = 1000


@dataclass(frozen=True, repr=False, eq=False)
class PriorInfoPath(Result):
    """One fit for each prior scale.

    Attributes
    ----------
    table : pandas.DataFrame
        `sd`; `prior_information`, `likelihood_information` and `log_evidence`, each with its ``_mcse``;
        `error` and `log_score`, means over the rows, each with its ``se_``. A fit that failed has NaN.
    loss : str
        What `error` is: "0-1 loss" or "squared error", of the posterior predictive mean.
    held_out : bool
        Whether `error` and `log_score` are on new data.
    notes : tuple of str
    failures : dict
        The error of each fit that failed.
    """

    table: pd.DataFrame
    loss: str
    held_out: bool
    notes: tuple[str, ...]
    failures: dict[str, Exception]

    plot = Deferred("pytulpa.plots.generic").plot

    def layout(self, digits: int) -> Layout:
        rows = "held-out rows" if self.held_out else "the fitted rows, which flatter a wide prior"
        return [
            "Information over prior scales, in nats",
            self.table.set_index("sd")[_COLUMNS[::2]],
            f"error is the {self.loss} on {rows}: lower is better.",
            "Higher log_evidence and log_score are better. `.table` has the standard errors.",
            *(f"Note: {note}" for note in self.notes),
            *(["Failed:", *failure_lines(self.failures)] if self.failures else []),
        ]


@generic_for(FitData)
def prior_info_path(
    fit: FitData, sd: Any, newdata: Any = None, executor: Executor | None = None
) -> PriorInfoPath:
    """Refit under normal priors of several widths. R's tulpa has no counterpart.

    Parameters
    ----------
    fit : Fit
        Of any mode. Its transforms and its other parameters' priors are kept.
    sd : array-like
        Each value is the `sd` of a ``beta_prior``: on every regression coefficient as reported, the
        intercept too. The mean is that of the fit's `beta_prior`, or 0 where it had none.
    newdata : table, optional
        Rows with the response, on which to measure predictive error. By default the fitted rows.
    executor : concurrent.futures.Executor, optional
        Where to run the fits. The results do not depend on it.

    Returns
    -------
    PriorInfoPath

    Examples
    --------
    >>> from pytulpa import load_data, prior_info_path, tulpa
    >>> path = prior_info_path(tulpa("y ~ x", load_data("poisson80"), "poisson"), sd=[0.1, 1])
    >>> path.table["prior_information"].is_monotonic_decreasing
    True
    """
    model, scales = regression_of(fit, "prior_info_path"), _scales(sd)
    check_executor(executor)
    scorer = _Scorer.of(model, newdata, fit.inference.sample[:1])
    # A prior that is given leaves an ordinal model's columns uncentred.
    blocks = tuple(dataclasses.replace(block, centre=None) for block in model.blocks)
    base = dataclasses.replace(portable(model), blocks=blocks)
    mean = np.where(model.prior.from_data, 0.0, model.prior.marginals()[0])[: n_coefficients(model)]
    models = {f"sd={scale!r}": with_normal_prior(base, mean, scale) for scale in scales}
    jobs: dict[str, Callable[[], Any]] = {}
    for (name, scaled), scale in zip(models.items(), dict.fromkeys(scales), strict=True):
        seed = derived_seed(fit.seed, 2, int(np.float64(scale).view(np.uint64)))
        jobs[name] = functools.partial(SmcPosterior.run, scaled, smc_control(fit.control, seed))
    flattened = Flattened.of(base)
    if flattened.model is not None:
        control = smc_control(fit.control, derived_seed(fit.seed, 1))
        jobs[_FLAT] = functools.partial(flat_log_mass, flattened.model, control)
    runs: Outcomes[Any] = run_jobs("Prior scales", jobs, executor)
    runs.report("prior_info_path")
    flat_mass = runs.get(_FLAT, flattened.reason or "the run under a flat prior failed.")
    rows: dict[str, list[float]] = {}
    notes: list[str] = []
    for name in (name for name in models if name in runs):
        run, info = runs[name], information(models[name], runs[name], flattened, flat_mass)
        evidence = (math.nan, math.nan) if models[name].why_no_evidence else dataclasses.astuple(run.log_mass)
        rows[name] = [*(info[column] for column in _COLUMNS[:4]), *evidence, *scorer.scores(run.sample)]
        notes += info.notes
    missing = [math.nan] * len(_COLUMNS)
    table = pd.DataFrame([[s, *rows.get(f"sd={s!r}", missing)] for s in scales], columns=["sd", *_COLUMNS])
    loss = "0-1 loss" if scorer.classifies else "squared error"
    return PriorInfoPath(table, loss, newdata is not None, tuple(dict.fromkeys(notes)), runs.failures)


def _scales(sd: Any) -> list[float]:
    scales = as_vector("sd", np.atleast_1d(numeric_array("sd", sd)), per="prior scale")
    if scales.min() <= 0 or len(scales) > _MOST_SCALES:
        raise InputError(
            f"`sd` must have at most {_MOST_SCALES:,} values, all above 0; "
            f"got {len(scales):,}, of which the least is {scales.min():g}."
        )
    return scales.tolist()


@dataclass(frozen=True, eq=False)
class _Scorer:
    cases: Cases
    rows: Rows
    classifies: bool

    @classmethod
    def of(cls, model: RegressionModel, newdata: Any, draw: Floats) -> "_Scorer":
        design, rows = model.design, model.rows
        if newdata is not None:
            model.loglik(draw, newdata)  # refuses rows that cannot be scored, before any fit is made
            design = model.recipe.apply(newdata, response=True)
            rows = model.weighting.read(model.family, design)
            if not rows.weights.any():
                raise InputError("`newdata` has no row with a positive weight, so there is nothing to score.")
        binary = model.family.takes_trials and all(
            part.trials is None or (part.trials == 1).all() for part in (model.rows, rows)
        )
        return cls(Cases(model, design, True, rows.size), rows, binary or model.family.categorical)

    def scores(self, draws: Floats) -> list[float]:
        """Give the mean loss and the mean log predictive density, each with its standard error."""
        cases, family = self.cases, self.cases.model.family
        coefficients, aux = cases.coefficients(draws, np.random.default_rng(0)), cases.model.aux(draws)
        unseen = Unseen.of(cases.model, draws, design=cases.design).unweighted()

        def work(block: slice) -> Floats:
            eta, rows = cases.predictor.take(block).evaluate(coefficients), self.rows.take(block)
            density = unseen.log_density(np.arange(block.start, block.stop))
            score = scipy.special.logsumexp(density, axis=0) - math.log(len(draws))
            mean = family.mean(eta, aux, rows.size).mean(axis=0)
            if not self.classifies:
                # A censored row's error is the distance to its interval.
                return np.array([np.square(mean - np.clip(mean, *rows.interval)), score])
            return np.array([(mean.argmax(axis=1) if family.categorical else mean > 0.5) != rows.y, score])

        weights, values = self.rows.weights, cases.fill(work, 2, 1, len(draws))[:, :, 0]
        with np.errstate(invalid="ignore"):
            return [part / weights.sum() for each in values for part in total_and_se(each, weights)]
