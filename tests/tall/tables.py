"""Tables just long enough to be summarised, most of them made to mislead a sample of rows."""

import numpy as np
import pandas as pd
from scipy import special

ROWS = 10_000


def _plain(rows=ROWS):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((rows, 2)), columns=["x", "z"])
    return rng, table, (0.4 * table.x - 0.3 * table.z).to_numpy()


def _call(table, y, family, more="", **arguments):
    return dict(formula=f"y ~ x + z{more}", data=table.assign(y=y), family=family, **arguments)


def _coins(rng, eta):
    return rng.binomial(1, special.expit(eta))


def counts(rows=ROWS):
    rng, table, eta = _plain(rows)
    return _call(table, rng.poisson(np.exp(eta)), "poisson")


def rare_events():
    rng, table, eta = _plain()
    return _call(table, _coins(rng, eta - 3.5), "binomial")


def rare_levels(rows=ROWS):
    """Of three rows, of thirty, and of six without an event."""
    rng, table, eta = _plain(rows)
    g = np.repeat(list("bcda"), [3, 30, 6, rows - 39])
    return _call(table.assign(g=g), rng.poisson(np.exp(eta + 2 * (g == "c"))) * (g != "d"), "poisson", " + g")


def heavy_tailed_column():
    rng, table, _ = _plain()
    x = rng.standard_cauchy(ROWS)
    return _call(table.assign(x=x), _coins(rng, x / 100 + table.z / 2), "binomial")


def huge_leverage():
    call = counts()
    call["data"].loc[7, "x"] = 300.0
    return call


def outliers():
    rng, table, eta = _plain()
    wild = 1000 * rng.standard_cauchy(ROWS) * (np.arange(ROWS) < 200)
    return _call(table, eta + rng.standard_t(4, ROWS) + wild, "t")


def sorted_rows():
    call = counts()
    return call | {"data": call["data"].sort_values("y")}


def wild_weights_and_offsets():
    rng, table, eta = _plain(11_500)
    offset, weights = rng.normal(-3, 3, len(eta)), np.ceil(rng.lognormal(0, 3, len(eta)))
    weights[::10] = 0
    y = rng.poisson(np.exp(eta + offset))
    return _call(table.assign(o=offset), y, "poisson", " + offset(o)", weights=weights)


def collinear_and_wide():
    rng, table, eta = _plain()
    table = table.assign(x=2000 + 5 * table.x, g=rng.choice(list("abcdefghijkl"), ROWS))
    return _call(table, _coins(rng, eta), "binomial", " + I(x^2) + g")


def wide():
    rng, table, eta = _plain()
    return _call(
        table.assign(g=rng.choice(list("abcdefghijkl"), ROWS)),
        rng.poisson(np.exp(eta + 2)),
        "poisson",
        " + g",
    )


def dispersion():
    rng, table, eta = _plain()
    return _call(table, rng.gamma(2, np.exp(eta)), "gamma")


def cutpoints():
    rng, table, eta = _plain()
    y = pd.cut(eta + rng.logistic(size=ROWS), [-np.inf, -1, 0, 1.5, np.inf])
    return _call(table.assign(x=table.x + 10), y, "ordinal")


def two_predictors():
    rng, table, eta = _plain()
    return _call(table, rng.normal(eta, np.exp(table.x / 3)), "gaussian", dispformula="~ x")


def censored():
    rng, table, eta = _plain()
    time, end = np.exp(eta) * rng.weibull(1.5, ROWS), rng.exponential(3, ROWS)
    call = _call(table.assign(event=time < end), np.minimum(time, end), "weibull")
    return call | {"formula": "Surv(y, event) ~ x + z"}


def two_planes(share=0.5, seed=1):
    rng, table = np.random.default_rng([seed, 1]), _plain()[1]
    slopes = np.where(rng.random(ROWS) < share, 5, -5)
    return _call(table, slopes * table.x + rng.standard_normal(ROWS) / 1000, "t", phi2=0.5)


def far_row():
    """It shrinks the default prior to nothing, and the likelihood does best to give it up."""
    rng, table, eta = _plain()
    call = _call(table, eta + rng.standard_t(4, ROWS), "t")
    call["data"].loc[7, "x"] = 1e9
    return call


def far_count(x=-1e9):
    call = counts()
    call["data"].loc[7, ["x", "y"]] = x, 0
    return call


def few_events():
    rng, table, eta = _plain()
    return _call(table, _coins(rng, eta - 7), "binomial")


SUMMARISED = [
    *(counts, rare_events, rare_levels, heavy_tailed_column, huge_leverage, outliers, sorted_rows),
    *(wild_weights_and_offsets, collinear_and_wide, wide, dispersion, cutpoints, two_predictors, censored),
]
