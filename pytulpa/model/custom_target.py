"""A custom model as the sampler sees it, shielded from the user's arithmetic at wild points."""

import functools
from collections.abc import Callable

import numpy as np

from pytulpa.arrays import Bools, Floats
from pytulpa.errors import InputError
from pytulpa.model.base import ModelTarget
from pytulpa.model.custom_checks import check_defined
from pytulpa.model.custom_parameters import Parameters
from pytulpa.model.custom_symmetries import Symmetry, find_products, find_symmetries
from pytulpa.priors import Unconstrained
from pytulpa.samplers.kernels.slide import Product

Batched = Callable[[Floats], Floats]

_SYMMETRY_PROBES, _SURROUNDING_PROBES = 40, 1000
_SURPRISE = 100.0  # nats above the highest log-likelihood so far
_NUDGES = 1 + 1e-13 * np.random.default_rng(0).standard_normal((8, 16))


class CustomTarget(ModelTarget):
    """It has no frame, since it may have any number of modes: the sampler starts from the prior."""

    def __init__(self, parameters: Parameters, n_obs: int, totals: Batched, slopes: Batched | None) -> None:
        self._parameters, self._each, self._totals, self._slopes = parameters, parameters.each, totals, slopes
        self.dim, self.cost = len(parameters.priors), 3e-8 * n_obs
        self.has_gradient = slopes is not None
        self._bounded = bool(np.isfinite([prior.support for prior in parameters.priors]).any())
        self._highest = -np.inf

    @functools.cached_property
    def relabellings(self) -> list[Symmetry]:
        probes = self.sample_prior(np.random.default_rng(0), _SYMMETRY_PROBES)
        return find_symmetries(self._parameters, self.log_lik, probes)

    @functools.cached_property
    def products(self) -> list[Product]:
        probes = self.sample_prior(np.random.default_rng(0), _SYMMETRY_PROBES)
        return find_products(self._parameters, self.log_lik, probes)

    def report(self, theta: Floats) -> Floats:
        return self._each(Unconstrained.constrain, theta)

    def locate(self, draws: Floats) -> Floats:
        return self._each(Unconstrained.unconstrain, draws)

    def log_prior(self, theta: Floats) -> Floats:
        return self._each(Unconstrained.log_density, theta).sum(axis=1)

    def log_lik(self, theta: Floats) -> Floats:
        totals = self._inside(self._totals, theta)
        if self._highest == -np.inf and np.isfinite(totals).any():
            self._highest = np.quantile(totals[np.isfinite(totals)], 0.9)
        surprising = np.flatnonzero(np.isfinite(totals) & (totals > self._highest + _SURPRISE))
        if len(surprising):
            totals[surprising[~self._steady(theta[surprising], totals[surprising])]] = np.nan
        self._highest = totals.max(initial=self._highest, where=np.isfinite(totals))
        return totals

    def _steady(self, theta: Floats, totals: Floats) -> Bools:
        """Which values survive a change in the last digits of their points.

        Far in the prior's tails, rounding (as in inverting a singular matrix) can give a likelihood so
        high that it would capture every particle.
        """
        steady = np.ones(len(theta), dtype=bool)
        for nudge in _NUDGES:
            nudged = self._inside(self._totals, theta * np.resize(nudge, self.dim))
            steady &= np.abs(nudged - totals) < 1 + 1e-3 * np.abs(totals)
        return steady

    def gradient(self, theta: Floats, temperature: float, rough: bool = False) -> Floats:
        assert self._slopes is not None
        slopes = self._inside(self._slopes, theta, self.dim)
        if self._bounded:
            slopes *= self._each(Unconstrained.slope, theta)
        return self._each(Unconstrained.score, theta) + temperature * slopes

    def sample_prior(self, rng: np.random.Generator, count: int) -> Floats:
        return self._each(lambda free, u: free.sample(rng, u.shape), np.empty((count, self.dim)))

    def check_surroundings(self, draws: Floats) -> None:
        """Refuse draws that press against a region where `log_lik` fails: the sampler cannot enter it."""
        theta = self.locate(draws[:_SURROUNDING_PROBES])
        nearby = theta + 0.1 * (theta - np.roll(theta, 1, axis=0))
        nearby = nearby[np.isfinite(self.report(nearby)).all(axis=1)]
        failed = nearby[~(self.log_lik(nearby) < np.inf)]
        if len(failed) > 0.01 * len(theta):
            check_defined(self._parameters, self._totals, self.report(failed), "beside the draws")

    def _inside(self, function: Batched, theta: Floats, *width: int) -> Floats:
        """Give NaN, and so a rejection, at wild proposals that overflow or break the user's arithmetic."""
        values = self.report(theta)
        if np.isfinite(values.sum()):
            return _where_computable(function, values, width)
        finite = np.isfinite(values.sum(axis=1))
        result = np.full((len(values), *width), np.nan)
        if finite.any():
            result[finite] = _where_computable(function, values[finite], width)
        return result


def _where_computable(function: Batched, values: Floats, width: tuple[int, ...]) -> Floats:
    """One singular matrix fails a whole stack of them, so halve the stack until that one is alone."""
    try:
        return function(values)
    except InputError as error:
        if not isinstance(error.__cause__, np.linalg.LinAlgError | ArithmeticError):
            raise
    if len(values) == 1:
        return np.full((1, *width), np.nan)
    return np.concatenate([_where_computable(function, half, width) for half in np.array_split(values, 2)])
