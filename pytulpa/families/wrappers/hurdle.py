"""Exact zeros beside a family that gives none: truncated counts, amounts or proportions."""

from dataclasses import replace

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.families.base import Auxiliary, Family, Predictor
from pytulpa.families.reading import response_of
from pytulpa.families.rows import Rows
from pytulpa.families.special import expit, log1mexp, softplus
from pytulpa.families.sums import softplus_sum
from pytulpa.families.wrappers.extra_zeros import ExtraZeros, zero_predictor, zeros_and_rest
from pytulpa.families.wrappers.parts import Assembled, Axes, density_derivative, zeros_for
from pytulpa.formula.design import Design
from pytulpa.priors.base import Prior


class Hurdle(ExtraZeros[Family], Assembled[Family]):
    """The density has one factor for each predictor, so the rest is fitted as if there were no zeros."""

    @property
    def log_concave(self) -> bool:
        return self.inner.log_concave

    @property
    def atoms(self) -> tuple[float, ...]:
        return () if self.discrete else (0.0,)

    @property
    def response_note(self) -> str:
        return "hurdle"

    def read(self, design: Design) -> Rows:
        response = response_of(design)
        zero = (np.abs(response.values) <= 1e-7 * self.discrete) & (response.levels is None)
        values = np.where(zero, 1.0 if self.discrete else 0.5, response.values)
        rows = self.inner.read(replace(design, response=replace(response, values=values)))
        return rows.with_columns(y=np.where(zero.ravel(), 0.0, rows.y))

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        rest = zeros_and_rest(rows)[1]
        main = self.inner.predictors(rest.rows, None if offset is None else rest.of(offset))
        return (*main, zero_predictor(rows, 1.0))

    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        return self.inner.auxiliary(zeros_and_rest(rows)[1].rows, phi, phi_prior)

    def phi_unit(self, rows: Rows) -> float:
        return self.inner.phi_unit(zeros_and_rest(rows)[1].rows)

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        zero, (up, down) = rows.y == 0, self.inner.recession_signs(rows)
        return np.vstack([up | zero, zero]), np.vstack([down | (zero & (self.boundary == 0)), ~zero])

    def log_hazard(self, eta: Floats, aux: Floats, y: Floats, size: Floats | None = None) -> Floats:
        return self.inner.log_hazard(eta[:1], aux, y, size)

    def _derivative(self, eta: Floats, rows: Rows, aux: Floats, order: int, axes: Axes) -> Floats:
        out, rest = zeros_for(eta, aux, order, axes), zeros_and_rest(rows)[1]
        if len(rest):
            own = rest.of(eta[:1]), rest.rows, rest.phi(aux)
            others = out[(slice(None, None, 2),) * order]  # all axes but that of the zeros, the second
            others[..., rest.at] = density_derivative(self.inner, *own, order, axes[::2])
        if order == 0:
            out -= softplus(np.where(rows.y == 0, -eta[1], eta[1]))
            if self.boundary:
                out[eta[0] <= 0] = np.nan
        elif 1 in axes:
            chance = expit(eta[1])
            out[(1,) * order] = (rows.y == 0) - chance if order == 1 else -chance * expit(-eta[1])
        return out

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        total, rest = eta[1] @ (rows.weights * (rows.y == 0)), zeros_and_rest(rows)[1]
        if len(rest):
            total += self.inner.kernel_sum(rest.of(eta[:1]), rest.rows, aux)
        if self.boundary:
            total[eta[0].min(axis=1) <= 0] = np.nan
        return total - softplus_sum(eta[1], rows.weights)

    def quantile(
        self, eta: Floats, aux: Floats, below: Floats, above: Floats, size: Floats | None = None
    ) -> Floats:
        beyond = above + softplus(eta[1])  # given that y is not zero
        inside = np.where(beyond < 0, beyond, -1)
        return (
            np.where(beyond >= 0, 0, self.inner.quantile(eta[:1], aux, log1mexp(inside), inside, size))
            + 0 * eta[1]
        )

    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        rest = zeros_and_rest(rows)[1]
        return self.inner.aux_score(rest.of(eta[:1]), rest.rows, aux)
