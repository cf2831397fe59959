"""Columns whose reading depends on more than their numbers keep it through a file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pytulpa as pt


def test_format_1_keeps_the_reading_that_it_had(tmp_path):
    """It has float32 doses, zoned days, partly labelled ages, long float codes and a decomposed accent."""
    fit = pt.load_fit(Path(__file__).parent / "column_types_format_1.tulpa")
    assert {"factor(dose)0.200000002980232", "factor(day)2024-01-01 23:00", "age.Q"} < set(fit.param_names)
    assert_allclose(fit.predict()[:3], [0.1632343390009059, 0.4271659902855354, 0.10001459908802801])
    day = pd.Timestamp("2024-01-01", tz="Europe/Berlin")
    new = fit.model.data[:3].assign(dose=np.float32([0.1, 0.2, 0.3]), day=day)
    assert_allclose(fit.predict(new), fit.predict()[:3])
    fit.save(tmp_path / "again")
    assert pt.load_fit(tmp_path / "again").predict().equals(fit.predict())


@pytest.mark.parametrize(
    "column",
    [
        pd.date_range("2024-03-30", periods=3, tz="dateutil/Europe/Berlin"),
        pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin").astype(object),
        pd.Index(list(np.float32([0.1, 0.2, 0.3])), dtype=object),
    ],
)
def test_levels_keep_their_names(tmp_path, column):
    data = {"y": np.sin(np.arange(12)), "g": pd.Series(column.repeat(4), dtype=column.dtype)}
    fit = pt.tulpa("y ~ factor(g)", data, mode="laplace")
    fit.save(tmp_path / "fit")
    assert pt.load_fit(tmp_path / "fit").predict(data).equals(fit.predict())
