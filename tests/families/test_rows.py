"""Whatever is done to rows is done to each of their columns."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pytulpa.families import resolve_family
from pytulpa.families.rows import Rows
from pytulpa.likelihood.compress import merged_rows
from pytulpa.likelihood.predictor import LinearPredictor

OPTIONAL = [field.name for field in dataclasses.fields(Rows) if field.default is None]
CONSTANT = LinearPredictor((np.ones((6, 1)),), (None,))


@pytest.mark.parametrize("name", OPTIONAL)
def test_a_column_is_subset_cast_and_keeps_unlike_rows_apart(name):
    rows = Rows(np.ones(6), np.arange(1.0, 7), **{name: np.resize([2.0, 3.0], 6)})
    assert_array_equal(getattr(rows.take([1, 2]), name), [3, 2])
    single = rows.astype(np.float32).columns()
    assert single.pop("unrounded_y").dtype == float
    assert {column.dtype for column in single.values()} == {np.dtype(np.float32)}
    merged = merged_rows(resolve_family("gamma"), CONSTANT, rows)[1]
    assert dict(zip(getattr(merged, name), merged.weights, strict=True)) == {2: 9, 3: 12}


def test_pooled_rows_keep_their_totals():
    rows = Rows(np.arange(6.0), np.arange(1.0, 7), trials=np.arange(4.0, 10))
    pooled = merged_rows(resolve_family("binomial"), CONSTANT, rows)[1]
    assert_allclose([pooled.weights, pooled.y * 21, pooled.trials * 21], [[21], [70], [154]])


def test_a_new_response_forgets_the_unrounded_one():
    rows = Rows(np.ones(2), np.ones(2)).astype(np.float32)
    assert_array_equal(rows.with_columns(y=np.zeros(2)).precise_y, 0)
