"""The baseline-category logit: one predictor for each level but the reference."""

import numbers
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.errors import InputTypeError, check_choice
from pytulpa.families.base import Auxiliary, Predictor
from pytulpa.families.categorical import Categorical, codes_of, indicators_of
from pytulpa.families.dispersion import Held, refuse_phi
from pytulpa.families.rows import Rows
from pytulpa.families.scales import average
from pytulpa.families.sums import log_sum
from pytulpa.formula.design import Design
from pytulpa.formula.values import number_label
from pytulpa.priors.base import Prior


def _exponentials(eta: Floats) -> tuple[Floats, Floats | float]:
    """Turn eta into exp(eta - top) in place; give their sum with the reference's, and top."""
    top: Floats | float = 0.0
    if not eta.max(initial=0) < 40:
        top = np.maximum(eta.max(axis=0), 0)
        eta -= top
    total = np.exp(eta, out=eta).sum(axis=0)
    total += np.exp(-top)
    return total, top


class Multinomial(Categorical):
    base_name = "multinomial"
    links = ("logit",)
    concave_links = links

    @property
    def reference(self) -> int:
        levels = self.fitted_levels
        return len(levels) - 1 if self.baseline is None else levels.index(self.baseline)

    @property
    def response_note(self) -> str:
        return f"reference level is {self.fitted_levels[self.reference]!r}"

    def with_baseline(self, baseline: Any) -> Self:
        if baseline is None or isinstance(baseline, str):
            return replace(self, baseline=baseline)
        if isinstance(baseline, numbers.Real):
            return replace(self, baseline=number_label(float(baseline)))
        raise InputTypeError(f"`baseline` must be one level of the response; got {baseline!r}.")

    def bind(self, design: Design) -> Self:
        bound = super().bind(design)
        if self.baseline is not None:
            check_choice("baseline", self.baseline, bound.fitted_levels)
        return bound

    def _chosen(self, rows: Rows) -> Floats:
        """The indicators of the levels that have a predictor, (predictors, rows)."""
        return np.delete(indicators_of(rows, len(self.fitted_levels)), self.reference, axis=0)

    def predictors(self, rows: Rows, offset: Floats | None) -> tuple[Predictor, ...]:
        counts = np.bincount(codes_of(rows), rows.weights, len(self.fitted_levels)) + 0.5
        location = 0.0 - average(offset, rows.weights)
        return tuple(
            Predictor(
                f"{level}:", location, 1.0, location + float(np.log(counts[k] / counts[self.reference]))
            )
            for k, level in enumerate(self.fitted_levels)
            if k != self.reference
        )

    def auxiliary(self, rows: Rows, phi: float | None, phi_prior: Prior | None) -> Auxiliary:
        refuse_phi(self.name, phi, phi_prior)
        return Held()

    def recession_signs(self, rows: Rows) -> tuple[Bools, Bools]:
        chosen = self._chosen(rows) > 0
        return chosen, ~chosen

    def recession_constraints(self, rows: Rows) -> tuple[Ints, Floats]:
        """The observed level's predictor must keep up with every other level's."""
        level, row = np.nonzero(indicators_of(rows, len(self.fitted_levels)) == 0)
        unit = np.delete(np.eye(len(self.fitted_levels)), self.reference, axis=1)
        return row, unit[codes_of(rows)[row]] - unit[level]

    def _probabilities(self, eta: Floats, aux: Floats) -> Floats:
        odds = eta.copy()
        total, top = _exponentials(odds)
        return np.insert(odds, self.reference, np.exp(-top), axis=0) / total

    def log_density(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        total, top = _exponentials(eta.copy())
        return np.einsum("kpr,kr->pr", eta, self._chosen(rows)) - top - np.log(total)

    def kernel_sum(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        linear = (eta @ (self._chosen(rows) * rows.weights)[:, :, None]).sum(axis=0)[:, 0]
        total, top = _exponentials(eta)
        if isinstance(top, np.ndarray):
            linear -= top @ rows.weights
        return linear - log_sum(total, rows.weights)

    def score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        total, _ = _exponentials(eta)
        eta *= np.reciprocal(total, out=total)
        return np.subtract(self._chosen(rows)[:, None], eta, out=eta)

    def information(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        p = eta.copy()
        p /= _exponentials(p)[0]
        return p[:, None] * (np.eye(len(p))[:, :, None, None] - p)

    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        return np.empty((eta.shape[1], 0))

    def simulate(
        self, rng: np.random.Generator, eta: Floats, aux: Floats, size: Floats | None = None
    ) -> Floats:
        below = np.cumsum(self._probabilities(eta, aux)[:-1], axis=0)
        return np.where(np.isnan(below[-1]), np.nan, (rng.random(eta.shape[1:]) >= below).sum(axis=0))

    def cdf(self, eta: Floats, rows: Rows, aux: Floats) -> tuple[Floats, Floats]:
        """In the order of the levels."""
        probabilities, level = (
            self._probabilities(eta, aux),
            np.arange(len(self.fitted_levels))[:, None, None],
        )
        lower, upper = ((probabilities * (level < rows.y + step)).sum(axis=0) for step in (0, 1))
        return np.minimum(lower, 1), np.minimum(upper, 1)
