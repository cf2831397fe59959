"""A family whose rows were only recorded if the response fell in an interval, as with late entry."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError
from pytulpa.families.base import Family
from pytulpa.families.reading import require, response_of
from pytulpa.families.rows import Rows, per_rows, split_size
from pytulpa.families.tails import Within
from pytulpa.families.wrappers.censored import Censored, bounds_in_words
from pytulpa.families.wrappers.intervals import Intervals, within_support
from pytulpa.families.wrappers.parts import Assembled, Axes, density_derivative
from pytulpa.formula.design import Design


@per_rows
def _windows(rows: Rows) -> Intervals:
    assert rows.lb is not None and rows.ub is not None
    return Intervals.of(rows, rows.lb, rows.ub, np.ones(len(rows.y), bool))


@dataclass(frozen=True, kw_only=True)
class Truncated(Assembled[Family]):
    """Rows have their own bounds in their `size`. Where they have none, the `common` ones apply."""

    common: tuple[float, float] = (-np.inf, np.inf)  # those that the formula gives as numbers
    has_upper: bool = True

    @property
    def _whole(self) -> Family:
        """The distribution that is cut."""
        return self.inner.inner if isinstance(self.inner, Censored) else self.inner

    @property
    def log_concave(self) -> bool:
        whole = self._whole
        links = whole.concave_if_truncated + (() if self.has_upper else whole.concave_if_late)
        return self.link in links and self.inner.log_concave

    def bind(self, design: Design) -> Self:
        given = response_of(design).truncation
        assert given is not None
        common = np.array(given.common)
        lb, ub, _ = within_support(self, None, common[:1], common[1:], given.closed)
        has_upper = bool((given.upper < np.inf).any())
        return replace(super().bind(design), common=(float(lb[0]), float(ub[0])), has_upper=has_upper)

    def read(self, design: Design) -> Rows:
        rows, response = self.inner.read(design), response_of(design)
        given = response.truncation
        assert given is not None
        if (
            self.takes_trials
            and response.values.ndim == 1
            and (np.abs(rows.y - response.values) > 1e-6)[~rows.censored].any()
        ):
            raise InputError(
                "A truncated response must count successes. Multiply proportions by their trials."
            )
        lb, ub, empty = within_support(self, rows.trials, given.lower, given.upper, given.closed)
        lower, upper = np.maximum(rows.interval[0], lb), np.minimum(rows.interval[1], ub)
        at_lb = given.closed and not self.discrete
        observed = (rows.y <= ub) & (rows.y >= lb if at_lb else rows.y > lb)
        if not (inside := np.where(rows.censored, lower < upper, observed) & ~empty).all():
            found = np.char.mod("%.10g outside ", rows.y).astype(object) + bounds_in_words(
                given.lower, given.upper
            )
            rule = f"The response {response.label!r} must lie within its truncation bounds"
            require(
                design,
                inside,
                found,
                rule,
                "If values beyond a bound were recorded as the bound, use cens().",
            )
        if rows.lower is not None:
            lower, upper = np.where(rows.censored, [lower, upper], 0.0)
            rows = rows.with_columns(lower=lower, upper=upper)
        return rows.with_columns(lb=lb, ub=ub)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        raise InputError(
            "A truncated response cannot have a flat prior: its density can level off as the distribution "
            "moves out beyond the bounds, so there may be no posterior. Give a finite `sd`."
        )

    def _derivative(self, eta: Floats, rows: Rows, aux: Floats, order: int, axes: Axes) -> Floats:
        out = density_derivative(self.inner, eta, rows, aux, order, axes)
        for part, values in _windows(rows).derivatives(self._whole, eta, aux, order, axes):
            out[..., part.at] = part.of(out) - values if order else _conditioned(part.of(out), values)
        return out

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        mass = _windows(rows).total(self._whole, eta, aux)
        return _conditioned(self.inner.kernel_sum(eta, rows, aux), mass)

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        return self.inner.constant_sum(rows, aux)

    def _within(self, eta: Floats, aux: Floats, size: Floats | None) -> Within:
        size, bounds = split_size(size)
        lb, ub = np.array(self.common)[:, None] if bounds is None else bounds
        return Within.of(self._whole, eta, aux, lb, ub, size if self.takes_trials else None)

    def _is_whole(self, size: Floats | None) -> bool:
        bounds = split_size(size)[1]
        return bool(np.isinf(self.common if bounds is None else bounds).all())

    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        # Without its trials a binomial mean is the probability of a success, which truncation leaves alone.
        if self._is_whole(size) or (size is None and self.takes_trials):
            return self._whole.mean(eta, aux, split_size(size)[0])
        return self._within(eta, aux, size).moments()[0]

    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return self._within(eta, aux, size).moments()[1]

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        return self._within(eta, aux, size).draw(rng)

    def log_tail(
        self, eta: Floats, aux: Floats, y: Floats, upper: bool, size: Floats | None = None
    ) -> Floats:
        return self._within(eta, aux, size).log_tail(y, upper)

    def log_hazard(self, eta: Floats, aux: Floats, y: Floats, size: Floats | None = None) -> Floats:
        """Zero below the bounds, and undefined above them, where nothing is left."""
        within = self._within(eta, aux, size)
        cut = self._whole.log_tail(eta, aux, y, True) - within.log_mass - within.log_tail(y, True)
        inside = self._whole.log_hazard(eta, aux, y) + np.where(within.upper < np.inf, cut, 0.0)
        return np.where(y < within.lower, -np.inf + 0 * eta[0], np.where(y < within.upper, inside, np.nan))

    def quantile(
        self, eta: Floats, aux: Floats, below: Floats, above: Floats, size: Floats | None = None
    ) -> Floats:
        return self._within(eta, aux, size).quantile(below, above)

    def completed(
        self, eta: Floats, rows: Rows, aux: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        return self.inner.completed(eta, rows, aux, rng)

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        within, (lower, upper) = self._within(eta, aux, rows.size), rows.interval
        lower = lower - (~rows.censored & (self.discrete | np.isin(rows.y, self.atoms)))
        return np.exp(within.log_tail(lower, False)), np.exp(within.log_tail(upper, False))


def _conditioned(log_density: Floats, log_mass: Floats) -> Floats:
    """Two logs this large cancel to noise, which must not pass for a high density."""
    return np.where(log_mass < -1e12, -np.inf, log_density - log_mass)
