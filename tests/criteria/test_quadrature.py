import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_expit, logsumexp

from pytulpa.criteria.quadrature import Quadrature

DRAWS = 200


class ByDifferences:
    """One row, whose log density is a function of (predictors, ...)."""

    def __init__(self, function):
        self.log_density = function

    def take(self, rows):
        return self

    def derivatives(self, eta):
        steps = 1e-5 * np.eye(len(eta))[:, :, None, None]

        def slopes(function, at):
            return np.array([function(at + step) - function(at - step) for step in steps]) / 2e-5

        return slopes(self.log_density, eta), -slopes(lambda at: slopes(self.log_density, at), eta)


def integrals(function, mean, root, likely):
    mean, root = (np.repeat(np.array(x, float)[..., None, None], DRAWS, axis=-2) for x in (mean, root))
    with np.errstate(all="ignore"):
        nodes = Quadrature.around_mode(ByDifferences(function), mean, root, np.reshape(likely, (-1, 1, 1)))
        return nodes.log_integral()[:, 0]


def assert_agrees(values, exact):
    assert np.sqrt(np.mean((values - exact) ** 2)) < 0.02
    assert abs(logsumexp(values - exact) - np.log(DRAWS)) < 0.005


SHAPES = {
    "a zero": (lambda eta: -np.exp(eta), -2),
    "a large count": (lambda eta: 5000 * (eta - 8 - np.expm1(eta - 8)), 8.01),
    "a success": (log_expit, 3),
    "little noise": (lambda eta: stats.norm.logpdf(2, eta, 0.01), 2.01),
    "two modes": (lambda eta: stats.t.logpdf(4, 1, eta, 0.05), 4.02),
    "a plateau": (lambda eta: np.log(0.2 + 0.8 * np.exp(-np.exp(eta))), -2),
    "a boundary": (lambda eta: np.where(eta > 0, -eta, np.nan), 0.3),
}


@pytest.mark.parametrize("sd", [0.01, 1, 30])
@pytest.mark.parametrize("shape", SHAPES)
def test_one_predictor_against_a_dense_grid(shape, sd):
    function, likely = SHAPES[shape]
    grid = np.union1d(np.linspace(-250, 250, 20_000), np.linspace(-3, 10, 40_000))
    terms = np.fmax(function(grid), -np.inf) + stats.norm.logpdf(grid, 1, sd) + np.log(np.gradient(grid))
    assert_agrees(integrals(lambda eta: function(eta[0]), [1], [[sd]], likely), logsumexp(terms))


def test_a_predictor_that_does_not_vary_keeps_its_density():
    assert_agrees(integrals(lambda eta: log_expit(eta[0]), [1], [[0]], 3), log_expit(1))


@pytest.mark.parametrize("y", [0, 40])
@pytest.mark.parametrize("root", [[[2, 0, 1], [-1, 1.5, 0]], [[2], [-1]], [[0, 0], [1, 2]]])
def test_two_predictors_against_a_dense_grid(y, root):
    def inflated(eta):
        return np.log((y == 0) * expit(eta[1]) + expit(-eta[1]) * stats.poisson.pmf(y, np.exp(eta[0])))

    values, axes = np.linalg.eigh(np.dot(root, np.transpose(root)))
    line = np.linspace(-6, 6, 500)
    v = np.stack(np.meshgrid(line, line)).reshape(2, -1)
    with np.errstate(divide="ignore"):
        terms = inflated(np.array([[1], [-1]]) + axes * np.sqrt(np.abs(values)) @ v)
    exact = logsumexp(terms + stats.norm.logpdf(v).sum(axis=0)) + 2 * np.log(line[1] - line[0])
    assert_agrees(integrals(inflated, [1, -1], root, [np.log(y + 0.2), -2]), exact)


@pytest.mark.parametrize("size", [3, 5])
def test_many_predictors_against_the_normal_closed_form(size):
    root, y = np.random.default_rng(size).normal(size=(size, size)), np.linspace(-1, 1, size)
    noise = np.geomspace(0.05, 2, size)
    values = integrals(lambda eta: stats.norm.logpdf(y, eta.T, noise).T.sum(axis=0), np.zeros(size), root, y)
    exact = stats.multivariate_normal(cov=root @ root.T + np.diag(noise**2)).logpdf(y)
    assert abs(logsumexp(values - exact) - np.log(DRAWS)) < 0.02 and values.std() < 0.1
