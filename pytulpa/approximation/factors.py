"""Two ways from the nodes' fits to a factor of the precision at any hyperparameters.

Where factorising is cheap, the likelihood's quadratic is interpolated and each particle gets its own exact
factor. Otherwise all share the mode's factor, and only the means and each coordinate's scale follow.
"""

import functools

import numpy as np

from pytulpa.approximation.conditional import is_exactly_normal
from pytulpa.approximation.noise_map import Conditional
from pytulpa.approximation.search import HyperMode
from pytulpa.approximation.surrogate import Surrogate
from pytulpa.arrays import Floats, Ints

_INTERACTION = 3.0  # nats: the most that the axes together may take from their sum
_TIGHTEST = 1e18  # times the mode's precision. Beyond this, rounding would pass for a perfect fit
_COLLAPSE = 0.1  # of a field's variance at the mode, below which its values are rescaled one by one


class OwnFactors(Surrogate):
    """The likelihood is ``tightness * (level + slope . x - x' H x / 2)``: exact for a normal response."""

    def __init__(self, mode: HyperMode, temperature: float) -> None:
        self._exact = is_exactly_normal(mode.joint)
        super().__init__(mode, temperature, with_nodes=not self._exact)
        joint, pattern, size = self.joint, self.joint.algebra.pattern, self.joint.size
        information = np.concatenate([node.information for node in self.nodes]).T
        moves, coefficients = self._means - self._origin, self._prior(self._hyper)[0]
        self._fixed_slope = joint.prior.gradient(self._origin[:size].T).T
        # Each node's slope is the one that gives it its own mean.
        slopes = pattern.quadratic_form(information, moves)[0]
        slopes[:size] += self._fixed_precision[..., 0].T @ moves[:size] - self._fixed_slope
        if coefficients is not None:
            slopes[joint.effects] = -joint.latent.score(
                coefficients, moves[joint.effects], -slopes[joint.effects]
            )
        # Every quadratic is zero at the mode's mean, so any blend of them is.
        levels = pattern.quadratic_form(information, moves[:, :1])[1] / 2 - moves[:, 0] @ slopes
        self._logs = self._log_tightness(information[pattern.diagonal])
        self._table = np.vstack([information, slopes, levels]) / np.exp(self._logs)
        self._corrections = np.zeros(len(self.nodes))
        self._at_mean = (
            joint.likelihood.kernel(joint.coefficients(mode.fit.theta), joint.aux(mode.fit.theta))
            if self._exact
            else 0.0
        )
        if not self._additive:
            self._corrections = np.nan_to_num(self._heights - self._of_quadratics(self._hyper))

    @property
    def width(self) -> int:
        return len(self._table)

    def _given(self, hyper: Floats, weights: Floats, sharpening: float) -> tuple[Conditional, Floats]:
        joint, pattern = self.joint, self.joint.algebra.pattern
        tightness, level = np.exp(self._logs @ weights), self._corrections @ weights
        if self._exact and joint.has_dispersion:
            aux = joint.auxiliary.values(hyper[:, :1])
            tightness = joint.auxiliary.values(self._hyper[:, :1])[0, 0] / aux[:, 0]
            tightness[tightness > _TIGHTEST] = np.nan
            level = level + self.temperature * (
                tightness * self._at_mean + joint.likelihood.source.constant(aux)
            )
        table = np.dot(self._table, weights * (tightness * (1 + sharpening)))
        entries, slope, (coefficients, diagonal, at_origin) = (
            table[: pattern.n_entries],
            table[pattern.n_entries : -1],
            self._prior(hyper),
        )
        slope[: joint.size] += self._fixed_slope
        factor = joint.algebra.factorise(
            joint.algebra.add_prior(entries, self._fixed_precision, coefficients)
        )
        normal = Conditional(
            hyper, factor, self._origin, factor.pull_back(slope), None, self._skew(weights), diagonal
        )
        return normal, level + table[-1] + at_origin

    def given(self, hyper: Floats, sharpening: float = 0.0) -> Conditional:
        normal = self._given(hyper, weights := self._weights(hyper), sharpening)[0]
        if self._exact or (positive := normal.factor.positive).all():
            return normal
        # Splines overshoot, where a convex blend of the nodes cannot.
        convex = np.maximum(weights, 0)
        return self._given(hyper, np.where(positive, weights, convex / convex.sum(axis=0)), sharpening)[0]

    @property
    def _additive(self) -> bool:
        """The quadratics add only how the axes interact, and do not hold from node to node across a cliff."""
        return len(self._lines) == 1 or self.is_steep

    def _of_quadratics(self, hyper: Floats) -> Floats:
        normal, level = self._given(hyper, self._weights(hyper), 0.0)
        peak = np.einsum("ip,ip->p", normal.shift, normal.shift) / 2
        # Beyond this, what the peak cancels against is lost to rounding.
        return np.where(normal.factor.positive & (peak < 1e14), level + peak + normal.factor.log_det, np.nan)

    def _log_marginal(self, hyper: Floats) -> Floats:
        if self._exact:
            return self._of_quadratics(hyper)
        along_axes = super()._log_marginal(hyper)
        if self._additive:
            return along_axes
        # A blend that fails must not leave a hole, which no weight would ever show, nor a false peak.
        heights = self._of_quadratics(hyper)
        if (raised := heights > along_axes + _INTERACTION / 2).any():
            normal = self.given(hyper[raised])
            true = self.joint.log_density(normal.centre(), self.temperature) + normal.factor.log_det
            heights[raised] = np.minimum(heights[raised], true + self._above_centre + _INTERACTION / 2)
        return np.fmax(heights, along_axes - _INTERACTION)

    @functools.cached_property
    def _above_centre(self) -> float:
        """What integrating adds, at the mode, to the joint density at the mean and the factor's volume."""
        normal = self.given(self._hyper[:1])
        at_centre = self.joint.log_density(normal.centre(), self.temperature) + normal.factor.log_det
        return float(self._heights[0] - at_centre[0])


class SharedFactor(Surrogate):
    """Each value is rescaled as its entry of the precision changes, and its noise so as to match its pivot.

    Rescaling a field would undo the cancellation between neighbours, so that is left until it collapses.
    """

    def __init__(self, mode: HyperMode, temperature: float) -> None:
        super().__init__(mode, temperature, with_nodes=True)
        joint, pattern = self.joint, self.joint.algebra.pattern
        coefficients, prior_diagonals, _ = self._prior(self._hyper)
        entries = joint.algebra.add_prior(
            self.nodes[0].information.T.copy(),
            self._fixed_precision,
            None if coefficients is None else coefficients[:, :1],
        )
        self._diagonal = entries[pattern.diagonal]
        self._factor = joint.algebra.factorise(entries)
        diagonals = np.concatenate([node.diagonal(joint) for node in self.nodes]).T
        self._fixed_diagonal = np.zeros_like(self._diagonal)
        self._fixed_diagonal[: joint.size, 0] = self._fixed_precision[..., 0].diagonal()
        self._logs = self._log_tightness(diagonals)
        self._diagonals = diagonals / np.exp(self._logs)
        scales = self._scale(diagonals, prior_diagonals)
        self._scaled_means = (self._means - self._origin) / scales
        pivots = np.concatenate([node.pivots for node in self.nodes]).T * scales[pattern.order]
        self._log_stretches = np.log(pivots[:, :1] / pivots)

    @property
    def width(self) -> int:
        return 4 * self.joint.n_latent

    @functools.cached_property
    def _independent(self) -> Ints:
        """Beside a field, the first round's effects that their prior ties to nothing, such as BYM2's v.

        Their response to the later values goes as their variance, which is the square of their SD's scale.
        """
        joint, pattern, latent = self.joint, self.joint.algebra.pattern, self.joint.latent
        if not (pattern.rounds and any(term.is_field for term in latent.terms)):
            return np.empty(0, np.intp)
        own = latent.structure
        tied = np.concatenate(
            [*(ends[own.first != own.second] for ends in (own.first, own.second)), *latent.touched]
        )
        return np.setdiff1d(pattern.order[pattern.rounds[0]], joint.size + tied)

    def _scale(self, information: Floats, prior: Floats) -> Floats:
        scale = np.sqrt(self._diagonal / (np.maximum(information, 0) + prior + self._fixed_diagonal))
        own = scale[self.joint.effects]
        for touched in self.joint.latent.touched:
            own[touched] = np.exp(np.log(own[touched]).mean(axis=0))
        if any(term.is_field for term in self.joint.latent.terms):
            squares = scale[self._independent] ** 2
            scale /= np.sqrt((1 - _COLLAPSE) * scale * scale + _COLLAPSE)
            scale[self._independent] = squares
        return scale

    def given(self, hyper: Floats, sharpening: float = 0.0) -> Conditional:
        joint, weights, diagonal = self.joint, self._weights(hyper), self._prior(hyper, entries=False)[1]
        information = np.dot(self._diagonals, weights * np.exp(self._logs @ weights))
        scale = self._scale(information, diagonal)
        shift: Floats | float = 0.0
        origin = self._origin + scale * np.dot(self._scaled_means, weights)
        if sharpening:
            # At the mean, the likelihood's slope offsets the prior's.
            slope = np.zeros((len(hyper), joint.n_latent))
            joint.add_prior_gradient(slope, np.column_stack([origin.T, hyper]))
            shift = -sharpening * self._factor.pull_back(slope.T * scale)
            scale = self._scale(information * (1 + sharpening), diagonal)
        skew, stretch = self._skew(weights), np.dot(self._log_stretches, weights)
        stretch[self._factor.pattern.place[self._independent]] = np.log(scale[self._independent]) / -2
        space = joint.algebra.subspace
        return Conditional(hyper, self._factor, origin, shift, scale, skew, diagonal, space, stretch)
