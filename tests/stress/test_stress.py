"""The first models of each part of `python -m benchmarks.stress`."""

import pytest

from tests.stress import calibration, defaults, models, verdicts
from tests.stress.posteriors import solve

LEVEL = 1e-3
# 130 has a light mode, far from the main one in SDs but near it in the data. In 2105 the prior's centre is on
# the link's boundary, where the likelihood is finite.
SEEDS = [*range(41), 130, 2105]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_awkward_model_has_its_exact_answer(seed):
    problem, wbic = models.random_problem(seed), models.wants_wbic(seed)
    verdicts.assert_right(verdicts.fit(problem.call, seed=seed, wbic=wbic), solve(problem.posterior, wbic))


@pytest.mark.parametrize("seed", [*range(18), 127])  # the last has a far row and a weak slope
def test_default_priors_yield_to_a_well_determined_likelihood(seed):
    call, _, maximum = defaults.random_comparison(seed)
    assert defaults.distance(verdicts.fit(call, seed=seed), *maximum) < 1


@pytest.mark.parametrize("name", calibration.ARGUMENTS)
def test_each_family_is_calibrated(name):
    found = calibration.quantiles(name, 25)
    assert len(found) == 25
    assert calibration.p_value(found) > LEVEL


def test_calibration_catches_the_wrong_prior():
    assert calibration.p_value(calibration.quantiles("poisson", 25, fitted_sd=0.1)) < LEVEL


def test_a_tight_prior_on_raw_slopes_hides_no_mode():
    """The exact evidence is from `solve`, which is too slow here to run each time."""
    fit = verdicts.fit(models.random_problem(3008).call, seed=0)
    assert abs(fit.log_evidence + 539.715) < 5 * fit.log_evidence_mcse + 0.02
