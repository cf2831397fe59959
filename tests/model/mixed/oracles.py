"""Exact answers for mixed models, by methods that share no code with the package."""

import itertools

import numpy as np
from scipy import special, stats

NUDGE = 1e-4  # in the temperature: WBIC is minus the slope of the log evidence there
FACE = 2e-4  # of the mass; a tail that decays as slowly as a log SD's has up to five times that beyond


def _half_cauchy(log_sd, scale):
    return stats.halfcauchy.logpdf(np.exp(log_sd), scale=scale) + log_sd


def _summarise(log_joint, points, log_weights, n_obs):
    def log_evidence(temperature):
        return special.logsumexp(log_joint(temperature)[0] + log_weights)

    beta, (height, values) = 1 / np.log(n_obs), log_joint(1.0)
    weights = special.softmax(height + log_weights)
    for name, faces in {"first": points == points.min(axis=0), "last": points == points.max(axis=0)}.items():
        assert (weights @ faces < FACE).all(), (
            f"the grid is cut short: its {name} faces hold {weights @ faces}"
        )
    return {
        "log_evidence": special.logsumexp(height + log_weights),
        "wbic": (log_evidence(beta - NUDGE) - log_evidence(beta + NUDGE)) / (2 * NUDGE),
        "mean": weights @ values,
        "sd": np.sqrt(weights @ (values - weights @ values) ** 2),
    }


def product_grid(*axes):
    """The points of evenly spaced `axes`, and the log volume of a cell."""
    return np.array(list(itertools.product(*axes))), sum(np.log(axis[1] - axis[0]) for axis in axes)


def normal_model(y, x, terms, beta_sd, scale, points, log_weights):
    """Integrate the closed-form marginal over `points`: log residual SD, then each term's parameters.

    A term is (codes, columns). One column has a log SD; two have two, and the atanh of their correlation.
    Every SD is half-Cauchy(`scale`). Means and SDs are of the fixed effects' conditional means, then phi,
    the SDs and the correlations.
    """
    blocks, log_prior, at = [x * beta_sd], _half_cauchy(points[:, 0], scale), 1
    values, roots = [np.exp(2 * points[:, 0])], [np.tile(np.eye(x.shape[1]), (len(points), 1, 1))]
    for codes, columns in terms:
        width, dummies = columns.shape[1], np.eye(codes.max() + 1)[codes]
        blocks.append((dummies[:, :, None] * columns[:, None]).reshape(len(y), -1))
        sds = np.exp(points[:, at : at + width])
        log_prior, root = (
            log_prior + _half_cauchy(np.log(sds), scale).sum(axis=1),
            sds[..., None] * np.eye(width),
        )
        values += list(sds.T)
        if width == 2:
            rho = np.tanh(points[:, at + 2])
            log_prior = log_prior + np.log(0.75 * (1 - rho**2) ** 2)
            root[:, 1] = sds[:, 1:] * np.column_stack([rho, np.sqrt(1 - rho**2)])
            values.append(rho)
        roots += [root] * dummies.shape[1]
        at += 2 * width - 1
    design = np.hstack(blocks)
    root, start = np.zeros((len(points), design.shape[1], design.shape[1])), 0
    for block in roots:
        stop = start + block.shape[1]
        root[:, start:stop, start:stop], start = block, stop
    spectrum, axes = np.linalg.eigh(root.mT @ (design.T @ design) @ root)
    pull, spectrum = (((y @ design) @ root)[:, None] @ axes)[:, 0], np.maximum(spectrum, 0)

    def log_joint(temperature):
        noise = values[0][:, None] / temperature
        solved = pull / (spectrum + noise)
        height = -np.log1p(spectrum / noise).sum(axis=1) - (y @ y - (pull * solved).sum(axis=1)) / noise[:, 0]
        height = (height - temperature * len(y) * np.log(2 * np.pi * values[0])) / 2
        fixed = beta_sd * (axes[:, : x.shape[1]] @ solved[..., None])[..., 0]
        return height + log_prior, np.column_stack([fixed, *values])

    return _summarise(log_joint, points, log_weights, len(y))


def random_intercepts(log_density, x, codes, beta_sd, scale, points, log_weights, nodes=81):
    """Integrate each group's intercept on a grid, then `points`: the coefficients, and the log SD.

    `log_density` takes eta, (..., rows). Means and SDs are of the coefficients and the SD.
    """
    v, dummies = np.linspace(-6, 6, nodes), np.eye(codes.max() + 1)[codes]
    log_prior = stats.norm.logpdf(points[:, :-1], 0, beta_sd).sum(axis=1) + _half_cauchy(points[:, -1], scale)
    values, log_nodes = (
        np.column_stack([points[:, :-1], np.exp(points[:, -1])]),
        special.log_softmax(-(v**2) / 2),
    )

    def log_joint(temperature):
        heights = []
        for part in np.array_split(values, len(values) // 20 + 1):
            eta = (part[:, :-1] @ x.T)[:, None] + (part[:, -1:] * v)[..., None]
            groups = temperature * log_density(eta) @ dummies + log_nodes[:, None]
            top = groups.max(axis=1)
            heights.append((top + np.log(np.exp(groups - top[:, None]).sum(axis=1))).sum(axis=1))
        return np.concatenate(heights) + log_prior, values

    return _summarise(log_joint, points, log_weights, len(x))


def by_cells(edges, log_lik, counts, n_obs, beta_sd, scale, points, log_weights):
    """Integrate each group over cells of its predictor, whose prior masses are exact, then over `points`.

    Those are the intercept and the log SD. `log_lik` is (cells, kinds of group). Beyond `edges` it is -inf.
    """
    masses = np.diff(special.ndtr((edges - points[:, :1]) / np.exp(points[:, 1:])))
    log_prior = stats.norm.logpdf(points[:, 0], 0, beta_sd) + _half_cauchy(points[:, 1], scale)

    def log_joint(temperature):
        return np.log(masses @ np.exp(temperature * log_lik) + 1e-300) @ counts + log_prior, points

    exact = _summarise(log_joint, points, log_weights, n_obs)
    return exact | {"mean": exact["mean"][:1], "log_sd": exact["mean"][1], "log_sd_sd": exact["sd"][1]}


def binary_intercepts(y, *priors_and_grid):
    """For 0-1 `y`, (groups, size), however large the SD."""
    size, (sums, counts) = y.shape[1], np.unique(y.sum(axis=1), return_counts=True)
    edges = np.concatenate([[-np.inf], np.linspace(-60, 60, 2401), [np.inf]])
    eta = np.clip((edges[1:] + edges[:-1]) / 2, -60, 60)[:, None]
    return by_cells(edges, sums * eta - size * np.logaddexp(0, eta), counts, y.size, *priors_and_grid)
