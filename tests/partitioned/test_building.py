"""The model that passes over partitions build is the one that all the rows give in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytulpa import prior_horseshoe, temporal_rw1, tulpa
from pytulpa.errors import InputError, InputTypeError, TulpaWarning
from pytulpa.model.build import build_model
from pytulpa.model.spec import ModelSpec
from pytulpa.partitioned import fitting, survey
from pytulpa.partitioned.recombination import recombined
from pytulpa.partitioned.transforms import Rule
from tests.model_zoo import CALLS, table
from tests.partitioned.tables import in_parts

ROWS = pd.concat([table(seed) for seed in range(5)], ignore_index=True).sort_values("x", ignore_index=True)
ROWS = ROWS.assign(year=2000 + ROWS.z, large=1e9 + ROWS.real, event=1 + (ROWS.w > 1), part=ROWS.w / 7)
CUTS = [0, 0, 1, 40, 40, 220, 300]


@pytest.fixture(autouse=True)
def few_rows_travel(monkeypatch):
    monkeypatch.setattr(fitting, "_SMALL", 0)
    monkeypatch.setattr(survey, "_SAMPLED", 12)
    with dask.config.set(scheduler="synchronous"):
        yield


def built(rows=ROWS, **call):
    return fitting.build_partitioned(ModelSpec(**call), in_parts(rows, CUTS), 1).model


def assert_same_model(rows=ROWS, tolerance=1e-8, **call):
    ours, theirs = built(rows, **call), build_model(ModelSpec(**call), in_parts(rows, CUTS).compute())
    assert len(ours.data) < len(rows) / 2
    assert (ours.names, ours.n_rows, ours.repeats) == (theirs.names, theirs.n_rows, theirs.repeats)
    assert ours.n_obs == pytest.approx(theirs.n_obs, rel=1e-12)
    assert ours.prior_table().from_data.equals(theirs.prior_table().from_data)
    points = theirs.prior.sample(np.random.default_rng(0), 5)
    assert ours.prior.log_density(points) == pytest.approx(theirs.prior.log_density(points), abs=tolerance)
    own, other = ours.sampled.auxiliary, theirs.sampled.auxiliary
    assert own.start() == pytest.approx(other.start(), abs=tolerance)
    assert own.log_prior(other.start()[None]) == pytest.approx(
        other.log_prior(other.start()[None]), abs=tolerance
    )
    for part, columns in ours.recipe.apply(rows.iloc[theirs.recipe.kept]).parts.items():
        np.testing.assert_allclose(columns.matrix, theirs.design.parts[part].matrix, rtol=1e-8, atol=1e-9)
    return ours


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if "s(x" not in call["formula"]])
def test_every_family_has_the_priors_of_all_rows(name):
    assert_same_model(**CALLS[name])


@pytest.mark.parametrize(
    "call",
    [
        dict(formula="real ~ x + offset(z)", weights="part", weights_type="precision"),
        dict(formula="real | se(exposure, sigma = TRUE) ~ x"),
        dict(formula="amount ~ x + offset(z)", family="lognormal", weights="part", weights_type="sampling"),
        dict(formula="amount ~ x + offset(exposure)", family="gamma_identity"),
        dict(formula="claims ~ x + offset(3 * z)", family="gamma", ziformula="~ f"),
        dict(formula="real ~ x", family="t", dispformula="~ z + offset(log(exposure))"),
        dict(formula="Surv(amount, event) ~ x", family="weibull"),
        dict(formula="wins / trials ~ x", family="binomial", weights="trials"),
        dict(formula="w ~ x", family="ordinal"),
        dict(formula="count | weights(w - 1) ~ . - year - large - part - positive", family="poisson"),
        dict(formula="large ~ x", tolerance=1e-5),
    ],
    ids=lambda call: call["formula"][:30],
)
def test_weights_offsets_and_left_sides(call):
    assert_same_model(
        ROWS[["count", "w", "x", "f", "year", "large", "part", "positive"]]
        if " . " in call["formula"]
        else ROWS,
        **call,
    )


@pytest.mark.parametrize(
    "terms",
    [
        "poly(year, 5) + poly(x, exposure, degree = 2) + poly(amount, 2, raw = TRUE)",
        "scale(cbind(x, z)) + scale(amount, center = FALSE) + center(year^2) + poly(w, 2)",
        "I((x - mean(x)) / sd(x)) + I(z / max(z, x) + sum(z) / 300) + I(exposure * var(z))",
        "poly(scale(x), 2) + scale(z, center = mean(x))",
        "bs(x, knots = c(-0.5, 0.5)) + ns(z, knots = 0) + bs(exposure)",
        "cut(x, 4) + cut(z, c(-9, 0, 9)) + factor(year > mean(year) + 1)",
        "relevel(factor(round(x)), '2') + interaction(f, w) + as.numeric(factor(round(x * 2)))",
        "factor(x > 2, labels = c('low', 'high')) + C(toupper(g), sum) + I(g == 'A' & x > 1)",
    ],
)
def test_transforms_learn_from_all_partitions(terms):
    assert_same_model(formula=f"real ~ {terms}")


def test_levels_are_those_of_the_complete_rows_of_any_partition():
    rows = ROWS.copy()
    rows.loc[[100, 101, 250], "f"], rows.loc[[0, 100, 250], "z"] = ["rare", "rare", "lost"], np.nan
    model = assert_same_model(rows, formula="real ~ f + scale(z)", na_action="omit")
    assert "frare" in model.names and "flost" not in model.names
    assert model.describe()["omitted"] == "3 rows with missing values"


def test_categories_that_differ_between_partitions():
    table = in_parts(ROWS.assign(f=np.where(ROWS.x > 1.5, "A", ROWS.f)), CUTS).astype({"f": "category"})
    spec = ModelSpec("real ~ f")
    assert fitting.build_partitioned(spec, table, 1).model.names == build_model(spec, table.compute()).names


def test_a_column_is_aliased_only_if_it_is_in_all_rows():
    rows = ROWS.assign(twin=ROWS.x + ROWS.z)
    with pytest.warns(TulpaWarning, match="Dropped 'twin'"):
        assert_same_model(rows, formula="real ~ x + z + twin")
    rows.loc[150, "twin"] += 0.01
    assert "twin" in assert_same_model(rows, 1e-6, formula="real ~ x + z + twin").names


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("count", -1, "In partition 4 of 0 to 5: .* got -1 in row 133"),
        ("count", 2.5, "whole"),
        ("z", np.inf, "infinite"),
        ("z", np.nan, "missing values in 'scale.z.'.* 1 of 300 rows"),
        ("w", np.nan, "missing values in 'w'"),
        ("w", -1, "`weights` must be"),
        ("f", "N/A", "marks a missing value"),
        ("f", "f", "repeats the header"),
        ("exposure", -1, "undefined"),
    ],
)
def test_one_bad_row_in_any_partition_is_refused(column, value, message):
    rows = ROWS[["count", "z", "f", "w", "exposure"]].astype({"count": float, "w": float})
    rows.loc[133, column] = value
    if value == "f":
        rows = rows.astype(object)
        rows.loc[133] = rows.columns
    with pytest.raises(InputError, match=message):
        built(rows, formula="count ~ scale(z) + f + log(exposure)", family="poisson", weights="w")


def test_a_row_of_totals_is_refused():
    rows = ROWS[["amount", "exposure"]].copy()
    rows.iloc[-1] = rows.iloc[:-1].sum()
    with pytest.raises(InputError, match="totals row"):
        built(rows, formula="amount ~ exposure")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (dict(formula="real ~ ns(x, 3)"), r"ns\(x, 3\) puts its knots at quantiles.*knots = c\("),
        (dict(formula="real ~ I(x - median(x))"), r"median\(x\) needs all the rows"),
        (dict(formula="real ~ I(x - mean(x, trim = 0.1))"), r"trim = 0.1\) needs all the rows"),
        (dict(formula="real ~ cut(x, quantile(x))"), r"quantile\(x\) needs all the rows"),
        (dict(formula="real ~ scale(exp(scale(x - mean(x))))"), "nests too many"),
        (dict(formula="real ~ poly(w, 3)"), "distinct values"),
        (dict(formula="real ~ x + (1 | g)"), r"no random effects.*\| g\)"),
        (dict(formula="real ~ s(x)"), r"got s\(x\)"),
        (dict(formula="real ~ x", temporal=temporal_rw1("w")), "got `temporal`"),
        (dict(formula="real ~ x + z", beta_prior=prior_horseshoe(p0=1)), "no shrinkage"),
        (dict(formula="real ~ xx"), "no column 'xx'"),
        (dict(formula="real ~ x", mode="hmc"), "fitted by the SMC"),
        (dict(formula="real ~ x", weights="w"), "Pass `weights_type`"),
        (dict(formula="real ~ x", weights=ROWS.w), "name of a column"),
    ],
)
def test_what_partitions_cannot_give_is_refused_by_name(call, message):
    with pytest.raises((InputError, InputTypeError), match=message):
        tulpa(data=in_parts(ROWS, CUTS), **call)


def test_a_table_without_rows_or_that_changes_is_refused():
    with pytest.raises(InputError, match="no rows"):
        tulpa("real ~ x", in_parts(ROWS, [0, 0, 0]))
    lengths = iter(range(300, 0, -1))
    with pytest.raises(InputError, match="changes each time"):
        tulpa("real ~ x", dd.from_map(lambda _: ROWS.iloc[: next(lengths)], [0], meta=ROWS.iloc[:0]))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 5000), st.sampled_from([1, 3, 30]))
def test_few_points_keep_the_sums_of_many(seed, count, df):
    rng = np.random.default_rng(seed)
    x, weights = rng.standard_t(df, count).round(seed % 3), rng.lognormal(0, 2, count)
    features = np.array([x**power for power in range(6)] + [2 * x])
    kept, shares = recombined(features, weights)
    halves = [Rule.of(3, x[k::2], weights[k::2]) for k in (0, 1)]
    rule, slack = halves[0] + halves[1], 1e-8 * np.abs(features) @ weights + 1e-8
    assert len(kept) <= len(features) and (shares > 0).all()
    assert (np.abs(features[:, kept] @ shares - features @ weights) <= slack).all()
    assert (
        np.abs(np.vander(rule.points, 6, True).T @ rule.weights - features[:6] @ weights) <= slack[:6]
    ).all()
