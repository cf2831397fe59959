"""Files of every format still open, and give what they gave when they were written."""

import dataclasses
import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from pytulpa import load_fit
from pytulpa.model.spec import ModelSpec
from pytulpa.storage.archive import VERSION
from pytulpa.storage.models import CALL_FIELDS
from tests.storage.kinds import log_lik
from tests.storage.make_files import results

FILES = sorted(Path(__file__).parent.glob("format_*/*.tulpa"))


def test_every_format_has_kept_files():
    assert {path.parent.name for path in FILES} == {f"format_{n}" for n in range(1, VERSION + 1)}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_kept_file(path):
    fit = load_fit(path, log_lik=log_lik if path.stem == "custom" else None)
    found = results(fit)
    for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
        assert_allclose(found[name], expected, rtol=1e-8, err_msg=name)
    assert "Reliability" in str(fit.summary())


def test_every_argument_of_a_model_has_a_key():
    assert sorted(CALL_FIELDS) == sorted(field.name for field in dataclasses.fields(ModelSpec))


def test_format_1_keeps_its_meaning_when_saved_or_fitted_again(tmp_path):
    folder = Path(__file__).parent / "format_1"
    weighted = load_fit(folder / "fractional_weights.tulpa")
    weighted.save(tmp_path / "again.tulpa")
    assert results(load_fit(tmp_path / "again.tulpa")) == results(weighted)
    assert weighted.update(control=dict(seed=1)).weights_type == "frequency"
    assert load_fit(folder / "zero_inflated_dot.tulpa").ziformula == "~ (x + z) - sparse"
