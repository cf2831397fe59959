"""What every mode's output offers, and the registry of modes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.model.base import Model, ModelTarget
from pytulpa.samplers.control import Control


@dataclass(frozen=True, eq=False, kw_only=True)
class Inference(ABC):
    """Plain data. Columns follow `Model.names`; `columns` arguments select among them."""

    control: Control
    sample: Floats  # (draws, parameters), equally weighted: what predictions and criteria are computed from
    log_evidence: float = math.nan
    log_evidence_mcse: float = math.nan
    temperature: float = 1.0  # of `sample`

    tier: ClassVar[int] = 1
    kind: ClassVar[str]  # of the draws, in the summary: "chain", "iid" or "point"
    exposed: ClassVar[tuple[str, ...]] = ()  # attributes that a fit offers as its own fields

    def estimates(self, columns: Any) -> Floats:
        return self.sample[:, columns].mean(axis=0)

    def spreads(self, columns: Any) -> Floats:
        return self.sample[:, columns].std(axis=0, ddof=1)

    def covariance(self, columns: Any) -> Floats:
        centred = self.sample[:, columns] - self.estimates(columns)
        return centred.T @ centred / (len(centred) - 1)

    def quantiles(self, columns: Any, probabilities: Sequence[float]) -> Floats:
        """Give (probabilities, columns), by R's type 7."""
        return np.quantile(self.sample[:, columns], probabilities, axis=0)

    def log_likelihood(self) -> tuple[str, float, float]:
        """What `logLik` reports: the quantity's name, its value and its Monte Carlo error."""
        return "log_evidence", self.log_evidence, self.log_evidence_mcse

    def warnings(self) -> list[str]:
        """Lines that every print of the fit carries."""
        return []

    @abstractmethod
    def reliability(self) -> dict[str, str]:
        """Labelled lines for the summary, on how far the result can be trusted."""


@dataclass(frozen=True)
class Backend:
    name: str
    control: type[Control]
    run: Callable[[Model, Any, ModelTarget], Inference]


BACKENDS: dict[str, Backend] = {}


def register_backend(
    name: str, control: type[Control], run: Callable[[Model, Any, ModelTarget], Inference]
) -> None:
    BACKENDS[name] = Backend(name, control, run)
