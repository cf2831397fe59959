"""Models as densities of a few unconstrained parameters, and their exact answers. None uses the package.

A posterior has `height(points, beta)`, the log of prior times likelihood^beta, with any latent values
integrated out; `starts(height)` and `units` for the search; and `values(points)`, the conditional means and
variances of the quantities in `names`. A name is a column of the draws, or "log " and such a column.
"""

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special

from tests.stress import densities, grid
from tests.stress.densities import LINKS, LOG_2PI, Prior

REACH = 25.0  # a log scale this far from its prior's is left out, as textbook densities lose their digits
LEVELS = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
CUTPOINTS = Prior("normal", (0, 10))  # sorted
# The trapezoid rule for a standard normal pair, as a group with two effects needs.
PLANE = grid.product(*[np.linspace(-5, 5, 25)] * 2).reshape(-1, 2)
PLANE = PLANE[(PLANE**2).sum(axis=1) < 26]
PLANE_WEIGHTS = special.softmax(-(PLANE**2).sum(axis=1) / 2)


@dataclass
class Truth:
    log_evidence: float
    error: float
    moments: dict  # the mean, SD and kurtosis of each quantity whose tails allow them
    wbic: float | None = None
    wbic_error: float = 0.0
    modes: int = 1  # that hold a thousandth of the mass
    quantiles: dict = field(default_factory=dict)  # at `LEVELS`, of each quantity on a heavy-tailed plateau


def summarise(posterior, nodes):
    weights, (values, variances) = nodes.weights, posterior.values(nodes.points)
    mean = weights @ values
    squares = (values - mean) ** 2
    variance, fourths = (
        weights @ (squares + variances),
        squares**2 + 6 * squares * variances + 3 * variances**2,
    )
    faint = weights < weights.max() * np.exp(4 - grid.DEPTH)
    settled = weights[faint] @ fourths[faint] < 0.1 * weights @ fourths
    rows = np.column_stack([mean, np.sqrt(variance), weights @ fourths / variance**2]).tolist()
    return {name: row for name, row, ok in zip(posterior.names, rows, settled, strict=True) if ok}


def quantiles(values, weights):
    distinct, which = np.unique(values, return_inverse=True)
    weights = np.bincount(which, weights)
    return np.interp(LEVELS, weights.cumsum() - weights / 2, distinct)


def _integrate(posterior, beta):
    height = functools.partial(posterior.height, beta=beta)
    modes = grid.find_modes(height, posterior.starts(height), posterior.units)
    coarse, fine, gap = grid.integrate(height, modes, posterior.most)
    return coarse, fine, gap + posterior.doubt(fine, beta), modes


def _expected_log_lik(posterior, nodes, beta, nudge=1e-4):
    up, down = (
        grid.evaluate(functools.partial(posterior.height, beta=beta + by), nodes.points)
        for by in (nudge, -nudge)
    )
    live = np.isfinite(up + down)
    return float(nodes.weights[live] @ (up[live] - down[live]) / (2 * nudge))


def solve(posterior, wbic=False):
    """A lattice can lose the end of a ridge, so of the posterior's forms the one with most mass is right."""
    truths = (_solve(form, wbic) for form in posterior.forms())
    return max(truths, key=lambda truth: truth.log_evidence - 3 * truth.error)


def _solve(posterior, wbic):
    _, nodes, error, modes = _integrate(posterior, 1.0)
    count = sum(mode.log_mass > modes[0].log_mass - np.log(1000) for mode in modes)
    truth = Truth(nodes.log_total, float(error), summarise(posterior, nodes), modes=int(count))
    if posterior.plateau:
        # Such a tail has no mean or no variance, whatever a lattice that ends somewhere may give.
        for name, values in zip(
            posterior.names[: posterior.width], posterior.values(nodes.points)[0].T, strict=False
        ):
            truth.moments.pop(name, None)
            truth.quantiles[name] = quantiles(values, nodes.weights).tolist()
    if wbic:
        beta = 1 / np.log(len(posterior.y))
        *both, error, _ = _integrate(posterior, beta)
        rough, truth.wbic = (-_expected_log_lik(posterior, each, beta) for each in both)
        truth.wbic_error = float(max(abs(truth.wbic - rough), error))
    return truth


def solve_by_sampling(posterior, power=13):
    height = functools.partial(posterior.height, beta=1.0)
    modes = grid.find_modes(height, posterior.starts(height), posterior.units)
    nodes, error = grid.sample(height, modes, power)
    return Truth(nodes.log_total, error, summarise(posterior, nodes), modes=len(modes))


def _log_scale_prior(prior, logs):
    return np.where(np.abs(logs - np.log(prior.typical)) < REACH, prior.of_log(logs), -np.inf)


class Posterior:
    most = 400_000  # nodes of one lattice
    plateau = False  # whether the likelihood levels off, and leaves the coefficients a prior's heavy tail
    scales = ()  # the axis and prior of each parameter that is the log of a scale

    def forms(self):
        """The same density on each set of axes that might suit it."""
        return [self]

    def log_scales_prior(self, points):
        return sum(_log_scale_prior(prior, points[:, axis]) for axis, prior in self.scales)

    def doubt(self, nodes, beta):
        """An error that refining the lattice would not show: the mass at the ends of the scales' range."""
        far = (
            np.abs(nodes.points[:, axis] - np.log(prior.typical)) > REACH - 1 for axis, prior in self.scales
        )
        return sum(nodes.weights[each].sum() for each in far)


def _log_phi(family, logs):
    """The normal families have their prior on the SD, and report the variance."""
    return logs * (2 if family in ("gaussian", "lognormal") else 1)


def edge_of(family, link):
    """The sign that every linear predictor must have, or 0."""
    if link == "identity":
        return int(family not in ("gaussian", "lognormal", "t"))
    return -1 if (family, link) == ("binomial", "log") else int(link in ("inverse", "sqrt", "1mu2"))


def linked(family, link, y, trials=1):
    """Each response on the predictor's scale, moved inside the link's domain."""
    if family == "lognormal":
        y = np.log(y)
    if family in ("binomial", "beta_binomial"):
        y = (y + 0.5) / (trials + 1)
    elif link != "identity" or edge_of(family, link):
        y = np.where(y > 0, y, y[y > 0].min() / 3 if (y > 0).any() else 0.3)
    return LINKS[link][0](y * 1.0)


class Regression(Posterior):
    """The axes are the coefficients, then any logit of extra zeros, then any log dispersion.

    `phi` is a number, or a prior. Under a link with an edge there is at most one slope, and the first axes
    are the logs of the predictor at the column's two ends, so the edge lies at infinity. On a plateau
    they are the asinh of the coefficients in prior scales, so a lattice can follow the tails to their end.
    """

    def __init__(self, family, link, y, columns, prior, phi=None, trials=1, zi_prior=None):
        self.family, self.link, self.y, self.prior = family, link, y, prior
        self.phi, self.trials, self.zi_prior = phi, trials, zi_prior
        self.x = np.column_stack(list(columns.values()))
        self.width, self.sign = self.x.shape[1], edge_of(family, link)
        self.ends = self.x[[self.x[:, -1].argmin(), self.x[:, -1].argmax()][: self.width]]
        self.names = [*columns, *["zi_(Intercept)"] * bool(zi_prior), *["log phi"] * isinstance(phi, Prior)]
        self.scales = [(-1, phi)] * isinstance(phi, Prior)
        self.units = np.full(len(self.names), 0.3)
        if not self.sign:
            spread = np.std(linked(family, link, y, trials)) + 1e-3
            self.units[: self.width] = 0.1 * spread / np.sqrt((self.x**2).mean(axis=0))
        if not self.sign and prior.name in ("cauchy", "student_t") and self._levels_off():
            self.plateau, self.units[: self.width] = True, 0.1

    def _levels_off(self):
        """Whether the likelihood is all but as high a million prior scales along an axis as at any start."""
        starts = self.starts(functools.partial(self.height, beta=1.0))
        steps = 1e6 * np.eye(len(self.names))[: self.width] * np.reshape(self.prior.arguments[-1], (-1, 1))
        points = starts + np.vstack([0 * steps[:1], steps, -steps])[:, None]
        with np.errstate(invalid="ignore"):
            near, *far = np.subtract(
                *(grid.evaluate(functools.partial(self.height, beta=beta), points) for beta in (2.0, 1.0))
            )
        return np.any(np.array(far) > np.nanmax(near) - grid.DEPTH)

    def coefficients(self, points):
        first = points[:, : self.width]
        if self.plateau:
            return self.prior.arguments[-2] + np.sinh(first) * self.prior.arguments[-1]
        return self.sign * np.exp(first) @ np.linalg.inv(self.ends).T if self.sign else first

    def height(self, points, beta):
        coefficients = self.coefficients(points)
        prior = self.prior(coefficients).sum(axis=1) + self.log_scales_prior(points)
        if self.plateau:
            prior += np.log(np.cosh(points[:, : self.width]) * self.prior.arguments[-1]).sum(axis=1)
        if self.sign:
            prior += points[:, : self.width].sum(axis=1) - np.linalg.slogdet(self.ends)[1]
            eta = self.sign * np.exp(points[:, : self.width]) @ np.abs(self.x @ np.linalg.inv(self.ends)).T
        else:
            eta = coefficients @ self.x.T
        phi = np.exp(_log_phi(self.family, points[:, -1:])) if self.scales else self.phi
        rows = densities.log_density(self.family, self.link, self.y, eta, phi, self.trials)
        if self.zi_prior:
            rows = densities.inflated(self.family, self.y, rows, points[:, self.width, None])
            prior += self.zi_prior(points[:, self.width])
        return prior + beta * rows.sum(axis=1)

    def values(self, points):
        values = np.hstack([self.coefficients(points), points[:, self.width :]])
        if self.scales:
            values[:, -1] = _log_phi(self.family, values[:, -1])
        return values, np.zeros_like(values)

    def _guesses(self):
        """Least squares with each subset of coefficients at its prior's centre, and fits to single rows."""
        rng, z = np.random.default_rng(0), linked(self.family, self.link, self.y, self.trials)
        centre = np.broadcast_to(self.prior.arguments[-2], self.width)
        subsets = [
            (slice(None), np.array(free)) for free in itertools.product([True, False], repeat=self.width)
        ]
        subsets += [(rng.permutation(len(z))[: self.width], subsets[0][1]) for _ in range(200)]
        guesses = np.tile(centre * 1.0, (len(subsets), 1))
        for guess, (rows, free) in zip(guesses, subsets, strict=True):
            if free.any():
                guess[free] += np.linalg.lstsq(self.x[rows][:, free], (z - self.x @ centre)[rows])[0]
        if self.sign:
            guesses = np.log(np.maximum(self.sign * guesses @ self.ends.T, np.abs(z).min() / 3))
        return np.arcsinh((guesses - centre) / self.prior.arguments[-1]) if self.plateau else guesses

    def starts(self, height):
        guesses, plain = self._guesses(), 2**self.width
        others = [[-5.0, -2, 0, 2]] * bool(self.zi_prior)
        others += [np.log(prior.typical) + np.arange(-9.0, 12, 2) for _, prior in self.scales]
        rest = grid.product(*others).reshape(-1, len(others)) if others else np.zeros((1, 0))
        points = np.concatenate(
            [guesses[:, None].repeat(len(rest), 1), rest[None].repeat(len(guesses), 0)], 2
        )
        values = grid.evaluate(height, points)
        best = points[np.arange(len(points)), values.argmax(axis=1)]
        highest = np.argsort(-values.max(axis=1))[:12]
        return np.vstack(
            [best[: plain + 12], best[highest], points[[0, plain - 1], ::3].reshape(-1, best.shape[1])]
        )


class Levels(Posterior):
    """Three levels and a column. Ordinal: a cutpoint, the log gap and the slope. Multinomial: two slopes."""

    def __init__(self, family, y, x, prior):
        self.family, self.y, self.x, self.prior = family, y, x, prior
        slope = 1 / np.sqrt(np.mean(x**2))
        self.names = ["a:x", "b:x"] if family == "multinomial" else ["a|b", "b|c", "x"]
        self.units = np.array([slope, slope] if family == "multinomial" else [1, 1, slope]) / 3

    def values(self, points):
        values = points.copy()
        if self.family != "multinomial":
            values[:, 1] = points[:, 0] + np.exp(points[:, 1])
        return values, np.zeros_like(values)

    def height(self, points, beta):
        if self.family == "multinomial":
            eta = np.stack([*(points.T[..., None] * self.x), np.zeros((len(points), len(self.x)))], axis=2)
            rows = eta[:, np.arange(len(self.y)), self.y] - np.logaddexp.reduce(eta, axis=2)
            return self.prior(points).sum(axis=1) + beta * rows.sum(axis=1)
        cutpoints, link = self.values(points)[0][:, :2], "probit" if "probit" in self.family else "logit"
        prior = np.log(2) + CUTPOINTS(cutpoints).sum(axis=1) + points[:, 1] + self.prior(points[:, 2:])[:, 0]
        return prior + beta * densities.cumulative(link, self.y, cutpoints, points[:, 2:] * self.x).sum(
            axis=1
        )

    def starts(self, height):
        return grid.product(*[[-6 * unit, 0, 6 * unit] for unit in self.units]).reshape(-1, len(self.units))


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


class Intercepts(Posterior):
    """Normal intercepts t for one factor, each integrated by quadrature.

    The axes are any other parameters, then t's mean and its log SD. `log_lik(others, t)` gives each kind of
    group's log-likelihood, (len(t), kinds), and `counts` how many there are of each kind. `log_prior` takes
    all the axes but the last. The nodes are `step` apart within `core` of zero, and spread out beyond it.
    `report` takes points to the quantities in `names`.
    """

    most = 120_000
    _NODES, _WEIGHTS = hermegauss(8)

    def __init__(
        self, y, log_lik, counts, log_prior, re_prior, names, guesses, step=0.35, core=14.0, report=np.asarray
    ):
        self.y, self.log_lik, self.counts, self.log_prior = y, log_lik, counts, log_prior
        self.scales, self.names, self.guesses, self.report = [(-1, re_prior)], names, guesses, report
        self.units = np.array([*(np.ptp(axis) / 30 for axis in guesses), 0.3])
        self._rule, self._finer, self._tables = (
            self._trapezoid(step, core),
            self._trapezoid(0.7 * step, core),
            {},
        )

    @staticmethod
    def _trapezoid(step, core, growth=8):
        last = int(core / step + growth * np.log(1e8 / step))
        j, shift = np.arange(-last, last + 1), core / step
        up, down = np.exp((j - shift) / growth), np.exp((-j - shift) / growth)
        return step * (j + growth * (up - down)), step * (1 + up + down)

    def _table(self, others, t):
        key = (*others, len(t))
        if key not in self._tables:
            if len(self._tables) > 300:
                self._tables.clear()
            self._tables[key] = np.nan_to_num(self.log_lik(others, t), nan=-1e300, neginf=-1e300)
        return self._tables[key]

    def _groups(self, others, mean, sd, beta, rule):
        (t, widths), found = rule, np.empty((len(mean), len(self.counts)))
        # An SD too small for the nodes is smaller than the likelihood's width, where Gauss-Hermite is exact.
        small = sd < np.interp(mean, t, widths)
        if small.any():
            at = mean[small, None] + sd[small, None] * self._NODES
            logs = beta * self.log_lik(others, at.ravel()).reshape(*at.shape, -1)
            top = logs.max(axis=1)
            found[small] = top + np.log(self._WEIGHTS @ np.exp(logs - top[:, None])) - LOG_2PI / 2
        if not small.all():
            logs, mean, sd = beta * self._table(others, t), mean[~small, None], sd[~small, None]
            top = logs.max(axis=0)
            kernel = np.exp(np.maximum(-(((t - mean) / sd) ** 2) / 2, -340))  # the floors avoid denormals
            total = kernel @ (np.exp(np.maximum(logs - top, -340)) * widths[:, None])
            found[~small] = np.where(total > 1e-130, top + np.log(total / sd) - LOG_2PI / 2, -np.inf)
        return found @ self.counts

    def height(self, points, beta, rule=None):
        found = self.log_prior(points[:, :-1]) + self.log_scales_prior(points)
        distinct, which = np.unique(points[:, :-2], axis=0, return_inverse=True)
        for k, others in enumerate(distinct):
            at = which == k
            found[at] += self._groups(
                others, points[at, -2], np.exp(points[at, -1]), beta, rule or self._rule
            )
        return found

    def doubt(self, nodes, beta):
        points = np.random.default_rng(0).choice(nodes.points, 30, p=nodes.weights)
        with np.errstate(all="ignore"):
            gaps = self.height(points, beta) - self.height(points, beta, self._finer)
        return super().doubt(nodes, beta) + np.abs(gaps).mean()

    def values(self, points):
        return self.report(points), np.zeros_like(points)

    def starts(self, height):
        axes = [*self.guesses, np.linspace(-5, 9, 13)]
        sides = grid.product(*(np.quantile(axis, [0.5]) for axis in self.guesses), [-2, 1.5, 6])
        return np.vstack([grid.peaks(height, axes, 5), sides.reshape(3, -1)])


def random_intercepts(family, link, y, g, prior, re_prior, x=None, phi=None, trials=1, zi_prior=None):
    """`y ~ x + (1 | g)`. The first axes are any slope, logit of extra zeros, and log dispersion."""
    column = np.zeros(len(y)) if x is None else x
    centre = column.mean()  # t is the predictor at the column's mean
    rows, which = np.unique(np.column_stack([y, column - centre]), axis=0, return_inverse=True)
    members = np.zeros((g.max() + 1, len(rows)))
    np.add.at(members, (g, which), 1)
    kinds, counts = np.unique(members, axis=0, return_counts=True)
    free = isinstance(phi, Prior)

    def log_lik(others, t):
        eta = t[:, None] + (0 if x is None else others[0]) * rows[:, 1]
        each = densities.log_density(
            family, link, rows[:, 0], eta, np.exp(others[-1]) if free else phi, trials
        )
        if zi_prior:
            each = densities.inflated(family, rows[:, 0], each, others[int(x is not None)])
        return np.fmax(each, -1e200) @ kinds.T

    def raw(points):
        slope = points[:, : int(x is not None)]
        return np.hstack([points[:, -1:] - centre * slope.sum(axis=1, keepdims=True), slope])

    def log_prior(points):
        total = prior(raw(points)).sum(axis=1) + (_log_scale_prior(phi, points[:, -2]) if free else 0)
        return total + (zi_prior(points[:, int(x is not None)]) if zi_prior else 0)

    names = ["x"] * (x is not None) + ["zi_(Intercept)"] * bool(zi_prior) + ["log phi"] * free
    guesses = [np.linspace(-6, 6, 13) / column.std()] if x is not None else []
    guesses += [np.linspace(-4, 2, 4)] * bool(zi_prior) + (
        [np.log(phi.typical) + np.arange(-3.0, 4)] if free else []
    )
    z = linked(family, link, y, trials)
    # The most that one row can know of its predictor sets the step.
    information = {"binomial": trials * (0.25 if link == "logit" else 1.0), "poisson": y + 0.5}.get(family)
    if information is None:
        information = (
            np.minimum(y + 0.5, np.inf if free else phi) if "neg" in family else 2 * phi + 1.25 / phi**2
        )
    step = min(0.35, 0.55 / np.sqrt(np.bincount(g, np.broadcast_to(information, len(y))).max()))

    def report(points):
        return np.column_stack([points[:, :-2], raw(points[:, :-1])[:, 0], points[:, -1]])

    names, guesses = [*names, "(Intercept)", "log sigma_re[g]"], [*guesses, z.mean() + np.linspace(-8, 8, 17)]
    return Intercepts(
        y, log_lik, counts, log_prior, re_prior, names, guesses, step, np.abs(z).max() + 9, report
    )
