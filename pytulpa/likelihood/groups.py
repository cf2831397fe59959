"""The log-likelihood of each group of rows along its own effect, on a grid that follows its shape.

Under a large SD, a group of binary rows has its prior's density, cut off by a cliff. A link's boundary does
the same. No fixed rule resolves that, so the edges of each group's likelihood are found and given nodes of
their own.
"""

from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.likelihood.tiles import Likelihood
from pytulpa.linalg.pattern import summing

_PRIOR_NODES = np.array([-7.5, -4.1, -2.1, -0.9, 0.9, 2.1, 4.1, 7.5])
_EDGE, _BISECTIONS = 1.0, 6  # the first is in nats below the group's highest node
_EDGE_NODES = np.array(
    [-3.6, -2.2, -1.3, -0.6, 0.0, 0.7, 1.7, 3.5]
)  # outwards, in the lengths of one nat's fall


@dataclass(frozen=True, eq=False)
class Groups:
    """The rows' predictors are ``eta + inner * z``, for one coordinate z of each group.

    The prior's log density is ``-z (pull + z stiffness / 2)``. Those two are (batch, groups), and nodes are
    (nodes, batch, groups). The posterior of z should be roughly standard.
    """

    likelihood: Likelihood
    aux: Floats
    temperature: float
    eta: Floats  # (predictors, batch, rows), like the next
    inner: Floats
    of_rows: Ints
    pull: Floats
    stiffness: Floats

    def on_rows(self, values: Floats) -> Floats:
        return values.take(self.of_rows, axis=-1)

    def sums(self, log_densities: Floats) -> Floats:
        """Each group's tempered and weighted sum over the last axis."""
        matrix = summing(self.of_rows, self.pull.shape[1], self.temperature * self.likelihood.rows.weights)
        sums = matrix @ log_densities.reshape(-1, len(self.of_rows)).T
        return np.fmax(sums.T, -np.inf, order="C").reshape(*log_densities.shape[:-1], -1)

    def log_densities(self, points: Floats) -> Floats:
        """Of the rows, for predictors (predictors, ..., batch, rows)."""
        eta, aux = self.flattened(points)
        return self.likelihood.family.log_density(eta, self.likelihood.rows, aux).reshape(points.shape[1:])

    def flattened(self, points: Floats) -> tuple[Floats, Floats]:
        """The predictors and the family's parameters, as a family takes them."""
        eta = points.reshape(len(points), -1, points.shape[-1])
        return eta, self.aux if len(self.aux) == 1 else np.tile(self.aux, (eta.shape[1] // len(self.aux), 1))

    def log_lik(self, z: Floats) -> Floats:
        return self.sums(self.log_densities(self.eta[:, None] + self.inner[:, None] * self.on_rows(z)))

    def log_prior(self, z: Floats) -> Floats:
        return -z * (self.pull + z * self.stiffness / 2)

    def grid(self, count: int) -> tuple[Floats, Floats]:
        """Rising nodes, `count` of them about zero, and the log-likelihood there."""
        central = 2.2 * np.sinh(np.linspace(-2, 2, count))[:, None, None] + np.zeros_like(self.pull)
        of_prior = _PRIOR_NODES[:, None, None] / np.sqrt(self.stiffness) - self.pull / self.stiffness
        nodes = np.sort(np.concatenate([central, of_prior]), axis=0)
        values = self.log_lik(nodes)
        edges = self._edge_nodes(nodes, values)
        nodes, values = np.concatenate([nodes, edges]), np.concatenate([values, self.log_lik(edges)])
        order = np.argsort(nodes, axis=0)
        return np.take_along_axis(nodes, order, 0), np.take_along_axis(values, order, 0)

    def _edge_nodes(self, nodes: Floats, values: Floats) -> Floats:
        level = values.max(axis=0) - _EDGE
        above, last = values >= level, len(nodes) - 1
        inside = np.array([above.argmax(axis=0), last - above[::-1].argmax(axis=0)])
        outside = np.clip(inside + np.array([-1, 1])[:, None, None], 0, last)
        near, far, high, low = (
            np.take_along_axis(x, j, 0) for x in (nodes, values) for j in (inside, outside)
        )
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            within = (value := self.log_lik(middle)) >= level
            near, high = np.where(within, middle, near), np.where(within, value, high)
            far, low = np.where(within, far, middle), np.where(within, low, value)
        # A fall too steep to measure is spread over the last bracket.
        length = (far - near) / np.clip(np.nan_to_num(high - low), 1e-3, 4)
        edge = near + length * np.clip(np.nan_to_num(high - level), 0, 2)
        around = (edge + length * _EDGE_NODES[:, None, None, None]).reshape(-1, *level.shape)
        return np.clip(around, nodes[0], nodes[-1])
