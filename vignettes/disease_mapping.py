# %% [markdown]
# # Disease mapping: is space needed?
#
# North Carolina recorded 667 sudden infant deaths in its 100 counties from 1974 to 1978 (Cressie and Read
# 1985). Small counties have wild raw rates, so a map of risk has to pool them. It can pool each county with
# the whole state, or with its neighbours. The evidence says which the data support. The figures need the
# `plot` extra.
#
# ## Three models of the counties
#
# The offset is the count that each county's births would give at the state's rate. BYM2 adds to each log
# risk a field with SD s, of whose variance a share rho is smooth over the graph of neighbours. Its s has the
# same default prior as a random intercept's SD, so the last two models differ only in that share.

# %%
import numpy as np

from pytulpa import adjacency, compare_models, field_effects, load_data, plot, spatial_bym2, tulpa

sids, W = load_data("nc_sids"), adjacency(load_data("nc_sids_edges"))
sids["expected"] = sids["BIR74"] * sids["SID74"].sum() / sids["BIR74"].sum()
sids["nonwhite"] = sids["NWBIR74"] / sids["BIR74"]


def three_models(formula):
    shared = dict(data=sids, family="poisson", control=dict(seed=1))
    return dict(
        pooled=tulpa(formula, **shared),
        independent=tulpa(formula + " + (1 | area)", **shared),
        spatial=tulpa(formula + " + spatial(area)", spatial=spatial_bym2(W), **shared),
    )


plain = three_models("SID74 ~ offset(log(expected))")
print(compare_models(**plain, criterion="evidence"))
print()
print(plain["spatial"].spatial_range())

# %% [markdown]
# The counties differ, and neighbours are alike: the spatial model has most of the probability, and rho is
# high. The map shows the log relative risks, which are highest in the north-east and the south. With a
# GeoDataFrame of the counties, `geometry=` would draw their polygons.

# %%
plot(plain["spatial"], "spatial", coords="~ easting + northing")

# %% [markdown]
# ## With a covariate
#
# A field stands in for whatever varies smoothly and is missing from the formula. The share of births that
# were not white varies in much the same pattern, so ask again with it.

# %%
adjusted = three_models("SID74 ~ nonwhite + offset(log(expected))")
print(compare_models(**adjusted, without_covariate=plain["spatial"], criterion="evidence"))
print()
print(adjusted["spatial"].spatial_range())

# %% [markdown]
# The covariate is worth far more than the field was. Given it, the counties probably still differ, but the
# evidence does not separate independent effects from spatial ones, and rho is almost as uncertain as under
# its prior. So space is no longer needed. The slope is an association between counties, and says nothing of
# why any infant died.
#
# ## Do any counties stand out?
#
# `field_effects` gives each county's log risk, relative to what its covariate predicts.

# %%
effects = field_effects(adjusted["spatial"]).set_index(sids["NAME"])
risks = np.exp(effects[["estimate", "conf.low", "conf.high"]])
print(risks.nlargest(4, "estimate").round(2))

# %% [markdown]
# None does clearly: even the highest four have intervals that reach down to about one.
