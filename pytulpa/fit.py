"""A fit, with every generic as a method."""

from typing import TYPE_CHECKING, Any

from pytulpa.dispatch import generic, no_method
from pytulpa.fit_data import FitData
from pytulpa.imports import Deferred

if not TYPE_CHECKING:  # together they would add a tenth to the time of a first result
    plots, storage = Deferred("pytulpa.plots"), Deferred("pytulpa.storage")
    checks = Deferred("pytulpa.generics.checks")
    comparison = Deferred("pytulpa.generics.comparison")
    diagnosing = Deferred("pytulpa.generics.diagnostics")
    effects = Deferred("pytulpa.generics.effects")
    estimates = Deferred("pytulpa.generics.estimates")
    evidence = Deferred("pytulpa.generics.evidence")
    export = Deferred("pytulpa.generics.export")
    fields = Deferred("pytulpa.generics.fields")
    groups = Deferred("pytulpa.generics.groups")
    information = Deferred("pytulpa.generics.information")
    prediction = Deferred("pytulpa.generics.prediction")
    priors = Deferred("pytulpa.generics.priors")
    summarising = Deferred("pytulpa.generics.summary")
    tidying = Deferred("pytulpa.generics.tidy")
else:
    from pytulpa import plots, storage
    from pytulpa.generics import (
        checks,
        comparison,
        effects,
        estimates,
        evidence,
        export,
        fields,
        groups,
        information,
        prediction,
        priors,
    )
    from pytulpa.generics import diagnostics as diagnosing
    from pytulpa.generics import summary as summarising
    from pytulpa.generics import tidy as tidying


# Its method for a fit calls `tulpa`, and so is a layer up, in api/updating.py.
@generic
def update(fit: Any, formula: str | None = None, **changes: Any) -> "Fit":
    """Fit again with some arguments changed, as R's ``update``.

    Parameters
    ----------
    formula : str, optional
        A formula in which ``.`` stands for the same side of the old one, as in ``". ~ . + z"``.
    **changes
        Any arguments of `tulpa`. Each replaces the old one, and None restores its default. The data, mode
        and `control` are otherwise the fit's, seed included. A mode with other settings keeps only `seed`,
        `verbose` and `n_threads`. The fit's priors for terms that a new formula lacks are dropped.

    Examples
    --------
    >>> from pytulpa import load_data, tulpa, update
    >>> update(tulpa("mpg ~ wt", load_data("mtcars")), ". ~ . + hp").formula
    'mpg ~ wt + hp'
    """
    no_method("update", fit)


class Fit(FitData):
    """What `tulpa` returns. ``fit.generic(...)`` is ``generic(fit, ...)``, and ``fit["x"]`` is ``fit.x``.

    Attributes
    ----------
    draws, tempered_draws : pandas.DataFrame or None
        Equally weighted draws from the posterior, and at WBIC's temperature `tempered_beta`.
    log_evidence, log_evidence_mcse : float
        The log marginal likelihood, and its Monte Carlo standard error.
    backend, selection_reason : str
        What ran, and why.
    stages : pandas.DataFrame
        For the SMC: each stage's temperature, ESS, moves, acceptance and kernel.
    seed : int
        The seed that repeats this fit.

    `fit.keys()` lists the rest, which are R's.
    """

    bayes_factor = comparison.bayes_factor
    cpo = comparison.cpo
    dic = comparison.dic
    loo = comparison.loo
    tulpa_criteria = comparison.tulpa_criteria
    tulpa_kfold = comparison.tulpa_kfold
    tulpa_pit = comparison.tulpa_pit
    tulpa_powerscale_sensitivity = comparison.tulpa_powerscale_sensitivity
    tulpa_reloo = comparison.tulpa_reloo
    waic = comparison.waic

    bridge_sampling = diagnosing.bridge_sampling
    check_diagnostics = diagnosing.check_diagnostics
    diagnostics = diagnosing.diagnostics

    durbin_watson = checks.durbin_watson
    moran_i = checks.moran_i
    pit_residuals = checks.pit_residuals
    sbc = checks.sbc
    test_dispersion = checks.test_dispersion
    test_outliers = checks.test_outliers
    test_uniformity = checks.test_uniformity
    test_zero_inflation = checks.test_zero_inflation
    tulpa_variogram = checks.tulpa_variogram

    avg_comparisons = effects.avg_comparisons
    avg_predictions = effects.avg_predictions
    avg_slopes = effects.avg_slopes
    datagrid = effects.datagrid
    emmeans = effects.emmeans
    emtrends = effects.emtrends
    hypothesis = effects.hypothesis

    coef = estimates.coef
    confint = estimates.confint
    nobs = estimates.nobs
    vcov = estimates.vcov

    learning_coefficient = evidence.learning_coefficient
    logLik = evidence.logLik
    pointwise_loglik = evidence.pointwise_loglik
    wbic = evidence.wbic

    as_draws = export.as_draws
    as_draws_array = export.as_draws_array
    as_draws_df = export.as_draws_df
    as_draws_matrix = export.as_draws_matrix
    as_draws_rvars = export.as_draws_rvars
    posterior_sample = export.posterior_sample
    to_arviz = export.to_arviz

    VarCorr = groups.VarCorr
    fixef = groups.fixef
    ranef = groups.ranef

    field_effects = fields.field_effects
    smooth_effects = fields.smooth_effects
    temporal = fields.temporal
    temporal_corr = fields.temporal_corr
    tvc = fields.tvc
    svc = fields.svc
    spatial_range = fields.spatial_range

    prior_info = information.prior_info
    prior_info_path = information.prior_info_path

    bayes_R2 = prediction.bayes_R2
    fitted = prediction.fitted
    glance = tidying.glance
    model_matrix = prediction.model_matrix
    posterior_epred = prediction.posterior_epred
    posterior_linpred = prediction.posterior_linpred
    posterior_predict = prediction.posterior_predict
    predict = prediction.predict
    residuals = prediction.residuals
    simulate = prediction.simulate
    tidy = tidying.tidy

    log_prior = priors.log_prior
    prior_summary = priors.prior_summary

    summary = summarising.summary

    check_model = plots.check_model
    plot = plots.plot
    pp_check = plots.pp_check

    save = storage.save

    update = update
