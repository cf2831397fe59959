"""Walks and autoregressions, against covariances written from their definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import pytulpa as pt
from tests.model.fields.contract import Case, Contract

RNG = np.random.default_rng(0)
T = RNG.permutation(np.r_[np.delete(np.arange(16), [4, 9, 10]), RNG.integers(11, 16, 17)])
UNEVEN = np.cumsum(RNG.gamma(2, 1, 16))
DATA = pd.DataFrame(
    {"t": 1990 + T, "uneven": UNEVEN[T], "g": RNG.choice(["a", "b"], 30), "x": RNG.normal(size=30)}
)
DATA["y"] = np.sin(T / 2) + RNG.normal(0, 0.7, 30)
NEW = DATA.iloc[:3].assign(t=[1987, 2006, 2010], uneven=[-1, 7.77, 50])
SAME_GROUP, PRODUCTS = np.equal.outer(*[DATA["g"].to_numpy()] * 2), np.outer(DATA["x"], DATA["x"])
NODES, RANK = np.unique(UNEVEN[T], return_inverse=True)
STEPS = NODES / np.median(np.diff(NODES))


def at(matrix, nodes=T):
    return matrix[np.ix_(nodes, nodes)]


def walk(order, cyclic=False, size=16):
    step = np.roll(np.eye(size), 1, axis=1) - np.eye(size)
    differences = np.linalg.matrix_power(step, order)[: None if cyclic else -order]
    return linalg.pinvh(differences.T @ differences, rtol=1e-10)


def ar1(s, rho, times=np.arange(16)):  # noqa: B008
    return s**2 / (1 - rho**2) * rho ** np.abs(np.subtract.outer(times, times))


def without(covariance, *columns):
    x = np.column_stack(columns)
    rest = np.eye(len(x)) - x @ np.linalg.pinv(x)
    return rest @ covariance @ rest


def bent():
    """A sum of hinges at the inner nodes."""
    hinges = np.maximum(np.subtract.outer(STEPS, STEPS[1:-1]), 0)
    return without(hinges * (STEPS[2:] - STEPS[:-2]) / 2 @ hinges.T, np.ones(len(STEPS)), STEPS)


RW1, RW2, SEASON = at(walk(1)), at(walk(2)), at(walk(1, True, 4), T % 4)
BROWNIAN = without(np.minimum.outer(STEPS, STEPS), np.ones(len(STEPS)))
PC = dict(prior_sigma=(2, 0.01))
CASES = {
    "rw1": (pt.temporal_rw1("t"), RW1),
    "rw2": (pt.temporal_rw2("t", **PC), RW2),
    "cyclic rw1": (pt.temporal_rw1("t", cyclic=True), at(walk(1, True))),
    "cyclic rw2": (pt.temporal_rw2("t", cyclic=True), at(walk(2, True))),
    "grouped rw2": (pt.temporal_rw2("t", "g"), RW2 * SAME_GROUP),
    "irregular rw1": (pt.temporal_rw1("uneven"), at(BROWNIAN, RANK)),
    "irregular rw2": (pt.temporal_rw2("uneven"), at(bent(), RANK)),
    "ar1": (pt.temporal_ar1("t"), lambda s, rho: at(ar1(s, rho))),
    "grouped ar1": (
        pt.temporal_ar1("t", "g", pt.prior_beta(2, 2), **PC),
        lambda s, rho: at(ar1(s, rho)) * SAME_GROUP,
    ),
    "irregular ar1": (pt.temporal_ar1("uneven"), lambda s, rho: at(ar1(s, rho, STEPS), RANK)),
    "multiscale": (
        pt.temporal_multiscale("t", seasonal=4, short_term="iid", **PC),
        lambda a, b, c: a**2 * RW2 + b**2 * SEASON + c**2 * at(np.eye(16)),
    ),
    "varying rw1": (pt.temporal_tvc("t", "~ x - 1"), RW1 * PRODUCTS),
    "varying ar1": (
        pt.temporal_tvc("t", "x", "ar1"),
        lambda s, rho: at(without(ar1(s, rho), np.ones(16))) * PRODUCTS,
    ),
}


class TestTemporal(Contract):
    @pytest.fixture(scope="class", params=CASES)
    @classmethod
    def case(cls, request):
        term, unit = CASES[request.param]
        covariance = unit if callable(unit) else lambda s: s**2 * unit
        return Case("y ~ x", DATA, covariance, dict(temporal=term), NEW)
