"""A surrogate whose nodes are scattered over the hyperparameters' whole posterior.

Where every row is near a cliff, the fits change by large factors with each SD, so their departures along
the axes do not add up. Near nodes are blended instead, with weights that are never negative.
"""

import dataclasses
import functools

import numpy as np

from pytulpa.approximation.conditional import Normals, best_fits, factorises_cheaply
from pytulpa.approximation.factors import OwnFactors, SharedFactor
from pytulpa.approximation.search import HyperMode
from pytulpa.approximation.surrogate import Surrogate
from pytulpa.arrays import Floats
from pytulpa.imports import scipy
from pytulpa.likelihood.tilted import CLIFF

_MOST_HYPER, _MOST_COST = 6, 1e-5  # the second is seconds for one pass over the rows
_ROUNDS, _NODES_AN_AXIS = 4, 12
_FLATTENING, _DEEPEST = 0.5, 12.0  # the power of the density that new nodes follow; nats below the best
_CANDIDATES = 12  # for each new node
_BANDWIDTH, _REACH = 0.35, 1.2  # in the nodes' spacing


class Scattered(OwnFactors):
    def _fit_nodes(self, mode: HyperMode, steep: bool, further: tuple[float, ...] = ()) -> list[Normals]:
        """Each round's nodes are the most isolated of some steps from the earlier ones."""
        rng, size, nodes = np.random.default_rng(0), self.joint.n_latent, [mode.fit]
        count = _NODES_AN_AXIS * len(mode.hyper)
        for _ in range(_ROUNDS):
            hyper = np.concatenate([node.theta[:, size:] for node in nodes])
            heights = np.concatenate([node.heights for node in nodes])
            chances = scipy.special.softmax(_FLATTENING * heights)
            steps = rng.standard_normal((_CANDIDATES * count, hyper.shape[1])) * self._units
            candidates = hyper[rng.choice(len(hyper), len(steps), p=chances)] + 1.5 * steps
            gaps, chosen = self._distances(candidates, hyper).min(axis=0), []
            for _ in range(count):
                chosen.append(int(np.argmax(np.minimum(gaps, 1.5))))
                gaps = np.minimum(gaps, self._distances(candidates, candidates[chosen[-1:]])[0])
            fits = best_fits(self.joint, mode.fit, candidates[chosen], self.temperature)
            sound = (fits.heights > heights.max() - _DEEPEST) & (
                fits.converged | (fits.heights < heights.max())
            )
            nodes += [fits.take([k]) for k in np.flatnonzero(sound)]
        return nodes

    @functools.cached_property
    def _units(self) -> Floats:
        """A fit follows an SD only within a factor of two or so, however uncertain that SD is."""
        return np.minimum(np.linalg.norm(self.axes.root, axis=0), 0.8)

    def _distances(self, hyper: Floats, nodes: Floats) -> Floats:
        """Give (nodes, particles)."""
        return scipy.spatial.distance.cdist(nodes / self._units, hyper / self._units)

    def _weights(self, hyper: Floats) -> Floats:
        distances = self._distances(hyper, self._hyper)
        return scipy.special.softmax(-distances / _BANDWIDTH, axis=0)

    @property
    def _additive(self) -> bool:
        return True

    @functools.cached_property
    def _gradients(self) -> Floats:
        return np.concatenate([node.gradient for node in self.nodes])

    def _log_marginal(self, hyper: Floats) -> Floats:
        """Half of each node's slope, which is exact between two nodes of a quadratic."""
        levels = self._heights - np.vecdot(self._gradients, self._hyper) / 2
        blend = (self._weights(hyper) * (levels[:, None] + self._gradients @ hyper.T / 2)).sum(axis=0)
        beyond = np.maximum(self._distances(hyper, self._hyper).min(axis=0) - _REACH, 0)
        return np.minimum(blend, self._heights.max() + 1) - 2 * beyond


def surrogate_at(mode: HyperMode, temperature: float, minor: bool = False) -> Surrogate:
    if not (len(mode.hyper) and factorises_cheaply(mode.joint)):
        return SharedFactor(mode, temperature)
    # With several predictors, a node takes ten times as long unless the family is simple.
    simple = len(mode.joint.scales) == 1 or mode.joint.likelihood.family.log_concave
    affordable = simple and not minor and 1 < len(mode.hyper) <= _MOST_HYPER and mode.joint.cost < _MOST_COST
    if not (affordable and mode.fit.by_rows[0] and mode.fit.loading[0] > CLIFF):
        along_axes = OwnFactors(mode, temperature)
        if not (affordable and along_axes.nodes[0].by_rows[0] and along_axes.is_steep):
            return along_axes
        mode = dataclasses.replace(mode, fit=along_axes.nodes[0])
    return Scattered(mode, temperature)
