"""The latent values' normal at any hyperparameters, interpolated between fits at a few nodes.

The nodes lie along the axes of the hyperparameters' own normal, and their departures from the mode add up.
"""

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytulpa.approximation.conditional import Normals, best_fits, factorises_cheaply
from pytulpa.approximation.noise_map import Conditional
from pytulpa.approximation.refinements.skew import Skew
from pytulpa.approximation.search import HyperMode
from pytulpa.approximation.splines import Knots
from pytulpa.arrays import Floats, Ints
from pytulpa.likelihood.tilted import CLIFF
from pytulpa.samplers.shape import Shape
from pytulpa.threads import BLOCK_SIZE, map_blocks, slices

# The nodes' distances from the mode, in SDs: for a narrow axis, for one of few, and for one of many.
_NARROW, _FEW, _MANY = (2.8,), (1.0, 2.0, 3.2, 5.0), (1.4, 3.2)
_CLOSE = (0.4, 0.8, 1.2, 1.6, 2.0, 2.5, 3.0, 3.6, 4.3, 5.0, 6.0)  # where groups have cliffs
_FURTHER = (7.0, 8.5, 10.5, 13.0)  # where the density has not yet fallen
_NARROW_SD, _MOST_FEW = 0.12, 3
_DEEPEST = 25.0  # nats below the mode. A spline through a deeper node would ring
_PLAUSIBLE = 7.0  # nats below the mode
_LEVELLING = 8.0  # nats a unit of a log SD. A steeper fall will go too deep to matter before it levels off
_FUNNEL = 8.0  # times a value's precision at the node before
_LEAST_FALL = 0.3  # nats an SD, beyond the last node


@dataclass(frozen=True, eq=False)
class _Axis:
    knots: Knots
    nodes: Ints  # at each knot. The mode is node 0
    falls: tuple[float, float]  # the log density's, for each SD beyond the first knot and the last


class Surrogate(ABC):
    def __init__(self, mode: HyperMode, temperature: float, with_nodes: bool) -> None:
        self.joint, self.temperature = mode.joint, temperature
        # The root is triangular, so only the first axis moves a dispersion.
        self.axes = (
            Shape(mode.hyper, np.linalg.cholesky(np.linalg.inv(mode.precision)).T)
            if len(mode.hyper)
            else Shape.standard(0)
        )
        self._lines: list[_Axis] = []
        self.nodes = (
            self._fit_nodes(mode, bool(mode.fit.loading[0] > CLIFF))
            if with_nodes and len(mode.hyper)
            else [mode.fit]
        )
        self._means = np.concatenate([node.theta[:, : self.joint.n_latent] for node in self.nodes]).T
        self._hyper = np.concatenate([node.theta[:, self.joint.n_latent :] for node in self.nodes])
        self._heights = np.concatenate([node.heights for node in self.nodes])
        self._origin = self._means[:, :1].copy()
        self._origin[self.joint.effects] = 0
        self._fixed_precision = self.joint.prior.precision(
            self._origin[: self.joint.size].T, majorised=True
        ).T
        shapes = np.concatenate([node.shapes for node in self.nodes]).transpose(1, 2, 0)
        self._shapes = np.ascontiguousarray(shapes) if shapes.any() else None

    def _fit_nodes(self, mode: HyperMode, steep: bool, further: tuple[float, ...] = ()) -> list[Normals]:
        root = self.axes.root
        few = len(root) <= _MOST_FEW and factorises_cheaply(self.joint)
        wide = (
            _MANY
            if not few
            else _FEW
            if not steep
            else _CLOSE
            if len(root) == 1
            else _CLOSE[1::2] + _CLOSE[-1:]
        )
        narrow = _MANY if steep else _NARROW
        radii = [np.array(narrow if np.abs(row).max() < _NARROW_SD else wide + further) for row in root]
        steps = np.concatenate(
            [np.outer(np.append(-own, own), row) for own, row in zip(radii, root, strict=True)]
        )
        fits, centre = best_fits(self.joint, mode.fit, mode.hyper + steps, self.temperature), mode.fit
        if fits.by_rows[0] != centre.by_rows[0]:
            centre = dataclasses.replace(centre, by_rows=fits.by_rows[:1])
            centre = best_fits(self.joint, centre, mode.hyper[None], self.temperature)
        nodes, start, top = [centre], 0, float(centre.heights[0])
        cliffs = (fits.loading > CLIFF) & (not steep)
        if (cliffs & (fits.heights > top - _PLAUSIBLE)).any():
            return self._fit_nodes(dataclasses.replace(mode, fit=centre), True, further)
        outermost = np.cumsum([2 * len(own) for own in radii]) - 1
        wide_scales = self.joint.hyper_scales & (np.abs(root).max(axis=1) >= _NARROW_SD)
        if few and not further and (fits.heights[outermost] > top - _PLAUSIBLE)[wide_scales].any():
            # Beyond its last node a frame stops following a growing SD.
            return self._fit_nodes(dataclasses.replace(mode, fit=centre), steep, _FURTHER)
        is_scale = np.append(np.zeros(int(self.joint.has_dispersion), bool), self.joint.latent.scales)
        for own, unit, of_sd in zip(radii, root.diagonal(), is_scale, strict=True):
            knots, falls = [(0.0, 0)], []
            for sign in (-1, 1):
                reached, height, fall = 0.0, top, own[0]
                for number, radius in enumerate(own, start):
                    if not fits.converged[number]:  # its height could be anything
                        fits.heights[number] = min(fits.heights[number], height)
                    if fits.heights[number] > -np.inf:
                        # The slope at the end of a chord of a unit normal is steeper by half its length.
                        fall = (height - fits.heights[number]) / (radius - reached)
                    if cliffs[number] or not fits.heights[number] > top - _DEEPEST:
                        break
                    if self._in_a_funnel(fits.take([number]), nodes[-1] if reached else centre):
                        fall = min(fall, reached + 1)
                        break
                    reached, height, fall = radius, float(fits.heights[number]), fall * (1 + (reached == 0))
                    knots.append((sign * radius, len(nodes)))
                    nodes.append(fits.take([number]))
                start += len(own)
                falls.append(max(fall, _LEAST_FALL))
            points, numbers = map(np.array, zip(*sorted(knots), strict=True))
            # Towards zero the likelihood levels off, which leaves the prior's one nat a unit.
            if of_sd and falls[0] < _LEVELLING * unit:
                falls[0] = min(falls[0], unit)
            self._lines.append(_Axis(Knots(points, steep), numbers, (falls[0], falls[1])))
        return nodes

    def _in_a_funnel(self, node: Normals, before: Normals) -> bool:
        """Whether some values are pinned far more tightly than at the node `before`.

        That happens as a dispersion shrinks onto a few rows. To interpolate it would make the map too narrow
        between other nodes, and leave a hole that no weight shows.
        """
        if self.joint.likelihood.family.log_concave:
            return False
        own, last = (np.abs(each.diagonal(self.joint)[0]) for each in (node, before))
        ratios = own / (last + before.pivots[0, self.joint.algebra.pattern.place] ** 2)
        # A dispersion tightens every row alike, by at most its square.
        shift = np.abs(node.theta - before.theta)[0, self.joint.own.start] if self.joint.has_dispersion else 0
        return bool(ratios.max() > _FUNNEL * np.exp(2 * shift))

    @property
    def is_steep(self) -> bool:
        return any(line.knots.straight for line in self._lines)

    @property
    def has_cliffs(self) -> bool:
        """Whether the hyperparameters may reach values at which some groups' effects are far from normal."""
        top = self._heights[0]
        return any(node.loading[0] > 2 * CLIFF and node.heights[0] > top - _PLAUSIBLE for node in self.nodes)

    def _weights(self, hyper: Floats) -> Floats:
        """Of the nodes, (nodes, particles)."""
        weights = np.zeros((len(self.nodes), len(hyper)))
        weights[0] = 1 - len(self._lines)
        for line, y in zip(self._lines, self.axes.whiten(hyper).T, strict=False):
            weights[line.nodes] += line.knots.weights(y).T
        return weights

    def _log_tightness(self, diagonals: Floats) -> Floats:
        """How the dispersion scales each node's curvature. Taking that out leaves tables that add up."""
        logs = np.zeros(len(self.nodes))
        if self.joint.has_dispersion and self._lines:
            own = self._lines[0].nodes
            logs[own] = np.log(diagonals[:, own].sum(axis=0) / diagonals[:, 0].sum())
        return logs

    def _prior(self, hyper: Floats, entries: bool = True) -> tuple[Any, Floats, Floats]:
        """The terms' precision, by its coefficients and its diagonal, and the log prior at the origin."""
        joint, first = self.joint, int(self.joint.has_dispersion)
        at_origin = joint.auxiliary.log_prior(hyper[:, :1]) if first else np.zeros(len(hyper))
        diagonal = np.zeros((joint.n_latent, len(hyper)))
        if not joint.latent.terms:
            return None, diagonal, at_origin
        precision = joint.latent.precision if entries else joint.latent.applied
        coefficients, at_zero = precision(hyper[:, first:])
        diagonal[joint.effects] = joint.latent.diagonal(coefficients)
        return coefficients, diagonal, at_origin + at_zero

    def _skew(self, weights: Floats) -> Skew | None:
        return None if self._shapes is None else Skew(self._shapes @ weights)

    @abstractmethod
    def given(self, hyper: Floats, sharpening: float = 0.0) -> Conditional:
        """With the temperature raised by the small share `sharpening`."""

    def _log_marginal(self, hyper: Floats) -> Floats:
        """Through the nodes' heights. Taking out a unit normal leaves little for the spline to follow."""
        at_nodes, here = ((self.axes.whiten(each) ** 2).sum(axis=1) / 2 for each in (self._hyper, hyper))
        return (self._heights + at_nodes) @ self._weights(hyper) - here

    @property
    @abstractmethod
    def width(self) -> int:
        """The numbers that `given` holds for each particle."""

    @property
    def fewest(self) -> int:
        """Particles in a block: enough to pay for its many calls, while its table takes under 10 MB."""
        return int(np.clip(2**20 // self.width, 1, 96))

    def log_marginal(self, hyper: Floats) -> Floats:
        """The hyperparameters' unnormalised log density. Beyond the last nodes it falls linearly."""
        fallen = np.zeros(len(hyper))
        if self._lines:
            y = self.axes.whiten(hyper)
            inside = np.clip(y, *np.array([line.knots.points[[0, -1]] for line in self._lines]).T)
            below, above = np.array([line.falls for line in self._lines]).T
            hyper, fallen = (
                self.axes.colour(inside),
                np.maximum(inside - y, 0) @ below + np.maximum(y - inside, 0) @ above,
            )
        parts = map_blocks(
            lambda part: self._log_marginal(hyper[part]),
            slices(len(hyper), max(2 * BLOCK_SIZE // self.width, self.fewest)),
        )
        heights = np.concatenate(list(parts)) - fallen
        return np.where(np.isfinite(heights), heights, -np.inf)
