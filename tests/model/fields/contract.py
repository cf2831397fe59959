"""What every smooth and field must do. A test file subclasses `Contract`, and gives it a `case` fixture."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import linalg, special, stats

import pytulpa as pt
from pytulpa.model.build import build_model
from pytulpa.model.fields.base import precision_matrix
from pytulpa.model.spec import ModelSpec

NOISE, COEFFICIENT_SD = 0.5, 2.0


@dataclass(eq=False)
class Case:
    """A few dozen rows with a normal response `y`.

    `covariance` takes the fields' hyperparameters, in the order of the draws, and gives the prior covariance
    of their sum at the rows. It shares no code with the package. The fixed effects are not part of it.
    """

    formula: str
    data: pd.DataFrame
    covariance: Callable[..., np.ndarray]
    arguments: dict = field(default_factory=dict)  # of tulpa()
    new: pd.DataFrame | None = None  # rows with new times or sites

    @property
    def call(self):
        return dict(phi=NOISE, beta_prior=dict(mean=0, sd=COEFFICIENT_SD)) | self.arguments

    @functools.cached_property
    def model(self):
        return build_model(ModelSpec(self.formula, **self.call), self.data)

    @functools.cached_property
    def fit(self):
        return pt.tulpa(self.formula, self.data, control=dict(seed=1), **self.call)


def restricted(term, u):
    """An orthonormal basis of where the constraints hold, and the precision in it."""
    basis = linalg.null_space(term.constraints()) if len(term.constraints()) else np.eye(term.size)
    return basis, basis.T @ (precision_matrix(term.structure(), term.precision(u[None])[0][:, 0]) @ basis)


def somewhere(term):
    return term.start() + np.linspace(0.3, 0.7, term.n_hyper)


def field_covariance(model):
    """At the rows, by the terms' own precisions, and the hyperparameters that it is for."""
    terms, predictor = model.fields.terms, model.predictor()
    parts = [restricted(term, somewhere(term)) for term in terms]
    own = linalg.block_diag(*(basis @ np.linalg.solve(precision, basis.T) for basis, precision in parts))
    units = np.eye(predictor.size)[predictor.size - len(own) :]
    design = predictor.evaluate(units, offsets=False)[0].T
    return design @ own @ design.T, np.concatenate([term.values(somewhere(term)[None])[0] for term in terms])


def exact_evidence(case):
    """By quasi-Monte Carlo over the hyperparameters, with a proposal wider than the fit's posterior."""
    model, fields = case.model, case.model.fields
    drawn = fields.by_term(case.fit.draws.to_numpy()[:, model.field_hyper_columns])
    u = np.hstack([term.unconstrain(values) for term, values in drawn])
    proposal = stats.t(4, u.mean(axis=0), 1.2 * u.std(axis=0))
    u = proposal.ppf(stats.qmc.Sobol(u.shape[1], seed=0).random(128 * 2 ** min(u.shape[1], 4)))
    values = np.hstack([term.values(own) for term, own in fields.by_term(u)])
    heights = sum(term.log_prior(own) for term, own in fields.by_term(u)) - proposal.logpdf(u).sum(axis=1)
    x, y = model.design.fixed.matrix, model.rows.y
    rest = COEFFICIENT_SD**2 * x @ x.T + NOISE * np.eye(len(y))
    for j in np.flatnonzero(heights > heights.max() - 20):
        root = np.linalg.cholesky(case.covariance(*values[j]) + rest)
        z = linalg.solve_triangular(root, y, lower=True)
        values[j, 0] = -z @ z / 2 - np.log(root.diagonal()).sum() - len(y) / 2 * np.log(2 * np.pi)
    terms = np.where(heights > heights.max() - 20, heights + values[:, 0], -np.inf)
    return special.logsumexp(terms) - np.log(len(u))


class Contract:
    def test_the_log_determinant_is_that_of_the_precision(self, case):
        for term in case.model.fields.terms:
            u = somewhere(term)
            sign, log_det = np.linalg.slogdet(restricted(term, u)[1])
            assert sign == 1
            assert_allclose(term.precision(u[None])[1], log_det, 1e-7, 1e-6)
            assert_allclose(term.unconstrain(term.values(u[None]))[0], u, atol=1e-9)

    def test_the_covariance_is_the_definitions(self, case):
        found, values = field_covariance(case.model)
        assert_allclose(found, case.covariance(*values), 1e-6, 1e-7 * found.max())

    def test_prior_draws_follow_the_density(self, case):
        for term in case.model.fields.terms:
            u = somewhere(term)
            draws = term.field.sample(np.random.default_rng(0), term.values(np.tile(u, (400, 1))))
            basis, precision = restricted(term, u)
            assert_allclose(draws @ basis @ basis.T, draws, atol=1e-9 * np.abs(draws).max())
            standard = draws @ basis @ np.linalg.cholesky(precision)
            errors = (standard.T @ standard / 400 - np.eye(len(precision))) / np.sqrt(
                1 + np.eye(len(precision))
            )
            assert np.abs(errors).max() < 6.5 / 20
            assert abs(np.mean(standard**2) - 1) < 5 * np.sqrt(2 / standard.size)

    def test_the_evidence_is_the_closed_forms(self, case):
        assert case.fit.log_evidence_mcse < 0.05
        assert abs(case.fit.log_evidence - exact_evidence(case)) < 4 * case.fit.log_evidence_mcse + 0.02

    def test_rows_predict_the_same_in_any_order(self, case):
        some = case.data.sample(frac=0.5, random_state=0)
        assert_allclose(case.fit.predict(some), case.fit.predict()[some.index], atol=1e-9)

    def test_a_saved_or_pickled_fit_is_the_same(self, case, tmp_path):
        case.fit.save(tmp_path / "fit.tulpa")
        expected = case.fit.predict(case.new, se_fit=True)
        assert np.isfinite(expected).all(axis=None)
        for copy in (pt.load_fit(tmp_path / "fit.tulpa"), pickle.loads(pickle.dumps(case.fit))):
            assert_allclose(copy.predict(case.new, se_fit=True), expected, atol=1e-9)
            assert str(copy.summary()) == str(case.fit.summary())
