"""A summary of tall data gives what all the rows give, within its stated error, or stands aside."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from pytulpa import SmcControl, tulpa, wbic
from pytulpa.inference.smc import infer_by_smc
from pytulpa.inference.tall import InMemory, NeedsAllRows, infer_from_summaries, infer_if_tall
from pytulpa.model.build import build_model
from pytulpa.model.spec import ModelSpec
from tests.tall import tables

CONTROL = SmcControl(seed=1, wbic=True, n_threads=1)
SIGMAS = 5  # the errors are themselves estimates, from two dozen replicates


def model_of(call):
    data = call.pop("data")
    return build_model(
        ModelSpec(
            **dict.fromkeys(f.name for f in dataclasses.fields(ModelSpec)) | {"na_action": "fail"} | call
        ),
        data,
    )


@pytest.mark.parametrize("table", tables.SUMMARISED)
def test_the_fit_is_that_of_all_the_rows(table):
    found = infer_if_tall(model_of(table()), CONTROL)
    ours = found.inference
    assert len(found.target.likelihood.sample.chances) < 0.7 * found.model.n_rows
    full = infer_by_smc(found.model, dataclasses.replace(CONTROL, seed=2), found.model.target())

    error = np.hypot(ours.log_evidence_mcse, full.log_evidence_mcse)
    assert ours.log_evidence == pytest.approx(full.log_evidence, abs=SIGMAS * error)
    assert ours.log_evidence_mcse < full.log_evidence_mcse + 0.01
    one, other = ours.tempered.wbic, full.tempered.wbic
    assert one.value == pytest.approx(other.value, abs=SIGMAS * np.hypot(one.mcse, other.mcse))
    assert one.mcse < other.mcse + 0.06
    gaps = (ours.sample.mean(axis=0) - full.sample.mean(axis=0)) / full.sample.std(axis=0)
    assert np.abs(gaps).max() < SIGMAS * np.hypot(ours.mean_mcse.max(), full.mean_mcse.max())
    pointwise = -found.model.loglik(ours.tempered.sample).totals().mean()
    assert one.value == pytest.approx(pointwise, abs=SIGMAS * one.mcse)


def test_the_default_call_meets_quadrature_on_every_row():
    call = tables.counts() | {"formula": "y ~ x", "beta_prior": dict(mean=0, sd=2)}
    fit, (x, y) = tulpa(**call, control=CONTROL), call["data"][["x", "y"]].to_numpy().T
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    grid = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
    log_weights = np.log(np.outer(weights, weights)).ravel() + (grid**2).sum(axis=1) / 2

    def integrals(temperature):
        root = np.linalg.cholesky(np.asarray(fit.vcov()) / temperature)
        beta = np.asarray(fit.coef()) + grid @ root.T
        log_lik = stats.poisson.logpmf(y, np.exp(beta[:, :1] + beta[:, 1:] * x)).sum(axis=1)
        terms = log_weights + temperature * log_lik + stats.norm(0, 2).logpdf(beta).sum(axis=1)
        return special.logsumexp(terms) + np.log(root.diagonal()).sum(), -special.softmax(terms) @ log_lik

    assert fit.log_evidence == pytest.approx(integrals(1)[0], abs=SIGMAS * fit.log_evidence_mcse)
    assert wbic(fit).wbic == pytest.approx(integrals(1 / np.log(len(y)))[1], abs=SIGMAS * wbic(fit).mcse)


@pytest.mark.parametrize("table", [tables.dispersion, tables.heavy_tailed_column])
def test_the_stated_error_is_the_spread_over_seeds(table):
    """Here the sampler's own error is the smaller part."""
    model, seeds = model_of(table()), range(24)
    fits = [infer_if_tall(model, SmcControl(seed=seed, n_threads=1)).inference for seed in seeds]
    values, errors = np.array([(fit.mean_log_lik.value, fit.mean_log_lik.mcse) for fit in fits]).T
    assert 0.5 < values.std(ddof=1) / np.sqrt(np.mean(errors**2)) < 1.7
    values, errors = np.array([(fit.log_evidence, fit.log_evidence_mcse) for fit in fits]).T
    assert 0.5 < values.std(ddof=1) / np.sqrt(np.mean(errors**2)) < 1.7


@pytest.mark.parametrize(
    "table, reason",
    [
        (tables.two_planes, "several modes"),
        (tables.few_events, "quadratic|further"),
        (tables.far_row, "far rows"),
        (tables.far_count, "far rows"),
    ],
)
def test_a_summary_stands_aside_where_it_cannot_vouch(table, reason):
    model = model_of(table())
    with pytest.raises(NeedsAllRows, match=reason):
        infer_from_summaries(model, InMemory(model.fixed_predictor(), model.rows), CONTROL)
    assert infer_if_tall(model, CONTROL) is None


def test_the_default_prior_yields_as_it_does_to_all_the_rows():
    call = tables.far_count(-1e4)
    tall, full = infer_if_tall(model_of(dict(call)), CONTROL), tulpa(**call, mode="laplace")
    assert tall.model.prior.yielded
    np.testing.assert_allclose(tall.model.prior.marginals()[1], full.model.prior.marginals()[1], rtol=0.01)


@pytest.mark.parametrize("share", [0.47, 0.53])
def test_of_two_planes_the_one_with_more_rows_wins(share):
    """A sample of a few hundred rows often has more of the other."""
    for seed in range(3):
        fit = tulpa(**tables.two_planes(share, seed), mode="laplace")
        assert fit.coef()["x"] == pytest.approx(np.sign(share - 0.5) * 5, abs=0.1)


def test_more_particles_bring_in_more_rows():
    model = model_of(tables.rare_events())
    few, many = (infer_if_tall(model, dataclasses.replace(CONTROL, n_particles=n)) for n in (100, 4000))
    assert len(many.target.likelihood.sample.chances) > len(few.target.likelihood.sample.chances)


def test_threads_do_not_change_the_fit():
    call = tables.counts(100_000)
    one, two = (tulpa(**call, control=dict(seed=3, wbic=True, n_threads=count)) for count in (1, 2))
    pd.testing.assert_frame_equal(one.draws, two.draws, check_exact=True)
    assert (one.log_evidence, wbic(one).wbic) == (two.log_evidence, wbic(two).wbic)


@pytest.mark.parametrize("mode", ["smc", "hmc", "laplace"])
def test_the_device_is_the_cpu(mode):
    call = tables.counts(30)
    auto, cpu = (tulpa(**call, mode=mode, control=dict(seed=1, device=name)) for name in ("auto", "cpu"))
    assert auto.coef().equals(cpu.coef())
    for device, message in (("cuda", "no GPU code"), ("gpu", "auto")):
        with pytest.raises(ValueError, match=message):
            tulpa(**call, mode=mode, control=dict(device=device))
