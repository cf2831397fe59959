"""What every family and link must satisfy."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from pytulpa.families import resolve_family
from pytulpa.families.rows import Rows
from tests.families.cases import (
    INCOMPLETE,
    NAMES,
    VARYING,
    chance,
    design,
    draw,
    named,
    oracle,
    oracle_log_density,
    wrappers,
)

STEP = 1e-5
CLOSED_FORM = ("gaussian", "gaussian_log", "gaussian_inverse", "t", "weibull", "exponential", "loglogistic")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("name", getattr(metafunc.function, "names", NAMES + VARYING + INCOMPLETE))


def only(names):
    def mark(test):
        test.names = names
        return test

    return mark


complete = only(NAMES + VARYING)
untruncated = only(
    NAMES + VARYING + [name for name in INCOMPLETE if {"trunc", "disp"}.isdisjoint(name.split())]
)


def nudged(array, index, step):
    array = array.copy()
    array[index] += step
    return array


def test_the_density_of_a_row_does_not_depend_on_its_neighbours(name):
    """Extreme neighbours switch a whole array to the careful form of its density."""
    case = draw(name)
    expected = case.log_density()
    case.eta[:, 0] = np.nan
    if case.aux.shape == (3, 1):
        case.aux[0] = 1e9
    assert_allclose(case.log_density()[1:], expected[1:], rtol=1e-10, atol=1e-10)


@complete
def test_density_moments_and_cdf_match_scipy(name):
    case = draw(name)
    family, eta, rows, aux = case.family, case.eta.copy(), case.rows, case.aux
    exact = oracle(family, eta, aux, rows.size)
    assert_allclose(case.log_density(), oracle_log_density(family, eta, rows, aux), rtol=1e-9, atol=1e-9)
    assert_allclose(family.mean(eta, aux, rows.size), exact.mean(), rtol=1e-9)
    assert_allclose(family.variance(eta, aux, rows.size), exact.var(), rtol=1e-9)
    lower, upper = family.cdf(eta, rows, aux)
    assert_allclose(upper, exact.cdf(rows.y), atol=1e-9)
    before = rows.y - 1 if family.discrete else np.where(rows.y == 0, -1, rows.y)
    if family.name == "ordbeta":
        exact.one = 0 * exact.one
    assert_allclose(lower, exact.cdf(before), atol=1e-9)
    family.information(eta, rows, aux), family.aux_score(eta, rows, aux)
    assert_array_equal(eta, case.eta)


@only(INCOMPLETE)
def test_censored_and_truncated_rows_match_scipy(name):
    case = draw(name)
    family, eta, rows, aux = case.family, case.eta.copy(), case.rows, case.aux
    assert_allclose(case.log_density(), oracle_log_density(family, eta, rows, aux), rtol=1e-7, atol=1e-7)
    exact, (lower, upper) = oracle(family, eta, aux, rows.size), rows.interval
    lower = lower - (~rows.censored & (family.discrete | (rows.y == 0)))
    lb, ub = (-np.inf, np.inf) if rows.lb is None else (rows.lb, rows.ub)
    expected = [chance(exact, lb, np.maximum(end, lb)) / chance(exact, lb, ub) for end in (lower, upper)]
    assert_allclose(family.cdf(eta, rows, aux), expected, atol=1e-7)
    family.information(eta, rows, aux), family.aux_score(eta, rows, aux)
    assert_array_equal(eta, case.eta)


@only(INCOMPLETE)
def test_moments_within_an_interval_match_a_fine_sum(name):
    case = draw(name, particles=1, n=8)
    family, eta, rows, aux = case.family, case.eta, case.rows, case.aux
    exact, ends = oracle(family, eta, aux, rows.size), rows.interval if "cens" in name else (rows.lb, rows.ub)
    edges = (
        np.arange(-1.0, 13 if family.takes_trials else 1500)
        if family.discrete
        else np.sinh(np.linspace(-9, 9, 401) if "tweedie" in name else np.linspace(-14, 14, 9001))
    )
    edges = np.clip(edges[:, None, None] * np.ones(8), *ends)
    points = edges[1:] if family.discrete else np.where(edges[1:] == 0, 0, (edges[1:] + edges[:-1]) / 2)
    if "tweedie" in name:
        masses = np.diff([exact.cdf(edge) for edge in edges], axis=0)
    else:
        masses = chance(exact, edges[:-1], edges[1:])
    mean = (masses * points).sum(axis=0) / masses.sum(axis=0)
    variance = (masses * (points - mean) ** 2).sum(axis=0) / masses.sum(axis=0)
    tolerance = (
        dict(rtol=1e-7, atol=1e-7)
        if family.discrete
        else dict(rtol=1e-3, atol=1e-2 if "tweedie" in name else 1e-3)
    )
    if "cens" in name:
        assert_allclose(family.completed(eta, rows, aux), np.where(rows.censored, mean, rows.y), **tolerance)
        drawn = family.completed(eta, rows, aux, np.random.default_rng(0))
        assert np.where(rows.censored, (drawn > ends[0]) & (drawn <= ends[1]), drawn == rows.y).all()
    else:
        assert_allclose(family.mean(eta, aux, rows.size), mean, **tolerance)
        assert_allclose(family.variance(eta, aux, rows.size), variance, **tolerance)


@pytest.mark.parametrize(("weighted", "most_trials"), [(True, 12), (False, 1), (False, 90)])
def test_kernel_and_constant_add_up_to_the_density(name, weighted, most_trials):
    case = draw(name, particles=20, n=500, weighted=weighted, most_trials=most_trials)
    for aux in (case.aux, case.aux[:1]):
        shared = replace(case, aux=aux)
        assert_allclose(
            shared.fast_sum(tile=499), shared.log_density() @ case.rows.weights, rtol=1e-12, atol=500e-10
        )


@pytest.mark.parametrize("most_trials", [1, 12])
def test_derivatives_match_finite_differences(name, most_trials):
    case = draw(name, most_trials=most_trials)
    family, eta, rows, aux = case.family, case.eta, case.rows, case.aux
    score, information = family.score(eta.copy(), rows, aux), family.information(eta, rows, aux)
    for k in range(len(eta)):
        up, down = nudged(eta, k, STEP), nudged(eta, k, -STEP)
        slope = (family.log_density(up, rows, aux) - family.log_density(down, rows, aux)) / (2 * STEP)
        assert_allclose(score[k], slope, rtol=1e-6, atol=1e-6)
        # A score that is itself a difference is too noisy for so short a step.
        digits = 1e-3 if name in INCOMPLETE and name.split()[-1] not in CLOSED_FORM else 1e-6
        step = max(digits, STEP)
        up, down = (family.score(nudged(eta, k, each), rows, aux) for each in (step, -step))
        assert_allclose(information[k], (down - up) / (2 * step), rtol=digits, atol=digits)
    aux_score = family.aux_score(eta, rows, aux)
    assert aux_score.shape == (3, aux.shape[1])
    for k in range(aux.shape[1]):
        up, down = (family.log_density(eta, rows, nudged(aux, np.s_[:, k], s)) for s in (STEP, -STEP))
        assert_allclose(aux_score[:, k], (up - down) @ rows.weights / (2 * STEP), rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("most_trials", [1, 12])
def test_scores_work_in_float32(name, most_trials):
    case = draw(name, most_trials=most_trials)
    single = case.eta.astype(np.float32), case.rows.astype(np.float32), case.aux.astype(np.float32)
    exact = case.family.aux_score(case.eta, case.rows, case.aux)
    assert_allclose(case.family.aux_score(*single), exact, rtol=1e-3, atol=1e-2)
    score = case.family.score(*single)
    assert score.dtype == np.float32
    assert_allclose(score, case.family.score(case.eta, case.rows, case.aux), rtol=1e-3, atol=1e-3)


def test_simulation_follows_the_density(name):
    case, rng = draw(name, particles=1, n=6000, seed=1), np.random.default_rng(2)
    lower, upper = case.family.cdf(case.eta, case.rows, case.aux)
    uniform = (lower + rng.random(lower.shape) * (upper - lower))[0]
    assert stats.kstest(uniform, "uniform").pvalue > 1e-4


def test_missing_predictors_give_nan_and_no_error(name):
    case = draw(name)
    case.eta[:, :, 0] = np.nan
    simulated = case.family.simulate(np.random.default_rng(0), case.eta, case.aux, case.rows.size)
    for values in (simulated, case.family.mean(case.eta, case.aux, case.rows.size), case.log_density()):
        assert np.isnan(values[:, 0]).all()
        assert np.isfinite(values[:, 1:]).all()


def test_a_lost_particle_does_not_disturb_the_others(name):
    case = draw(name, particles=20, n=300, weighted=False)
    expected = case.fast_sum()
    case.eta[:, 0], case.eta[:, 1], case.eta[:, 2] = np.nan, 1e4, -1e4
    if len(case.aux) > 1:
        case.aux[3], case.aux[4], case.aux[5] = np.nan, np.inf, 0
    total = case.fast_sum()
    assert_allclose(total[6:], expected[6:], rtol=1e-12, atol=300e-10)
    assert not (total[:6] > expected.max()).any()


def test_pooling_and_least_squares_claims_hold(name):
    case = draw(name)
    family, rows, aux = case.family, case.rows, case.aux
    if (found := family.least_squares(rows)) is not None:
        squares = np.square(found[0] - case.eta[0]) @ found[1]
        assert_allclose(family.kernel_sum(case.eta.copy(), rows, aux), -squares / (2 * aux[:, 0]))
        assert np.ptp(family.constant_sum(rows, aux) + rows.weights.sum() / 2 * np.log(aux[:, 0])) < 1e-10
    if not family.kernel_is_linear(rows):
        return
    assert aux.shape[1] == 0
    total = rows.weights.sum(keepdims=True)
    trials = None if rows.trials is None else rows.trials @ rows.weights / total
    pooled, one = Rows(rows.y @ rows.weights / total, total, trials=trials), case.eta[:, :, :1]
    many = np.repeat(one, len(rows.y), axis=2)
    assert_allclose(family.kernel_sum(one.copy(), pooled, aux), family.kernel_sum(many.copy(), rows, aux))
    for method in (family.score, family.information):
        assert_allclose(
            method(one.copy(), pooled, aux) @ total, method(many.copy(), rows, aux) @ rows.weights
        )


@complete
def test_log_concavity_is_declared_exactly_where_it_holds(name):
    """Responses drawn at one place are scored at many others, near and far."""
    case, rng = draw(name, particles=60, n=200), np.random.default_rng(5)
    family, eta = case.family, rng.uniform(-6, 6, case.eta.shape)
    if family.boundary:
        eta[0] = family.boundary * np.exp(eta[0] / 2)
    aux = case.aux * np.exp(rng.uniform(-3, 3, (60, 1)))
    information = np.moveaxis(family.information(eta, case.rows, aux), (0, 1), (2, 3))
    curvatures = np.linalg.eigvalsh(information)
    assert (curvatures[..., 0] > -1e-9 * (1 + curvatures[..., -1])).all() == family.log_concave


@only([name for name in INCOMPLETE if named(name).log_concave])
def test_log_concavity_holds_where_censoring_or_truncation_claims_it(name):
    case, rng = draw(name, particles=30, n=60), np.random.default_rng(5)
    family, eta = case.family, rng.uniform(-4, 4, case.eta.shape)
    eta = np.exp(eta / 2) if family.boundary else eta
    aux = case.aux * np.exp(rng.uniform(-2, 2, (30, 1)))
    at, up, down = (family.log_density(eta * (1 + step), case.rows, aux) for step in (0, 0.05, -0.05))
    assert (up + down - 2 * at < 1e-9 * (1 + np.abs(at))).all()


def test_the_boundary_is_where_the_density_ends(name):
    case = draw(name)
    for sign in (1, -1):
        case.eta[0] = sign * 0.5
        inside = np.isfinite(case.log_density())
        assert not inside.any() if case.family.boundary == -sign else inside.all()


@untruncated
def test_recession_signs_match_the_density_far_out(name):
    case = draw(name, particles=1, most_trials=3)
    usual = 1e12 if case.family.link in ("cauchit", "identity", "inverse", "sqrt", "1mu2") else 300.0
    for sign, claims in zip((1, -1), case.family.recession_signs(case.rows), strict=True):
        for k, claim in enumerate(claims):
            far = 300.0 if k and k == len(claims) - 1 and "disp" in case.family.parts else usual
            there, beyond = (
                replace(case, eta=nudged(case.eta, k, sign * far * t)).log_density() for t in (1, 2)
            )
            assert_array_equal(beyond[0] > there[0] - 1e-3, claim & np.isfinite(there[0]))
            assert np.isfinite(there[0, claim]).all()


@untruncated
def test_recession_constraints_agree_with_the_signs(name):
    case = draw(name, most_trials=3)
    row, signs = case.family.recession_constraints(case.rows)
    for sign, claims in zip((1, -1), case.family.recession_signs(case.rows), strict=True):
        for k, claim in enumerate(claims):
            assert_array_equal(np.unique(row[sign * signs[:, k] < 0]), np.flatnonzero(~claim))


def test_weights_count_repeats_in_the_default_priors(name):
    case, rng = draw(name), np.random.default_rng(3)
    repeats, offset = rng.integers(0, 4, 40), rng.normal(0, 0.1, 40)
    weighted, where = replace(case.rows, weights=repeats.astype(float)), np.repeat(np.arange(40), repeats)
    repeated = replace(case.rows.take(where), weights=np.ones(len(where)))
    ours, theirs = case.family.predictors(weighted, offset), case.family.predictors(repeated, offset[where])
    assert_allclose([(p.location, p.scale) for p in ours], [(p.location, p.scale) for p in theirs])
    first, second = (case.family.auxiliary(rows, None, None) for rows in (weighted, repeated))
    u = rng.normal(size=(4, len(first.names)))
    assert_allclose(first.log_prior(u), second.log_prior(u))


def test_the_start_has_a_finite_density(name):
    case = draw(name)
    offset = np.random.default_rng(4).normal(0, 2, 40)
    eta = np.array([p.start + offset[None] for p in case.family.predictors(case.rows, offset)])
    auxiliary = case.family.auxiliary(case.rows, None, None)
    assert np.isfinite(
        case.family.log_density(eta, case.rows, auxiliary.values(auxiliary.start()[None]))
    ).all()


def test_names_round_trip_and_everything_pickles(name):
    case, family = draw(name), named(name)
    again = resolve_family(family.name, phi2=family.phi2, baseline=family.baseline, **wrappers(name))
    assert replace(again, levels=family.levels) == family
    expected = case.fast_sum()
    case.family.constant_sum(case.rows, case.aux)
    assert_array_equal(pickle.loads(pickle.dumps(case)).fast_sum(), expected)


@only([name for name in NAMES + VARYING if "se" not in name.split()])
def test_simulated_responses_are_read_back(name):
    case = draw(name)
    trials = {} if case.rows.trials is None else {"n_trials": case.rows.trials}
    given = design(case.rows.y, case.family.levels, True, weights=case.rows.weights, **trials)
    rows = case.family.bind(given).read(given)
    assert_array_equal(rows.y, case.rows.y)
    assert_array_equal(rows.weights if rows.precision is None else rows.precision, case.rows.weights)
    assert case.family.observed(rows).shape == case.family.mean(case.eta, case.aux, rows.size).shape[1:]
