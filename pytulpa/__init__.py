"""Bayesian regression for people who think in R formulas."""

import typing

from pytulpa import imports, spellings

with imports.uncollected():
    from pytulpa.api.fitting import tulpa
    from pytulpa.api.updating import update

# Each of these is imported when it is first named. `__getattr__` reads this list.
if typing.TYPE_CHECKING:
    from pytulpa.api.custom import tulpa_smc_fit
    from pytulpa.api.loading import load_fit
    from pytulpa.api.many import ManyFits, tulpa_many
    from pytulpa.api.prior_predictive import prior_predict
    from pytulpa.criteria import (
        BridgeSampling,
        Criteria,
        LogLik,
        PriorInfo,
        Psis,
        Wbic,
        prior_info_binomial,
        prior_info_multinomial,
        prior_info_normal,
        prior_info_sum,
        tulpa_loglik,
        tulpa_psis,
    )
    from pytulpa.datasets import load_data
    from pytulpa.errors import (
        FormulaError,
        InputError,
        InputTypeError,
        SamplerError,
        TulpaError,
        TulpaWarning,
    )
    from pytulpa.families import family_names
    from pytulpa.fit import Fit
    from pytulpa.generics.checks import (
        ResidualTest,
        Sbc,
        durbin_watson,
        moran_i,
        pit_residuals,
        sbc,
        test_dispersion,
        test_outliers,
        test_uniformity,
        test_zero_inflation,
        tulpa_variogram,
    )
    from pytulpa.generics.comparison import (
        BayesFactor,
        KFold,
        ModelAverage,
        Reloo,
        bayes_factor,
        compare_models,
        cpo,
        dic,
        loo,
        model_average,
        tulpa_criteria,
        tulpa_kfold,
        tulpa_pit,
        tulpa_powerscale_sensitivity,
        tulpa_reloo,
        waic,
    )
    from pytulpa.generics.diagnostics import bridge_sampling, check_diagnostics, diagnostics
    from pytulpa.generics.effects import (
        Effects,
        avg_comparisons,
        avg_predictions,
        avg_slopes,
        contrast,
        datagrid,
        emmeans,
        emtrends,
        hypothesis,
        pairs,
        posterior_draws,
    )
    from pytulpa.generics.estimates import coef, confint, nobs, vcov
    from pytulpa.generics.evidence import learning_coefficient, logLik, pointwise_loglik, wbic
    from pytulpa.generics.export import (
        as_draws,
        as_draws_array,
        as_draws_df,
        as_draws_matrix,
        as_draws_rvars,
        posterior_sample,
        to_arviz,
    )
    from pytulpa.generics.fields import (
        field_effects,
        smooth_effects,
        spatial_range,
        svc,
        temporal,
        temporal_corr,
        tvc,
    )
    from pytulpa.generics.groups import VarCorr, fixef, ranef
    from pytulpa.generics.information import PriorInfoPath, prior_info, prior_info_path
    from pytulpa.generics.model_table import ModelTable, model_table
    from pytulpa.generics.prediction import (
        bayes_R2,
        fitted,
        model_matrix,
        posterior_epred,
        posterior_linpred,
        posterior_predict,
        predict,
        residuals,
        simulate,
    )
    from pytulpa.generics.priors import log_prior, prior_summary
    from pytulpa.generics.summary import summary
    from pytulpa.generics.tidy import glance, tidy
    from pytulpa.inference import (
        ChainControl,
        EssControl,
        HmcControl,
        ImhControl,
        LaplaceControl,
        MalaControl,
        MetropolisResult,
        SmcControl,
        metropolis_hastings,
    )
    from pytulpa.model.fields.spatial.areal_spec import spatial_bym2, spatial_car
    from pytulpa.model.fields.spatial.graph import adjacency
    from pytulpa.model.fields.spatial.interaction import spatiotemporal
    from pytulpa.model.fields.spatial.process_spec import spatial_gp, spatial_spde, spatial_svc, temporal_gp
    from pytulpa.model.fields.temporal import (
        temporal_ar1,
        temporal_multiscale,
        temporal_rw1,
        temporal_rw2,
        temporal_tvc,
    )
    from pytulpa.plots import check_model, plot, pp_check
    from pytulpa.priors import (
        gamma_to_sd,
        prior_beta,
        prior_cauchy,
        prior_exponential,
        prior_gamma,
        prior_half_cauchy,
        prior_half_normal,
        prior_half_student_t,
        prior_horseshoe,
        prior_jzs,
        prior_laplace,
        prior_lognormal,
        prior_noise_sd,
        prior_normal,
        prior_pc,
        prior_precision,
        prior_student_t,
        prior_uniform,
        sd_cdf,
        sd_density,
        sd_draws,
        sd_quantile,
        sd_to_gamma,
    )
    from pytulpa.storage import save

__version__ = "0.1.0"

__all__ = [
    "BayesFactor",
    "BridgeSampling",
    "ChainControl",
    "Criteria",
    "Effects",
    "EssControl",
    "Fit",
    "FormulaError",
    "HmcControl",
    "ImhControl",
    "InputError",
    "InputTypeError",
    "KFold",
    "LaplaceControl",
    "LogLik",
    "MalaControl",
    "ManyFits",
    "MetropolisResult",
    "ModelAverage",
    "ModelTable",
    "PriorInfo",
    "PriorInfoPath",
    "Psis",
    "Reloo",
    "ResidualTest",
    "SamplerError",
    "Sbc",
    "SmcControl",
    "TulpaError",
    "TulpaWarning",
    "VarCorr",
    "Wbic",
    "adjacency",
    "as_draws",
    "as_draws_array",
    "as_draws_df",
    "as_draws_matrix",
    "as_draws_rvars",
    "avg_comparisons",
    "avg_predictions",
    "avg_slopes",
    "bayes_R2",
    "bayes_factor",
    "bridge_sampling",
    "check_diagnostics",
    "check_model",
    "coef",
    "compare_models",
    "confint",
    "contrast",
    "cpo",
    "datagrid",
    "diagnostics",
    "dic",
    "durbin_watson",
    "emmeans",
    "emtrends",
    "family_names",
    "field_effects",
    "fitted",
    "fixef",
    "gamma_to_sd",
    "glance",
    "hypothesis",
    "learning_coefficient",
    "load_data",
    "load_fit",
    "logLik",
    "log_prior",
    "loo",
    "metropolis_hastings",
    "model_average",
    "model_matrix",
    "model_table",
    "moran_i",
    "nobs",
    "pairs",
    "pit_residuals",
    "plot",
    "pointwise_loglik",
    "posterior_draws",
    "posterior_epred",
    "posterior_linpred",
    "posterior_predict",
    "posterior_sample",
    "pp_check",
    "predict",
    "prior_beta",
    "prior_cauchy",
    "prior_exponential",
    "prior_gamma",
    "prior_half_cauchy",
    "prior_half_normal",
    "prior_half_student_t",
    "prior_horseshoe",
    "prior_info",
    "prior_info_binomial",
    "prior_info_multinomial",
    "prior_info_normal",
    "prior_info_path",
    "prior_info_sum",
    "prior_jzs",
    "prior_laplace",
    "prior_lognormal",
    "prior_noise_sd",
    "prior_normal",
    "prior_pc",
    "prior_precision",
    "prior_predict",
    "prior_student_t",
    "prior_summary",
    "prior_uniform",
    "ranef",
    "residuals",
    "save",
    "sbc",
    "sd_cdf",
    "sd_density",
    "sd_draws",
    "sd_quantile",
    "sd_to_gamma",
    "simulate",
    "smooth_effects",
    "spatial_bym2",
    "spatial_car",
    "spatial_gp",
    "spatial_range",
    "spatial_spde",
    "spatial_svc",
    "spatiotemporal",
    "summary",
    "svc",
    "temporal",
    "temporal_ar1",
    "temporal_corr",
    "temporal_gp",
    "temporal_multiscale",
    "temporal_rw1",
    "temporal_rw2",
    "temporal_tvc",
    "test_dispersion",
    "test_outliers",
    "test_uniformity",
    "test_zero_inflation",
    "tidy",
    "to_arviz",
    "tulpa",
    "tulpa_criteria",
    "tulpa_kfold",
    "tulpa_loglik",
    "tulpa_many",
    "tulpa_pit",
    "tulpa_powerscale_sensitivity",
    "tulpa_psis",
    "tulpa_reloo",
    "tulpa_smc_fit",
    "tulpa_variogram",
    "tvc",
    "update",
    "vcov",
    "waic",
    "wbic",
]

if not typing.TYPE_CHECKING:  # where it would hide every misspelled name

    def __getattr__(name: str) -> typing.Any:
        if name in __all__:
            return globals().setdefault(name, imports.imported(imports.homes(__name__)[name], name))
        ours = spellings.answer(spellings.FUNCTIONS, name)
        raise AttributeError(f"module 'pytulpa' has no attribute {name!r}{'.' * bool(ours)}{ours}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
