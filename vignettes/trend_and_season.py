# %% [markdown]
# # A trend, a season and a forecast
#
# `mauna_loa` holds monthly means of the carbon dioxide in the air over Hawaii, in parts per million, from
# Keeling and Whorf (2004). We fit the years 1985 to 1997, ask by the evidence which parts the model needs,
# and forecast the four years that follow. The figures need the `plot` extra.

# %%
import pandas as pd

from pytulpa import compare_models, load_data, plot, predict, temporal_corr, temporal_multiscale, tulpa

d = load_data("mauna_loa")
d["date"] = pd.to_datetime(d[["year", "month"]].assign(day=1))
past, future = d[d["year"].between(1985, 1997)], d[d["year"] > 1997]

# %% [markdown]
# ## Which parts?
#
# The trend is a second-order random walk: a line whose slope drifts. The season is a walk around the twelve
# months. Dates a calendar month apart count as one step, although months differ in length. The third model
# adds departures from the trend that last for some months, as an AR(1) process.

# %%
control = dict(seed=1)


def fit_with(**parts):
    return tulpa("co2 ~ 1", past, temporal=temporal_multiscale("date", **parts), control=control)


line = tulpa("co2 ~ date", past, temporal=temporal_multiscale("date", None, 12, None), control=control)
trend = fit_with(seasonal=12, short_term=None)
full = fit_with(seasonal=12, short_term="ar1")
print(compare_models(line=line, trend=trend, full=full, criterion="evidence"))

# %% [markdown]
# A straight line is far behind, and the data barely choose between the other two. Here are the parts of the
# third, each in parts per million. The AR(1)'s band is wide because its level trades off with the intercept.

# %%
plot(full, "temporal", "all")
print(temporal_corr(full, probs=(0.025, 0.5, 0.975)).filter(regex="sigma|rho", axis=0).round(3))

# %% [markdown]
# ## The forecast
#
# Later months are drawn given the fitted field. The band for a new measurement is hardly wider than that for
# the mean, since nearly all the doubt is about the trend. The red points are months that the fit did not see.

# %%
ax = plot(full, "temporal", ahead=len(future))
ax.plot(future["date"], future["co2"], ".", color="C3", markersize=4)

for name, fit in dict(line=line, trend=trend, full=full).items():
    band = predict(fit, future, interval="prediction")
    inside = future["co2"].between(band["lower"], band["upper"]).mean()
    width = (band["upper"] - band["lower"]).iloc[-1]
    print(f"{name}: {inside:.0%} of the months inside the 95% band, which ends {width:.1f} ppm wide")

# %% [markdown]
# ## The same with smooths
#
# `s()` does the same job with thirty splines in place of a node for each month, and suits irregular dates or
# very many. It goes on straight beyond the data, though, so its bands allow for no later change of slope.

# %%
formula = 'co2 ~ s(date) + s(month, bs = "cc", k = 12, period = c(0.5, 12.5))'
plot(tulpa(formula, past, control=control), "smooth")
