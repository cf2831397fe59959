"""The first models of `python -m benchmarks.stress mixtures`, and checks of its truths."""

import numpy as np
import pytest
from scipy import stats

from pytulpa import InputError
from tests.stress import posteriors
from tests.stress.densities import Prior
from tests.stress.intercepts import random_intercepts
from tests.stress.mixtures import annealing, problems, solver, verdicts
from tests.stress.mixtures.model import Block, Model, Outer
from tests.stress.mixtures.responses import Response
from tests.stress.verdicts import FAR, SLACK


def far(fit, truth):
    return [str(gap) for gap in verdicts.gaps(fit, truth) if not gap.within(FAR, SLACK)]


# 61 is a truncated Weibull, whose shape may be near zero. 156 and 162 have a shrinkage prior beside a term
# whose SD may be. In 179 the likelihood is not log-concave, which can leave a hole in the proposal.
# In 5273 tempering passes abruptly from no effects to strong ones.
# In 5519 a series can take the place of a dispersion. 5847 has three fields on separated rows.
# 5313 has a bounded prior on a t's slope.
# In 5435 the effects on a dispersion have long tails, and in 7665 they can pin it to one row.
# Much of 7202's mass lies where its truncated response is far beyond the bound.
@pytest.mark.parametrize("seed", [*range(3, 12), 61, 156, 162, 179, 5273, 5313, 5435, 5519, 5847, 7202, 7665])
def test_a_random_mixture_agrees_with_its_truth(seed):
    problem = problems.random_problem(seed)
    truth = solver.solve(problem.model, seed)
    assert truth.settled
    assert not far(verdicts.fit(problem.call, seed=seed), truth)


def test_a_series_can_absorb_a_conflict_with_the_priors():
    """That mode has a correlation all but one, where the truth's own search does not look."""
    problem = problems.random_problem(6907)
    fit = verdicts.fit(problem.call, seed=0)
    assert not far(fit, solver.solve(problem.model, 0, hints=verdicts.hints(fit)))


def test_a_laplace_prior_far_from_heteroscedastic_data_keeps_their_mode():
    """The dispersion's default prior is spelled out, since the truth does not follow one that widens."""
    problem = problems.random_problem(6272)
    given = {"v3": Prior("normal", (0, 2.5 / problem.call["data"]["v3"].std()))}
    fit = verdicts.fit(problem.call | dict(disp_prior=given), seed=6272)
    assert not far(fit, solver.solve(problem.model, 6272))


def test_shrinkage_beside_a_field_refuses_events_that_the_coefficients_fit_exactly():
    with pytest.raises(InputError, match="Only 4 rows are not censored"):
        verdicts.fit(problems.random_problem(5468).call, seed=0)


def test_the_truth_of_another_prior_is_told_apart():
    problem = problems.random_problem(14)
    fit = verdicts.fit(problem.call | dict(phi_prior=Prior("half_normal", (30.0,))), seed=0)
    assert far(fit, solver.solve(problem.model, 0))


def test_annealing_agrees_with_a_closed_form():
    """Two normal rows that share an effect, whose SD is half-normal."""
    y, sds = np.array([1.0, 2.0]), stats.halfnorm.ppf((np.arange(400) + 0.5) / 400)
    exact = np.log(np.mean([stats.multivariate_normal(cov=sd**2 + np.eye(2)).pdf(y) for sd in sds]))
    model = Model(2, ["mu"], rows=lambda eta, _: Response("gaussian", "identity", y).rows(eta[0], 1.0))
    sd = model.add(Outer.positive(Prior("half_normal", (1,)), 1.0))
    model.blocks.append(Block("mu", np.ones((2, 1)), lambda h: sd(h)[:, None]))
    found = annealing.anneal(model, 0)
    assert abs(found.log_evidence - exact) < 4 * found.error < 0.1


def test_the_sampled_truth_agrees_with_a_lattice():
    """Binary rows in small groups, whose effects are far from normal."""
    rng, g = np.random.default_rng(0), np.arange(10).repeat(3)
    y, prior, re_prior = (
        1.0 * (rng.logistic(size=30) < 3 * rng.normal(size=10)[g]),
        Prior("normal", (0, 2)),
        Prior("half_normal", (3,)),
    )
    exact = posteriors.solve(random_intercepts("binomial", "logit", y, g, prior, re_prior))
    model = Model(
        30, ["mu"], np.zeros((1, 30)), rows=lambda eta, _: Response("binomial", "logit", y).rows(eta[0], 1)
    )
    sd = model.add(Outer.positive(re_prior, 1.0))
    columns = np.column_stack([np.ones(30), np.eye(10)[g]])
    model.blocks.append(Block("mu", columns, lambda h: np.where(np.arange(11), sd(h)[:, None], 2.0)))
    sampled = solver.solve(model, 0)
    assert abs(sampled.log_evidence - exact.log_evidence) < 4 * sampled.error < 0.08
