"""The tests' data sets and reference answers."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "tests" / "reference"
NOT_SHIPPED = {"pima", "prostate", "sonar", "mrp"}


def read(name):
    """Read a data set by name, or skip the test if it is one that the project may not ship."""
    name = name.removesuffix(".csv")
    if name in NOT_SHIPPED:
        if not os.environ.get("PYTULPA_TEST_DATA"):
            pytest.skip(f"set PYTULPA_TEST_DATA to a folder that holds {name}.csv")
        return pd.read_csv(Path(os.environ["PYTULPA_TEST_DATA"]) / f"{name}.csv")
    shipped = ROOT / "data" / f"{name}.csv"
    return pd.read_csv(shipped if shipped.exists() else REFERENCE / "data" / f"{name}.csv")


def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text(encoding="utf-8"))
