"""A saved or pickled fit holds nothing of the table but what its model uses."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import pytulpa as pt

HIDDEN_NUMBER = 1234567.891


def patients():
    names = ["secret", *"abcde"] * 4
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"y": rng.normal(size=24), "x": rng.normal(size=24), "p": pd.Categorical(names), "note": "secret"}
    ).assign(arm=["u"] * 12 + ["v"] * 12)


def filtered(table):
    return table[np.arange(24) % 6 > 0]


def copies(fit, folder):
    """Each way out of the process: its bytes, and the fit that comes back."""
    fit.save(folder / "fit")
    pickled = pickle.dumps(fit)
    return [((folder / "fit").read_bytes(), pt.load_fit(folder / "fit")), (pickled, pickle.loads(pickled))]


def check(folder, formula, data, **options):
    fit = pt.tulpa(formula, data, mode="laplace", **options)
    for contents, again in copies(fit, folder):
        assert b"secret" not in contents and np.float64(HIDDEN_NUMBER).tobytes() not in contents
        np.testing.assert_array_equal(again.predict(data), fit.predict(data))
        assert list(again.fitted().index) == list(fit.fitted().index)


@pytest.mark.parametrize(
    "terms",
    [
        *("p", "(1 | p)", "as.factor(p)", "relevel(p, 'b')", "C(p, sum)", "interaction(p, arm)"),
        *("I(p == 'a')", "as.numeric(factor(p))", ". - p - note"),
    ],
)
def test_a_category_that_was_filtered_out(tmp_path, terms):
    check(tmp_path, f"y ~ {terms}", filtered(patients()))


@pytest.mark.parametrize("keys", ["p", ["p", "arm"]])
@pytest.mark.parametrize("dtype", ["category", object, "string"])
def test_an_index_label_that_was_filtered_out(tmp_path, keys, dtype):
    check(tmp_path, "y ~ x", filtered(patients().astype({"p": dtype}).set_index(keys)))


def test_attributes_and_the_rest_of_a_series_of_weights(tmp_path):
    data = patients().set_axis(["secret", *map(str, range(23))])
    data.attrs["source"] = "secret"
    weights = pd.Series([HIDDEN_NUMBER] + [1] * 23, data.index, name="secret")
    check(tmp_path, "y ~ x", filtered(data), weights=weights)


def test_the_value_under_a_missing_one(tmp_path):
    data = filtered(patients()).astype({"x": "Float64"})
    data.iloc[0, 1] = HIDDEN_NUMBER
    data.iloc[0, 1] = pd.NA
    check(tmp_path, "y ~ x", data, na_action="omit")


def test_arrow_dictionaries_and_slices(tmp_path):
    pa = pytest.importorskip("pyarrow")
    table = pa.table(patients().assign(text=lambda d: d["p"].astype(str))).slice(1, 5)
    check(tmp_path, "y ~ I(p == 'a') + I(text == 'b')", table.to_pandas(types_mapper=pd.ArrowDtype))


def test_update_asks_for_the_columns_that_were_left_behind(tmp_path):
    data = filtered(patients())
    fit = pt.tulpa("y ~ C(p, sum) + x - x", data, mode="laplace")
    for _, again in copies(fit, tmp_path):
        for change in (dict(formula=". ~ . + arm"), dict(formula=". ~ . + x"), dict(weights="x")):
            with pytest.raises(pt.InputError, match=r"saved or pickled.*Pass `data`"):
                again.update(**change)
        assert again.update().coef().equals(fit.coef())
        assert "x" in again.update(". ~ . + x", data=data).coef()
    assert "armv" in copy.deepcopy(fit).update(". ~ . + arm").coef()
