"""Shrinkage priors."""

import functools

from benchmarks.cases import Case
from tests.reference.shrinkage import CASES, sparse

TALL = functools.partial(sparse, 5000, 10, "binomial")
# Each has its data, family and prior, and then its target.
TARGETS = {
    "uscrime": (*CASES["uscrime"], 2),
    "wide": (*CASES["wide"], 2),
    "tall": (TALL, "binomial", {"p0": 5}, 2),
    "tall_laplace": (TALL, "binomial", {"scale": 0.2}, 5),
}


def shrinkage(bench, report):
    """The horseshoe and Laplace's prior, with the evidence, beside compiled nutpie's 400 effective draws."""
    for name in bench.pick(TARGETS):
        data, family, prior, target = TARGETS[name]
        case = Case(
            name, data, {"formula": "y ~ .", "family": family}, {"rhs": ".", "y": "y", "prior": prior}
        )
        ours, theirs = bench.run("pytulpa.shrunk", case), bench.run("nutpie_shrinkage", case, 60)
        report.add(case, "pytulpa", ours)
        report.add(case, "nutpie", theirs, like=ours)
        report.speedup(case, "compiled nutpie", ours, theirs, target)
