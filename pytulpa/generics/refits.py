"""What the generics that fit a model again share."""

import dataclasses
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.fit_data import FitData
from pytulpa.inference.smc import SmcInference
from pytulpa.model.base import Model
from pytulpa.model.regression import RegressionModel
from pytulpa.samplers.control import Control
from pytulpa.samplers.smc import Estimate, SmcControl, run_smc
from pytulpa.threads import thread_pool

C = TypeVar("C", bound=Control)


def portable(model: RegressionModel) -> RegressionModel:
    """The model without its copy of the user's table, which sampling never reads."""
    spec = dataclasses.replace(model.spec, weights=model.design.weights, n_trials=model.design.n_trials)
    return dataclasses.replace(model, data=pd.DataFrame(), spec=spec)


def refit_control(control: C, seed: int) -> C:
    """The same settings, quiet and with no WBIC. A mode that takes no seed is given none."""
    wanted = {"seed": seed, "verbose": False, "wbic": False}
    keys = [field.name for field in dataclasses.fields(control)]
    return dataclasses.replace(control, **{key: wanted[key] for key in keys if key in wanted})  # type: ignore[arg-type]


def smc_control(control: Control, seed: int) -> SmcControl:
    """The fit's own settings if they are the SMC's, and else the defaults."""
    if isinstance(control, SmcControl):
        return refit_control(control, seed)
    return SmcControl(seed=seed, n_threads=control.n_threads)


@dataclass(frozen=True, eq=False)
class SmcPosterior:
    """Draws, and estimates from all of the sampler's weighted points."""

    sample: Floats
    log_mass: Estimate  # of prior x likelihood: the evidence, if the prior is proper
    mean_log_lik: Estimate
    mean_log_prior: Estimate  # of the fixed effects

    @classmethod
    def run(cls, model: Model, control: SmcControl) -> Self:
        with thread_pool(control.n_threads), np.errstate(all="ignore"):
            target = model.target()
            run = run_smc(target, [1.0], control, lambda theta: model.fixed_log_prior_at(target, theta))
            (record,) = run.records
            assert record.statistic is not None
            return cls(
                target.report(record.theta), record.log_evidence, record.mean_log_lik, record.statistic
            )

    @classmethod
    def kept_by(cls, fit: FitData) -> Self | None:
        """What the fit already has, if it is an SMC fit with an evidence."""
        kept = fit.inference
        if not (isinstance(kept, SmcInference) and fit.model.why_no_evidence is None):
            return None
        evidence = Estimate(kept.log_evidence, kept.log_evidence_mcse)
        return cls(kept.sample, evidence, kept.mean_log_lik, kept.mean_fixed_log_prior)
