"""Exact answers that owe nothing to the package: closed forms and dense quadrature."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

import pytulpa


@dataclass
class Exact:
    log_evidence: float
    wbic: float
    mean: np.ndarray
    sd: np.ndarray
    kurtosis: np.ndarray | float = 3.0


def on_grid(axes, log_prior, log_lik, n):
    """Integrate over the product of uneven `axes`. The functions take one flat array an axis."""
    points = [grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")]
    cells = sum(np.log(grid.ravel()) for grid in np.meshgrid(*map(np.gradient, axes), indexing="ij"))
    with np.errstate(all="ignore"):
        prior, likelihood = log_prior(*points) + cells, log_lik(*points)
    live = np.isfinite(prior + likelihood)
    prior, likelihood, values = prior[live], likelihood[live], np.column_stack(points)[live]
    posterior, tempered = special.softmax(prior + likelihood), special.softmax(prior + likelihood / np.log(n))
    mean = posterior @ values
    sd = np.sqrt(posterior @ (values - mean) ** 2)
    kurtosis = posterior @ ((values - mean) / sd) ** 4
    return Exact(special.logsumexp(prior + likelihood), -tempered @ likelihood, mean, sd, kurtosis)


def stretched(scale, reach, count=500, centre=0.0):
    """An axis that is fine near `centre` and reaches far."""
    return centre + scale * np.sinh(np.linspace(-1, 1, count) * np.arcsinh(reach / scale))


def linear_model(x, y, mean, covariance, variances, log_weights):
    """Normal coefficients in closed form, mixed over `variances` with prior `log_weights`."""
    n, root = len(y), np.linalg.cholesky(covariance)
    left, singular, right = np.linalg.svd(x @ root)
    residual, gains = left.T @ (y - x @ mean), np.zeros(n)
    gains[: len(singular)] = singular**2
    variances = np.asarray(variances, float)[:, None]

    def at(beta):
        total = gains + variances / beta
        marginal = stats.norm.logpdf(residual, 0, np.sqrt(total)).sum(axis=1)
        constant = n / 2 * ((1 - beta) * np.log(2 * np.pi * variances[:, 0]) - np.log(beta))
        kept = variances / beta / total
        squares = ((residual * kept) ** 2 + gains * kept).sum(axis=1)
        log_lik = -(n * np.log(2 * np.pi * variances[:, 0]) + squares / variances[:, 0]) / 2
        return marginal + constant + log_weights, log_lik, kept

    heights, _, kept = at(1.0)
    tempered, log_lik, _ = at(1 / np.log(n))
    weights, rank, axes = special.softmax(heights), len(singular), right @ root.T
    means = mean + (residual * kept / variances)[:, :rank] * singular @ axes[:rank]
    within = kept[:, :rank] @ axes[:rank] ** 2 + (axes[rank:] ** 2).sum(axis=0)
    centre = weights @ means
    sd = np.sqrt(weights @ (within + (means - centre) ** 2))
    return Exact(special.logsumexp(heights), -special.softmax(tempered) @ log_lik, centre, sd)


def over_sd(distribution, low=-12, high=14):
    """Variances on a grid, and their weights under a prior on the SD."""
    sd, step = np.linspace(low, high, 6001, retstep=True)
    return np.exp(2 * sd), distribution.logpdf(np.exp(sd)) + sd + np.log(step)


def assert_matches(fit, exact, moments=True, slack=1e-3):
    """Within 4.5 Monte Carlo errors, which must themselves be small. `slack` is the grid's error."""
    wbic = pytulpa.wbic(fit)
    gap, error, wbic_gap = (
        fit.log_evidence - exact.log_evidence,
        fit.log_evidence_mcse,
        wbic.wbic - exact.wbic,
    )
    shown = f"log evidence {gap:+.3g} +/- {error:.2g}, WBIC {wbic_gap:+.3g} +/- {wbic.mcse:.2g}"
    assert error < 0.05 and wbic.mcse < 0.3, shown
    assert abs(gap) < 4.5 * error + slack, shown
    assert abs(wbic_gap) < 4.5 * wbic.mcse + 5 * slack, shown
    if moments:
        draws = fit.draws.to_numpy()[:, : len(exact.mean)]
        np.testing.assert_array_less(
            np.abs(draws.mean(axis=0) - exact.mean) / exact.sd, 4.5 / np.sqrt(len(draws))
        )
        # The error of an SD grows with the kurtosis, which a faint and distant mode makes large.
        error = np.sqrt((exact.kurtosis - 1) / (4 * len(draws)))
        np.testing.assert_array_less(np.abs(draws.std(axis=0, ddof=1) / exact.sd - 1), 4.5 * error)
