"""The left-hand side: Surv(), and the terms after a bar."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pytulpa.errors import InputError
from pytulpa.formula import update_formula
from pytulpa.model.build import build_model
from pytulpa.model.spec import ModelSpec

NAN, INF = np.nan, np.inf
DATA = pd.DataFrame(
    {
        "y": [3.0, 5, 4, 8],
        "x": [1.0, 2, 4, 3],
        "event": [1, 0, 1, 0],
        "code": [0, 1, -1, 2],
        "word": ["none", "right", "left", "interval"],
        "lo": [3, 5, NAN, 8],
        "hi": [3, NAN, 4, 9],
        "n": [9, 9, 12, 10],
    }
)


def model_of(left, family="gaussian", data=DATA, right="x", **arguments):
    return build_model(ModelSpec(f"{left} ~ {right}", family, **arguments), data)


@pytest.mark.parametrize(
    "left",
    [
        "Surv(y, event)",
        "survival::Surv(y, event == 1)",
        "Surv(time = y, event = event + 1)",
        "Surv(y, ifelse(event, y, Inf), type = 'interval2')",
        "y | cens(1 - event)",
        "y | cens(event == 0)",
        "y | cens(ifelse(event, 'none', 'right'))",
        "unread | cens(y, ifelse(event, y, NA))",
    ],
)
def test_spellings_of_right_censoring(left):
    rows = model_of(left).rows
    assert_array_equal([rows.y, *rows.interval], [DATA["y"], DATA["y"], [3, INF, 4, INF]])


@pytest.mark.parametrize(
    "left",
    [
        "y | cens(lo, hi)",
        "y | cens(upper = hi, lower = lo)",
        "y | cens(code, y2 = hi)",
        "y | cens(word, y2 = hi)",
        "Surv(lo, hi, type = 'interval2')",
        "Surv(y, hi, ifelse(code == 0, 1, ifelse(code == 1, 0, ifelse(code < 0, 2, 3))), type = 'interval')",
    ],
)
def test_spellings_of_every_kind_of_censoring(left):
    model = model_of(left)
    assert_array_equal(
        [model.rows.y, *model.rows.interval], [[3, 5, 4, 8.5], [3, 5, -INF, 8], [3, INF, 4, 9]]
    )
    assert model.describe()["censored rows"] == "1 right, 1 left, 1 interval"


def test_bounds_hold_their_counts_and_codes_exclude_a_right_censored_one():
    assert_array_equal(
        model_of("y | cens(lo, hi)", "poisson").rows.interval, [[3, 4, -INF, 7], [3, INF, 4, 9]]
    )
    assert_array_equal(model_of("Surv(y, event)", "poisson").rows.interval[0], [3, 5, 4, 8])
    rows = model_of("y | trunc(3, 8)", "poisson").rows
    assert (rows.lb[0], rows.ub[0]) == (2, 8)


def test_a_row_censored_at_time_zero_says_nothing():
    model = model_of("Surv(y * (x != 2), event)", "weibull")
    assert model.loglik(np.array([[1.0, 0.1, 2.0]])).get(np.array([1])).item() == 0


def test_new_rows_keep_the_fitted_coding_of_events():
    for event, censored in (("event", False), ("event + 1", True)):
        model = model_of("Surv(y, e)", data=DATA.assign(e=DATA.eval(event)))
        design = model.recipe.apply(dict(y=[2.0], e=[1], x=[0]), response=True)
        assert model.family.read(design).censored.item() == censored


def test_trials_and_weights_are_the_arguments():
    ours = model_of("y | trials(n) + weights(2 * x)", "binomial")
    theirs = model_of("y", "binomial", n_trials="n", weights=2 * DATA["x"])
    assert_array_equal(*(list(model.rows.columns().values()) for model in (ours, theirs)))
    with pytest.raises(InputError, match="'n'"):
        ours.loglik(np.zeros((1, 2)), DATA[["y", "x"]])


def test_missing_values_are_those_that_leave_a_row_unknown():
    data = DATA.assign(lo=[3, NAN, NAN, 8], event=[1, 0, NAN, 0])
    assert model_of("y | cens(lo, hi)", data=data, na_action="omit").recipe.omitted.tolist() == [1]
    assert model_of("Surv(y, event)", data=data, na_action="omit").recipe.omitted.tolist() == [2]
    assert model_of("y | se(hi)", na_action="omit").recipe.omitted.tolist() == [1]


def test_a_dot_and_an_update_leave_the_left_hand_side_alone():
    model = model_of("y | cens(1 - event) + weights(n / 10)", data=DATA[["y", "x", "event", "n"]], right=".")
    assert model.names == ("(Intercept)", "x", "phi")
    both = update_formula("y | cens(1 - event) ~ x", ". | trunc(lb = 1) ~ 1")
    assert build_model(ModelSpec(both), DATA).recipe.structure.left.additions == {"cens", "trunc"}


def test_a_bar_between_logicals_is_still_or():
    assert_array_equal(model_of("x > 3 | y < 4", "binomial").rows.y, [1, 0, 1, 0])


@pytest.mark.parametrize(
    ("left", "family", "arguments", "message"),
    [
        ("y | cens(code, hi)", "gaussian", {}, "only brms's censoring codes"),
        ("y | cens(word, hi)", "gaussian", {}, "only brms's censoring codes"),
        ("y | cens(code)", "gaussian", {}, r"has 2, but cens\(c\) takes"),
        ("y | cens(word)", "gaussian", {}, "has 'interval'"),
        ("y | cens(hi, lo)", "gaussian", {}, "above the upper one in row 3"),
        ("y | cens(lo - 9, hi - 9)", "poisson", {}, "whole number"),
        ("y | cens(lower = -y - 1, upper = -y)", "weibull", {}, "must hold some value"),
        ("y | cens(log(4 - y), hi)", "gaussian", {}, "undefined in rows 1, 3"),
        ("word | cens(event)", "gaussian", {}, "needs numbers"),
        ("y | cens(event)", "ordinal", {}, "cannot be censored"),
        ("y / n | cens(event) + trials(n)", "binomial", {}, "must count successes"),
        ("Surv(y, code)", "weibull", {}, "event must be"),
        ("Surv(y, word)", "weibull", {}, "Name the event"),
        ("Surv(n, y, event)", "weibull", {}, "not after its start"),
        ("Surv(y, event, type = 'mstate')", "weibull", {}, "must be one of"),
        ("Surv(y, type = 'interval2')", "weibull", {}, r"write Surv\(time, time2\)"),
        ("Surv(y, event) | cens(code)", "weibull", {}, "already says"),
        ("log(Surv(y, event))", "weibull", {}, "top of the left-hand side"),
        (
            "y | trunc(lb = 4)",
            "gaussian",
            {},
            "within its truncation bounds; got '3 outside 4 to inf' in row 0",
        ),
        ("y | trunc(9, 1)", "gaussian", {}, "above its `ub`"),
        ("y | trunc(lb = 0) + trunc(ub = 9)", "gaussian", {}, "twice"),
        ("y | se(x - 1)", "gaussian", {}, "above zero in row 0"),
        ("y | se(x)", "poisson", {}, "gaussian and t"),
        ("y | se(x, sigma = 2)", "gaussian", {}, "TRUE or FALSE"),
        ("y | se(x)", "gaussian", dict(phi=2), "sigma = TRUE"),
        ("y | se(x)", "gaussian", dict(dispformula="~ x"), "sigma = TRUE"),
        ("y | weights(x)", "gaussian", {}, "weights_type"),
        ("y | weights(x)", "poisson", dict(weights="n"), "both in the formula and"),
        ("y | trials(n)", "poisson", {}, "binomial"),
        ("y / 8", "beta", {}, "ordbeta"),
        ("y", "ordbeta", {}, "from 0 to 1"),
        ("event", "ordbeta", {}, "does not vary between"),
        ("y - 3", "gamma", {}, "ziformula"),
    ],
)
def test_refusals(left, family, arguments, message):
    with pytest.raises(InputError, match=message):
        model_of(left, family, **arguments)
