"""A loaded fit is the fit that was saved."""

import dataclasses
import datetime
import json
import pickle
import subprocess
import sys
import uuid
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pytulpa as pt
from pytulpa.storage.archive import read_archive, write_archive
from pytulpa.storage.tables import pack_table, read_table
from tests.model_zoo import ROWS, table
from tests.storage.kinds import MAKERS, behaviour, custom_fit, fit_of, log_lik

ELSEWHERE = """
import pickle, sys, warnings
from pathlib import Path
from pytulpa import TulpaWarning, load_fit
from tests.storage.kinds import behaviour, log_lik

warnings.simplefilter("error", TulpaWarning)
folder, seen = Path(sys.argv[1]), {}
for path in folder.glob("*.tulpa"):
    loaded = load_fit(path, log_lik=log_lik if path.stem == "custom" else None)
    unpickled = pickle.loads(path.with_suffix(".pickle").read_bytes())
    seen[path.stem] = {"loaded": behaviour(loaded), "unpickled": behaviour(unpickled)}
(folder / "seen").write_bytes(pickle.dumps(seen))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fits")
    for name in MAKERS:
        fit_of(name).save(folder / f"{name}.tulpa")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(fit_of(name)))
    subprocess.run([sys.executable, "-c", ELSEWHERE, folder], cwd=Path(__file__).parents[2], check=True)
    return folder


def reloaded(fit, tmp_path, **functions):
    pt.save(fit, tmp_path / "fit")
    return pt.load_fit(tmp_path / "fit", **functions)


def assert_same(found, expected):
    if dataclasses.is_dataclass(expected):
        assert type(found) is type(expected)
        for field in dataclasses.fields(expected):
            if field.name != "model":
                assert_same(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    else:
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("name", MAKERS)
def test_identical_in_a_fresh_process(folder, name):
    seen, expected = pickle.loads((folder / "seen").read_bytes())[name], behaviour(fit_of(name))
    np.testing.assert_equal(seen, {"loaded": expected, "unpickled": expected})


@pytest.mark.parametrize("name", MAKERS)
def test_every_field_of_the_results_is_kept(folder, name):
    assert_same(pt.load_fit(folder / f"{name}.tulpa").inference, fit_of(name).inference)


def test_a_loaded_fit_refits_and_saves_as_the_original(folder, tmp_path):
    loaded = pt.load_fit(folder / "awkward.tulpa")
    pd.testing.assert_frame_equal(loaded.update().draws, fit_of("awkward").draws)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (folder / "awkward.tulpa").read_bytes()


def test_priors_outlive_a_change_of_defaults(folder, monkeypatch):
    monkeypatch.setattr("pytulpa.model.default_prior.WIDTH", 9.0)
    monkeypatch.setattr("pytulpa.families.single.prior_half_cauchy", pt.prior_half_normal)
    monkeypatch.setattr("pytulpa.model.terms.arguments.WIDTH", 9.0)
    assert str(pt.load_fit(folder / "slopes.tulpa").summary()) == str(fit_of("slopes").summary())


def test_numpy_and_json_alone_read_the_draws(folder):
    with np.load(folder / "poisson.tulpa") as archive:
        name = json.loads(archive["fit.json"])["results"]["draws"]["$array"]
        np.testing.assert_array_equal(archive[name], fit_of("poisson").draws)


def test_only_the_columns_used_are_stored(tmp_path):
    data = table()[["real", "x"]].assign(patient=[f"secret {k}" for k in range(ROWS)])
    data.iloc[2, 2] = None
    for formula in ("real ~ x", "real ~ . - patient"):
        fit = pt.tulpa(formula, data, na_action="omit")
        assert reloaded(fit, tmp_path).fitted().equals(fit.fitted())
        with zipfile.ZipFile(tmp_path / "fit") as archive:
            contents = b"".join(map(archive.read, archive.namelist()))
        assert b"secret" not in contents and b"row 7" in contents


def test_warnings_are_not_repeated(tmp_path, recwarn):
    fit = pt.tulpa("real ~ x + I(2 * x)", table())
    assert len(recwarn) == 1
    assert reloaded(fit, tmp_path).param_names == fit.param_names and len(recwarn) == 1


def test_a_custom_model_needs_its_own_function(folder, tmp_path):
    bare = pt.load_fit(folder / "custom.tulpa")
    assert str(bare.summary()) == str(fit_of("custom").summary())
    with pytest.raises(pt.InputError, match="log_lik="):
        bare.pointwise_loglik()
    assert reloaded(bare, tmp_path, log_lik=log_lik).pointwise_loglik().shape == (300, 6)
    with pytest.raises(pt.InputError, match="other values"):
        pt.load_fit(folder / "custom.tulpa", log_lik=lambda p: 1.01 * log_lik(p))
    with pytest.raises(pt.InputError, match="for custom models"):
        pt.load_fit(folder / "poisson.tulpa", log_lik=log_lik)
    stopped = custom_fit(bridge_end=0.7)
    assert str(reloaded(stopped, tmp_path)) == str(stopped)


DAYS = pd.date_range("2020-03-27", periods=4)
COLUMNS = {
    "uint8": np.arange(4, dtype="uint8"),
    "float32": np.array([1, np.nan, np.inf, -0.0], "float32"),
    "logical": [True, False, True, True],
    "Int64": pd.array([2**60 + 1, None, 3, 4]),
    "boolean": pd.array([True, None, False, True]),
    "Float32": pd.array([0.1, None, 2, 3], "Float32"),
    "text": ["a", "", "é\0:\n😀", "a"],
    "string": pd.array(["a", None, "b", "a"], "string"),
    "object text": pd.Index(["a", "\ud800", "b", "a"], dtype=object),
    "factor": pd.Categorical(["z", None, "a", "z"], ["z", "unused", "a"], ordered=True),
    "cut": pd.cut([1, 2, 3, 4], 2),
    "days": DAYS,
    "holidays": pd.bdate_range("2020-03-27", periods=4, freq="C", holidays=["2020-03-30"]).to_numpy(),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "utc": DAYS.tz_localize("UTC"),
    "offset": DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3.5))),
    "durations": DAYS - DAYS[0],
    "months": pd.period_range("2020-01", periods=4, freq="M"),
    "intervals": pd.interval_range(0, 4, closed="left"),
    "dates": DAYS.date,
    "times": [datetime.time(hour, 30) for hour in range(4)],
    "objects": pd.Index([Decimal("1.10"), uuid.UUID(int=7), 2**70, b"\xff"], dtype=object),
    "mixed": pd.Index([("a", (1, 2.5)), DAYS[0], pd.Period("2020Q1"), pd.Interval(0, 1)], dtype=object),
}
INDEXES = {
    **{name: pd.Index(values, name=name) for name, values in COLUMNS.items()},
    "holidays": pd.bdate_range("2020-03-27", periods=4, freq="C", holidays=["2020-03-30"]),
    "range": pd.RangeIndex(10, 2, -2, name=("a", 1)),
    "multi": pd.MultiIndex.from_arrays(
        [COLUMNS[k] for k in ("factor", "zoned", "Int64")], names=["f", None, 3]
    ),
}


def through_a_file(frame, path):
    write_archive(path, pack_table(frame))
    return read_table(read_archive(path))


def test_columns_keep_their_types(tmp_path):
    frame = pd.DataFrame({name: pd.Series(values) for name, values in COLUMNS.items()})
    pd.testing.assert_frame_equal(through_a_file(frame, tmp_path / "t"), frame, check_exact=True)


@pytest.mark.parametrize("name", INDEXES)
def test_any_index_is_kept(tmp_path, name):
    fit = pt.tulpa("y ~ 1", pd.DataFrame({"y": [1, 3, 2, 5]}, INDEXES[name]), mode="laplace")
    index = reloaded(fit, tmp_path).fitted().index
    assert index.equals(INDEXES[name]) and index.names == INDEXES[name].names
    assert type(index) is type(INDEXES[name]) and index.to_frame().dtypes.equals(
        INDEXES[name].to_frame().dtypes
    )
    assert name != "days" or index.freq == "D"


def test_arrow_and_sparse_columns(tmp_path):
    pa = pytest.importorskip("pyarrow")
    data = table().assign(day=pd.date_range("2020-01-01", periods=ROWS).date, flag=lambda d: d.z > 0)
    data = pa.Table.from_pandas(data).to_pandas(types_mapper=pd.ArrowDtype)
    data["z"] = pd.arrays.SparseArray(data["z"].to_numpy(float))
    fit = pt.tulpa("count ~ x + z + f + grade + day + flag + factor(w)", data, "poisson", "laplace")
    assert reloaded(fit, tmp_path).predict(data).equals(fit.predict(data))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.none() | st.text() | st.integers() | st.floats() | st.dates(), min_size=1))
def test_any_cells_are_kept(tmp_path_factory, cells):
    frame = pd.DataFrame({"cells": pd.Series(cells, dtype=object)})
    assert repr(through_a_file(frame, tmp_path_factory.getbasetemp() / "t")["cells"].tolist()) == repr(cells)


def test_an_index_of_unknown_objects_is_refused(tmp_path):
    fit = pt.tulpa("y ~ 1", pd.DataFrame({"y": [1, 3, 2]}, [object() for _ in range(3)]), mode="laplace")
    with pytest.raises(pt.InputTypeError, match="reset_index"):
        fit.save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())
