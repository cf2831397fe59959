"""A family in some of whose rows the response is only known to lie in an interval."""

from dataclasses import replace
from typing import Self

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError
from pytulpa.families.base import Family
from pytulpa.families.lifetimes import Lifetime
from pytulpa.families.reading import require, response_of
from pytulpa.families.rows import Rows, per_rows
from pytulpa.families.tails import Within
from pytulpa.families.wrappers.intervals import Intervals, within_support
from pytulpa.families.wrappers.parts import Assembled, Axes, Part, density_derivative, zeros_for
from pytulpa.formula.design import Design


@per_rows
def _kinds(rows: Rows) -> tuple[Part, Intervals]:
    """The observed rows, and the others."""
    return Part.where(rows, ~rows.censored), Intervals.of(rows, *rows.interval, rows.censored)


@per_rows
def _events(rows: Rows) -> Floats | None:
    """The weights of the observed rows, if all the others are right-censored at their y."""
    lower, upper = rows.interval
    return (
        rows.weights * ~rows.censored
        if ((lower == rows.y) & ((upper == rows.y) | (upper == np.inf))).all()
        else None
    )


def bounds_in_words(lower: Floats, upper: Floats) -> np.ndarray:
    return np.char.add(np.char.mod("%.10g to ", lower), np.char.mod("%.10g", upper)).astype(object)


class Censored(Assembled[Family]):
    """Means and simulations are of the response itself, which the censoring only hides."""

    @property
    def log_concave(self) -> bool:
        return self.link in self.inner.concave_if_censored

    def _with_filler(self, design: Design) -> Design:
        """For the family to judge the observed rows alone."""
        response = response_of(design)
        assert response.censoring is not None
        filler = 0.0 if self.takes_trials else 1.0 if self.discrete else 0.5
        values = np.where(response.censoring.lower == response.censoring.upper, response.values, filler)
        return replace(design, response=replace(response, values=values))

    def bind(self, design: Design) -> Self:
        return super().bind(self._with_filler(design))

    def read(self, design: Design) -> Rows:
        rows, response = self.inner.read(self._with_filler(design)), response_of(design)
        given = response.censoring
        assert given is not None
        exact = given.lower == given.upper
        if (rows.y != np.rint(response.values))[exact].any() and self.takes_trials:
            raise InputError(
                "A censored response must count successes. Multiply proportions by their trials."
            )
        lower, upper, empty = within_support(self, rows.trials, given.lower, given.upper, given.closed)
        if (empty := empty & ~exact).any():
            rule = f"A censored row's bounds must hold some value that the {self.name} family can give"
            require(design, ~empty, bounds_in_words(given.lower, given.upper), rule)
        y = np.where(exact, rows.y, self._stand_ins(rows, given.lower, given.upper))
        return rows.with_columns(y=y, lower=np.where(exact, 0.0, lower), upper=np.where(exact, 0.0, upper))

    def _stand_ins(self, rows: Rows, lower: Floats, upper: Floats) -> Floats:
        """The finite bound or the midpoint, as a value that the family can give."""
        least, most = self.limits[0], self.limits[1] if rows.trials is None else rows.trials
        ends = np.where(np.isinf([lower, upper]), [upper, lower], [lower, upper])
        y = np.clip(ends, least, most).mean(axis=0)
        if self.discrete:
            return np.floor(y)
        # A row that was censored at the end of the support says nothing.
        inside = (y > least) & (y < most) | np.isin(y, self.atoms)
        return np.where(inside, y, np.median(y[inside]) if inside.any() else 0.5)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        (lower, upper), censored = rows.interval, rows.censored
        most = self.limits[1] if rows.trials is None else rows.trials
        ends = (
            np.maximum(lower + 1 if self.discrete else np.nextafter(lower, upper), self.limits[0]),
            np.minimum(upper, most),
        )
        signs = [self.inner.recession_signs(rows.with_columns(y=np.where(censored, y, rows.y))) for y in ends]
        up, down = np.any(signs, axis=0)
        # Beside a hurdle, a vanishing mean leaves values just above zero.
        large, small = upper == np.inf, lower <= (0 if self.atoms and "zi" in self.parts else -np.inf)
        if self.link in ("inverse", "1mu2"):
            large, small = small, large
        large, small = large & censored, small & censored
        up[0] |= large & (self.boundary >= 0)
        down[0] |= small & (self.boundary <= 0)
        return up, down

    def survives_phi(self, rows: Rows) -> tuple[Bools, Bools]:
        """Any interval may hold the mean as the noise vanishes, and an open one keeps a share as it grows."""
        assert self.dispersion is not None
        wide, (large, small) = np.isinf(rows.interval).any(axis=0), self.inner.survives_phi(rows)
        if self.dispersion.power > 0:
            return large | wide, small | rows.censored
        return large | rows.censored, small | wide

    def _derivative(self, eta: Floats, rows: Rows, aux: Floats, order: int, axes: Axes) -> Floats:
        out, (exact, intervals) = zeros_for(eta, aux, order, axes), _kinds(rows)
        if len(exact):
            own = exact.of(eta), exact.rows, exact.phi(aux)
            out[..., exact.at] = density_derivative(self.inner, *own, order, axes)
        for part, values in intervals.derivatives(self.inner, eta, aux, order, axes):
            out[..., part.at] = values
        return out

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        if isinstance(self.inner, Lifetime) and (events := _events(rows)) is not None:
            return self.inner.right_censored_kernel(eta, rows, aux, events)
        exact, intervals = _kinds(rows)
        total = intervals.total(self.inner, eta, aux)
        return total + self.inner.kernel_sum(exact.of(eta), exact.rows, aux) if len(exact) else total

    def constant_sum(self, rows: Rows, aux: Floats) -> Floats:
        exact = _kinds(rows)[0]
        return self.inner.constant_sum(exact.rows, aux) if len(exact) else np.zeros(len(aux))

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        out, exact, rest = (
            np.array([zeros_for(eta, aux, 0, ())] * 2),
            _kinds(rows)[0],
            Part.where(rows, rows.censored),
        )
        out[..., exact.at] = self.inner.cdf(exact.of(eta), exact.rows, exact.phi(aux))
        for side, y in zip(out, rest.rows.interval, strict=True):
            side[:, rest.at] = np.exp(
                self.inner.log_tail(rest.of(eta), rest.phi(aux), y, False, rest.rows.trials)
            )
        return out[0], out[1]

    def mean(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return self.inner.mean(eta, aux, size)

    def variance(self, eta: Floats, aux: Floats, size: Floats | None = None) -> Floats:
        return self.inner.variance(eta, aux, size)

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        return self.inner.simulate(rng, eta, aux, size)

    def log_tail(
        self, eta: Floats, aux: Floats, y: Floats, upper: bool, size: Floats | None = None
    ) -> Floats:
        return self.inner.log_tail(eta, aux, y, upper, size)

    def log_hazard(self, eta: Floats, aux: Floats, y: Floats, size: Floats | None = None) -> Floats:
        return self.inner.log_hazard(eta, aux, y, size)

    def quantile(
        self, eta: Floats, aux: Floats, below: Floats, above: Floats, size: Floats | None = None
    ) -> Floats:
        return self.inner.quantile(eta, aux, below, above, size)

    def completed(
        self, eta: Floats, rows: Rows, aux: Floats, rng: np.random.Generator | None = None
    ) -> Floats:
        y, part = rows.y + zeros_for(eta, aux, 0, ()), Part.where(rows, rows.censored)
        within = Within.of(self.inner, part.of(eta), part.phi(aux), *part.rows.interval, part.rows.trials)
        y[:, part.at] = within.moments()[0] if rng is None else within.draw(rng)
        return y
