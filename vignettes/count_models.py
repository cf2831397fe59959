# %% [markdown]
# # Choosing a model for counts
#
# `quine` holds the days that 146 children in New South Wales were absent in a school year, with each one's
# ethnicity (`Eth`: Aboriginal or not), sex, age group and learner status. The data are S. Quine's, from
# Aitkin (1978), by way of R's MASS. We fit a Poisson model, find out how it fails, and weigh two remedies: a
# negative binomial, and extra zeros. The figures need the `plot` extra.

# %%
from matplotlib import pyplot as plt

from pytulpa import bayes_factor, compare_models, load_data, loo, plot, pp_check, summary, tulpa

d = load_data("quine")
print(d["Days"].agg(["mean", "var", "max"]).round(1).to_dict())
print("zeros:", (d["Days"] == 0).sum())

# %% [markdown]
# ## Start with Poisson
#
# A Poisson count's variance equals its mean. Here it is 16 times the mean, though the predictors might
# account for that.

# %%
formula = "Days ~ Eth * Age + Sex + Lrn"
control = dict(seed=1, wbic=True)
poisson = tulpa(formula, d, "poisson", control=control)

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
pp_check(poisson, type="intervals", seed=1, ax=axes[0])
plot(loo(poisson, quiet=True), ax=axes[1])

# %% [markdown]
# They do not. On the left, one child in ten should fall outside the 90% interval of their simulated counts,
# and more than half do. On the right, a high Pareto k marks a child who moves the posterior so much that
# leaving them out cannot be estimated from this fit: another sign of a model that is too sure of itself.
#
# ## Two remedies
#
# The negative binomial lets each child's rate vary around what the predictors say. Zero inflation adds a
# class of children who are never absent. Either, or both, could make the counts more spread out.

# %%
fits = {
    "Poisson": poisson,
    "zero-inflated Poisson": tulpa(formula, d, "poisson", ziformula="~ 1", control=control),
    "negative binomial": tulpa(formula, d, "neg_binomial_2", control=control),
    "zero-inflated neg. binomial": tulpa(formula, d, "neg_binomial_2", ziformula="~ 1", control=control),
}

figure, axes = plt.subplots(2, 2, figsize=(10, 6.4), layout="constrained")
for ax, (name, fit) in zip(axes.flat, fits.items(), strict=True):
    pp_check(fit, seed=1, ax=ax).set_title(name)

# %% [markdown]
# Zero inflation mends the Poisson's first bar and leaves the rest: too few small counts, and too few large
# ones. Both negative binomials come much closer, though the data have fewer absences of 1 to 4 days than
# they expect, and more of 5 to 8. Two statistics show the same split between the models.

# %%
figure, axes = plt.subplots(2, 3, figsize=(10, 5.2), layout="constrained", sharex="row")
for column, name in zip(axes.T, list(fits)[:3], strict=True):
    pp_check(fits[name], type="stat", stat="zeros", seed=1, ax=column[0]).set_title(name)
    pp_check(fits[name], type="stat", stat="sd", seed=1, ax=column[1])

# %% [markdown]
# ## Compare
#
# Each fit already has its evidence, the probability of the data under the model and its priors, and its WBIC.

# %%
print(compare_models(fits, criterion="evidence"))
print()
print(compare_models(fits, criterion="wbic"))

# %% [markdown]
# Both Poisson models are hundreds of nats behind. The two that remain are close, so compare them directly,
# and by how well each predicts a child who was left out. That is what `compare_models` does by default,
# with a refit for any child whose Pareto k is high.

# %%
plain, inflated = fits["negative binomial"], fits["zero-inflated neg. binomial"]
print(bayes_factor(plain, inflated))

table = compare_models(plain=plain, inflated=inflated)
print()
print(table)
plot(table)

# %% [markdown]
# The evidence leans a little towards the plain negative binomial. That lean depends on the prior for the
# share of extra zeros, which allows far larger shares than the data do. Leave-one-out hardly depends on that
# prior, and cannot tell the two apart. Nothing calls for the extra parameter, so we keep the plain model.
#
# ## Read the chosen model

# %%
print(summary(plain))

figure, axes = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
plot(plain, "intervals", ax=axes[0])
plot(plain, "predictions", "Age", by="Eth", ax=axes[1])

# %% [markdown]
# The coefficients are on the log scale, and with an interaction the predictions are easier to read: the gap
# between the two groups is in the middle age groups, F1 and F2. The choice of family matters for such a
# claim. The Poisson fit's posterior SDs are only about 30% of these, a precision that the data do not
# have.

# %%
print((poisson.draws.std() / plain.draws.std())[poisson.fixed_names].round(2).to_string())
