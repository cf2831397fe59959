"""Average effects, from a finished fit."""

from benchmarks import simulated
from benchmarks.cases import Case, reader

WELLS = {"formula": "switch ~ distance * log(arsenic) + education + association", "family": "binomial"}
PEERS = {"bambi_interpret": "bambi's interpret", "marginaleffects.R": "R's marginaleffects"}


def effects(bench, report):
    """One average effect from 1,000 draws, with the fit off the clock; memory on a million rows."""
    for task in bench.pick(["comparison", "slope"]):
        case = Case(f"wells, {task}", reader("wells.csv"), WELLS, {"task": task})
        ours = bench.run("pytulpa_effects", case)
        report.add(case, "pytulpa", ours)
        for peer, label in PEERS.items():
            theirs = bench.run(peer, case, bench.enough(ours, 2))
            report.add(case, label, theirs, like=ours)
            report.speedup(case, label, ours, theirs, 2)
    if bench.pick(["rows"]):
        case = simulated.mixed_columns(bench.size(1_000_000))
        ours = bench.run("pytulpa_effects.many_rows", case)
        report.add(case, "pytulpa avg_slopes", ours, memory=True)
        report.target("avg_slopes on a million rows: peak GB", ours.median("peak"), most=1)
