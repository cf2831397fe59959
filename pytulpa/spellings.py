"""Answers to names from brms, glmmTMB, mgcv, emmeans and the like: our spelling, or "not available"."""

_OWN_MODEL = "Write the likelihood for tulpa_smc_fit()."


def _table(answers: dict[str, str]) -> dict[str, str]:
    return {name: answer for names, answer in answers.items() for name in names.split()}


def _none(nearest: str = "") -> str:
    return f"It is not available. {nearest}".rstrip()


_PRIORS = (
    "Set `beta_prior`, `phi_prior` and `re_prior`, as in "
    'beta_prior={".": prior_normal(0, 1)} for every slope.'
)

# Calls in a formula.
TERMS = _table(
    {
        "bf brmsformula lf list": 'Pass the formulas apart: "y ~ x", with dispformula="~ z" for sigma, shape '
        'or phi, and ziformula="~ z" for zi or hu.',
        "nlf": _none(f"Formulas are linear in their coefficients. {_OWN_MODEL}"),
        "mvbind mvbf": _none("Fit each response by itself."),
        "ar1 ar hetar1": 'For AR(1), pass temporal=temporal_ar1("time", group_var="g"). Higher orders '
        "are not available.",
        "ma arma toep homtoep": _none('The nearest is temporal=temporal_ar1("time", group_var="g").'),
        "car": 'Pass spatial=spatial_car(W, group_var="area"), or spatial_bym2().',
        "sar": _none('The nearest is spatial=spatial_car(W, group_var="area", proper=True).'),
        "gp mat gau": 'Pass spatial=spatial_gp("~ x + y"), or temporal=temporal_gp("t").',
        "ou": 'Pass temporal=temporal_gp("t"), or temporal_ar1("t"), which takes irregular times.',
        "t2": "Write te(x, z).",
        "ti": _none("te(x, z) has the main effects and their interaction."),
        "mo": _none(
            "The nearest is C(x, contr.sdif), whose coefficients are the steps between levels. To make them "
            'all rise, pass beta_prior={"C(x, contr.sdif)": prior_half_normal(sd)}.'
        ),
        "cs": _none(
            'For effects by category, use family="multinomial". For compound symmetry, write '
            "(1 | g) + (1 | g:f)."
        ),
        "cosy homcs": "Write (1 | g) for compound symmetry, or (1 | g) + (1 | g:f).",
        "us unstr": "Write (0 + f | g): a term's covariance is unstructured already.",
        "diag": "Write (x || g).",
        "homdiag": "Write (1 | g:f).",
        "rr propto equalto fcor": _none(_OWN_MODEL),
        "gr": "Write (1 | g). Its `by`, `cov` and `dist` are not available.",
        "mm mmc": _none("A row belongs to one level of each grouping factor."),
        "me": _none('For known errors in the response, write "y | se(s) ~ x".'),
        "mi": _none('Drop incomplete rows with na_action="omit", or impute them first.'),
        "rate": "Write + offset(log(exposure)).",
        "subset": "Filter `data` first.",
        "thres dec vint vreal index": _none(),
        "pspline lo": "Write s(x).",
        "rcs nsk": "Write ns(x, df), or s(x).",
        "ridge": "Write the columns alone, and set `beta_prior`.",
        "tt": _none("For covariates that change, write Surv(start, stop, event)."),
        "Error": "Write (1 | g/f) for Error(g/f).",
        "dummy": 'Write as.numeric(f == "level").',
        "logit": "Write qlogis(p).",
        "invlogit inv_logit expit": "Write plogis(x).",
        "reorder fct_relevel": 'Write relevel(f, "level"), or factor(f, levels = c(...)).',
        "numFactor": 'Pass spatial=spatial_gp("~ x + y"), or temporal=temporal_gp("t").',
    }
)

# Keywords of tulpa().
ARGUMENTS = _table(
    {
        "prior priors": _PRIORS,
        "prior_intercept": 'Pass beta_prior={"(Intercept)": prior}, which is on the raw columns.',
        "prior_aux": "Pass `phi_prior`.",
        "prior_covariance": "Pass `re_prior`.",
        "prior_smooth sp": "Pass `prior_sigma` inside s().",
        "prior_PD sample_prior": "Call prior_predict() with the same arguments.",
        "chains": 'Pass mode="hmc", control=dict(n_chains=...). The default mode needs no chains.',
        "iter draws": 'Pass control=dict(n_particles=...), or mode="hmc", control=dict(n_iter=...).',
        "cores threads": "Pass control=dict(n_threads=...).",
        "refresh silent": "Pass control=dict(verbose=...).",
        "algorithm backend": 'Pass `mode`, such as "smc", "hmc" or "laplace".',
        "REML method nAGQ select gamma": "Leave it out: variances are integrated over, not optimised.",
        "autocor correlation": 'Pass temporal=temporal_ar1("time", group_var="g").',
        "data2": 'Pass the adjacency matrix in spatial=spatial_car(W, group_var="area").',
        "random": "Put it in the formula, as + (1 | g).",
        "zi hu": "Pass `ziformula`.",
        "sigma": "Pass `dispformula` for a predictor, or hold the variance with `phi`.",
        "map": "Hold parameters with `phi` and `sigma_re`, and a coefficient with offset().",
        "knots": 'For a cycle, write s(x, bs = "cc", period = c(lo, hi)); else ns(x, knots = c(...)).',
        "file": "Call fit.save(path), and load_fit(path).",
        "dist": 'Pass `family`, as in family="weibull".',
        "na.action": "Pass `na_action`.",
        "init inits start QR save_pars": "Leave it out: it is not needed.",
        "threshold": _none("Each cutpoint is free."),
        "stanvars nl": _none(_OWN_MODEL),
        "factors": "Latent factors are not available in formulas; write the likelihood for tulpa_smc_fit().",
        "estimate_phi": "phi is estimated whenever `phi` is omitted.",
        "hyperprior": "Set `re_prior` and `phi_prior`.",
        "offset": "Put it in the formula, as + offset(log(exposure)).",
        "subset": "Filter `data` first.",
        "link": 'Add it to the family as a suffix, as in "binomial_probit".',
        "contrasts": "Set them in the formula, as C(f, contr.sum).",
        "random_state": "Pass control=dict(seed=...).",
    }
)

# Keywords of the generics. An answer is given only by those that lack the keyword.
OPTIONS = _table(
    {
        "re_formula re.form": "Ours is `re_form`.",
        "allow_new_levels allow.new.levels sample_new_levels": "New groups come from the population.",
        "nsamples draws": "Ours is `ndraws`.",
        "prob probs": "Ours is `level`, or `conf_level`.",
        "se.fit": "Ours is `se_fit`.",
        "newdata": "For new rows, use predict() or posterior_predict().",
        "re_form": "Use predict() or posterior_predict(), which take it.",
        "adjust": "Posterior intervals are not adjusted for multiple comparisons.",
        "cov_reduce cov.reduce cov_keep offset": "Give the column's values in `at`.",
        "condVar conf_int conf.int": "Leave it out: intervals are always given.",
        "moment_match reloo": "For rows of high Pareto k, use tulpa_reloo().",
        "dpar": 'Pass type="disp", "zprob" or "conditional" to predict() or emmeans().',
        "regrid": 'Pass type="response" to emtrends(), or use avg_predictions().',
        "alpha": "Ours is `level`, or `conf_level`, which is 1 - alpha.",
        "variable pars": "Pick columns of fit.draws, or pass names to confint().",
        "summary": "The draws are the columns of fit.draws.",
        "scope class": "Name parameters as fit.param_names does, as in sigma_re[g].",
    }
)

# Keywords of plot().
PLOT_OPTIONS = OPTIONS | _table(
    {
        "variable pars effects": "Ours is `term`.",
        "conditions int_conditions": "Hold columns with `at`, and draw several values with `by`.",
        "re_formula re_form": "Name the grouping factor in `by` or `at`.",
        "dpar": 'Use plot(emmeans(fit, "x", at=..., type="disp")), or type="zprob".',
        "method interval": 'For a band of new responses, draw predict(interval="prediction").',
    }
)

# The types of bayesplot's checks that pp_check() lacks.
CHECKS = _table(
    {
        "ecdf_overlay ecdf_overlay_grouped": 'Use "km_overlay", which draws one less the ECDF.',
        "loo_pit loo_pit_overlay loo_pit_qq loo_pit_ecdf pit_ecdf": "Use check_model(), or tulpa_pit().",
        "error_scatter error_scatter_avg error_binned error_hist": "Use check_model().",
        "hist dens boxplot freqpoly": 'The nearest is "dens_overlay".',
        "ribbon loo_intervals loo_ribbon": 'The nearest is "intervals".',
    }
)

OTHER_FAMILIES = _table(
    {
        "normal": "Use 'gaussian'.",
        "bernoulli logistic logit": "Use 'binomial'.",
        "probit": "Use 'binomial_probit'.",
        "quasipoisson": "Use 'neg_binomial_1', whose variance is also proportional to its mean.",
        "quasibinomial": "Use 'beta_binomial' for overdispersed successes, or 'beta' for proportions.",
        "zip zero_inflated_poisson": "Use 'poisson' with a `ziformula`.",
        "zinb zero_inflated_negbinomial": "Use 'neg_binomial_2' with a `ziformula`.",
        "hurdle_gamma zigamma": "Use 'gamma' with a `ziformula`.",
        "hurdle_lognormal": "Use 'lognormal' with a `ziformula`.",
        "hurdle_negbinomial": "Use 'truncated_neg_binomial_2' with a `ziformula`.",
        "zero_inflated_beta": "Use 'beta' with a `ziformula`.",
        "zero_one_inflated_beta": "Use 'ordbeta' for proportions that reach 0 and 1.",
        "tobit": "Use 'gaussian' with a censored response, as in y | cens(c) ~ x.",
        "student scat t_family": "Use 't', with its degrees of freedom as `phi2`.",
        "negbinomial nb": "Use 'neg_binomial_2'.",
        "geometric": "Use 'neg_binomial_2' with phi=1.",
        "truncated_nbinom2": "Use 'truncated_neg_binomial_2'.",
        "truncated_nbinom1": "Use 'neg_binomial_1' with y | trunc(lb = 1) ~ x.",
        "betabinomial": "Use 'beta_binomial'.",
        "beta_family betar": "Use 'beta'.",
        "inverse.gaussian": "Use 'inverse_gaussian'.",
        "tw": "Use 'tweedie', with its power as `phi2`.",
        "ocat cumulative": "Use 'ordinal', or 'ordinal_probit' for that link.",
        "multinom categorical": "Use 'multinomial'.",
        "gaulss": "Use 'gaussian' with a `dispformula`.",
        "gammals": "Use 'gamma' with a `dispformula`.",
        "ziplss hurdle_poisson": "Use 'truncated_poisson' with a `ziformula`.",
        "cnorm": "Use 'gaussian' with y | cens(lower, upper) ~ x.",
        "zero_inflated_binomial": "Use 'binomial' with a `ziformula`.",
        "zero_inflated_beta_binomial": "Use 'beta_binomial' with a `ziformula`.",
        "cox coxph cox.ph": _none("The nearest is 'weibull', whose hazards are also proportional."),
        "sratio cratio acat": _none("The nearest is 'ordinal', the cumulative model."),
        "compois com_poisson genpois nbinom12 bell": _none("For overdispersion, use 'neg_binomial_1'."),
        "skew_normal skewnormal exgaussian shifted_lognormal shash asym_laplace von_mises wiener frechet "
        "gen_extreme_value gevlss dirichlet mixture mvn": _none(_OWN_MODEL),
    }
)

# Functions, as names in the package or methods of a fit.
FUNCTIONS = TERMS | _table(
    {
        "brm stan_glm stan_glmer stan_lmer stan_gamm4 stan_polr stan_betareg "
        "glmmTMB gam bam gamm lm glm lmer glmer lme gls glm_nb polr clm clmm multinom betareg "
        "zeroinfl survreg": "Use tulpa(formula, data, family).",
        "coxph": _none(
            'The nearest is tulpa("Surv(time, event) ~ x", data, "weibull"), whose hazard ratios are '
            'pairs(emmeans(fit, "x", type="hazard", times=1)).'
        ),
        "AIC BIC aic bic deviance": "Use loo(), wbic() or logLik().",
        "sigma": 'Use summary().sigma, or confint("sigma").',
        "prior set_prior": _PRIORS,
        "get_prior default_prior": "Use prior_summary(fit), or prior_predict().",
        "normal student_t cauchy exponential laplace horseshoe": "Ours start with prior_: prior_normal().",
        "hs": "Use prior_horseshoe().",
        "lasso": "Use prior_laplace().",
        "lkj decov": 'Pass re_prior={"eta": ...}.',
        "s te Surv": 'Write it in the formula, as "y ~ s(x)" or "Surv(time, event) ~ x".',
        "conditional_effects marginal_effects emmip": 'Use plot(fit, "predictions"), or plot(emmeans(...)).',
        "plot_predictions": 'Use plot(fit, "predictions").',
        "conditional_smooths": "Use smooth_effects(fit).",
        "spatiotemporal_effects latent_effects": "Use field_effects(fit, term).",
        "spatial_car_proper": "Use spatial_car(W, proper=True).",
        "mcmc_plot": "Use plot(fit, type).",
        "params coefficients coef_": "Use coef().",
        "bse": "See summary().",
        "posterior_interval conf_int": "Use confint().",
        "posterior_summary describe_posterior": "Use summary() or tidy().",
        "posterior_samples": "Use as_draws_df().",
        "predictive_interval": 'Use predict(interval="prediction").',
        "log_lik": "Use pointwise_loglik().",
        "loo_compare anova drop1": "Use compare_models().",
        "add_criterion": "Call loo(fit) or waic(fit) when it is needed.",
        "kfold": "Use tulpa_kfold().",
        "reloo": "Use tulpa_reloo().",
        "loo_model_weights model_weights pp_average": "Use model_average().",
        "bridge_sampler": "Use logLik(), which is the log evidence.",
        "rhat neff_ratio": "Use diagnostics().",
        "variables parnames": "Use fit.param_names.",
        "slopes": "Use avg_slopes().",
        "regrid": 'For a difference on the response scale, use hypothesis(means, "b1 > b2").',
        "eff_size": 'Use hypothesis(fit, "x / sigma > 0"), whose estimate is the standardised effect.',
        "lsmeans ref_grid marginal_means": "Use emmeans().",
        "predictions augment": "Use predict(se_fit=True), or avg_predictions().",
        "comparisons": "Use avg_comparisons().",
        "bootMer profile": "Use confint(), which takes any parameter by name.",
        "simulateResiduals gam_check": "Use pit_residuals() or check_model().",
        "stancode make_stancode launch_shinystan loo_R2 concurvity joint_tests": _none(),
    }
)


def answer(table: dict[str, str], name: str) -> str:
    """The table's answer after a space, or nothing. A prefix such as ``brms::`` is ignored."""
    found = table.get(name.rpartition(":")[2])
    return f" {found}" if found else ""
