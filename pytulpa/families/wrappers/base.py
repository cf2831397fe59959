"""What a family made from another takes over from it."""

from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Auxiliary, Family, Phi, Predictor
from pytulpa.families.rows import Rows
from pytulpa.formula.design import Design
from pytulpa.priors.base import Prior

Inner = TypeVar("Inner", bound=Family)


@dataclass(frozen=True, kw_only=True)
class Wrapper(Family, Generic[Inner]):
    """The response, its name and its parameters are those of `inner`. A subclass gives the distribution.

    Concavity, pooling and least squares are not inherited: a subclass claims those that it keeps.
    """

    inner: Inner

    @classmethod
    def around(cls, inner: Inner) -> Self:
        return cls(inner=inner, link=inner.link, phi2=inner.phi2)

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def parts(self) -> tuple[str, ...]:
        return self.inner.parts

    @property
    def boundary(self) -> int:
        return self.inner.boundary

    @property
    def dispersion(self) -> Phi | None:
        return self.inner.dispersion

    @property
    def takes_trials(self) -> bool:
        return self.inner.takes_trials

    @property
    def on_logs(self) -> bool:
        return self.inner.on_logs

    @property
    def discrete(self) -> bool:
        return self.inner.discrete

    @property
    def limits(self) -> tuple[float, float]:
        return self.inner.limits

    @property
    def atoms(self) -> tuple[float, ...]:
        return self.inner.atoms

    @property
    def response_note(self) -> str | None:
        return self.inner.response_note

    def bind(self, design: Design) -> Self:
        inner = self.inner.bind(design)
        return replace(self, inner=inner, levels=inner.levels)

    def read(self, design: Design) -> Rows:
        return self.inner.read(design)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        return self.inner.predictors(rows, offset)

    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        return self.inner.auxiliary(rows, phi, phi_prior)

    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        if not aux.shape[1]:
            return np.empty((eta.shape[1], 0))
        return (self.log_phi_score(eta, rows, aux) @ rows.weights)[:, None] / aux

    def residual_sd(self, aux: Floats) -> Floats | None:
        return self.inner.residual_sd(aux)

    def phi_in(self, aux: Floats) -> Floats:
        return self.inner.phi_in(aux)

    def phi_unit(self, rows: Rows) -> float:
        return self.inner.phi_unit(rows)

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        return self.inner.survives_phi(rows)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        return self.inner.recession_signs(rows)
