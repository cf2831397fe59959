"""A million rows."""

import numpy as np
import pandas as pd

from benchmarks import simulated
from benchmarks.cases import Case


def _case(family, rows, columns, factors=(), groups=0):
    """`columns` counts the intercept, and `factors` has each one's number of levels."""
    names = [f"x{j}" for j in range(1, columns)]

    def data():
        rng = np.random.default_rng(0)
        table = pd.DataFrame(rng.standard_normal((rows, len(names))), columns=names)
        eta = table.to_numpy() @ rng.normal(0, 0.6 / np.sqrt(columns), len(names))
        for levels in factors:
            codes = rng.integers(levels, size=rows)
            table[f"f{levels}"] = pd.Categorical.from_codes(codes, [f"l{k:02}" for k in range(levels)])
            eta += rng.normal(0, 0.2, levels)[codes]
        if groups:
            table["g"] = rng.integers(groups, size=rows)
            eta += rng.normal(0, 0.6, groups)[table["g"]]
        return table.assign(y=simulated.FAMILIES[family][0](rng, eta))

    terms = [*names, *(f"f{levels}" for levels in factors), *["(1 | g)"] * bool(groups)]
    name = f"{family}, {rows:,} x {columns}" + " with factors" * bool(factors) + " in groups" * bool(groups)
    return Case(name, data, {"formula": f"y ~ {' + '.join(terms)}", "family": family})


def _glum(bench, report):
    rows = bench.size(1_000_000)
    for case in (_case("poisson", rows, 10), _case("binomial", rows, 50), _case("poisson", rows, 5, (20, 8))):
        ours, theirs = (bench.run(peer, case, least=3) for peer in ("pytulpa", "glum"))
        report.add(case, "pytulpa", ours, memory=True)
        report.add(case, "glum, on one thread", theirs, like=ours, memory=True)
        report.speedup(case, "glum", ours, theirs, 1)


def _growth(bench, report):
    cases = [_case("poisson", bench.size(rows), 10) for rows in (1_000_000, 10_000_000)]
    few, many = (bench.run("pytulpa", case, least=3) for case in cases)
    report.add(cases[1], "pytulpa", many, memory=True)
    report.target("Ten times the rows: times the time", many.seconds / few.seconds, most=12)
    tables = 80e-9 * (bench.size(10_000_000) - bench.size(1_000_000))
    extra = (many.median("peak") - few.median("peak")) / tables - 1
    report.target("Memory on top of the table's, in tables", extra, most=2)


def _beside_the_baseline(bench, report, peer, case, label, least, **options):
    ours = bench.run(peer, case, **options)
    report.add(case, f"pytulpa{label}", ours)
    if bench.options.baseline:
        source = str(bench.options.baseline.resolve())
        theirs = bench.run(peer, case, bench.enough(ours, least), source=source, **options)
        report.add(case, f"the baseline{label}", theirs, like=ours)
        report.speedup(case, f"the baseline{label}", ours, theirs, least)


def _families(bench, report):
    for family in ("neg_binomial_2", "t", "gamma", "ordinal", "multinomial"):
        _beside_the_baseline(bench, report, "pytulpa", _case(family, bench.size(1_000_000), 10), "", 8)


def _after(bench, report):
    case = _case("poisson", bench.size(1_000_000), 10)
    for step in ("waic", "loo", "predict"):
        _beside_the_baseline(bench, report, "pytulpa_tall", case, f"'s {step}", 4, step=step)


def _groups(bench, report):
    case = _case("binomial", bench.size(1_000_000), 5, groups=bench.size(1000))
    ours = bench.run("pytulpa", case, control={"wbic": False})
    theirs = bench.run("glmer.R", case, 11 * ours.seconds if ours.runs else 1)
    report.add(case, "pytulpa, without WBIC", ours, memory=True)
    report.add(case, "glmer", theirs, like=ours)
    report.speedup(case, "glmer", ours, theirs, 10)


PARTS = {"glum": _glum, "growth": _growth, "families": _families, "after": _after, "groups": _groups}


def tall(bench, report):
    """Whole calls on a million rows, with WBIC. glmer is stopped once it has lost by more than the target."""
    for name in bench.pick(PARTS):
        PARTS[name](bench, report)
