# %% [markdown]
# # Survival times
#
# `lung` follows 228 patients with advanced lung cancer (Loprinzi et al., 1994, by way of R's survival).
# `time` is in days. `status` is 2 for a death, and 1 for a patient who was still alive then, whose time is
# *censored*. We choose a distribution, check it, and turn it into curves and medians. Then we add a frailty
# to other data. The figures need the `plot` extra.

# %%
import pandas as pd
from matplotlib import pyplot as plt

from pytulpa import bayes_factor, compare_models, load_data, plot, pp_check, predict, tidy, tulpa

lung = load_data("lung").dropna(subset="ph.ecog")
lung["sex"] = pd.Categorical.from_codes(lung["sex"] - 1, ["male", "female"])
print(len(lung), "patients,", (lung["status"] == 1).sum(), "censored")

# %% [markdown]
# ## Choose a distribution
#
# `Surv()` is written as in R. A death adds its density to the likelihood, and a censored time adds the
# probability of living longer. `ph.ecog` grades how far the illness limits the patient, from 0 to 3.

# %%
formula, control = "Surv(time, status) ~ age + sex + ph.ecog", dict(seed=1)
families = ("weibull", "gamma", "loglogistic", "lognormal", "exponential")
fits = {family: tulpa(formula, lung, family, control=control) for family in families}
print(compare_models(**fits))

# %% [markdown]
# The Weibull and the gamma predict about equally well, and the others worse. To see why, set each model's
# curve over the Kaplan-Meier estimate, which assumes no distribution.

# %%
figure, axes = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained", sharey=True)
for ax, family in zip(axes, ("weibull", "lognormal", "exponential"), strict=True):
    plot(fits[family], "survival", ax=ax).set_title(family)

# %% [markdown]
# The lognormal leaves too many patients alive after two years. The exponential has a constant hazard, so it
# loses too many in the first months. We keep the Weibull, and check it for each sex. `pp_check` draws the
# same estimate over those of data sets simulated from the fit.

# %%
fit = fits["weibull"]
figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
plot(fit, "survival", by="sex", ax=axes[0])
pp_check(fit, seed=1, ax=axes[1])

# %% [markdown]
# ## Read the coefficients
#
# As in `survreg`, the linear predictor is the log of the time scale. So an exponentiated coefficient is a
# *time ratio*: it multiplies the median, and every other quantile. `phi` is the shape. Under a Weibull, the
# log hazard ratio is minus the coefficient times the shape, which we can take draw by draw.

# %%
print(tidy(fit, exponentiate=True).round(2))
hazard_ratio = fit.draws.eval("exp(-sexfemale * phi)")
print(hazard_ratio.quantile([0.025, 0.5, 0.975]).round(2).to_dict())
print(f"shape {fit.phi:.2f}")

# %% [markdown]
# At the same age and grade, women live about half as long again as men. The shape is above 1, so the hazard
# rises with time.
#
# ## Curves and medians for new patients

# %%
new = pd.DataFrame({"age": 60, "sex": ["male", "female"], "ph.ecog": 1}, index=["man", "woman"])
print(predict(fit, new, type="survival", times=[180, 365, 730]).round(2))
print(predict(fit, new, type="quantile", p=0.5, se_fit=True).round(0))

# %% [markdown]
# Those intervals are for the median of such patients. One patient's own time is far less certain:

# %%
print(predict(fit, new, interval="prediction", level=0.8)[["lower", "upper"]].round(0))

# %% [markdown]
# ## Are the hazards proportional?
#
# They are if the groups share one shape. `dispformula` gives each sex its own, as `strata()` does in
# `survreg`, and the evidence says whether the data need that.

# %%
two_shapes = tulpa(formula, lung, "weibull", dispformula="~ sex", control=control)
print(two_shapes.confint().loc["disp_sexfemale"].round(2).to_dict())
print(f"log evidence for two shapes over one: {two_shapes.log_evidence - fit.log_evidence:.1f}")

# %% [markdown]
# The interval for the log of the shapes' ratio includes zero, and one shape has the higher evidence.
#
# ## A frailty
#
# `kidney` has two times to infection for each of 38 dialysis patients (McGilchrist and Aisbett, 1991). A
# random intercept lets some patients be more prone than others.

# %%
kidney = load_data("kidney")
plain = tulpa("Surv(time, status) ~ age + sex", kidney, "weibull", control=control)
frail = tulpa("Surv(time, status) ~ age + sex + (1 | id)", kidney, "weibull", control=control)
print(frail.draws["sigma_re[id]"].quantile([0.025, 0.5, 0.975]).round(2).to_dict())
print(bayes_factor(frail, plain))
plot(frail, "ranef")

# %% [markdown]
# The evidence favours a frailty, though not decisively, and patient 21 stands out for his long times.
# [The manual](../docs/responses.md) covers left and interval censoring, and late entry.
