# %% [markdown]
# # Is a random effect needed?
#
# A model without a random effect is the model with it, at an SD of zero. That point is on the edge of the
# parameter space, and there the groups' effects all vanish at once, so neither a likelihood ratio's
# chi-squared nor BIC's count of parameters applies. The evidence needs neither. We ask the question of two
# data sets from R's lme4, and get two different answers. The figures need the `plot` extra.
#
# ## Batches of dye
#
# `dyestuff2` has five yields from each of six batches. Box and Tiao (1973) simulated it so that the batches'
# means differ by less than chance would suggest, and maximum likelihood puts their SD at exactly zero.

# %%
from matplotlib import pyplot as plt

from pytulpa import bayes_factor, compare_models, load_data, plot, prior_half_cauchy, tulpa

control = dict(seed=1, wbic=True)
dye = load_data("dyestuff2")
pooled = tulpa("Yield ~ 1", dye, control=control)
batches = tulpa("Yield ~ 1 + (1 | Batch)", dye, control=control)
print(batches.VarCorr())

figure, axes = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
plot(batches, "density", "sigma_re[Batch]", ax=axes[0])
plot(batches, "ranef", ax=axes[1])

# %% [markdown]
# The posterior of the SD leans against zero, and no batch stands apart. Yet its mean is not zero: six
# batches cannot rule out a modest SD. An interval for an SD never contains zero, so it cannot say whether
# the term is needed. Comparing the two models can.

# %%
print(bayes_factor(pooled, batches))
print()
print(compare_models(pooled=pooled, batches=batches, criterion="wbic"))

# %% [markdown]
# Both favour the model without batches. How strongly depends on how large an SD the other model expects,
# and the default prior is wide. So try narrower ones.

# %%
for scale in (0.1, 1, 3, 10):
    fit = tulpa("Yield ~ 1 + (1 | Batch)", dye, re_prior=prior_half_cauchy(scale), control=dict(seed=1))
    print(f"half-Cauchy({scale}): log Bayes factor for pooling {pooled.log_evidence - fit.log_evidence:.2f}")

# %% [markdown]
# No prior here makes a case for the batches. The data speak against a large SD, and have nothing to say
# about a tiny one.
#
# ## People short of sleep
#
# `sleepstudy` has the reaction times of 18 people over ten days of a study of restricted sleep (Belenky et
# al. 2003). They may differ in where they start, and in how fast they slow down, and the two may be related.

# %%
sleep = load_data("sleepstudy")
formulas = {
    "no groups": "Reaction ~ Days",
    "intercepts": "Reaction ~ Days + (1 | Subject)",
    "and slopes": "Reaction ~ Days + (Days || Subject)",
    "correlated": "Reaction ~ Days + (Days | Subject)",
}
fits = {name: tulpa(formula, sleep, control=control) for name, formula in formulas.items()}
print(compare_models(fits, criterion="evidence"))
print()
for name, fit in fits.items():
    print(f"{name:>10}: WBIC {fit.wbic().wbic:.1f}, minus the log evidence {-fit.log_evidence:.1f}")

# %% [markdown]
# The intercepts are worth about 50 nats and the slopes nearly 20 more, far beyond what any reasonable prior
# could undo. The correlation adds nothing: the data leave it anywhere in a wide range around zero.
#
# WBIC approximates minus the log evidence, and does so well without groups. With them it is 30 nats or more
# too high, and by a different amount in each model: it needs many rows for each parameter, and each person
# has ten. Where groups are small, trust the evidence. `compare_models` refuses to rank such models by WBIC
# when the evidence contradicts it.

# %%
print(fits["correlated"].VarCorr())

figure, axes = plt.subplots(1, 3, figsize=(10, 4), layout="constrained")
plot(fits["correlated"], "ranef", ax=axes[:2])
plot(fits["correlated"], "prior", "cor_re", ax=axes[2])

# %% [markdown]
# ## What it changes
#
# All four models agree on the mean loss a day. But without the slopes, a model takes 180 rows as that many
# pieces of evidence about it, when there are only 18 people, and is too sure.

# %%
for name, fit in fits.items():
    print(f"{name:>10}: {fit.draws['Days'].mean():.1f} ms a day, SD {fit.draws['Days'].std():.2f}")

# %% [markdown]
# The groups matter most for prediction. On day 9, the mean for two people in the study is known fairly
# well. That for someone new, whose effects are drawn from the population, is not.

# %%
people = {"Days": [9, 9, 9], "Subject": ["308", "309", "new"]}
print(fits["and slopes"].predict(people, se_fit=True))
