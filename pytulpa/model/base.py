"""What a fit needs of any model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria import LogLik
from pytulpa.errors import InputError
from pytulpa.samplers.approximation import Approximation
from pytulpa.samplers.target import Target


class ModelTarget(Target):
    """A target that can translate between the sampler's coordinates and the reported parameters."""

    @abstractmethod
    def report(self, theta: Floats) -> Floats:
        """Give the columns of the draws, (particles, len(model.names))."""

    def report_fixed(self, theta: Floats) -> Floats:
        """The leading columns of `report`, at least as far as the fixed effects."""
        return self.report(theta)

    @abstractmethod
    def locate(self, draws: Floats) -> Floats:
        """The inverse of `report`."""

    def log_jacobian(self, theta: Floats) -> Floats:
        """What a log density of theta gains on the scale that fits report densities on.

        That is the raw columns' coefficients, each other parameter unconstrained, and standardised effects.
        """
        return np.zeros(len(theta))

    def approximation(self, tol: float, max_iter: int) -> Approximation:
        """Laplace's. Climb until under `tol` nats remain, in at most `max_iter` steps."""
        raise InputError('This model has no mode that a normal can be fitted at. Use mode="smc".')


class Model(ABC):
    """Plain data that say what is fitted. `draws` is (draws, len(names)), on the reported scale."""

    names: tuple[str, ...]  # the fixed effects come first

    exposed: ClassVar[tuple[str, ...]] = ()  # what `field` gives, which a fit offers as its own fields

    def field(self, name: str, means: pd.Series) -> Any:
        """One of the `exposed` fields, given the parameters' estimates."""
        return getattr(self, name)

    @abstractmethod
    def call(self, mode: str) -> str:
        """The call that made the fit, in short."""

    def describe(self) -> dict[str, str]:
        """Labelled lines for the summary."""
        return {}

    @property
    @abstractmethod
    def n_fixed(self) -> int: ...

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The observations that count: those with a positive weight."""

    @property
    def n_obs(self) -> float:
        """The observations, repeats included: WBIC's n."""
        return self.n_rows

    @property
    def held(self) -> tuple[str, ...]:
        """The parameters that are fixed at given values."""
        return ()

    @property
    def proper(self) -> bool:
        """Whether the prior integrates to one, so that there is an evidence."""
        return True

    @property
    def why_no_likelihood(self) -> str | None:
        """Why the likelihood is not a density of the data, which the evidence and WBIC need, if it is not."""
        return None

    @property
    def why_no_evidence(self) -> str | None:
        improper = "The evidence is undefined under an improper prior. Give every `sd` a finite value."
        return self.why_no_likelihood or (None if self.proper else improper)

    @abstractmethod
    def target(self) -> ModelTarget:
        """A fresh target, for one run."""

    @abstractmethod
    def loglik(self, draws: Floats, newdata: Any = None) -> LogLik:
        """The normalised pointwise log density, computed on demand."""

    @abstractmethod
    def fixed_log_prior(self, draws: Floats) -> Floats:
        """The log prior density of the fixed effects as reported, (draws,)."""

    def fixed_log_prior_at(self, target: ModelTarget, theta: Floats) -> Floats:
        """`fixed_log_prior` at the sampler's own points."""
        return self.fixed_log_prior(target.report_fixed(theta))

    @abstractmethod
    def prior_table(self) -> pd.DataFrame:
        """Give `tabulate_priors` of every parameter's prior."""


def tabulate_priors(rows: Iterable[tuple[str, str, bool]]) -> pd.DataFrame:
    """From each parameter's name, its prior in words, and whether the data set that prior."""
    table = pd.DataFrame(list(rows), columns=["parameter", "prior", "from_data"])
    return table.astype({"from_data": np.bool_}).set_index("parameter")
