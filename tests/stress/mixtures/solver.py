"""Nested importance sampling of a dense `Model`, which says how far it can be trusted.

The outer parameters come from an adaptive mixture of t distributions, on Sobol points. Given each, the normal
effects come from a normal fit to their posterior, mixed with ever wider ones, of which the last is as wide as
the prior. So the weights are bounded. For a normal response that fit is exact.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, special, stats

from tests.stress.densities import student
from tests.stress.posteriors import LEVELS

WANTED, VOUCHED = 0.02, 0.05  # standard errors of the log evidence
HEAVIEST = 0.03  # the largest share of the weight that one point may hold
_DF, BATCH, _DEFENCE = 5, 128, 0.06
# The share of the likelihood's curvature that each of 16 antithetic pairs heeds.
_HEEDS = np.repeat([1, 0.6, 0.25, 0.05, 0], [8, 4, 2, 1, 1])
_WIDENED, _LITTLE = 3, 0.04  # how many axes heed only this share of that
_LIGHT_TAILS = 6  # the kurtosis up to which a mean and an SD are compared


@dataclass
class Truth:
    """Each quantity's errors are in posterior SDs, and serve for its quantiles too."""

    log_evidence: float
    error: float
    heaviest: float
    moments: dict = field(default_factory=dict)  # mean, SD and kurtosis
    quantiles: dict = field(default_factory=dict)  # at `LEVELS`
    errors: dict = field(default_factory=dict)

    @property
    def settled(self):
        return self.error < VOUCHED and self.heaviest < HEAVIEST


@dataclass
class _Mixture:
    shares: np.ndarray
    centres: np.ndarray
    roots: np.ndarray

    def draw(self, rng, count):
        u = stats.qmc.Sobol(self.centres.shape[1] + 1, seed=rng).random(count).clip(1e-9, 1 - 1e-9)
        k = np.searchsorted(self.shares.cumsum()[:-1], u[:, 0])
        return self.centres[k] + (self.roots[k] @ special.stdtrit(_DF, u[:, 1:, None]))[..., 0]

    def each(self, u):
        z = (u - self.centres[:, None]) @ np.linalg.inv(self.roots).mT
        constants = np.log(self.shares) - np.linalg.slogdet(self.roots)[1]
        return student(z, _DF, 0, 1).sum(axis=2) + constants[:, None]

    def log_density(self, u):
        return np.logaddexp.reduce(self.each(u))

    def refitted(self, rng, u, weights):
        """By EM, with this mixture as a defence."""
        dim, effective = u.shape[1], 1 / (weights @ weights)
        count = int(np.clip(effective / (12 + 6 * dim), 1, 5))
        whole = np.atleast_2d(np.cov(u.T, aweights=weights)) + 1e-14 * np.eye(dim)
        centres = u[rng.choice(len(u), count, False, weights)]
        fit = _Mixture(np.full(count, 1 / count), centres, np.linalg.cholesky([whole] * count))
        for _ in range(12):
            own = special.softmax(fit.each(u), axis=0) * weights + 1e-300
            shares = own.sum(axis=1)
            centres = own @ u / shares[:, None]
            gaps, pull = u - centres[:, None], (dim + 2) / effective
            spreads = ((gaps * own[..., None]).mT @ gaps + pull * whole) / (shares + pull)[:, None, None]
            fit = _Mixture(shares, centres, 0.9 * np.linalg.cholesky(spreads))
        return _Mixture(
            np.append((1 - 2 * _DEFENCE) * fit.shares, [_DEFENCE, *_DEFENCE * self.shares]),
            np.vstack([fit.centres, weights @ u, self.centres]),
            np.concatenate([fit.roots, [2 * np.linalg.cholesky(whole)], self.roots]),
        )


def _heights(model, eta, h):
    """For eta (points, draws, parts, rows)."""
    rows = model.rows(np.moveaxis(eta, 2, 0), h)
    return np.where(np.isfinite(rows), rows, -np.inf)


def _quadratic(model, eta, h, steps):
    """Each row's slope and negated curvature, by differences. Steps of sqrt(3) SDs give their averages."""
    count = eta.shape[1]
    pairs, axes = list(itertools.combinations(range(count), 2)), np.eye(count)
    moves = np.array([*axes, *(axes[i] + axes[j] for i, j in pairs)])
    moves = np.vstack([0 * moves[:1], moves, -moves])
    rows = _heights(model, eta[:, None] + moves[..., None] * steps[:, None], h)
    up, down = np.split(np.nan_to_num(rows[:, 1:] - rows[:, :1], posinf=0, neginf=0).clip(-1e30, 1e30), 2, 1)
    bends, curvature = -(up + down), np.empty((len(eta), count, *eta.shape[1:]))
    curvature[:, range(count), range(count)] = bends[:, :count]
    for k, (i, j) in enumerate(pairs):
        curvature[:, i, j] = curvature[:, j, i] = (bends[:, count + k] - bends[:, i] - bends[:, j]) / 2
    return (up - down)[:, :count] / (2 * steps), curvature / (steps[:, None] * steps[:, :, None])


def _information(design, curvature):
    weighted = sum(curvature[:, :, j, :, None] * design[:, None, j] for j in range(design.shape[1]))
    return _flat(design).mT @ _flat(weighted)


def _flat(design):
    return design.reshape(len(design), design.shape[1] * design.shape[2], design.shape[3])


def _concave(curvature):
    """Near enough for a search."""
    count = curvature.shape[1]
    roots = np.sqrt(np.abs(curvature[:, range(count), range(count)]))
    most, own = roots[:, None] * roots[:, :, None], np.eye(count, dtype=bool)[..., None]
    return np.where(own, most, np.clip(curvature, -most / max(count - 1, 1), most / max(count - 1, 1)))


def _inverse(information):
    ridge = 1 + 1e-13 * np.trace(information, axis1=1, axis2=2)
    return np.linalg.inv(information + ridge[:, None, None] * np.eye(information.shape[1]))


def _times(matrices, vectors):
    return (matrices @ vectors[..., None])[..., 0]


def _normal_fit(model, h, offset, design, start):
    """The centre of z given each h, and the eigenvalues and axes of the likelihood's curvature there."""
    units = np.array([model.unit, *[1.0] * (len(model.parts) - 1)])[:, None] * np.ones(offset.shape)
    eta, flat = np.broadcast_to(start, offset.shape), _flat(design)
    slope, curvature = _quadratic(model, eta, h, units * (1 if model.normal else 0.01))
    curvature = _concave(curvature)
    pull = _times(flat.mT, (slope + (curvature * (eta - offset)[:, None]).sum(axis=2)).reshape(len(h), -1))
    information = _information(design, curvature)
    if model.normal:
        sizes, axes = np.linalg.eigh(information)
        return _times(axes, _times(axes.mT, pull) / (1 + np.abs(sizes))), np.abs(sizes), axes
    covariance = _inverse(information)
    z, go, lengths = _times(covariance, pull), np.arange(len(h)), np.array([1, 0.3, 0.03, 0])[:, None]

    def newton(own, steps):
        eta = offset[own] + _times(design[own], z[own, None])
        slope, curvature = _quadratic(model, eta, h[own], steps)
        covariance[own] = _inverse(_information(design[own], _concave(curvature)))
        gradient = _times(flat[own].mT, slope.reshape(len(eta), -1)) - z[own]
        step = _times(covariance[own], gradient)
        return eta, curvature, step, np.vecdot(step, gradient)

    for _ in range(25):
        eta, _, step, promise = newton(go, 1e-3 * units[go])
        trials = eta[:, None] + lengths[..., None] * _times(design[go], step[:, None])[:, None]
        heights = _heights(model, trials, h[go]).sum(axis=2)
        best = (heights - np.square(z[go, None] + lengths * step[:, None]).sum(axis=2) / 2).argmax(axis=1)
        z[go] += lengths[best] * step
        if not len(go := go[(promise > 0.5) & (best < 3)]):
            break
    # The mass of a skewed posterior lies to one side of its mode.
    for _ in range(2):
        steps = np.sqrt(3 * np.abs(np.vecdot(flat @ covariance, flat))).reshape(offset.shape)
        _, curvature, step, promise = newton(slice(None), np.clip(steps, 1e-4 * units, 2.5 * units))
        z += step / np.sqrt(np.maximum(promise / 9, 1))[:, None]
    sizes, axes = np.linalg.eigh(np.nan_to_num(_information(design, curvature), posinf=0, neginf=0))
    return z, np.maximum(sizes, 0), axes


def _steps(rng, sizes, heeds, normal):
    """Along the axes of curvature `sizes`, and the log density of them and then of their mirror images.

    Every other draw also widens a few axes alone, since one row's cliff leaves a long tail along one.
    """
    count = sizes.shape[1]
    chances = np.resize([0, 0 if normal else min(_WIDENED / max(count, 1), 0.3)], len(heeds))
    widened = rng.random((len(sizes), len(heeds), count)) < chances[:, None]
    precisions = 1 + np.where(widened, _LITTLE, 1) * heeds[:, None] * sizes[:, None]
    steps = rng.standard_normal(widened.shape) / np.sqrt(precisions)
    kinds, counts = np.unique(np.column_stack([heeds, chances]), axis=0, return_counts=True)

    def log_density(heed, chance):
        usual, wide = (
            np.sqrt(each) * np.exp(-each * steps**2 / 2)
            for each in (1 + share * heed * sizes[:, None] for share in (1, _LITTLE))
        )
        return np.log((1 - chance) * usual + chance * wide).sum(axis=2)

    each = np.stack([log_density(*kind) for kind in kinds], axis=2)
    return steps, np.tile(np.logaddexp.reduce(each + np.log(counts / len(heeds)), axis=2), 2)


def quantities(model, report, z, eta):
    found = report(z)
    shift = found.pop("shift", 0)  # what centring took from the predictor, and gave to the cutpoints
    found |= {f"row {row}": eta[:, :, 0, row] + shift for row in (0, model.n // 2, model.n - 1)}
    return found


def _weigh(model, rng, u, start):
    """Draws given each u: their log weights, (points, draws), their quantities and their mean predictors."""
    h, log_prior = model.at(u)
    usable = np.isfinite(log_prior) & (np.abs(h) < 1e12).all(axis=1) & (log_prior > -1e6)
    h[~usable] = model.at(np.array([[each.centres[0] for each in model.outers]]))[0]
    offset, design, report = model.linear(h)
    usable &= np.abs(design).max(axis=(1, 2, 3), initial=0) < 1e12 * model.unit
    design[~usable] = 0
    centre, sizes, axes = _normal_fit(model, h, offset, design, start)
    steps, log_proposal = _steps(rng, sizes, np.ones(2) if model.normal else _HEEDS, model.normal)
    z = centre[:, None] + np.concatenate([steps, -steps], axis=1) @ axes.mT
    eta = offset[:, None] + (z @ _flat(design).mT).reshape(*z.shape[:2], *offset.shape[1:])
    logs = log_prior[:, None] + _heights(model, eta, h).sum(axis=2) - np.vecdot(z, z) / 2 - log_proposal
    logs = np.where(usable[:, None] & np.isfinite(logs), logs - np.log(z.shape[1]), -np.inf)
    return logs, quantities(model, report, z, eta), offset + _times(design, centre[:, None])


def _flattened(logs, least):
    """Weights, raised to the power that leaves `least` of them effective, or else even on the best."""
    for power in 0.7 ** np.arange(80):
        weights = special.softmax(power * logs)
        if 1 / (weights @ weights) >= least:
            return weights, power
    return (logs.argsort().argsort() >= len(logs) - least) / least, 0.0


def summarise(batches):
    logs = np.stack([logs for logs, _ in batches])
    weights, count = special.softmax(logs), len(batches)

    def error(terms):
        """Between batches, but no less than half of what independent points would give."""
        by_point = terms.sum(axis=2)
        return float(max(by_point.sum(axis=1).std(ddof=1), by_point.std() * BATCH**0.5 / 2) * count**0.5)

    total = float(special.logsumexp(logs) - np.log(count * BATCH))
    truth = Truth(total, error(weights), float(weights.sum(axis=2).max()))
    for name in batches[0][1]:
        values = np.where(weights > 0, np.stack([own[name] for _, own in batches]), 0)
        order = np.argsort(values, axis=None)
        quantiles = values.ravel()[order[np.searchsorted(weights.ravel()[order].cumsum(), LEVELS)]]
        truth.quantiles[name] = quantiles.tolist()
        errors = [
            error(weights * ((values < q) - p)) / np.sqrt(p * (1 - p))
            for q, p in zip(quantiles, LEVELS, strict=True)
        ]
        gaps = values - (mean := np.vdot(weights, values))
        squares = gaps * gaps
        sd = np.sqrt(np.vdot(weights, squares))
        if (kurtosis := np.vdot(weights, squares * squares) / sd**4) < _LIGHT_TAILS:
            truth.moments[name] = [float(mean), float(sd), float(kurtosis)]
        truth.errors[name] = [float(error(weights * gaps) / sd), *map(float, errors)]
    return truth


def solve(model, seed, effort=1, hints=()):
    """For a closer look at a disputed model, `effort` multiplies the points, and the search also starts
    from `hints`, each the values of some parameters by name. They steer the proposal, and never the weights.
    """
    with np.errstate(all="ignore"):
        starts = [_located(model, hint) for hint in hints]
        return _solve(model, effort * (1 + model.normal), np.random.default_rng(seed), starts)


def _located(model, hint):
    centres = np.array([each.centres[0] for each in model.outers])

    def misfit(u):
        h = model.at(u[None])[0]
        own = [(read(h)[0], hint[name]) for name, read in model.shown.items() if name in hint]
        found, wanted = np.arcsinh(1e3 * np.reshape(own, (-1, 2)).T)
        return np.append(np.nan_to_num(found - wanted), 1e-7 * (u - centres))

    return optimize.least_squares(misfit, centres, gtol=1e-15, ftol=1e-15).x


def _solve(model, effort, rng, starts):
    dim, start = len(model.outers), model.start
    centres, root = (
        np.array([each.centres for each in model.outers]).T,
        np.diag([each.spread for each in model.outers]),
    )
    shares = np.array([0.6, 0.4, *[1 / max(len(starts), 1)] * len(starts)])
    roots = np.array([root, root, *[root / 3] * len(starts)])
    wide = proposal = _Mixture(shares / shares.sum(), np.vstack([centres, *starts]), roots)
    used, points, heights = [], [], []

    def batch():
        u = proposal.draw(rng, BATCH)
        logs, found, eta = _weigh(model, rng, u, start)
        used.append(proposal)
        points.append(u)
        heights.append(np.logaddexp.reduce(logs, axis=1))
        return (logs - proposal.log_density(u)[:, None], found), eta

    def refit():
        """Every point so far counts, as a draw from the mixture of all the proposals."""
        u, distinct = np.vstack(points), {id(each): each for each in used}.values()
        mixed = [each.log_density(u) + np.log(sum(each is other for other in used)) for each in distinct]
        weights, power = _flattened(np.concatenate(heights) - np.logaddexp.reduce(mixed), 12 + 4 * dim)
        return wide.refitted(rng, u, weights), (power == 1) / (weights @ weights)

    for _ in range(14):
        for _ in range(effort):
            _, eta = batch()
            if heights[-1].max() >= max(each.max() for each in heights):
                start = eta[heights[-1].argmax()]
        proposal, effective = refit()
        if effective > (60 + 20 * dim) * effort:
            break
    batches = []
    for count in (8, 8, 16):
        batches += [batch()[0] for _ in range(count * effort)]
        truth = summarise(batches)
        if truth.error < WANTED * (len(batches) / 8 / effort) ** 0.5 and truth.heaviest < HEAVIEST / 2:
            break
        proposal = refit()[0]
        if truth.error > 2 * VOUCHED:  # the proposal was too poor to keep its points
            batches = []
    return truth
