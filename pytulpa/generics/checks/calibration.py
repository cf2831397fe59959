"""Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman 2018)."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats, distinct_names, listed
from pytulpa.dispatch import generic_for
from pytulpa.errors import InputError, check_between, check_count, listing
from pytulpa.executors import check_executor, run_jobs
from pytulpa.fit_data import FitData, posterior_of, regression_of
from pytulpa.generics.checks.bands import band_p_value
from pytulpa.generics.parameters import parameter_draws, parameter_names, positions_of
from pytulpa.generics.prediction.cases import Cases
from pytulpa.generics.refits import portable, refit_control
from pytulpa.imports import Deferred, scipy
from pytulpa.inference.base import BACKENDS
from pytulpa.model.regression import RegressionModel
from pytulpa.results import Layout, Result
from pytulpa.samplers.control import Control
from pytulpa.seeds import as_generator, derived_seed
from pytulpa.threads import thread_pool

_MOST_TRIES = 200  # for one data set that floating point can hold
_LARGEST_COUNT = 1e9  # beyond it, the rounding of a log density is no longer small
_NEAREST_ZERO, _NEAREST_ONE = 1e-300, 1 - 1e-14


@dataclass(frozen=True, repr=False, eq=False)
class Sbc(Result):
    """`pit` has a row a simulation and a column a quantity; `report` has R's columns, a row a quantity.

    `failures` has the error of each refit that raised one.
    """

    pit: pd.DataFrame
    report: pd.DataFrame
    level: float
    n_sim: int
    failures: dict[str, Exception]

    default_digits = 3

    plot = Deferred("pytulpa.plots.generic").plot

    def layout(self, digits: int) -> Layout:
        table = self.report.set_index("quantity").rename_axis(None)
        p = table[["p_unif", "p_folded"]]
        off = list(table.index[p.min(axis=1) * p.size < 1 - self.level])
        verdict = f"Miscalibrated: {listing(off)}" if off else "No sign of miscalibration"
        lost = f", of which {len(self.failures)} failed" if self.failures else ""
        return [
            f"Simulation-based calibration  ({table['arm'].iloc[0]}, {self.n_sim} simulations{lost})",
            table[["ks", "inside", "p_unif", "inside_folded", "p_folded"]],
            f"{verdict}, at the {100 * (1 - self.level):g}% level over all {p.size} tests.",
        ]


@generic_for(FitData)
def sbc(
    fit: FitData,
    n_sim: int = 100,
    quantities: Any = None,
    level: float = 0.95,
    seed: Any = 0,
    *,
    executor: Any = None,
) -> Sbc:
    """Check that the fit's mode gives the right posterior for its model, after R's ``sbc``.

    Each simulation draws parameters from the fit's priors and responses from those, and fits again with the
    same priors and settings. The true values' ranks among the draws should be uniform.

    Parameters
    ----------
    n_sim : int
        The number of simulations, each of which costs a fit.
    quantities : str or sequence of str, optional
        Parameters by name. By default all but the groups' and fields' own effects, and `log_lik`, the
        log-likelihood, which also exposes a fit that ignores its data.
    level : float
        The probability that the band holds all of one quantity's ranks.
    seed : int or numpy.random.Generator, optional
    executor : concurrent.futures.Executor, optional
        Runs the fits. The result is the same without it.

    Returns
    -------
    Sbc
        In its `report`, `inside` and `p_unif` judge the ranks, which show bias. `inside_folded` and
        `p_folded` judge their distances from the middle, which show a wrong spread. `plot` draws them.

    Examples
    --------
    >>> from pytulpa import load_data, sbc, tulpa
    >>> list(sbc(tulpa("mpg ~ wt", load_data("mtcars")), n_sim=10).report["quantity"])
    ['(Intercept)', 'wt', 'phi', 'log_lik']
    """
    model, control = regression_of(fit, "sbc"), posterior_of(fit, "sbc").control
    count, level = check_count("n_sim", n_sim, 2, 10_000), check_between("level", level, 0, 1)
    check_executor(executor)
    if not model.proper:
        raise InputError("sbc() draws from the prior, which is improper. Give every `sd` a finite value.")
    if model.rows.censored.any():
        raise InputError(
            "sbc() cannot simulate censored data: the fit does not know when its observed rows would have "
            "been censored. Run it on a fit of the same model without the censoring."
        )
    if not np.isin(model.rows.weights, (0, 1)).all():
        raise InputError(
            "sbc() needs a likelihood that can be simulated, and a weighted row's cannot. If the weights "
            "count repeats, fit a table with a row for each repeat."
        )
    known = distinct_names([*parameter_names(model), "log_lik"])
    names = [*known[: model.effect_columns.start], known[-1]]
    if quantities is not None:
        names = list(dict.fromkeys(listed(quantities)))
        if not names:
            raise InputError("`quantities` is empty. Name a parameter, or omit it.")
    columns = positions_of(fit, "quantities", [name for name in names if name != known[-1]])
    root, light = int(as_generator(seed).integers(2**62)), portable(model)
    jobs = {
        f"simulation {k + 1}": functools.partial(
            _simulation, light, fit.backend, control, columns, derived_seed(root, k)
        )
        for k in range(count)
    }
    outcomes = run_jobs("sbc", jobs, executor)
    outcomes.report("sbc")
    labels = [known[j] for j in (*columns, -1)]
    pit, crps = (pd.DataFrame(part, columns=labels)[names] for part in np.stack(list(outcomes.values()), 1))
    return Sbc(pit, _report(fit.backend, pit, crps, level), level, count, outcomes.failures)


def _simulation(
    model: RegressionModel, backend: str, control: Control, columns: list[int], seed: int
) -> Floats:
    """The rank and the continuous ranked probability score of the columns, then the log-likelihood."""
    rng = np.random.default_rng(derived_seed(seed, 0))
    with thread_pool(control.n_threads), np.errstate(all="ignore"):
        truth, model = _from_prior(model, rng)
        draws = np.vstack(
            [truth, BACKENDS[backend].run(model, refit_control(control, seed), model.target()).sample]
        )
        values = np.column_stack([parameter_draws(model, draws, columns), _log_likelihood(model, draws)])
        true, ordered, count = values[0], np.sort(values[1:], axis=0), len(values) - 1
        rank = (ordered < true).sum(axis=0) + rng.random(len(true)) * (1 + (ordered == true).sum(axis=0))
        half_gap = (2 * np.arange(count) + 1 - count) @ ordered / count**2
        return np.array([rank / (count + 1), np.abs(ordered - true).mean(axis=0) - half_gap])


def _from_prior(model: RegressionModel, rng: np.random.Generator) -> tuple[Floats, RegressionModel]:
    """Data that overflow are drawn again. A choice that depends on the data alone keeps ranks uniform."""
    target, cases = model.target(), Cases.of(model)
    for _ in range(_MOST_TRIES):
        truth = target.report(target.sample_prior(rng, 1))
        eta = cases.predictor.evaluate(cases.coefficients(truth))
        y = model.family.simulate(rng, eta, model.aux(truth), cases.size)[0]
        if _representable(y, model.family.discrete):
            simulated = dataclasses.replace(model, rows=model.rows.with_columns(y=y))
            if np.isfinite(_log_likelihood(simulated, truth)).all():
                return truth, simulated
    raise InputError(
        f"None of {_MOST_TRIES} data sets from the prior was in the family's range. Give narrower priors."
    )


def _representable(y: Floats, discrete: bool) -> bool:
    """Simulators clip what would round to 0 or 1, which then does not follow the density."""
    if discrete:
        return bool((y <= _LARGEST_COUNT).all())
    clipped = ((y > 0) & (y < _NEAREST_ZERO)) | ((y < 1) & (y > _NEAREST_ONE))
    return bool(np.isfinite(y).all() and not clipped.any())


def _log_likelihood(model: RegressionModel, draws: Floats) -> Floats:
    total = np.zeros(len(draws))
    model.loglik(draws).stream(lambda block, _: block.sum(axis=1), total.__iadd__, allow_impossible=True)
    return total


def _report(arm: str, pit: pd.DataFrame, crps: pd.DataFrame, level: float) -> pd.DataFrame:
    plain, folded = (each.apply(band_p_value) for each in (pit, (2 * pit - 1).abs()))
    with np.errstate(all="ignore"):
        columns = {
            "n": len(pit),
            "ks": pit.apply(lambda values: scipy.stats.kstest(values, "uniform").statistic),
            "inside": plain >= 1 - level,
            "p_unif": plain,
            "inside_folded": folded >= 1 - level,
            "p_folded": folded,
            "crps": crps.mean(),
            "crps_se": crps.sem(),
        }
    return pd.DataFrame({"arm": arm, "quantity": pit.columns, **columns}).reset_index(drop=True)
