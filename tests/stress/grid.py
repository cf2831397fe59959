"""Integrates a density of a few parameters: a search for every mode, then a lattice about each.

A lattice is uniform in stretched, whitened coordinates, where the trapezoid rule converges geometrically.
It has no edges: it grows from its mode for as long as the density matters. The modes share the density by a
partition of unity, so that a narrow mode and a wide one each get the step that they need.
"""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special, stats

DEPTH = 17.0  # nats below the heaviest node, at which a lattice stops growing
TOLERANCE = 2e-4  # in nats, between one lattice and the next finer
LOOSE = 4e-3  # the same, for a lattice that has grown large
_STRETCH = 4.0  # SDs from a mode, beyond which the steps lengthen
_DIFFERENCE = 0.1  # SDs, for derivatives
_LENGTHS = np.array([16, 4, 1, 0.3, 0.05, 5e-3, 1e-4])  # multiples of Newton's step


@dataclass
class Nodes:
    points: np.ndarray
    log_weights: np.ndarray

    @property
    def log_total(self):
        return float(special.logsumexp(self.log_weights))

    @property
    def weights(self):
        return special.softmax(self.log_weights)

    def moments(self):
        weights = self.weights
        mean = weights @ self.points
        return mean, np.sqrt(weights @ (self.points - mean) ** 2)


@dataclass
class Mode:
    centre: np.ndarray
    root: np.ndarray  # of the covariance; lower triangular, so a lattice has few values of the first axis
    log_mass: float

    def log_share(self, points):
        """A heavy-tailed stand-in for the density, which decides whose a point is."""
        z = (points - self.centre) @ np.linalg.inv(self.root).T
        tail = (4 + len(self.centre)) / 2 * np.log1p((z**2).sum(axis=1) / 4)
        return self.log_mass - np.log(np.abs(np.diag(self.root))).sum() - tail


def evaluate(height, points):
    flat = points.reshape(-1, points.shape[-1])
    with np.errstate(all="ignore"):
        values = np.concatenate([height(flat[at : at + 2000]) for at in range(0, len(flat), 2000)])
    return np.where(np.isfinite(values), values, -np.inf).reshape(points.shape[:-1])


def product(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).astype(float)


def peaks(height, axes, most=12):
    """The highest local maxima of a scan over the product of `axes`."""
    points = product(*axes)
    values = evaluate(height, points)
    top = np.isfinite(values) & (values == ndimage.maximum_filter(values, 3, mode="nearest"))
    return points[top][np.argsort(-values[top])[:most]]


def _newton(height, x, value, roots):
    """One step from each point, by differences along axes that follow the curvature."""
    dim = x.shape[1]
    rows, columns = np.triu_indices(dim, 1)
    offsets = _DIFFERENCE * np.vstack([np.eye(dim), np.eye(dim)[rows] + np.eye(dim)[columns]]) @ roots.mT
    up, down = evaluate(height, x[:, None] + np.stack([offsets, -offsets])) - value[:, None]
    usable = (np.abs(up) + np.abs(down) < 1e100).all(axis=1)
    up[~usable], down[~usable] = -0.5, -0.5  # no slope and much curvature, so the axes shrink
    slope, bend = (up - down)[:, :dim] / (2 * _DIFFERENCE), -(up + down) / _DIFFERENCE**2
    curvature = bend[:, :dim, None] * np.eye(dim)
    mixed = (bend[:, dim:] - bend[:, rows] - bend[:, columns]) / 2
    curvature[:, rows, columns] = curvature[:, columns, rows] = mixed
    sizes, axes = np.linalg.eigh(curvature)
    sizes, turned = np.abs(sizes), roots @ axes
    step = turned @ ((slope[:, None] @ axes)[:, 0] / np.maximum(sizes, 1e-2))[..., None]
    trials = x[:, None] + _LENGTHS[:, None] * step.mT
    values = evaluate(height, trials)
    best, gain = values.argmax(axis=1), np.maximum(values.max(axis=1) - value, 0)
    x = np.where(gain[:, None] > 0, trials[np.arange(len(x)), best], x)
    roots = np.linalg.qr((turned / np.sqrt(np.clip(sizes, 0.1, 1e4))[:, None]).mT, mode="r").mT
    return (
        x,
        np.maximum(values.max(axis=1), value),
        roots,
        (gain < 1e-3) & (np.abs(np.log(sizes + 1e-9)) < 0.5).all(axis=1),
    )


def find_modes(height, starts, units):
    """Climb from every start, and keep the distinct summits that hold any mass."""
    value = evaluate(height, starts)
    x, value = starts[np.isfinite(value)], value[np.isfinite(value)]
    roots, done = np.tile(np.diag(units), (len(x), 1, 1)), np.zeros(len(x), bool)
    for _ in range(80):
        go = ~done
        with np.errstate(all="ignore"):
            x[go], value[go], roots[go], done[go] = _newton(height, x[go], value[go], roots[go])
        # A start that rounding has trapped, far down the density, shrinks its axes without end.
        trapped = np.abs(np.diagonal(roots, axis1=1, axis2=2) / units).min(axis=1) < 1e-13
        whiten = np.linalg.pinv(roots / units[:, None], rtol=0) / units
        apart = np.linalg.norm(whiten @ (x[None] - x[:, None]).mT, axis=1)
        rank = np.argsort(np.argsort(-value))
        keep = ~(((np.maximum(apart, apart.T) < 0.5) | trapped[:, None]) & (rank[:, None] > rank)).any(axis=1)
        x, value, roots, done = x[keep], value[keep], roots[keep], done[keep]
        if done.all():
            break
    for _ in range(12):  # the curvature at a flat top knows nothing of a cliff beside it
        sides = evaluate(height, x[:, None] + 2 * np.stack([roots.mT, -roots.mT])).min(axis=0)
        roots = roots * np.where(value[:, None] - sides > 8, 0.8, 1)[:, None]
    masses = value + np.linalg.slogdet(roots)[1]
    return [Mode(x[k], roots[k], masses[k]) for k in np.argsort(-masses) if masses[k] > masses.max() - 25]


def _flood(height, mode, modes, step, seeds, top, most):
    """Give the lattice's stretched coordinates and nodes, or None if it has more than `most`."""
    base = 2 ** (62 // len(mode.centre))  # a node's indices are the digits of one integer
    digits = base ** np.arange(len(mode.centre))
    fresh = np.unique((np.rint(seeds / step).astype(int) + base // 2) @ digits)
    seen, found = fresh, []
    while len(fresh):
        u = step * (fresh[:, None] // digits % base - base // 2)
        points = mode.centre + _STRETCH * np.sinh(u / _STRETCH) @ mode.root.T
        cells = np.log(step * np.cosh(u / _STRETCH) * np.abs(np.diag(mode.root))).sum(axis=1)
        if len(modes) > 1:
            cells += mode.log_share(points) - np.logaddexp.reduce([each.log_share(points) for each in modes])
        log_weights = evaluate(height, points) + cells
        top = max(top, log_weights.max())
        kept = log_weights > top - DEPTH - 10
        found.append((u[kept], points[kept], log_weights[kept]))
        near = np.unique(fresh[log_weights > top - DEPTH, None] + np.concatenate([digits, -digits]))
        places = np.searchsorted(seen, near)
        new = seen[np.minimum(places, len(seen) - 1)] != near
        fresh, seen = near[new], np.insert(seen, places[new], near[new])
        if len(seen) > most:
            return None
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _lattices(height, modes, most):
    seeds = [np.zeros((1, len(mode.centre))) for mode in modes]
    for level in range(14):
        parts, top = [], -np.inf
        for k, mode in enumerate(modes):
            if (part := _flood(height, mode, modes, 1.1 * 0.72**level, seeds[k], top, most)) is None:
                return
            top = max(top, part[2].max(initial=-np.inf))
            seeds[k] = np.vstack([seeds[k][:1], part[0][part[2] > top - DEPTH + 2]])
            parts.append(part[1:])
        yield Nodes(*map(np.concatenate, zip(*parts, strict=True)))


def lattice(height, modes, step):
    """The nodes at one `step`, in SDs."""
    origin = np.zeros((1, len(modes[0].centre)))
    parts = [_flood(height, mode, modes, step, origin, -np.inf, np.inf)[1:] for mode in modes]
    return Nodes(*map(np.concatenate, zip(*parts, strict=True)))


def integrate(height, modes, most):
    """Refine until two lattices agree, less closely as they near `most` nodes. Give both and their gap."""
    found = None
    for coarse, fine in itertools.pairwise(_lattices(height, modes, 20 * most)):
        (mean, sd), (other_mean, other_sd) = fine.moments(), coarse.moments()
        # Moments are compared with a sampler's far less finely than the total is.
        drift = np.max(np.abs(mean - other_mean) / sd) / 10 if np.allclose(sd, other_sd, rtol=0.02) else 0
        found = coarse, fine, max(abs(fine.log_total - coarse.log_total), drift)
        if found[2] < (TOLERANCE if len(fine.points) < most / 2 else LOOSE):
            break
    if found is None:
        raise ArithmeticError("Even a coarse lattice has too many nodes.")
    return found


def sample(height, modes, power=13):
    """For too many parameters for a lattice: importance sampling on Sobol points, from a t about each mode.

    Gives the nodes, and the standard error of their log total.
    """
    dim = len(modes[0].centre)
    shapes = [stats.multivariate_t(mode.centre, 1.5 * mode.root @ mode.root.T, 4) for mode in modes]

    def draw(seed):
        u = stats.qmc.Sobol(dim + 1, seed=seed).random_base2(power - 3)
        z = special.ndtri(u[:, 1:]) / np.sqrt(special.chdtri(4, u[:, :1]) / 4)
        points = np.vstack([each.loc + z @ np.linalg.cholesky(each.shape).T for each in shapes])
        proposal = np.logaddexp.reduce([each.logpdf(points) for each in shapes])
        return Nodes(points, evaluate(height, points) - proposal - np.log(len(u)))

    for seed in range(3):
        pilot = draw(seed)
        owners = special.softmax([each.logpdf(pilot.points) for each in shapes], axis=0) * pilot.weights
        shapes = [
            stats.multivariate_t(w @ pilot.points / w.sum(), np.cov(pilot.points.T, aweights=w), 4)
            if w.sum() > 0.02
            else shape
            for shape, w in zip(shapes, owners, strict=True)
        ]
    parts = [draw(seed) for seed in range(3, 11)]
    log_weights = np.concatenate([part.log_weights for part in parts]) - np.log(len(parts))
    error = float(stats.sem([part.log_total for part in parts]))
    return Nodes(np.vstack([part.points for part in parts]), log_weights), error
