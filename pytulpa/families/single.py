"""What the families with one linear predictor share.

A subclass writes its density in a natural coordinate z, such as log(mu), for (particles, rows) arrays and
a column `phi`. This class adds the link's chain rule, phi's prior, and the choice between a fast kernel and
the careful density.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.errors import InputError, check_between
from pytulpa.families.base import Auxiliary, Family, Phi, Predictor
from pytulpa.families.dispersion import Estimated, Held, check_phi_prior, is_noise_prior, refuse_phi
from pytulpa.families.links import POWERS
from pytulpa.families.reading import filled, numeric_response, require, response_of, weights_of
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.scales import average, positive_predictor, spread
from pytulpa.formula.design import Design
from pytulpa.priors import prior_half_cauchy
from pytulpa.priors.base import Prior

LARGE = 1e6  # counts and precisions beyond this would cancel in the fast kernels


@per_rows
def _by_size(rows: Rows) -> tuple[Ints, Rows, Ints, Rows] | None:
    """The positions and rows of the ordinary counts, then of the large ones, if there are any."""
    large = (rows.y if rows.trials is None else rows.trials) > LARGE
    if not large.any():
        return None
    return np.flatnonzero(~large), rows.take(~large), np.flatnonzero(large), rows.take(large)


@dataclass(frozen=True, kw_only=True)
class SinglePredictor(Family):
    default_phi: float | None = None  # held there unless the call gives `phi` or `phi_prior`

    phi: ClassVar[Phi | None] = None
    counts: ClassVar[bool] = False
    support: ClassVar[str] = "finite"
    ends: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @property
    def limits(self) -> tuple[float, float]:
        return self.ends

    @property
    def discrete(self) -> bool:
        return self.counts

    @property
    def dispersion(self) -> Phi | None:
        return self.phi

    def _in_support(self, y: Floats) -> Bools:
        return np.isfinite(y)

    def _support_fix(self, y: Floats) -> str:
        return ""

    def _natural(self, eta: Floats) -> Floats:
        """z, which may be `eta` itself."""
        return eta

    def _chain(self, eta: Floats) -> tuple[Floats, Floats] | None:
        """dz / d eta, and the second derivative over the first; None where z is eta."""
        return None

    def _phi_unit(self, rows: Rows) -> float:
        return 1.0

    def _needs_care(self, phi: Floats) -> Bools:
        """The particles at whose phi the fast kernel would lose digits."""
        if self.phi is None or self.phi.power > 0:
            return np.zeros(len(phi), bool)
        return phi[:, 0] > LARGE

    @abstractmethod
    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats: ...

    @abstractmethod
    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        """May overwrite z."""

    @abstractmethod
    def _constant(self, rows: Rows, phi: Floats) -> Floats | float: ...

    @abstractmethod
    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        """May overwrite z."""

    @abstractmethod
    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats: ...

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        raise NotImplementedError

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        raise NotImplementedError

    def _phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        """The derivative in phi of the weighted sum, (particles,). Override it where sums are quicker."""
        return self._log_phi_score(z, rows, phi) @ rows.weights / phi[:, 0]

    @abstractmethod
    def _mean(self, z: Floats, phi: Floats) -> Floats:
        """Of one trial, where there are trials."""

    @abstractmethod
    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats: ...

    @abstractmethod
    def _simulate(
        self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float
    ) -> Floats: ...

    @abstractmethod
    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        """For a y with some probability on both sides. It is whole, if the family is of counts."""

    def bind(self, design: Design) -> Self:
        return self

    def read(self, design: Design) -> Rows:
        y = filled(design, numeric_response(self, design), 1.0 if self.counts else 0.5)
        rule = f"The {self.name} family needs the response {response_of(design).label!r} to be {self.support}"
        valid = self._in_support(y)
        require(design, valid, y, rule, self._support_fix(y[~valid]))
        return Rows(np.abs(np.rint(y)) if self.counts else y, weights_of(design))

    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        if self.phi is None:
            refuse_phi(self.name, phi, phi_prior)
            return Held()
        if phi_prior is not None:
            phi_prior = check_phi_prior(self.name, phi_prior, self.phi.prior_on_sd)
            if phi is not None:
                raise InputError("`phi` holds phi fixed and `phi_prior` estimates it: pass only one of them.")
        elif phi is not None or self.default_phi is not None:
            return Held(check_between("phi", self.default_phi if phi is None else phi, 0))
        self._require_variation(rows, phi_prior)
        unit, power = self.phi_unit(rows), self.phi.power
        if phi_prior is None:
            return Estimated(
                prior_half_cauchy(unit), power, unit, self.phi.has_units or rows.precision is not None
            )
        if self.phi.prior_on_sd:
            return Estimated(phi_prior, power, unit, False)
        return Estimated(phi_prior, 1, unit**power, False)

    def phi_unit(self, rows: Rows) -> float:
        if rows.precision is None:
            return self._phi_unit(rows) or 1.0
        # The weights' units then change phi and nothing else.
        mean = average(rows.precision, rows.weights)
        relative = rows.with_columns(weights=rows.weights * rows.precision / mean, precision=None)
        return self.phi_unit(relative) * math.sqrt(mean)

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        never = np.zeros(len(rows.y), bool)
        return never, never

    def _require_variation(self, rows: Rows, phi_prior: Prior | None) -> None:
        """A density grows without bound on a constant response, faster than most priors can offset."""
        if self.counts or spread(rows.y, rows.weights) > 0 or is_noise_prior(phi_prior):
            return
        if phi_prior is None or rows.weights.sum() > 1:
            raise InputError(
                f"The response is constant, so the {self.name} family's phi cannot be estimated. "
                "Check the response, or hold phi at a known value with `phi`."
            )

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return self._log_density(self._natural(eta[0]), rows, aux)

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        z, careful = self._natural(eta[0]), self._needs_care(aux)
        if careful.all():
            return self._log_density(z, rows, aux) @ rows.weights
        if not careful.any():
            return self._kernel_by_size(z, rows, aux)
        total = np.empty(len(z))
        total[careful] = self._log_density(z[careful], rows, aux[careful]) @ rows.weights
        total[~careful] = self._kernel_by_size(z[~careful], rows, aux[~careful])
        return total

    def _kernel_by_size(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        if not self.counts or (split := _by_size(rows)) is None:
            return self._kernel(z, rows, phi)
        ordinary_at, ordinary, large_at, large = split
        total = self._log_density(z.take(large_at, axis=1), large, phi) @ large.weights
        return total + self._kernel(z.take(ordinary_at, axis=1), ordinary, phi) if len(ordinary_at) else total

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        if self.counts and (split := _by_size(rows)) is not None:
            rows = split[1]
        return np.where(self._needs_care(aux), 0.0, self._constant(rows, aux))

    def kernel_is_linear(self, rows: Rows) -> bool:
        return self.phi is None and _by_size(rows) is None

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        chain = self._chain(eta[0])
        score = self._score(self._natural(eta[0]), rows, aux)
        if chain is not None:
            score *= chain[0]
        return score[None]

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        z, chain = self._natural(eta[0]), self._chain(eta[0])
        information = self._information(z, rows, aux)
        if chain is not None:
            slope, bend = chain
            information = slope * (information * slope - self._score(z.copy(), rows, aux) * bend)
        return information[None, None]

    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        if self.phi is None:
            return np.empty((eta.shape[1], 0))
        return self._phi_score(self._natural(eta[0]), rows, aux)[:, None]

    def log_phi_score(self, eta: Floats, rows: Rows, phi: Floats) -> Floats:
        return self._log_phi_score(self._natural(eta[0]), rows, phi)

    def log_phi_information(self, eta: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        (cross, own), chain = self._log_phi_information(self._natural(eta[0]), rows, phi), self._chain(eta[0])
        return (cross if chain is None else cross * chain[0])[None], own

    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        mean = self._mean(self._natural(eta[0]), aux)
        return mean if size is None else mean * size

    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return self._variance(self._natural(eta[0]), aux, 1.0 if size is None else size)

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        return self._simulate(rng, self._natural(eta[0]), aux, 1.0 if size is None else size)

    def log_tail(
        self, eta: Floats, aux: Floats, y: Floats, upper: bool, size: Floats | None = None
    ) -> Floats:
        z, trials, (least, most) = self._natural(eta[0]), 1.0 if size is None else size, self.limits
        y = np.floor(y) if self.counts else y
        under = y < least if self.counts or self.atoms else y <= least
        outside = under | (y >= (trials if self.takes_trials else most))
        if not outside.any():
            return self._log_tail(z, aux, y, upper, trials)
        certain = np.where(under == upper, 0, -np.inf) + 0 * z
        if outside.all():
            return certain
        inside = self._log_tail(z, aux, np.where(outside, least if self.counts else 0.5, y), upper, trials)
        return np.where(outside, certain, inside)

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        upper = np.exp(self.log_tail(eta, aux, rows.y, False, rows.trials))
        if not self.counts:
            return upper * ~np.isin(rows.y, self.atoms), upper
        return np.minimum(np.exp(self.log_tail(eta, aux, rows.y - 1, False, rows.trials)), upper), upper


class PositiveMean(SinglePredictor):
    """z = log(mu)."""

    @property
    def boundary(self) -> int:
        return 0 if self.link == "log" else 1

    def _natural(self, eta: Floats) -> Floats:
        return eta if self.link == "log" else np.log(eta) * POWERS[self.link]

    def _chain(self, eta: Floats) -> tuple[Floats, Floats] | None:
        return None if self.link == "log" else (POWERS[self.link] / eta, -1 / eta)

    def _mean(self, z: Floats, phi: Floats) -> Floats:
        return np.exp(z)

    def _survives_mean(self, rows: Rows) -> tuple[Bools, Bools]:
        """Whether the density stays away from zero as mu goes to infinity, and to zero."""
        return np.zeros(len(rows.y), bool), rows.y == 0

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        large, small = self._survives_mean(rows)
        if self.link == "log":
            return large[None], small[None]
        return (large if POWERS[self.link] > 0 else small)[None], np.zeros((1, len(rows.y)), bool)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        return (positive_predictor(self.link, rows.y, rows.weights, offset),)
