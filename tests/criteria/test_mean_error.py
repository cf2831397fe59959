import numpy as np
import pytest
from scipy import signal, stats

from pytulpa.criteria import prior_info_from_draws, prior_info_normal, wbic_from_loglik
from pytulpa.criteria.mean_error import error_of_mean

Y = np.linspace(-0.5, 1.5, 10)


def chains(rng, rho, layout, length=1000, count=4):
    """Stationary standard normal AR(1) chains, as one column."""
    noise = rng.normal(size=(count, length))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    values = signal.lfilter([1], [1, -rho], noise)
    return (values if layout == "in a row" else values.T).ravel()


@pytest.mark.parametrize("layout", ["in a row", "in turns"])
@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
def test_the_error_is_that_of_the_chains(rho, layout):
    rng = np.random.default_rng(0)
    errors = [error_of_mean(chains(rng, rho, layout)) for _ in range(50)]
    exact = np.sqrt((1 + rho) / (1 - rho) / 4000)
    assert np.mean(errors) == pytest.approx(exact, rel=0.15)


@pytest.mark.parametrize("given", ["draws", "log_evidence", "likelihood_log_prior"])
def test_information_from_chains_has_honest_errors(given):
    rng, variance, scores = np.random.default_rng(0), 1 / 11, []
    exact = prior_info_normal(Y, prior_sd=1)
    name = "prior_information" if given == "likelihood_log_prior" else "likelihood_information"
    for _ in range(60):
        mu = variance * Y.sum() + variance**0.5 * chains(rng, 0.9, "in a row")
        inputs = dict(
            draws=mu,
            log_evidence=stats.multivariate_normal(cov=np.eye(10) + 1).logpdf(Y),
            likelihood_log_prior=stats.norm.logpdf(Y.mean() + 0.1**0.5 * chains(rng, 0.9, "in a row")),
        )
        matrix = stats.norm.logpdf(Y, mu[:, None])
        result = prior_info_from_draws(matrix, stats.norm.logpdf(mu), **{given: inputs[given]})
        scores.append((result[name] - exact[name]) / result[f"{name}_mcse"])
    assert 0.55 < np.sqrt(np.mean(np.square(scores))) < 1.45


def test_wbic_from_chains_has_an_honest_error():
    rng = np.random.default_rng(0)
    results = [wbic_from_loglik(np.tile(chains(rng, 0.9, "in a row")[:, None], 3)) for _ in range(20)]
    assert np.mean([result.mcse for result in results]) == pytest.approx(3 * np.sqrt(19 / 4000), rel=0.15)
