"""Fit a proposal to a density by adaptive multiple importance sampling (Cornuet et al. 2012)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.imports import scipy
from pytulpa.samplers.mixture import Mixture, fit_mixture
from pytulpa.samplers.shape import Shape
from pytulpa.samplers.weights import largest_fraction, normalise

_FAIR_SHARE = 0.25
_DEFENCE, _SCOUTS = 0.08, 0.3  # the shares of the first proposal in a fit, and of wide draws in each round


@dataclass(frozen=True, eq=False)
class Adapted:
    proposal: Mixture
    share: float  # the effective share of its draws
    log_mass: float


def _with_scouts(proposal: Mixture) -> Mixture:
    first = proposal.shapes[0]
    wide = Shape(first.mean, first.root * (1 + 3 / math.sqrt(len(first.mean) + 2)))
    return proposal.blend(Mixture((wide,)), _SCOUTS)


def adapt(
    rng: np.random.Generator,
    start: Mixture,
    log_density: Callable[[Floats], Floats],
    count: int,
    most_rounds: int,
    good_share: float = 0.65,
) -> Adapted:
    """All rounds' draws judge every proposal, so mass seen in any round counts against one that lacks it."""
    proposals, sampled, shares = [start], [], list[float]()
    z, heights, log_sum = np.empty((0, len(start.shapes[0].mean))), np.empty(0), np.empty(0)
    while True:
        sampled.append(_with_scouts(proposals[-1]))
        fresh = sampled[-1].sample(rng, count)
        log_sum = np.append(
            np.logaddexp(log_sum, sampled[-1].log_density(z)),
            scipy.special.logsumexp([each.log_density(fresh) for each in sampled], axis=0),
        )
        z, heights = np.vstack([z, fresh]), np.append(heights, np.fmax(log_density(fresh), -np.inf))
        if not np.isfinite(heights).any():
            return Adapted(start, 0.0, -np.inf)
        weights, log_mass = normalise(log_weights := heights - log_sum + math.log(len(sampled)))
        ratios = (np.exp(np.minimum(heights - log_mass - each.log_density(z), 50)) for each in proposals)
        before, shares = max(shares[:-1], default=0.0), [1 / float(weights @ ratio) for ratio in ratios]
        best = int(np.argmax(shares))
        stalled = len(shares) > 2 and _FAIR_SHARE < shares[best] < 1.15 * before
        if shares[best] > good_share or stalled or len(sampled) == most_rounds:
            return Adapted(proposals[best], shares[best], log_mass)
        weights = normalise(largest_fraction(log_weights, 0.15) * log_weights)[0]
        fitted = fit_mixture(rng, z[weights > 0], weights[weights > 0], several=True)
        proposals.append(fitted.blend(start, _DEFENCE))
