"""Default calls of mixed and other large models, beside compiled nutpie, lmer and their own neighbours."""

import math

import numpy as np

from benchmarks import mixed_cases, simulated
from benchmarks.bench import Outcome
from benchmarks.cases import Case, available
from benchmarks.report import number, table

WITH_WBIC = ("cbpp", "epil", "sleepstudy")
# Warm-up is 400 of nutpie's 900 iterations, and scaling leaves it whole. So the scaled time of a run that was
# stopped is taken to be at least this share of the time that it ran.
WARM_UP = 0.4
LONGEST_RUN = 60  # seconds, for one run of nutpie


def _best_form(bench, report, case, ours):
    best = Outcome(stopped_at=math.inf)
    # The likelier winner goes first, since the other is stopped once it has lost.
    for centred in (True, False) if case.name in mixed_cases.WELL_INFORMED else (False, True):
        limit = min(LONGEST_RUN, best.seconds / WARM_UP)
        theirs = bench.run("nutpie_mixed", case, limit, centred=centred)
        form = "centred" if centred else "non-centred"
        if theirs.stopped_at:
            theirs = Outcome(stopped_at=WARM_UP * theirs.stopped_at)
        ran = f", from a run of {number(theirs.median('unscaled'))} s" if theirs.runs else ""
        report.add(case, f"nutpie, {form}{ran}", theirs, like=ours)
        if theirs.seconds < best.seconds * (1 - 1e-9):
            best = theirs
    return best if math.isfinite(best.seconds) else Outcome()


def beside_nutpie(bench, report):
    """The whole default call, beside compiled nutpie's time to 400 effective draws in its better form."""
    for case in available(bench.pick(mixed_cases.BESIDE_NUTPIE), report, mixed_cases.BESIDE_NUTPIE):
        ours = bench.run("pytulpa.default_call", case)
        report.add(case, "pytulpa", ours)
        if case.name in WITH_WBIC:
            longer = bench.run("pytulpa.default_call", case, control={"wbic": True})
            report.add(case, "pytulpa, with WBIC", longer)
            report.target(f"{case.name}: times the time, with WBIC", longer.seconds / ours.seconds, most=2)
        report.speedup(case, "compiled nutpie", ours, _best_form(bench, report, case, ours), 2)
        report.target(f"{case.name}: MCSE of the log evidence", ours.median("mcse"), most=0.1)
        report.target(f"{case.name}: fewest effective draws", ours.median("ess"), least=400)


def _insteval(bench, report):
    case = mixed_cases.INSTEVAL
    ours, theirs = bench.run("pytulpa.default_call", case), bench.run("lmer.R", case)
    report.add(
        case,
        "pytulpa" + "".join(f', which chose "{run["mode"]}"' for run in ours.runs[:1]),
        ours,
        memory=True,
    )
    report.add(case, "lmer", theirs, like=ours)
    report.target(f"{case.name}: times lmer's time", ours.seconds / theirs.seconds, most=2)


def _beside_release(bench, report, case, release, least, wbic):
    """`release` is the seconds that version 0.1.0 took, on the machine of docs/performance.md."""
    ours = bench.run("pytulpa.default_call", case, control={"wbic": True} if wbic else {})
    report.add(case, "pytulpa" + ", with WBIC" * wbic, ours, memory=True)
    report.target(f"{case.name}: times as fast as version 0.1.0's {release} s", release / ours.seconds, least)
    return ours


def large(bench, report):
    """Large crossed factors, many groups, and many levels of a fixed factor and of an ordinal response."""
    chosen = bench.pick(["ordinal", "groups", "levels", "InstEval"])
    if "InstEval" in chosen:
        _insteval(bench, report)
    if "groups" in chosen:
        case = simulated.grouped(bench.size(10_000), "(1 | g)")
        ours = _beside_release(bench, report, case, 46, 3, wbic=True)
        report.target(f"{case.name}: peak GB", ours.median("peak"), most=0.8)
    if "levels" in chosen:
        _beside_release(bench, report, simulated.grouped(bench.size(500), "factor(g)"), 127, 10, wbic=True)
    if "ordinal" in chosen:
        _beside_release(bench, report, mixed_cases.ordinal_levels(bench.size(100)), 8.8, 10, wbic=False)


def cliffs(bench, report):
    """Seconds for a default call, as the groups double and as their SD grows from zero."""
    sizes, sds = mixed_cases.SWEEP_GROUPS[: 2 if bench.options.smoke else None], mixed_cases.SWEEP_SDS
    for design in bench.pick(mixed_cases.SWEEP):
        case = Case(design, plain={"design": design, "groups": sizes, "sds": sds})
        runs, steepest = bench.run("pytulpa.sweep", case).runs, math.nan
        if runs:
            times = np.median([run["times"] for run in runs], axis=0)
            steepest = math.exp(max(np.abs(np.diff(np.log(times), axis=axis)).max() for axis in (0, 1)))
            rows = [
                {f"Groups ({design})": str(size)}
                | {f"SD {sd}": number(t) for sd, t in zip(sds, row, strict=True)}
                for size, row in zip(sizes, times, strict=True)
            ]
            report.notes.append(table(rows))
        report.target(f"{design}: largest ratio of neighbours' times", steepest, most=5)
