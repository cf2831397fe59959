"""Censored, truncated and bounded responses."""

import functools

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.cases import Case, reader

COLUMNS = [f"x{j}" for j in range(1, 10)]
RIGHT = " + ".join(COLUMNS)


def _times(noise):
    def made(rng, eta):
        time, end = np.exp(eta + 0.6 * noise(rng, len(eta))), rng.exponential(5, len(eta))
        return {"y": np.minimum(time, end), "event": time < end}

    return made


_weibull = _times(lambda rng, n: np.log(rng.exponential(size=n)))


def _intervals(rng, eta):
    visit = np.floor(4 * np.log(np.exp(eta) * rng.weibull(1.5, len(eta)))) / 4
    return {
        "lower": np.exp(visit),
        "upper": np.exp(visit + 0.25),
        "y": np.exp(visit) * (1 + np.exp(0.25)) / 2,
    }


def _late(rng, eta):
    start = rng.uniform(0.01, 1, len(eta))
    time = (start**1.5 + np.exp(1.5 * eta) * rng.exponential(size=len(eta))) ** (1 / 1.5)
    end = start + rng.exponential(5, len(eta))
    return {"start": start, "y": np.minimum(time, end), "event": time < end}


def _truncated(rng, eta):
    y = eta - special.ndtri(rng.random(len(eta)) * special.ndtr(eta))
    return {"start": 0.0, "y": y, "event": True}


def _studies(rng, eta):
    errors = rng.uniform(0.1, 1, len(eta))
    return {"s": errors, "y": rng.normal(eta, np.hypot(errors, 0.4))}


def _zeros(rng, eta):
    return {"y": rng.gamma(3, np.exp(eta) / 3) * (rng.logistic(size=len(eta)) < eta)}


def _slider(rng, eta):
    pick, mean = eta + rng.logistic(size=len(eta)), special.expit(eta)
    return {"y": np.where(pick < -1.5, 0, np.where(pick > 2.5, 1, rng.beta(10 * mean, 10 * (1 - mean))))}


def _table(response, rows, groups):
    rng = np.random.default_rng(1)
    X, g = rng.normal(size=(rows, len(COLUMNS))), np.arange(rows) % max(groups, 1)
    eta = 0.5 + X @ np.linspace(-0.25, 0.25, len(COLUMNS)) + bool(groups) * rng.normal(0, 0.5, g.max() + 1)[g]
    return pd.DataFrame(X, columns=COLUMNS).assign(g=g, **response(rng, eta))


# The left-hand side, the family, and what draws the response.
KINDS = {
    "weibull": ("Surv(y, event)", "weibull", _weibull),
    "loglogistic": ("Surv(y, event)", "loglogistic", _times(lambda rng, n: rng.logistic(size=n))),
    "lognormal": ("Surv(y, event)", "lognormal", _times(lambda rng, n: rng.normal(size=n))),
    "interval": ("y | cens(lower, upper)", "weibull", _intervals),
    "late_entry": ("Surv(start, y, event)", "weibull", _late),
    "truncated": ("y | trunc(lb = 0)", "gaussian", _truncated),
    "meta_analysis": ("y | se(s, sigma = TRUE)", "gaussian", _studies),
    "gamma_zeros": ("y", "gamma", _zeros),
    "ordbeta": ("y", "ordbeta", _slider),
    "frailty": ("Surv(y, event)", "weibull", _weibull),
}


def case_of(name, rows=5000):
    if name == "kidney":
        call = {"formula": "Surv(time, status) ~ age + sex + (1 | id)", "family": "weibull"}
        plain = {"rhs": "age + sex", "y": "time", "terms": {"id": "1"}}
        return Case(name, lambda: reader("kidney.csv")().eval("y = time \n event = status == 1"), call, plain)
    (left, family, response), groups = KINDS[name], rows // 50 * (name == "frailty")
    call = {"formula": f"{left} ~ {RIGHT}" + " + (1 | g)" * bool(groups), "family": family}
    call |= {"ziformula": "~ ."} if name == "gamma_zeros" else {}
    plain = {"rhs": RIGHT, "y": "y", "terms": {"g": "1"} if groups else {}}
    return Case(name, functools.partial(_table, response, rows, groups), call, plain)


def responses(bench, report):
    """The whole default call on 5,000 x 10, beside compiled nutpie's time to 400 effective draws."""
    for name in bench.pick([*KINDS, "kidney"]):
        case = case_of(name, max(bench.size(5000), 200))
        ours = bench.run("pytulpa.default_call", case)
        # Fifty rows a group suit the centred form, and two the other.
        theirs = bench.run("nutpie_responses", case, 60, centred=name == "frailty")
        report.add(case, "pytulpa", ours)
        report.add(case, "nutpie", theirs, like=ours)
        report.speedup(case, "compiled nutpie", ours, theirs, 2 if case.plain["terms"] else 5)
