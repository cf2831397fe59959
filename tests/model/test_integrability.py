import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import pytulpa as pt
from pytulpa.generics.information.estimate import Flattened
from pytulpa.model.build import build_model
from pytulpa.model.integrability import require_proper_posterior
from pytulpa.model.spec import ModelSpec
from tests.data import read
from tests.model_zoo import CALLS, table

X, F = [-3, -2, -1, 1, 2, 3], [*"aabbcc"]
Z = [0.3, -1, 0.5, 0.2, -0.7, 0.1]
PAIRS = dict(g=[*"aabbccdd"], x=[0, 1, 0, 2, 1, 3, -1, 0])


def reason(formula, data, family="binomial", **more):
    return Flattened.of(build_model(ModelSpec(formula, family, **more), data)).reason


CASES = {
    "separated": (
        "y ~ z + x",
        dict(x=X, z=Z, y=[0, 0, 0, 1, 1, 1]),
        "binomial",
        {},
        "in 'x': the data are sep",
    ),
    "overlap": ("y ~ x", dict(x=X, y=[0, 0, 1, 0, 1, 1]), "binomial", {}, ""),
    "tie": ("y ~ x", dict(x=[-2, -1, 0, 0, 1, 2], y=[0, 0, 0, 1, 1, 1]), "binomial_probit", {}, "'x'"),
    "tiny units": ("y ~ I(x / 1e9 + 1)", dict(x=X, y=[0, 0, 0, 1, 1, 1]), "binomial", {}, "separated"),
    "narrow overlap": ("y ~ x", dict(x=[-2, -1, 1e-5, 0, 1, 2], y=[0, 0, 0, 1, 1, 1]), "binomial", {}, ""),
    "zero weight": (
        "y ~ x",
        dict(x=X, y=[0, 0, 1, 0, 1, 1]),
        "binomial",
        dict(weights=[1, 1, 0, 1, 1, 1]),
        "'x'",
    ),
    "no trials": (
        "y ~ f",
        dict(f=F, y=[1, 1, 1, 1, 0, 0]),
        "binomial",
        dict(n_trials=[2, 2, 2, 2, 0, 0]),
        "'fc'",
    ),
    "zero cell": ("y ~ f", dict(f=F, y=[1, 2, 0, 0, 3, 0]), "poisson", {}, "'fb': the response is zero"),
    "zero baseline": ("y ~ f", dict(f=F, y=[0, 0, 1, 2, 3, 0]), "neg_binomial_2", {}, "(rows 0, 1)"),
    "zero cell, identity": ("y ~ f", dict(f=F, y=[1, 2, 0, 0, 3, 0]), "poisson_identity", {}, ""),
    "ones cell": ("y ~ f", dict(f=F, y=[1, 2, 1, 1, 3, 1]), "truncated_poisson", {}, "'fb'"),
    "hurdle": ("y ~ f", dict(f=F, y=[0, 2, 0, 0, 3, 2]), "truncated_poisson", dict(ziformula="~ 1"), "'fb'"),
    "inflated": ("y ~ f", dict(f=F, y=[0, 2, 0, 1, 3, 2]), "poisson", dict(ziformula="~ 1"), ""),
    "inflated zeros": ("y ~ x", dict(x=X, y=[0, 0, 3, 0, 0, 0]), "poisson", dict(ziformula="~ 1"), "'x'"),
    "plain zeros": ("y ~ x", dict(x=X, y=[0, 0, 3, 0, 0, 0]), "poisson", {}, ""),
    "multinomial": ("f ~ x", dict(x=[0, 1, 0, 1, 5, 6], f=F), "multinomial", {}, "separated"),
    "cutpoints keep their prior": ("y ~ x", dict(x=X, y=[1, 1, 2, 2, 3, 3]), "ordinal", {}, ""),
    "ordinal": ("y ~ x", dict(x=[-1, -1, 0, 0, 1, 1], y=[1, 1, 2, 2, 3, 3]), "ordinal", {}, "'x'"),
    "wide": (
        "y ~ x + z",
        dict(x=[1, 2], z=[3, 1], y=[1, 4]),
        "gaussian",
        {},
        "more columns (3) than rows (2)",
    ),
    "square": ("y ~ x", dict(x=[1, 2], y=[1, 4]), "gaussian", {}, ""),
    "light rows": (
        "y ~ x + z",
        dict(x=X, z=Z, y=np.arange(6) ** 2),
        "gaussian",
        dict(weights=0.3, weights_type="frequency"),
        "too few",
    ),
    "light rows, light prior": (
        *("y ~ x + z", dict(x=X, z=Z, y=np.arange(6) ** 2), "gaussian"),
        *(dict(weights=0.3, weights_type="frequency", phi_prior=pt.prior_half_normal(3)), ""),
    ),
    "one count": ("y ~ x", dict(x=X, y=[0, 0, 3, 0, 0, 0]), "neg_binomial_2", {}, "too few"),
    "one count, held size": ("y ~ x", dict(x=X, y=[0, 0, 3, 0, 0, 0]), "neg_binomial_2", dict(phi=1), ""),
    "log link": ("y ~ x", dict(x=X, y=[1, 2, 3, 4, 6, 9]), "gaussian_log", {}, "levels off"),
    "cauchit, one success": ("y ~ 1", dict(y=[0, 0, 0, 1]), "binomial_cauchit", {}, "power"),
    "cauchit, two": ("y ~ 1", dict(y=[0, 0, 1, 1]), "binomial_cauchit", {}, ""),
    "cauchit cell": (
        *("y ~ f", dict(f=np.repeat([*"abc"], 8), y=[1] + [0] * 7 + [0, 1] * 8)),
        *("binomial_cauchit", {}, "only row 0"),
    ),
    "t": ("y ~ f", dict(f=[*"aabbbc"], y=X), "t", dict(phi2=1), ""),
    "shape held": ("y ~ x", dict(x=X, y=[1, 2, 3, 4, 6, 9]), "gamma_identity", dict(phi=2), ""),
    "shape small": ("y ~ x", dict(x=X, y=[1, 2, 3, 4, 6, 9]), "gamma_identity", dict(phi=0.3), "power"),
    "shape free": ("y ~ x", dict(x=X, y=[1, 2, 3, 4, 6, 9]), "gamma_identity", {}, "`phi`"),
    "pure groups": (
        "y ~ x + (1 | g)",
        dict(PAIRS, y=[0, 0, 1, 1, 0, 0, 1, 1]),
        "binomial",
        {},
        "groups of 'g'",
    ),
    "held SD": ("y ~ x + (1 | g)", dict(PAIRS, y=[0, 0, 1, 1, 0, 0, 1, 1]), "binomial", dict(sigma_re=1), ""),
    "mixed groups": ("y ~ x + (1 | g)", dict(PAIRS, y=[0, 1, 1, 0, 0, 1, 1, 0]), "binomial", {}, ""),
}


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    formula, data, family, more, expected = CASES[name]
    found = reason(formula, data, family, **more)
    assert expected in found and bool(found) == bool(expected)


@pytest.mark.parametrize("name", CALLS)
def test_ordinary_models_are_integrable(name):
    # The inverse Gaussian's density has a positive limit as its mean grows.
    assert bool(reason(data=table(), **{"family": "gaussian", **CALLS[name]})) == (name == "inverse_gaussian")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(6, 16), st.sampled_from([0, 2020]))
def test_separation_agrees_with_the_dual_program(seed, n, origin):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(-2, 3, (2, n)), rng.integers(0, 2, n)
    signed = np.vstack([np.ones(n), x]) * (2 * y - 1)
    if np.linalg.matrix_rank(signed) == 3:
        balanced = linprog(np.zeros(n), A_eq=signed, b_eq=np.zeros(3), bounds=(1, None)).success
        assert balanced == (not reason("y ~ a + b", dict(a=x[0] + origin, b=x[1], y=y)))


def test_one_row_among_many_decides():
    rng = np.random.default_rng(0)
    x, rare = rng.normal(size=50_000), np.arange(50_000) % 10_000 == 7
    y = np.where(rare, 0, rng.integers(0, 2, 50_000))
    assert "'rareTRUE'" in reason("y ~ x + rare", dict(x=x, rare=rare, y=y))
    y[7] = 1
    assert not reason("y ~ x + rare", dict(x=x, rare=rare, y=y))
    y = 1 * (x > 0.3)
    assert "separated" in reason("y ~ x", dict(x=x, y=y))
    y[np.abs(x).argsort()[0]] = 1
    assert not reason("y ~ x", dict(x=x, y=y))


def test_only_flat_coefficients_count():
    def check(formula, data, family, **more):
        require_proper_posterior(build_model(ModelSpec(formula, family, **more), data))

    flat = pt.prior_normal(0, np.inf)
    check("y ~ x", read("separated"), "binomial", beta_prior={"(Intercept)": flat})
    with pytest.raises(pt.InputError, match=r"no posterior.*'x'.*finite `sd`"):
        check("y ~ x", read("separated"), "binomial", beta_prior={"x": flat})
    check("sparse ~ x", table(), "truncated_poisson", ziformula="~ 1", zi_prior=flat)
    with pytest.raises(pt.InputError, match=r"zi_.Intercept.*zero-inflation"):
        check("sparse ~ x", table(), "poisson", ziformula="~ 1", zi_prior=flat)
