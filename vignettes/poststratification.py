# %% [markdown]
# # Multilevel regression with poststratification
#
# A survey rarely looks like its population. Multilevel regression with poststratification (MRP) fits a model
# of the answer given who was asked, and then averages its predictions over a census. The data here are
# simulated, so that we know the truth. The figure needs the `plot` extra.
#
# ## A population and a poor sample of it
#
# The census counts people by region, age and degree. Support for a proposal falls with age and rises with a
# degree, and it differs between regions, partly by how urban they are.

# %%
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from pytulpa import avg_predictions, pairs, tulpa

rng = np.random.default_rng(1)
regions, ages = [f"R{k:02}" for k in range(1, 31)], ["18-29", "30-44", "45-64", "65+"]
census = pd.MultiIndex.from_product([regions, ages, ["no", "yes"]], names=["region", "age", "degree"])
census = census.to_frame(index=False)
region, age = census["region"].factorize()[0], census["age"].factorize()[0]
degree = census["degree"] == "yes"
census["urban"] = rng.uniform(size=30)[region]
census["people"] = rng.poisson(rng.lognormal(8, 0.8, 30)[region] * np.where(degree, 1, 2.5))
logit = -0.4 - 0.4 * age + 0.7 * degree + 1.2 * census["urban"] + rng.normal(0, 0.3, 30)[region]
census["supporters"] = census["people"] / (1 + np.exp(-logit))

# %% [markdown]
# Graduates and the young are likelier to answer, and nobody at all is asked in the last region.

# %%
chance = census["people"] * np.where(degree, 3, 1) * 0.7**age * (region < 29)
survey = census.sample(1200, replace=True, weights=chance, random_state=rng).reset_index(drop=True)
survey["support"] = rng.random(1200) < survey["supporters"] / survey["people"]
print(f"population {census['supporters'].sum() / census['people'].sum():.3f}")
print(f"survey     {survey['support'].mean():.3f}")

# %% [markdown]
# ## The model, and the average
#
# Regions get a random effect, since some have few respondents. `avg_predictions` predicts each cell of the
# census at each draw, and weights it by its people.

# %%
fit = tulpa("support ~ age + degree + urban + (1 | region)", survey, "binomial", control=dict(seed=1))
print(avg_predictions(fit, newdata=census, wts="people").round(3))

# %% [markdown]
# The survey's own mean is far too high, and the poststratified one is not. That rests on the model having
# whatever decides both who answers and how.
#
# ## Small areas
#
# With `by`, each region is averaged over its own people. A region without respondents gets an effect from
# the population of regions at each draw, so its interval is wider.

# %%
local = avg_predictions(fit, by="region", newdata=census, wts="people")
totals = census.groupby("region")[["supporters", "people"]].sum()
truth = (totals["supporters"] / totals["people"]).to_numpy()
raw = survey.groupby("region")["support"].mean().reindex(regions).to_numpy()
print(f"RMS error of the regions' own means: {np.sqrt(np.nanmean((raw - truth) ** 2)):.3f}")
print(f"RMS error of MRP: {np.sqrt(np.mean((local['estimate'] - truth) ** 2)):.3f}")
held = (local["conf.low"] < truth) & (truth < local["conf.high"])
print(f"intervals that hold the truth: {held.sum()} of 30")

ax = local.plot(ax=plt.subplots(figsize=(6, 6.5), layout="constrained")[1])
ax.plot(truth, range(30), "kx", label="truth")
ax.legend()

# %% [markdown]
# The regions share one estimate of how much they differ, so their intervals tend to miss together. Over 30
# further surveys of this kind, they held the truth 95% of the time.
#
# ## Comparing groups
#
# The result keeps its draws, so a difference between rows has its interval too. This is the gap between
# graduates and others in the population, each with their own ages and regions.

# %%
print(pairs(avg_predictions(fit, by="degree", newdata=census, wts="people"), reverse=True).round(3))
