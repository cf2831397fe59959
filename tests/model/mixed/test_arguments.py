"""Priors, names, refusals, and groups in new data."""

import numpy as np
import pytest

from pytulpa import InputError, InputTypeError, prior_exponential, prior_normal, tulpa
from tests.model.mixed.simulated import grouped, model_of

DATA = grouped(6, 5, 1)


def test_names_and_order():
    model = model_of("y ~ x + (x | g) + (1 | h)", DATA)
    assert model.names[:10] == (
        *("(Intercept)", "x", "phi", "sigma_re[g]", "sigma_re[g.x]", "cor_re[g,g.x]", "sigma_re[h]"),
        *("g[0]", "g.x[0]", "g[1]"),
    )
    assert model.names[-1] == "h[3]"


def test_default_priors_follow_the_units_and_given_ones_do_not():
    scales = [prior.scale for prior in model_of("y ~ (x | g)", DATA).random.terms[0].priors]
    assert scales == pytest.approx(2.5 * DATA["y"].std() / np.array([1, DATA["x"].std()]))
    table = model_of("y ~ (x | g)", DATA, re_prior={"sigma_re_scale": 3, "eta": 1}).prior_table()
    assert list(table["prior"][-3:]) == ["Half-Cauchy(3.00)", "Half-Cauchy(3.00)", "LKJ(1)"]
    assert not table["from_data"][-3:].any()
    fits = [tulpa("y ~ x + (x | g)", DATA.assign(x=DATA["x"] * k), control={"seed": 1}) for k in (1, 1e6)]
    assert fits[0].log_evidence == pytest.approx(fits[1].log_evidence, abs=0.03)


def test_weights_count_repeats():
    weights = 1 + np.arange(30) % 3
    weighted = tulpa("y ~ x + (x || g)", DATA, weights=weights, weights_type="frequency", control={"seed": 1})
    repeated = tulpa("y ~ x + (x || g)", DATA.loc[DATA.index.repeat(weights)], control={"seed": 1})
    assert weighted.log_evidence == pytest.approx(repeated.log_evidence, abs=0.02)


def test_threads_do_not_change_the_draws():
    data = grouped(150, 4, 1, "poisson")
    fits = [tulpa("y ~ x + (1 | g)", data, "poisson", control={"seed": 1, "n_threads": n}) for n in (1, 2)]
    assert fits[0].draws.equals(fits[1].draws)


def test_held_sds():
    model = model_of("y ~ (x | g) + (1 | h)", DATA, sigma_re=[2, 3])
    assert model.held == ("sigma_re[g]", "sigma_re[g.x]", "sigma_re[h]")
    assert [term.held for term in model.random.terms] == [(2, 2), (3,)]
    assert model.names[model.hyper_columns] == ("cor_re[g,g.x]",)


def test_a_new_group_draws_once_from_the_population():
    model = model_of("y ~ 0 + (x | g)", DATA, phi=1)
    draws = np.tile([2, 0.5, -0.6, *range(12)], (20_000, 1)).astype(float)
    design = model.recipe.apply({"g": [9, 9, 9, 7, 1], "x": [0, 0, 1, 0, 1]})
    coefficients = model.coefficients(draws, design, rng=np.random.default_rng(0))
    first, again, sloped, other, known = model.predictor(design).evaluate(coefficients)[0].T
    assert np.array_equal(first, again)
    assert (known == 2 + 3).all()
    expected = [[4, -0.6, 0], [-0.6, 0.25, 0], [0, 0, 4]]
    np.testing.assert_allclose(np.cov([first, sloped - first, other]), expected, rtol=0.05, atol=0.1)
    assert not model.predictor(design).evaluate(model.coefficients(draws, design))[0, :, :4].any()


@pytest.mark.parametrize(
    ("formula", "arguments", "words"),
    [
        ("y ~ x", {"sigma_re": 1}, "`sigma_re` needs a random effect"),
        ("y ~ x", {"re_prior": {}}, "`re_prior` needs a random effect"),
        ("y ~ (1 | g)", {"re_prior": {"sigma_scale": 1}}, "Did you mean 'sigma_re_scale'"),
        ("y ~ (1 | g)", {"re_prior": {"prior_sigma": (3, 0.01)}}, "prior_pc"),
        ("y ~ (1 | g)", {"re_prior": {"eta": 1}}, "has none"),
        ("y ~ (1 | g)", {"re_prior": {"sigma_re_scale": 0}}, "above 0"),
        ("y ~ (1 | g)", {"re_prior": prior_normal()}, "no mass below zero"),
        ("y ~ (1 | g)", {"re_prior": 2.5}, "must be a prior"),
        ("y ~ (1 | g)", {"re_prior": prior_exponential(), "sigma_re": 1}, "only one"),
        ("y ~ (1 | g)", {"sigma_re": [1, 2]}, "got 2"),
        ("y ~ (1 | g)", {"sigma_re": -1}, "above 0"),
        ("y ~ (factor(x) | g)", {}, "above the limit of 20"),
        ("I(g^2 + x) ~ x + (1 | g)", {}, "reproduce the response exactly"),
    ],
)
def test_refusals(formula, arguments, words):
    with pytest.raises((InputError, InputTypeError), match=words):
        tulpa(formula, DATA, **arguments)


def test_two_huge_factors_are_refused():
    g, h, y = np.random.default_rng(0).integers(9000, size=(3, 150_000))
    with pytest.raises(InputError, match="above the limit of 5,000"):
        tulpa("y ~ (1 | g) + (1 | h)", dict(y=y, g=g, h=h))
