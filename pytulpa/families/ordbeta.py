"""The ordered beta of Kubinec (2023), for proportions that reach 0 or 1.

An ordinal logit with two cutpoints chooses among 0, the inside and 1. Inside, y is beta with the same eta.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError
from pytulpa.families.base import Auxiliary, Family, Phi, Predictor
from pytulpa.families.beta import Beta
from pytulpa.families.cutpoints import Cutpoints
from pytulpa.families.reading import filled, numeric_response, require, response_of, weights_of
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.scales import spread
from pytulpa.families.special import expit, log1mexp, softplus
from pytulpa.families.sums import softplus_sum, total_weight
from pytulpa.families.wrappers.parts import Part
from pytulpa.formula.design import Design
from pytulpa.priors.base import Prior

_BETA = Beta(link="logit")


@dataclass(frozen=True)
class PhiAndCutpoints(Auxiliary):
    """phi, unless it is held, then the cutpoints."""

    phi: Auxiliary
    cutpoints: Cutpoints

    def __post_init__(self) -> None:
        vars(self).update(names=(*self.phi.names, *self.cutpoints.names), held=self.phi.held)

    def of_phi(self) -> Auxiliary:
        return self.phi

    def with_phi(self, phi: Auxiliary) -> Auxiliary:
        return PhiAndCutpoints(phi, self.cutpoints)

    def start(self) -> Floats:
        return np.concatenate([self.phi.start(), self.cutpoints.start()])

    def values(self, u: Floats) -> Floats:
        cutpoints = self.cutpoints.values(u[:, -2:])
        return np.hstack([self.phi.values(u[:, :-2]), cutpoints]) if self.phi.names else cutpoints

    def unconstrain(self, aux: Floats) -> Floats:
        return np.hstack([self.phi.unconstrain(aux[:, :-2]), self.cutpoints.unconstrain(aux[:, -2:])])

    def log_prior(self, u: Floats) -> Floats:
        return self.phi.log_prior(u[:, :-2]) + self.cutpoints.log_prior(u[:, -2:])

    def log_prior_gradient(self, u: Floats) -> Floats:
        return np.hstack(
            [self.phi.log_prior_gradient(u[:, :-2]), self.cutpoints.log_prior_gradient(u[:, -2:])]
        )

    def pull_back(self, u: Floats, gradient: Floats) -> Floats:
        own = self.phi.pull_back(u[:, :-2], gradient[:, :-2])
        return np.hstack([own, self.cutpoints.pull_back(u[:, -2:], gradient[:, -2:])])

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        return np.hstack([self.phi.sample(rng, count), self.cutpoints.sample(rng, count)])

    def describe(self) -> list[tuple[str, str, bool]]:
        return self.phi.describe() + self.cutpoints.describe()


@per_rows
def _inside(rows: Rows) -> Part:
    return Part.where(rows, (rows.precise_y > 0) & (rows.precise_y < 1))


@per_rows
def _sides(rows: Rows) -> tuple[Floats, Floats]:
    """Each row's coefficients of softplus(eta - c) at the lower and at the upper cutpoint."""
    return (rows.precise_y < 1).astype(rows.y.dtype), (rows.precise_y > 0).astype(rows.y.dtype)


def _gaps(eta: Floats, aux: Floats) -> tuple[Floats, Floats]:
    return eta[0] - aux[:, -2:-1], eta[0] - aux[:, -1:]


def _chances(eta: Floats, aux: Floats) -> tuple[Floats, Floats, Floats]:
    """Of 0, of the inside and of 1."""
    low, high = _gaps(eta, aux)
    return expit(-low), expit(low) * expit(-high) * -np.expm1(aux[:, -2:-1] - aux[:, -1:]), expit(high)


@dataclass(frozen=True, kw_only=True)
class OrderedBeta(Family):
    held_phi: float | None = None  # `aux` then has the cutpoints alone

    base_name = "ordbeta"
    links = ("logit",)

    @property
    def limits(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def atoms(self) -> tuple[float, ...]:
        return 0.0, 1.0

    @property
    def dispersion(self) -> Phi | None:
        return _BETA.dispersion

    def phi_in(self, aux: Floats) -> Floats:
        return aux[:, :-2] if self.held_phi is None else np.full((len(aux), 1), self.held_phi, aux.dtype)

    def phi_unit(self, rows: Rows) -> float:
        return _BETA.phi_unit(rows)

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        return rows.y % 1 == 0, rows.y % 1 == 0

    def _for_beta(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Rows, Floats]:
        inside = _inside(rows)
        return inside.of(eta), inside.rows, inside.phi(self.phi_in(aux))

    def bind(self, design: Design) -> Self:
        return self

    def read(self, design: Design) -> Rows:
        y = filled(design, numeric_response(self, design), 0.5)
        rule = f"The ordbeta family needs the response {response_of(design).label!r} to be from 0 to 1"
        require(design, (y >= 0) & (y <= 1), y, rule, "Rescale it so that its limits are 0 and 1.")
        return Rows(y, weights_of(design))

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        return _BETA.predictors(rows, offset)

    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        inside = _inside(rows).rows
        if phi is None and not spread(inside.y, inside.weights):
            raise InputError(
                "The response does not vary between 0 and 1, so ordbeta's phi cannot be estimated. "
                "Use family='binomial' or 'ordinal', or hold phi with `phi`."
            )
        counts = (
            np.array([rows.weights @ (rows.y == 0), total_weight(inside), rows.weights @ (rows.y == 1)]) + 0.5
        )
        odds = np.cumsum(counts)[:2] / np.cumsum(counts[::-1])[1::-1]
        guess = np.log(odds) + self.predictors(rows, None)[0].start
        cutpoints = Cutpoints(("0|inside", "inside|1"), tuple(guess.tolist()))
        return PhiAndCutpoints(_BETA.auxiliary(inside, phi, phi_prior), cutpoints)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        return (rows.y == 1)[None], (rows.y == 0)[None]

    # With l and h for eta less each cutpoint, the log probabilities of 0, the inside and 1 are
    # -softplus(l), l - softplus(l) - softplus(h) + log(1 - exp(h - l)), and h - softplus(h).

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        (low, high), inside = _gaps(eta, aux), _inside(rows)
        out = -softplus(np.where(rows.y == 1, -high, np.where(rows.y == 0, low, -low)))
        own = _BETA.log_density(*self._for_beta(eta, rows, aux)) if len(inside) else 0
        out[:, inside.at] += own - softplus(inside.of(high)) + log1mexp(aux[:, -2:-1] - aux[:, -1:])
        return out

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        (low, high), (not_one, not_zero), inside = _gaps(eta, aux), _sides(rows), _inside(rows)
        total = low @ (rows.weights * not_one * not_zero) + high @ (rows.weights * (1 - not_one))
        total -= softplus_sum(low, rows.weights * not_one) + softplus_sum(high, rows.weights * not_zero)
        return total + _BETA.kernel_sum(*self._for_beta(eta, rows, aux)) if len(inside) else total

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        inside = _inside(rows).rows
        return _BETA.constant_sum(inside, self.phi_in(aux)) + total_weight(inside) * log1mexp(
            aux[:, -2] - aux[:, -1]
        )

    def _pulls(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        """The derivatives in l and in h, without the term in their difference."""
        (low, high), (not_one, not_zero) = _gaps(eta, aux), _sides(rows)
        return (not_zero - expit(low)) * not_one, (1 - not_one - expit(high)) * not_zero

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        score, inside = np.add(*self._pulls(eta, rows, aux))[None], _inside(rows)
        score[..., inside.at] += _BETA.score(*self._for_beta(eta, rows, aux))
        return score

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        (low, high), (not_one, not_zero), inside = _gaps(eta, aux), _sides(rows), _inside(rows)
        out = (expit(low) * expit(-low) * not_one + expit(high) * expit(-high) * not_zero)[None, None]
        out[..., inside.at] += _BETA.information(*self._for_beta(eta, rows, aux))
        return out

    def cutpoint_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        low, high = self._pulls(eta, rows, aux)
        apart = total_weight(_inside(rows).rows) / np.expm1(aux[:, -1] - aux[:, -2])
        return np.column_stack([-(low @ rows.weights) - apart, apart - high @ rows.weights])

    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        of_phi = [_BETA.aux_score(*self._for_beta(eta, rows, aux))] if self.held_phi is None else []
        return np.hstack([*of_phi, self.cutpoint_score(eta, rows, aux)])

    def log_phi_score(self, eta: Floats, rows: Rows, phi: Floats) -> Floats:
        score = np.zeros_like(eta[0])
        score[:, _inside(rows).at] = _BETA.log_phi_score(*self._for_beta(eta, rows, phi))
        return score

    def log_phi_information(self, eta: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        cross, own, at = np.zeros_like(eta), np.zeros_like(eta[0]), _inside(rows).at
        cross[..., at], own[:, at] = _BETA.log_phi_information(*self._for_beta(eta, rows, phi))
        return cross, own

    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        _, inside, one = _chances(eta, aux)
        return inside * expit(eta[0]) + one

    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        (zero, inside, one), mean = _chances(eta, aux), self.mean(eta, aux)
        within = _BETA.variance(eta, self.phi_in(aux)) + np.square(expit(eta[0]) - mean)
        return zero * mean**2 + inside * within + one * (1 - mean) ** 2

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        (zero, _, one), share = _chances(eta, aux), rng.random(eta.shape[1:])
        return np.where(
            share < zero, 0, np.where(share > 1 - one, 1, _BETA.simulate(rng, eta, self.phi_in(aux)))
        )

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        zero, inside, _ = _chances(eta, aux)
        below = zero + inside * _BETA.cdf(eta, rows, self.phi_in(aux))[1]
        return below * (rows.y > 0), np.where(rows.y == 1, 1, below)
