"""Prior distributions, and the arithmetic between a Gamma precision and its standard deviation."""

from pytulpa.priors.base import Prior
from pytulpa.priors.from_scipy import as_prior
from pytulpa.priors.gamma_precision import gamma_to_sd, sd_cdf, sd_density, sd_draws, sd_quantile, sd_to_gamma
from pytulpa.priors.interval import prior_beta, prior_uniform
from pytulpa.priors.noise import prior_noise_sd, prior_precision
from pytulpa.priors.plain import prior_from_dict, prior_to_dict
from pytulpa.priors.positive import (
    prior_exponential,
    prior_gamma,
    prior_half_cauchy,
    prior_half_normal,
    prior_half_student_t,
    prior_lognormal,
    prior_pc,
)
from pytulpa.priors.real import prior_cauchy, prior_normal, prior_student_t
from pytulpa.priors.shrinkage import prior_horseshoe, prior_jzs, prior_laplace
from pytulpa.priors.unconstrained import Unconstrained

__all__ = [
    "Prior",
    "Unconstrained",
    "as_prior",
    "gamma_to_sd",
    "prior_beta",
    "prior_cauchy",
    "prior_exponential",
    "prior_from_dict",
    "prior_gamma",
    "prior_half_cauchy",
    "prior_half_normal",
    "prior_half_student_t",
    "prior_horseshoe",
    "prior_jzs",
    "prior_laplace",
    "prior_lognormal",
    "prior_noise_sd",
    "prior_normal",
    "prior_pc",
    "prior_precision",
    "prior_student_t",
    "prior_to_dict",
    "prior_uniform",
    "sd_cdf",
    "sd_density",
    "sd_draws",
    "sd_quantile",
    "sd_to_gamma",
]
