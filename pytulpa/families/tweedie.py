"""The compound Poisson-gamma distribution, with variance phi mu^p for a power p = phi2 between 1 and 2.

y is the sum of Poisson(events) gamma terms of shape (2 - p) / (p - 1), where
events = mu^(2 - p) / (phi (2 - p)). Its density is exp(-deviance / (2 phi)) times its value at mu = y.
That value is a series, but in one variable only, the events at mu = y, so it is interpolated.
"""

import functools
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError, check_between
from pytulpa.families.base import Phi
from pytulpa.families.counts import draw_poisson
from pytulpa.families.incomplete import log_incomplete_gamma
from pytulpa.families.panels import Panels
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.scales import average
from pytulpa.families.single import LARGE, PositiveMean
from pytulpa.families.special import LOG_2PI, exp_remainder, poisson_log_density
from pytulpa.families.sums import in_blocks, tally
from pytulpa.imports import scipy


def _shape(power: float) -> float:
    return (2 - power) / (power - 1)


def _panel_width(power: float) -> float:
    """The series is analytic within pi (p - 1) of the real axis; this width makes 13 nodes good to 1e-11."""
    return 1.5 * (power - 1)


def log_peak_series(log_events: Floats, power: float) -> Floats:
    """The log density of log y at mu = y, for a vector of log events."""
    shape, capped = _shape(power), np.minimum(log_events, 23)[:, None]
    events = np.exp(capped)
    # The terms form a smooth bump, so every few of them, spaced by less than its SD, give its sum exactly.
    stride = np.maximum(np.floor(np.sqrt(events * (power - 1)) / 2), 1)
    count = np.maximum(np.rint(events) + stride * np.arange(-40, 41), 0)
    some = np.maximum(count, 1)
    terms = poisson_log_density(some, capped) + poisson_log_density(some * shape, capped + np.log(shape))
    series = scipy.special.logsumexp(terms, axis=1, b=count * shape * stride)
    return np.where(log_events < 23, series, (log_events + np.log(2 - power) - LOG_2PI) / 2)


@functools.lru_cache(maxsize=16)
def _log_peak(power: float) -> Panels:
    return Panels(functools.partial(log_peak_series, power=power), _panel_width(power))


@per_rows
def _log_y(rows: Rows) -> Floats:
    """With 0 in place of log 0."""
    return np.log(np.where(rows.y > 0, rows.y, 1))


@per_rows
def _unit_events(rows: Rows, power: float) -> Floats:
    """The events at mu = y and phi = 1."""
    return rows.y ** (2 - power) / (2 - power)


@per_rows
def _constant(rows: Rows, power: float) -> Panels:
    """The weighted sum of the log densities at mu = y, as a function of log phi."""
    positive = rows.y > 0
    events, weights = tally(_unit_events(rows, power)[positive].astype(float), rows.weights[positive])
    jacobian, log_peak = float(_log_y(rows) @ rows.weights), _log_peak(power)

    def total(log_phi: Floats) -> Floats:
        peaks = in_blocks(
            lambda block: log_peak(block - log_phi[:, None]), np.log(events), weights, len(log_phi)
        )
        return peaks - jacobian

    return Panels(total, _panel_width(power))


class Tweedie(PositiveMean):
    base_name = "tweedie"
    links = ("log",)
    concave_links = links
    phi = Phi(power=2, has_units=True)
    support = "at least 0"
    ends = (0.0, np.inf)

    @property
    def atoms(self) -> tuple[float, ...]:
        return (0.0,)

    @property
    def power(self) -> float:
        assert self.phi2 is not None
        return self.phi2

    def with_phi2(self, phi2: Any) -> Self:
        if phi2 is None:
            raise InputError(
                "The tweedie family needs `phi2`, its variance power between 1 and 2, such as 1.5."
            )
        return replace(self, phi2=check_between("phi2", phi2, 1, 2))

    def _in_support(self, y: Floats) -> Bools:
        return (y >= 0) & (y < np.inf)

    def _phi_unit(self, rows: Rows) -> float:
        """Where the SD equals the mean."""
        return average(rows.y, rows.weights) ** (1 - self.power / 2)

    def _events(self, z: Floats, phi: Floats) -> Floats:
        return np.exp((2 - self.power) * z) / (phi * (2 - self.power))

    def _half_deviance(self, z: Floats, rows: Rows) -> Floats:
        p, distance = self.power, z - _log_y(rows)
        if_positive = exp_remainder((2 - p) * distance) + _shape(p) * exp_remainder((1 - p) * distance)
        return np.where(rows.y > 0, _unit_events(rows, p) * if_positive, np.exp((2 - p) * z) / (2 - p))

    def _terms(self, z: Floats, rows: Rows) -> tuple[Floats, Floats]:
        """y mu^(1 - p) and mu^(2 - p). Overwrites z."""
        falling = z * (1 - self.power)
        falling += np.log(rows.y)
        z *= 2 - self.power
        return np.exp(falling, out=falling), np.exp(z, out=z)

    def _peak(self, rows: Rows, phi: Floats, derivative: int = 0) -> Floats:
        """The log density of log y at mu = y, or a derivative of it in the log events. Zero where y is."""
        log_events = np.log(_unit_events(rows, self.power)) - np.log(phi)
        return np.where(rows.y > 0, _log_peak(self.power)(log_events, derivative), 0)

    def _log_density(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return self._peak(rows, phi) - _log_y(rows) - self._half_deviance(z, rows) / phi

    def _kernel(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        p, events = self.power, _unit_events(rows, self.power)
        if events.max(initial=0) > (p - 1) * phi.min() * (LARGE if z.dtype == float else 1e3):
            return -(self._half_deviance(z, rows) @ rows.weights) / phi[:, 0]
        falling, rising = self._terms(z, rows)
        falling -= events
        return -(falling @ rows.weights / (p - 1) + rising @ rows.weights / (2 - p)) / phi[:, 0]

    def _constant(self, rows: Rows, phi: Floats) -> Floats:
        return _constant(rows, self.power)(np.log(phi[:, 0]))

    def _score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        falling, rising = self._terms(z, rows)
        falling -= rising
        falling *= 1 / phi
        return falling

    def _information(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        falling, rising = self._terms(z.copy(), rows)
        return ((self.power - 1) * falling + (2 - self.power) * rising) / phi

    def _log_phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        return self._half_deviance(z, rows) / phi - self._peak(rows, phi, derivative=1).astype(z.dtype)

    def _log_phi_information(self, z: Floats, rows: Rows, phi: Floats) -> tuple[Floats, Floats]:
        own = self._half_deviance(z, rows) / phi - self._peak(rows, phi, derivative=2)
        return self._score(z.copy(), rows, phi), own

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        return rows.y == 0, np.zeros(len(rows.y), bool)

    def _phi_score(self, z: Floats, rows: Rows, phi: Floats) -> Floats:
        of_constant = _constant(rows, self.power)(np.log(phi[:, 0]), derivative=1)
        return (of_constant - self._kernel(z.copy(), rows, phi)) / phi[:, 0]

    def _variance(self, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        return phi * np.exp(self.power * z)

    def _term_scale(self, z: Floats, phi: Floats) -> Floats:
        return phi * (self.power - 1) * np.exp((self.power - 1) * z)

    def _simulate(self, rng: np.random.Generator, z: Floats, phi: Floats, trials: Floats | float) -> Floats:
        count = draw_poisson(rng, self._events(z, phi))
        return rng.standard_gamma(count * _shape(self.power)) * self._term_scale(z, phi)

    def _log_tail(self, z: Floats, phi: Floats, y: Floats, upper: bool, trials: Floats | float) -> Floats:
        """A sum over the number of events. In a far tail, those that count are the likeliest given y."""
        events, log_scaled = (
            np.minimum(self._events(z, phi), 1e300),
            np.log(y) - np.log(self._term_scale(z, phi)),
        )
        centre = (np.maximum if upper else np.minimum)(
            events, np.minimum(self._events(np.log(y), phi), 1e300)
        )
        root = np.sqrt(centre)
        reach = 7.5 * root + 8
        count = np.maximum(np.floor(centre - reach), 1)
        stride = np.where(count > 1, np.maximum(np.floor(root * (self.power - 1) ** 0.5 / 2), 1), 1)
        total = np.full_like(events, -np.inf) if upper else -events
        steps = np.nan_to_num(np.where(count > 1, 2 * reach, centre + reach) / stride)
        for step in range(int(steps.max(initial=0)) + 1):
            at = step <= steps
            terms = count[at] + step * stride[at]
            mass = poisson_log_density(terms, np.log(events[at])) + np.log(stride[at])
            mass += log_incomplete_gamma(terms * _shape(self.power), log_scaled[at], upper)
            total[at] = np.logaddexp(total[at], mass)
        return np.minimum(total, 0)
