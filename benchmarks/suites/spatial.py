"""Fields over areas and sites."""

from benchmarks import spatial_cases

LARGE = {"areas": (True, "poisson"), "sites": (False, "gaussian"), "site_counts": (False, "poisson")}


def spatial(bench, report):
    """BYM2 and a Gaussian process beside compiled nutpie; 10,000 areas; and 10,000 sites."""
    for case in map(spatial_cases.BESIDE_NUTPIE.get, bench.pick(spatial_cases.BESIDE_NUTPIE)):
        ours, theirs = bench.run("pytulpa_spatial", case), bench.run("nutpie_spatial", case, 60)
        report.add(case, "pytulpa", ours)
        report.add(case, "nutpie", theirs, like=ours)
        report.speedup(case, "compiled nutpie", ours, theirs, 2)
    for name in bench.pick(LARGE):
        case = spatial_cases.simulated(round(bench.size(10_000) ** 0.5), *LARGE[name])
        ours = bench.run("pytulpa_spatial", case)
        report.add(case, "pytulpa", ours, memory=True)
        report.target(f"{case.name}: seconds", ours.seconds, most=60)
        report.target(f"{case.name}: peak GB", ours.median("peak"), most=2)
