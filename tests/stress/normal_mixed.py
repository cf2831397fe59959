"""Posteriors of normal mixed models, whose effects integrate in closed form."""

import functools

import numpy as np

from tests.stress import grid
from tests.stress.densities import LOG_2PI, Prior
from tests.stress.posteriors import (
    Posterior,
)


def sweep(matrices, count):
    """Eliminate the first `count` rows of (size, size, points), in place; give their log determinant."""
    log_det = 0.0
    for k in range(count):
        pivot, row = matrices[k, k].copy(), matrices[k].copy()
        matrices -= row[:, None] * (row / pivot)
        matrices[k] = matrices[:, k] = row / pivot
        matrices[k, k], log_det = -1 / pivot, log_det + np.log(pivot)
    return log_det


class NormalMixed(Posterior):
    """A normal response, whose fixed and random effects integrate in closed form.

    The axes are the log SDs of g's intercepts, of any slopes, and of any intercepts of a second factor h;
    then the atanh of any correlation, which is LKJ(2); then the log noise SD, unless `phi` is a number.
    """

    def __init__(self, y, columns, prior, re_prior, phi, g, slope=None, correlated=False, h=None):
        self.y, self.phi, self.slope, self.correlated = y, phi, slope is not None, correlated
        x, (mean, sd) = np.column_stack(list(columns.values())), prior.arguments
        self.width, self.levels = x.shape[1], 0 if h is None else h.max() + 1
        # Orthonormal columns and least-squares residuals keep the cross products' digits.
        q, r = np.linalg.qr(x)
        self.back, self.least_squares = np.linalg.inv(r), np.linalg.solve(r, q.T @ y)
        dummies = np.zeros((len(y), 0)) if h is None else np.eye(self.levels)[h]
        table = np.column_stack([q, dummies, y - q @ (q.T @ y)])
        sd = np.broadcast_to(sd, self.width)
        pseudo = np.column_stack([self.back, np.zeros((self.width, self.levels)), mean - self.least_squares])
        self.prior_products, self.prior_log_det = (
            pseudo.T / sd**2 @ pseudo,
            2 * np.log(np.abs(sd * np.diag(r))).sum(),
        )
        z = np.column_stack([np.ones(len(y)), columns[slope] if slope else np.zeros(len(y))])
        self.roots, between = np.zeros((g.max() + 1, 2, 2)), np.zeros((g.max() + 1, 2, table.shape[1]))
        for level in range(g.max() + 1):
            q, r = np.linalg.qr(z[g == level])
            self.roots[level, : len(r)], between[level, : len(r)] = r, q.T @ table[g == level]
            table[g == level] -= q @ between[level, : len(r)]
        self.within, outer = table.T @ table, np.einsum("gia,gjb->ijabg", between, between)
        self.between = np.concatenate([outer[0, 0], outer[0, 1] + outer[1, 0], outer[1, 1]], axis=2)
        sds = ["g", *[f"g.{slope}"] * self.slope, *["h"] * (h is not None)]
        self.names = [*columns, *(f"log sigma_re[{name}]" for name in sds)]
        self.names += [f"cor_re[g,g.{slope}]"] * correlated + ["log phi"] * isinstance(phi, Prior)
        self.scales = [(axis, re_prior) for axis in range(len(sds))] + [(-1, phi)] * isinstance(phi, Prior)
        self.units, self.n_sds, self.z = np.full(len(self.names) - self.width, 0.3), len(sds), z

    def forms(self):
        """Centred axes too, if the main mode's correlation is far more extreme on these than on those."""
        if not self.correlated:
            return [self]
        height, centred = functools.partial(self.height, beta=1.0), Centred(self, self.z[:, 1].mean())
        mode = grid.find_modes(height, self.starts(height), self.units)[0].centre[None]
        here, there = np.abs([mode[0, self.n_sds], centred.moved(mode, centred.mean)[0, self.n_sds]])
        return [self, centred] if here > there + 4 else [self]

    def _swept(self, points, beta):
        noise = (
            np.exp(2 * points[:, -1]) if isinstance(self.phi, Prior) else np.full(len(points), self.phi)
        ) / beta
        first, second = np.exp(points[:, 0]), np.exp(points[:, 1]) if self.slope else np.zeros(len(points))
        angle = points[:, self.n_sds] if self.correlated else 0.0
        # Each group's two contrasts have covariance noise + A A', with A = [[a, b], [c, d]].
        (r11, r12), (_, r22) = self.roots.transpose(1, 2, 0)[..., None]
        along, across = second * np.tanh(angle), second / np.cosh(angle)
        a, b, c, d = r11 * first + r12 * along, r12 * across, r22 * along, r22 * across
        top, bottom = a**2 + b**2, c**2 + d**2
        det = noise * (noise + top + bottom) + (r11 * first * d) ** 2
        inverse = np.concatenate([(noise + bottom) / det, -(a * c + b * d) / det, (noise + top) / det])
        products = self.between @ inverse + self.within[..., None] / noise + self.prior_products[..., None]
        log_det = np.log(det / noise**2).sum(axis=0) + self.prior_log_det
        for k in range(self.width, self.width + self.levels):
            products[k, k] += np.exp(-2 * points[:, self.n_sds - 1])
            log_det += 2 * points[:, self.n_sds - 1]
        log_det += sweep(products, len(products) - 1)
        constant = beta * len(self.y) * (LOG_2PI + np.log(beta * noise))
        return np.where(
            products[-1, -1] >= 0, -(constant + log_det + products[-1, -1]) / 2, -np.inf
        ), products

    def height(self, points, beta):
        prior = self.log_scales_prior(points)
        if self.correlated:
            prior += np.log(0.75) - 4 * np.log(np.cosh(points[:, self.n_sds]))
        return prior + self._swept(points, beta)[0]

    def values(self, points):
        parts = [
            self._swept(part, 1.0)[1][: self.width]
            for part in np.array_split(points, len(points) // 2000 + 1)
        ]
        products, scales = np.concatenate(parts, axis=2), points.copy()
        variances = -np.einsum("ia,abp,ib->pi", self.back, products[:, : self.width], self.back)
        if self.correlated:
            scales[:, self.n_sds] = np.tanh(points[:, self.n_sds])
        scales[:, -1] *= 2 if isinstance(self.phi, Prior) else 1
        means = self.least_squares + (self.back @ products[:, -1]).T
        return np.hstack([means, scales]), np.hstack([variances, np.zeros_like(scales)])

    def starts(self, height):
        dim, size = len(self.units), np.log(np.sqrt(np.mean(self.y**2)))
        count = {1: 200, 2: 60, 3: 24, 4: 11}[dim]
        low = min(np.log(self.y.std()), *(np.log(prior.typical) for _, prior in self.scales)) - 7
        # An SD can be far above the response's, where the effects cancel a slope times an uncentred column.
        axes = [np.linspace(low, size + 12, count)] * dim
        if self.correlated:
            axes[self.n_sds] = np.linspace(-3, 3, count)
        corners = grid.product(*(axis[[count // 5, count // 2, -count // 5]] for axis in axes)).reshape(
            -1, dim
        )
        return np.vstack(
            [grid.peaks(height, axes), corners, *([self._centred(low, size)] if self.correlated else [])]
        )

    def _centred(self, low, high):
        """Independent effects at the column's mean, which may lie on a ridge that a scan misses."""
        level, slope = grid.product(*[np.exp(np.linspace(low + 4, high, 4))] * 2).reshape(-1, 2).T
        slope = slope / self.z[:, 1].std()
        shift = self.z[:, 1].mean() * slope
        points = [np.log(np.hypot(level, shift)), np.log(slope), -np.arcsinh(shift / level)]
        noise = np.full(len(level), np.log(self.within[-1, -1] / len(self.y) + 1e-9) / 2)
        return np.column_stack([*points, *[noise] * isinstance(self.phi, Prior)])


class Centred(Posterior):
    """A `NormalMixed` whose axes have the intercepts' SD and correlation at the column's `mean`.

    Far from the column's origin, what is an open ridge on these axes is a narrowing one on the others.
    """

    def __init__(self, raw, mean):
        self.raw, self.mean, self.y, self.names, self.units = raw, mean, raw.y, raw.names, raw.units

    def moved(self, points, by):
        moved, sd, angle = points.copy(), np.exp(points[:, 0]), points[:, self.raw.n_sds]
        along, across = sd * np.tanh(angle) + by * np.exp(points[:, 1]), sd / np.cosh(angle)
        moved[:, 0], moved[:, self.raw.n_sds] = np.log(np.hypot(along, across)), np.arcsinh(along / across)
        return moved

    def height(self, points, beta):
        moved = self.moved(points, -self.mean)
        return self.raw.height(moved, beta) + points[:, 0] - moved[:, 0]

    def values(self, points):
        return self.raw.values(self.moved(points, -self.mean))

    def doubt(self, nodes, beta):
        return self.raw.doubt(grid.Nodes(self.moved(nodes.points, -self.mean), nodes.log_weights), beta)

    def starts(self, height):
        return self.moved(self.raw.starts(lambda points: height(self.moved(points, self.mean))), self.mean)
