"""Effects against emmeans and marginaleffects, and statsmodels' get_margeff, on maximum likelihood fits.

With 1,000 draws a posterior mean is within 0.03 SD of the truth and an SD within 2%. The rest of each
tolerance is for the posterior's skew and its prior, which maximum likelihood does not have.
"""

import dataclasses
import functools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import pytulpa as pt
from tests.data import read, reference

R = reference("effects")
WELLS = "switch ~ distance * log(arsenic) + education + I(education^2) + association"
MODELS = {
    "cake": ("angle ~ recipe * factor(temp)", "cake_unbalanced", {}),
    "cake_mixed": ("angle ~ recipe * poly(temp, 2) + (1 | recipe:replicate)", "cake_unbalanced", {}),
    "warpbreaks": ("breaks ~ wool * tension", "warpbreaks", dict(family="poisson")),
    "warpbreaks_log": ("log(breaks) ~ wool + tension", "warpbreaks", {}),
    "insurance": ("Claims ~ Age + offset(log(Holders))", "insurance", dict(family="poisson")),
    "wells": (WELLS, "wells", dict(family="binomial")),
    "salamanders": (
        "count ~ spp + mined + (1 | site)",
        "salamanders",
        dict(family="poisson", ziformula="~ mined"),
    ),
    "wine": ("ordered(rating) ~ temp + contact", "wine", dict(family="ordinal")),
}
SKEWED = ("salamanders", "wine")  # posteriors for which maximum likelihood is no reference


@functools.cache
def fitted(name):
    formula, data, arguments = MODELS[name]
    return pt.tulpa(formula, read(data), control=dict(seed=1), **arguments)


def by_temp(fit):
    return fit.emmeans("recipe", by="temp", at={"temp": [175, 225]})


def trends_by_temp(fit):
    return fit.emtrends("~ recipe | temp", "temp", at={"temp": [180, 240]})


CASES = {
    **{
        ("cake", weights): lambda fit, weights=weights: fit.emmeans("recipe", weights=weights)
        for weights in ("equal", "proportional", "outer", "cells")
    },
    **{
        ("cake", method): lambda fit, method=method: pt.contrast(fit.emmeans("temp"), method)
        for method in ("revpairwise", "trt.vs.ctrl", "consec", "eff", "del.eff", "poly")
    },
    ("cake", "by"): by_temp,
    ("cake", "pairs"): lambda fit: pt.pairs(by_temp(fit)),
    ("cake_mixed", "means"): lambda fit: fit.emmeans("~ recipe"),
    **{
        (name, "means"): lambda fit: fit.emmeans("tension", type="response")
        for name in ("warpbreaks", "warpbreaks_log")
    },
    **{
        (name, "pairs"): lambda fit: fit.emmeans("tension", type="response").pairs()
        for name in ("warpbreaks", "warpbreaks_log")
    },
    ("cake_mixed", "trends"): trends_by_temp,
    ("cake_mixed", "trend_pairs"): lambda fit: trends_by_temp(fit).pairs(),
    ("cake_mixed", "trend_equal"): lambda fit: fit.emtrends(var="temp"),
    ("cake_mixed", "trend_proportional"): lambda fit: fit.emtrends(var="temp", weights="proportional"),
    ("warpbreaks", "comparisons"): lambda fit: fit.avg_comparisons(),
    ("warpbreaks", "ratio"): lambda fit: fit.avg_comparisons("wool", "tension", "ratio"),
    ("insurance", "means"): lambda fit: fit.emmeans("Age", type="response"),
    ("insurance", "predictions"): lambda fit: fit.avg_predictions("Age"),
    ("wells", "slopes"): lambda fit: fit.avg_slopes(),
    ("wells", "slopes_by"): lambda fit: fit.avg_slopes("arsenic", "association"),
    ("wells", "comparisons"): lambda fit: fit.avg_comparisons(),
    ("wells", "lnor"): lambda fit: fit.avg_comparisons({"distance": [20, 100]}, comparison="lnor"),
    ("wells", "iqr"): lambda fit: fit.avg_comparisons({"arsenic": "iqr", "distance": "sd"}),
    ("wells", "weighted"): lambda fit: fit.avg_predictions("association", wts="education"),
    ("wells", "grid"): lambda fit: fit.avg_predictions("arsenic", fit.datagrid(arsenic=[1, 3])),
    ("wells", "counterfactual"): lambda fit: fit.avg_predictions(variables={"distance": [10, 150]}),
    ("wells", "odds"): lambda fit: pt.pairs(fit.emmeans("association", type="response")),
    **{
        ("wells", case): lambda fit, type=type: fit.emtrends(
            "distance", "arsenic", at={"distance": [20, 100]}, type=type
        )
        for case, type in (("trends", "link"), ("response_trends", "response"))
    },
    ("salamanders", "link"): lambda fit: fit.emmeans("mined"),
    ("salamanders", "conditional"): lambda fit: fit.emmeans("spp", type="conditional"),
    ("salamanders", "response"): lambda fit: fit.emmeans("spp", type="response"),
    ("salamanders", "zprob"): lambda fit: fit.emmeans("mined", type="zprob"),
    ("salamanders", "comparisons"): lambda fit: fit.avg_comparisons("mined", re_form="NA"),
    ("wine", "latent"): lambda fit: fit.emmeans("temp"),
    ("wine", "probabilities"): lambda fit: fit.emmeans("temp", type="response").rename(
        columns={"group": "rating"}
    ),
    ("wine", "comparisons"): lambda fit: fit.avg_comparisons("temp"),
}


def test_every_stored_result_is_compared():
    assert set(CASES) == {(model, case) for model in R.keys() - {"versions", "fits"} for case in R[model]}


def beside_r(model, case, fit):
    stored = R[model][case]
    theirs = pd.DataFrame({**dict(stored["labels"]), "r": stored["estimate"], "error": stored["error"]})
    ours = CASES[model, case](fit)
    ours = ours.astype(dict.fromkeys(stored["labels"], str))
    both = theirs.merge(ours, validate="one_to_one") if stored["labels"] else theirs.join(ours)
    assert len(both) == len(ours) == len(theirs)
    return (both["estimate"] - both["r"]) / both["error"], both["std.error"] / both["error"]


@pytest.mark.parametrize(("model", "case"), CASES)
def test_at_rs_own_estimates(model, case):
    """Draws close about R's estimates, with its covariance shrunk, give its delta method."""
    fit, stored, shrink = fitted(model), R["fits"][model], 1e-3
    root = np.linalg.cholesky(stored["covariance"]).T
    steps = np.vstack([root, -root]) * shrink * np.sqrt(len(root) - 0.5)
    sample = pd.DataFrame(fit.draws[: len(steps)])
    assert set(fit.fixed_names) <= set(stored["estimate"]) <= set(sample)
    sample[list(stored["estimate"])] = np.add(list(stored["estimate"].values()), steps)
    fit = dataclasses.replace(fit, inference=dataclasses.replace(fit.inference, sample=sample.to_numpy()))
    shifts, spreads = beside_r(model, case, fit)
    assert_allclose(shifts, 0, atol=2e-3)
    assert_allclose(spreads, shrink, rtol=2e-3)


@pytest.mark.parametrize(("model", "case"), [key for key in CASES if key[0] not in SKEWED])
def test_the_posterior_is_near_maximum_likelihood(model, case):
    shifts, spreads = beside_r(model, case, fitted(model))
    assert_allclose(shifts, 0, atol=0.2)
    assert_allclose(spreads, 1, atol=0.15)


def test_against_statsmodels():
    wells = read("wells").assign(switch=lambda d: 1 * (d.switch == "yes"))
    formula = "switch ~ association + distance + arsenic"
    theirs = smf.probit(formula, wells).fit(disp=0).get_margeff(dummy=True)
    ours = pt.tulpa(formula, wells, "binomial_probit", control=dict(seed=1)).avg_slopes()
    assert_allclose((ours["estimate"] - theirs.margeff) / theirs.margeff_se, 0, atol=0.2)
    assert_allclose(ours["std.error"], theirs.margeff_se, rtol=0.15)


def test_a_multinomial_against_statsmodels():
    wells = read("wells").assign(school=lambda d: np.digitize(d.education, [1, 6]))
    theirs = smf.mnlogit("school ~ distance + arsenic", wells).fit(disp=0).get_margeff()
    fit = pt.tulpa("factor(school) ~ distance + arsenic", wells, "multinomial", control=dict(seed=1))
    ours = fit.avg_slopes()
    assert_allclose((ours["estimate"] - theirs.margeff.ravel()) / theirs.margeff_se.ravel(), 0, atol=0.2)
    assert_allclose(ours["std.error"], theirs.margeff_se.ravel(), rtol=0.15)
