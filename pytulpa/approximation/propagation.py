"""Expectation propagation with a site for each row (Minka 2001).

Where many latent values together leave a row's predictor very uncertain, its density is a cliff. A
variational fit then keeps well away from the edge, and understates both the spread and the evidence.
"""

import functools
from dataclasses import dataclass

import numpy as np

from pytulpa.approximation.joint import Joint
from pytulpa.arrays import Floats, niederreiter_points
from pytulpa.imports import scipy
from pytulpa.likelihood.groups import Groups
from pytulpa.likelihood.tilted import Tilted
from pytulpa.linalg import stacks

_POINTS, _WIDTH = 320, 1.3
_LEAST_CAVITY = 0.01  # of a row's precision. A row that alone informs a value leaves little


@dataclass(frozen=True, eq=False)
class Sites:
    """Each row's tempered quadratic, about `eta`. Arrays end in (batch, rows)."""

    eta: Floats
    score: Floats
    information: Floats

    def about(self, eta: Floats) -> "Sites":
        moved = np.einsum("jkbr,kbr->jbr", self.information, eta - self.eta)
        return Sites(eta, self.score - moved, self.information)

    def towards(self, score: Floats, information: Floats, damping: Floats) -> "Sites":
        share = damping[:, None]
        return Sites(
            self.eta,
            self.score + share * (score - self.score),
            self.information + share * (information - self.information),
        )

    def tilted(self, joint: Joint, aux: Floats, temperature: float, covariance: Floats) -> Tilted:
        """Each row's distribution, with its true density in the place of its site."""
        if len(covariance) > 1:
            return _JointlyTilted(self, joint, aux, temperature, covariance)
        sds = np.sqrt(covariance[0])
        stiffness = np.maximum(1 - self.information[0, 0] * covariance[0, 0], _LEAST_CAVITY)
        rows, pull = np.arange(self.eta.shape[2]), sds[0] * self.score[0]
        groups = Groups(joint.likelihood, aux, temperature, self.eta, sds, rows, pull, stiffness)
        return Tilted(groups, 0 * covariance, joint.scales)


@functools.cache
def _even_points(dim: int) -> tuple[Floats, Floats]:
    """A low-discrepancy sample of a wide normal, (dim, points), and log weights that make it standard."""
    unit = (niederreiter_points(np.arange(0.5, _POINTS // 2), dim) + 0.3) % 1
    unit[:, 0] = np.arange(0.5, _POINTS // 2) / _POINTS
    z = _WIDTH * scipy.special.ndtri(unit)
    z = np.vstack([z, -z])
    weights = scipy.special.softmax(-(1 - _WIDTH**-2) * np.vecdot(z, z) / 2)
    return np.linalg.solve(np.linalg.cholesky(z.T * weights @ z), z.T), np.log(weights)


class _JointlyTilted(Tilted):
    """Over all of a row's predictors at once. A multinomial row has a cliff for each other level."""

    def __init__(
        self, sites: Sites, joint: Joint, aux: Floats, temperature: float, covariance: Floats
    ) -> None:
        eta, likelihood, sds = sites.eta, joint.likelihood, np.sqrt(stacks.diagonal(covariance))
        widest = (sds / joint.scales[:, None, None]).argmax(axis=0)[None]
        inner = sds * (np.arange(len(eta))[:, None, None] == widest)
        self._groups = Groups(
            likelihood, aux, temperature, eta, inner, np.arange(eta.shape[2]), sds[0], sds[0]
        )
        self._likelihood, self._aux, self._eta, self._sites = likelihood, aux, eta, sites
        self._weights, self.covariance = temperature * likelihood.rows.weights, 0 * covariance
        self.loading = (sds.max(axis=2) / joint.scales[:, None]).max(axis=0)
        self._root = stacks.cholesky(covariance + 1e-12 * np.eye(len(eta))[..., None, None])[0]
        self._z, log_weights = _even_points(len(eta))
        shifts = np.einsum("jkbr,kq->jqbr", self._root, self._z)
        self._shifts = shifts[:, :, None]
        slopes = sites.score[:, None] - np.einsum("jkbr,kqbr->jqbr", sites.information, shifts) / 2
        changes = self._weights * (self.log_density(aux)[:, 0] - self._groups.log_densities(eta))
        heights = np.fmax(changes, -np.inf) - (slopes * shifts).sum(axis=0) + log_weights[:, None, None]
        totals = scipy.special.logsumexp(heights, axis=0)
        self.log_ratio, self._shares = totals.sum(axis=1), np.exp(heights - totals)[:, None]
        own = np.take_along_axis(shifts - self.shift[:, None], widest[None], 0)[0]
        second = self._shares[:, 0] * own**2
        self.skewness = (second * own).sum(axis=0) / (second.sum(axis=0) + 1e-100) ** 1.5

    def derivatives(self) -> tuple[Floats, Floats]:
        """Of the site that gives the row its tilted moments, since no rule resolves a cliff's score."""
        shares, eye = self._shares[:, 0], np.eye(len(self._z))[..., None, None]
        mean = np.tensordot(self._z, shares, 1)
        spread = (
            np.tensordot(self._z[:, None] * self._z, shares, 1) - mean[:, None] * mean + _LEAST_CAVITY * eye
        )
        root = stacks.cholesky(spread / (1 + _LEAST_CAVITY))[0]
        precision = stacks.solve(root, stacks.solve(root, eye), transposed=True)
        back = stacks.solve(self._root, eye, transposed=True)
        score = np.einsum("jkbr,klbr,lbr->jbr", back, precision, mean)
        information = np.einsum("jkbr,klbr,mlbr->jmbr", back, precision - eye, back)
        return self._sites.score + score, self._sites.information + information
