"""Whole fits: evidence against quadrature, and the default priors against maximum likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from pytulpa import tulpa
from pytulpa.families import resolve_family
from pytulpa.families.registry import FAMILIES
from pytulpa.families.rows import Rows
from pytulpa.priors import prior_gamma
from tests.data import read, reference
from tests.families.cases import LEVELS, design, draw, named, oracle_log_density

CONTROL = {"seed": 1}
SINGLE = [kind.base_name for kind in FAMILIES if not kind.categorical and kind.base_name != "ordbeta"]
LINKED = ["binomial_probit", "binomial_cloglog", "binomial_log", "poisson_identity", "gamma_inverse"]


def fit_rows(formula, family, rows, columns=(), **arguments):
    y = pd.Categorical.from_codes(rows.y.astype(int), family.levels, True) if family.categorical else rows.y
    return tulpa(
        formula,
        pd.DataFrame({"y": y, **dict(columns)}),
        family.name,
        mode="smc",
        n_trials=rows.trials,
        phi2=family.phi2,
        baseline=family.baseline,
        ziformula="~ 1" if ("zi" in family.parts) else None,
        control=CONTROL,
        **arguments,
    )


def midpoints(low, high, count=120):
    return low + (np.arange(count) + 0.5) * (high - low) / count, np.log((high - low) / count)


def grid(first, second):
    a, b = (axis.reshape(-1, 1) for axis in np.meshgrid(first[0], second[0]))
    return a, b, first[1] + second[1]


def check_evidence(fit, family, eta, rows, aux, log_mass):
    with np.errstate(all="ignore"):
        log_lik = oracle_log_density(family, eta, rows, aux).sum(axis=1)
    exact = special.logsumexp(np.nan_to_num(log_lik, nan=-np.inf) + log_mass.ravel())
    assert fit.log_evidence_mcse < 0.05
    assert abs(fit.log_evidence - exact) < 4 * fit.log_evidence_mcse + 0.005  # the grid's own error


@pytest.mark.parametrize("name", SINGLE + LINKED)
def test_evidence_of_an_intercept_and_phi(name):
    case = draw(name, n=12, weighted=False)
    family, has_phi = case.family, case.aux.shape[1] == 1
    span = {"binomial_log": (-5, 0), "poisson_identity": (0, 5), "gamma_inverse": (0, 5)}.get(name, (-5, 5))
    intercept, log_x, log_area = grid(midpoints(*span), midpoints(-5, 3.5, 40) if has_phi else ([0.0], 0))
    log_mass, aux = stats.norm(0, 1.5).logpdf(intercept) + log_area, case.aux
    if has_phi:
        log_mass = log_mass + stats.gamma(3, scale=0.5).logpdf(np.exp(log_x)) + log_x
        aux = np.exp(log_x * (2 if name in ("gaussian", "lognormal") else 1))
    priors = {"beta_prior": {"mean": 0, "sd": 1.5}, "phi_prior": prior_gamma(3, 2) if has_phi else None}
    check_evidence(
        fit_rows("y ~ 1", family, case.rows, **priors), family, intercept[None], case.rows, aux, log_mass
    )


@pytest.mark.parametrize("name", ["zi poisson", "zi binomial", "zi truncated_poisson", "multinomial"])
def test_evidence_of_two_intercepts(name):
    family, rows = named(name), draw(name, n=20, weighted=False).rows
    priors = {"beta_prior": {"mean": 0, "sd": 1.5}}
    if family.categorical:
        family, rows = family.bind(design(range(3), LEVELS[:3])), Rows(rows.y % 3, rows.weights)
    else:
        priors["zi_prior"] = {"sd": 1.5}
    first, second, log_area = grid(midpoints(-7, 7), midpoints(-7, 7))
    log_mass = stats.norm(0, 1.5).logpdf([first, second]).sum(axis=0) + log_area
    eta = np.array([first, second])
    check_evidence(fit_rows("y ~ 1", family, rows, **priors), family, eta, rows, np.empty((1, 0)), log_mass)


@pytest.mark.parametrize("name", ["ordinal", "ordinal_probit"])
def test_evidence_of_two_cutpoints(name):
    family = named(name).bind(design(range(3), LEVELS[:3], True))
    rows = Rows(np.repeat([0.0, 1, 2], [6, 4, 8]), np.ones(18))
    first, gap, log_area = grid(midpoints(-5, 3), midpoints(0, 6))
    cutpoints = np.hstack([first, first + gap])
    log_mass = np.log(2) + stats.norm(0, 10).logpdf(cutpoints).sum(axis=1) + log_area
    check_evidence(
        fit_rows("y ~ 1", family, rows), family, np.zeros((1, len(gap), 1)), rows, cutpoints, log_mass
    )


def check_agreement(draws, estimate, std_error):
    assert_allclose((draws.mean().to_numpy() - estimate) / std_error, 0, atol=0.3)
    assert_allclose(draws.std().to_numpy(), std_error, rtol=0.15)


@pytest.mark.parametrize(
    "case",
    [case for case in reference("r_fits") if "|" not in case["formula"]],
    ids=lambda case: case["family"],
)
def test_default_priors_agree_with_r(case):
    fit = tulpa(case["formula"], read(case["data"]), case["family"], control=CONTROL)
    check_agreement(fit.draws[case["names"]], case["estimate"], case["std_error"])


@pytest.mark.filterwarnings("ignore:.*does not respect the domain")
@pytest.mark.parametrize(
    ("name", "link", "phi"),
    [
        ("Gaussian", "Identity", 1e-13),
        ("Gaussian", "Log", 0.1),
        ("Gamma", "Log", 1e5),
        ("Gamma", "InversePower", 20),
        ("InverseGaussian", "InverseSquared", 0.05),
        ("Poisson", "Sqrt", None),
    ],
)
def test_default_priors_agree_with_statsmodels(name, link, phi):
    import statsmodels.api as sm

    theirs, rng = getattr(sm.families, name)(getattr(sm.families.links, link)()), np.random.default_rng(0)
    x = rng.uniform(-1, 1, 100)
    aux = np.empty((1, 0)) if phi is None else np.array([[phi]])
    y = resolve_family(theirs).simulate(rng, (2 + 0.6 * x)[None, None], aux)[0]
    glm = sm.GLM(y, sm.add_constant(x), theirs).fit()
    fit = tulpa("y ~ x", {"y": y, "x": x}, theirs, control=CONTROL)
    check_agreement(fit.draws[["(Intercept)", "x"]], glm.params, glm.bse)


@pytest.mark.parametrize("name", [*SINGLE, "zi poisson", "zi neg_binomial_2", "zi truncated_neg_binomial_2"])
def test_default_priors_agree_with_maximum_likelihood(name):
    from statsmodels.tools.numdiff import approx_hess

    case, rng = draw(name, n=400, weighted=False), np.random.default_rng(0)
    family, x = case.family, rng.normal(size=400)
    # An inverse Gaussian with phi = e has an SD of three means, and a posterior too skewed to compare.
    log_phi = -1.0 if name == "inverse_gaussian" else 1.0
    truth = np.array([1.0, 0.4, *[-0.5] * ("zi" in family.parts), *[log_phi] * case.aux.shape[1]])

    def unpack(theta):
        eta = [
            theta[0] + theta[1] * x,
            *[np.full(400, theta[2] if ("zi" in family.parts) else 0)] * ("zi" in family.parts),
        ]
        return np.array(eta)[:, None], np.exp(theta[2 + ("zi" in family.parts) :])[None]

    def deviance(theta):
        eta, aux = unpack(theta)
        return -oracle_log_density(family, eta, rows, aux).sum()

    rows = Rows(
        family.simulate(rng, *unpack(truth), case.rows.trials)[0], np.ones(400), trials=case.rows.trials
    )
    best, count = (
        optimize.minimize(deviance, truth, method="L-BFGS-B", bounds=[(t - 1, t + 1) for t in truth]).x,
        2 + ("zi" in family.parts),
    )
    std_error = np.sqrt(np.diag(np.linalg.inv(approx_hess(best, deviance))))
    check_agreement(
        fit_rows("y ~ x", family, rows, {"x": x}).draws.iloc[:, :count], best[:count], std_error[:count]
    )
