"""Every generic either works on every kind of fit, or refuses it in the package's own words."""

import functools
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import pytulpa as pt
from pytulpa.dispatch import GenericFunction
from tests.model_zoo import table
from tests.storage.kinds import MAKERS, fit_of

GENERICS = [name for name in pt.__all__ if isinstance(getattr(pt, name), GenericFunction)]


def mixture(formula, family="gaussian", **arguments):
    return functools.partial(pt.tulpa, formula, table(), family, control=dict(seed=1), **arguments)


MIXTURES = {
    "no predictor": mixture("real ~ 1"),
    "no coefficient": mixture("count ~ 0 + offset(log(exposure)) + (1 | g)", "poisson"),
    "aliased": mixture("real ~ x + I(2 * x) + f"),
    "horseshoe": mixture("real ~ x + z + f", beta_prior=pt.prior_horseshoe()),
    "survey": mixture("real ~ x + (1 | g)", weights="exposure", weights_type="sampling"),
    "binary groups": mixture("I(real > 1) ~ x + (1 | g)", "binomial"),
    "ordinal groups": mixture("grade ~ x + (1 | g)", "ordinal"),
    "zeros by group": mixture("sparse ~ x", "poisson", ziformula="~ (1 | g)"),
    "multinomial smooth": mixture("grade ~ s(x, k = 5)", "multinomial"),
    "censored smooth": mixture("Surv(amount, z < 1) ~ s(x, k = 5) + f", "lognormal"),
    "slope in time": mixture("real ~ x", temporal=pt.temporal_tvc("w", terms="x")),
    "slope in space": mixture("real ~ x", spatial=pt.spatial_svc("~ exposure + z", terms="x")),
}
KINDS = [*MAKERS, *MIXTURES]


@functools.cache
def fit_for(kind):
    return MIXTURES[kind]() if kind in MIXTURES else fit_of(kind)


def sites(fit):
    return np.random.default_rng(0).random((len(fit.y) if "y" in fit else fit.N, 2))


# The least that these need beyond the fit, and settings that keep them quick.
ARGUMENTS = {
    "bayes_factor": lambda fit: dict(b=fit),
    "check_model": lambda fit: dict(nsim=50, plot=False),
    "emtrends": lambda fit: dict(var="x"),
    "hypothesis": lambda fit: dict(hypothesis=f"`{fit.param_names[0]}` > 0"),
    "moran_i": lambda fit: dict(coords=sites(fit)),
    "plot": lambda fit: dict(type="intervals", term=fit.param_names[0]),
    "prior_info_path": lambda fit: dict(sd=[1, 2]),
    "sbc": lambda fit: dict(n_sim=2),
    "tulpa_kfold": lambda fit: dict(K=2),
    "tulpa_reloo": lambda fit: dict(k_threshold=2),
    "tulpa_variogram": lambda fit: dict(coords=sites(fit)),
}
# These fit again, so they take one kind for each sort of response, prior and latent term.
REFITTING = ("bayes_factor", "prior_info", "prior_info_path", "sbc", "tulpa_kfold", "update")
REFITTED = (
    *("gaussian", "beta_binomial", "multinomial", "ordinal", "hurdle", "dispersion", "awkward", "custom"),
    *("mode laplace", "mode imh_laplace", "late entry", "interval", "truncated", "meta-analysis", "areas"),
    *("no predictor", "no coefficient", "survey", "horseshoe", "censored smooth"),
)

# Which fits a generic must take, where that is not all from a formula, so that a refusal hides no fault.
_TERMS = {
    "field_effects": ("areas", "sites", "smooth and series", "slope in time", "slope in space"),
    "smooth_effects": ("smooth and series", "multinomial smooth", "censored smooth"),
    "spatial_range": ("areas", "sites", "slope in space"),
    "svc": ("slope in space",),
    "temporal": ("smooth and series",),
    "temporal_corr": ("smooth and series",),
    "tvc": ("slope in time",),
}
_DRAWS = ("as_draws", "posterior_sample", "to_arviz")
_SOMETIMES = ("avg_comparisons", "avg_slopes", "bayes_factor", "bridge_sampling", "emtrends", "logLik", "sbc")
_DENSITY = ("log_prior", "prior_info", "prior_info_path", "tulpa_powerscale_sensitivity")


def is_required(name, kind, fit):
    if name in _TERMS:
        return kind in _TERMS[name]
    if name in ("wbic", "learning_coefficient"):
        return fit.tempered_beta is not None
    if name.startswith(_DRAWS):
        return fit.draws is not None
    if name in _SOMETIMES:
        return kind in ("poisson", "beta_binomial", "ordinal", "hurdle", "meta-analysis")
    return "formula" in fit and not (name in _DENSITY and "horseshoe" in kind)


@pytest.mark.filterwarnings("ignore:Dropped .* aliased")
@pytest.mark.parametrize("kind", KINDS)
def test_each_generic_works_or_refuses_clearly(kind, tmp_path):
    fit, faults = fit_for(kind), {}
    for name in GENERICS:
        if name in REFITTING and kind not in REFITTED:
            continue
        arguments = dict(path=tmp_path / "fit") if name == "save" else ARGUMENTS.get(name, lambda _: {})(fit)
        try:
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always", pt.TulpaWarning)
                result = getattr(pt, name)(fit, **arguments)
            assert repr(result)
            if isinstance(result, pd.Series | pd.DataFrame) and "estimate" in result and len(result):
                assert said or result["estimate"].notna().any()
        except pt.InputError as error:  # not InputTypeError, which is a missing method or a wrong call
            if is_required(name, kind, fit):
                faults[name] = f"refused: {error}"
        except Exception as error:
            faults[name] = repr(error)
        finally:
            plt.close("all")
    assert not faults


def test_the_lists_name_real_generics_and_kinds():
    assert {*ARGUMENTS, *REFITTING, *_TERMS, *_SOMETIMES, *_DENSITY} <= {*GENERICS}
    assert {*REFITTED}.union(*_TERMS.values()) <= {*KINDS}
    assert not MAKERS.keys() & MIXTURES.keys()


def test_a_truncated_fit_has_its_likelihood_information():
    fit = fit_for("late entry")
    info = fit.prior_info()
    assert np.isnan(info.prior_information) and "truncated density" in str(info)
    assert info.likelihood_information > 0


def test_bridge_sampling_under_shrinkage_points_to_the_evidence():
    with pytest.raises(pt.InputError, match="has its evidence already"):
        fit_for("horseshoe").bridge_sampling()
