"""Criteria under weights that are not whole repeats, against closed forms."""

import numpy as np
import pytest
from scipy import stats

import pytulpa as pt
from tests.generics.comparison.normal import OWN, ROWS, normal_model, predictive

WEIGHTS = {"precision": [1, 4], "frequency": [1, 2, 0.5], "sampling": [1, 3]}


def exact(fit, data, cover, folds):
    """A normal density to the power w is a normal of precision w, times a constant."""
    weights = np.resize(WEIGHTS[fit.weights_type], ROWS)
    if fit.weights_type == "sampling":
        weights = weights * weights.sum() / (weights @ weights)
    given = predictive(data["y"], cover, 1, folds, weights)
    density = stats.norm.logpdf(data["y"], given.mean(), np.sqrt(given.var() - 1 + 1 / weights))
    if fit.weights_type == "precision":
        return density
    return density + ((1 - weights) * np.log(2 * np.pi) - np.log(weights)) / 2


def weighted(kind, terms):
    return normal_model(terms, 1, 1, weights=np.resize(WEIGHTS[kind], ROWS), weights_type=kind)


@pytest.mark.parametrize("kind", WEIGHTS)
def test_whole_rows_are_left_out(kind):
    fit, data, cover = weighted(kind, OWN["every row"])
    expected, result = exact(fit, data, cover, data["row"]), pt.loo(fit)
    np.testing.assert_allclose(result.pointwise["elpd_loo"], expected, atol=0.05)
    assert pt.compare_models(fit)["elpd"][0] == pytest.approx(expected.sum(), abs=0.4)
    refitted = pt.tulpa_reloo(fit, k_threshold=result.pareto_k.nlargest(4).min())
    gaps = (refitted.pointwise - expected).abs()[refitted.reloo_idx]
    assert (gaps < 5 * refitted.pointwise_mcse[refitted.reloo_idx] + 1e-3).all()


@pytest.mark.parametrize("kind", WEIGHTS)
def test_folds_hold_out_whole_rows(kind):
    fit, data, cover = weighted(kind, [("one", "g")])
    for result in (pt.tulpa_kfold(fit, K=3), pt.tulpa_kfold(fit, folds=data["row"] % 3)):
        gaps = result.pointwise - exact(fit, data, cover, result.folds)
        assert (gaps.abs() < 5 * result.pointwise_mcse + 1e-3).all()
        assert pt.compare_models(result, criterion="kfold")["elpd"][0] == pytest.approx(
            result.pointwise.sum()
        )


def test_precision_weights_are_part_of_the_model():
    fit, data, _ = weighted("precision", [("one", "g")])
    assert len(pt.compare_models(fit, pt.tulpa("y ~ 1", data), criterion="evidence")) == 2


def test_sampling_weights_have_no_evidence_to_compare():
    fit = weighted("sampling", [("one", "g")])[0]
    calls = [
        pt.logLik,
        pt.wbic,
        lambda f: pt.bayes_factor(f, f),
        lambda f: pt.model_average(f, weights="evidence"),
    ]
    calls += [lambda f, c=name: pt.compare_models(f, criterion=c) for name in ("evidence", "wbic", "loglik")]
    for call in calls:
        with pytest.raises(pt.InputError, match="pseudo-posterior"):
            call(fit)
    path = pt.prior_info_path(fit, sd=[3]).table
    assert path["log_evidence"].isna().all() and path["log_score"].notna().all()
    assert pt.prior_info(fit).likelihood_information == pytest.approx(
        path["likelihood_information"][0], abs=0.3
    )
