"""Fits awkward random models, and compares with exact answers: python -m benchmarks.stress --help."""

import argparse
import hashlib
import json
import os
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.bench import ROOT
from benchmarks.report import number, table
from tests.stress import calibration, defaults, models, verdicts
from tests.stress.mixtures import annealing, problems, solver
from tests.stress.mixtures import verdicts as mixed
from tests.stress.posteriors import Truth, solve
from tests.stress.verdicts import FAR, SLACK

PARTS = ("exact", "mixtures", "defaults", "calibration")
MODELS = 1002  # a thousand, and two whose grids do not settle
SLOW = 10  # seconds
CLOSER = 4  # times the effort, for the truth of a disputed mixture
STATED = ("log evidence", "WBIC", "mean")  # the measures whose errors a fit states


class OutOfTime(BaseException):
    pass


def _stop(*_):
    raise OutOfTime


@dataclass
class Outcome:
    seed: int
    kind: str
    seconds: float = 0.0
    failure: str = ""  # "raised", "out of time", "wrong", "no truth" or "prior widened"
    gaps: list = field(default_factory=list)


def _attempt(outcome, call, options, **control):
    """Fit, and note the time. A crash is an outcome too, and must not lose the others."""
    began, fit, detail = time.process_time(), None, ""
    signal.signal(signal.SIGPROF, _stop)
    signal.setitimer(signal.ITIMER_PROF, options.seconds)
    try:
        fit = mixed.fit(call, seed=outcome.seed + options.shift, n_threads=1, **control)
    except (Exception, OutOfTime) as error:
        outcome.failure, detail = "out of time" if isinstance(error, OutOfTime) else "raised", repr(error)
    signal.setitimer(signal.ITIMER_PROF, 0)
    outcome.seconds = time.process_time() - began
    return fit, detail


def _tell(outcome, detail, problem, options):
    if outcome.failure or outcome.seconds > SLOW or options.verbose:
        verdict = f"{outcome.seed}: {outcome.failure or 'right'}, {outcome.seconds:.2f} s."
        print(f"{verdict} {detail}\n    {problem}", file=sys.stderr, flush=True)
    return outcome


def cached_truth(problem, variant, folder, compute):
    """Keyed by the data and the call, so empty the folder after changing how truths are computed."""
    key = hashlib.sha256(f"{problem} {variant} {problem.call['data'].to_csv(float_format='%.9g')}".encode())
    path = folder / f"{key.hexdigest()[:20]}.json"
    if not path.exists():
        partial_file = path.with_suffix(f".{os.getpid()}")
        partial_file.write_text(json.dumps(asdict(compute())))
        partial_file.replace(path)
    return json.loads(path.read_text())


def against_truth(seed, options):
    problem, outcome = models.random_problem(seed), Outcome(seed, models.kind_of(seed))
    wbic = models.wants_wbic(seed)
    truth = Truth(**cached_truth(problem, wbic, options.cache, partial(solve, problem.posterior, wbic)))
    if not verdicts.settled(truth):
        outcome.failure = "no truth"
        return _tell(
            outcome, f"The grids differ by {truth.error:.2g}, {truth.wbic_error:.2g}.", problem, options
        )
    if options.truths_only:
        return outcome
    fit, detail = _attempt(outcome, problem.call, options, wbic=truth.wbic is not None)
    if fit is not None:
        detail = f"{_judge(outcome, verdicts.gaps(fit, truth), options)}. Modes: {truth.modes}."
    return _tell(outcome, detail, problem, options)


def _judge(outcome, gaps, options):
    outcome.gaps = list(gaps)
    wrong = [gap for gap in outcome.gaps if not gap.within(FAR, SLACK)]
    outcome.failure = "wrong" if wrong else ""
    return "; ".join(map(str, outcome.gaps if options.verbose else wrong))


def against_sampling(seed, options):
    """A model without a truth is still fitted, since it may raise or be slow.

    A sampled truth can itself miss a small mode or a tail, so a fit is wrong only if a closer look
    disagrees too, and then annealing.
    """
    problem, outcome = problems.random_problem(seed), Outcome(seed, problems.kind_of(seed))

    compute = partial(solver.solve, problem.model, seed, options.effort)
    truth = solver.Truth(**cached_truth(problem, options.effort, options.cache, compute))
    fit, detail = (None, "") if options.truths_only else _attempt(outcome, problem.call, options)
    if not outcome.failure and not truth.settled:
        outcome.failure = "no truth"
    elif fit is not None and mixed.widened(fit):
        outcome.failure = "prior widened"
    elif fit is not None:
        detail = _judge(outcome, mixed.gaps(fit, truth), options)
        closer = partial(solver.solve, effort=CLOSER * options.effort, hints=mixed.hints(fit))
        for again in (closer, annealing.anneal):
            if outcome.failure == "wrong":
                print(f"{seed}: disputed. {detail}", file=sys.stderr, flush=True)
                truth = again(problem.model, seed)
                detail = _judge(outcome, mixed.gaps(fit, truth), options)
        outcome.failure = outcome.failure or ("" if truth.settled else "no truth")
    return _tell(outcome, f"{detail} The truth is good to {truth.error:.2g}.", problem, options)


def against_likelihood(seed, options):
    call, twists, maximum = defaults.random_comparison(seed)
    outcome = Outcome(seed, call["family"])
    fit, detail = _attempt(outcome, call, options)
    if fit is not None:
        outcome.gaps = [defaults.distance(fit, *maximum)]
        outcome.failure = "" if outcome.gaps[0] < 1 else "wrong"
        detail = f"{outcome.gaps[0]:.2f} standard errors from maximum likelihood."
    return _tell(outcome, detail, f"{len(call['data'])} rows, {twists}, {call['family']}", options)


def _print_outcomes(outcomes, wrong):
    rows = []
    for kind in [*sorted({each.kind for each in outcomes}), "all"]:
        some = [each for each in outcomes if kind in (each.kind, "all")]
        failures, slowest = [each.failure for each in some], max(some, key=lambda each: each.seconds)
        raised = failures.count("raised") + failures.count("out of time")
        rows.append(
            {
                "Kind": kind,
                "Models": str(len(some) - failures.count("no truth") - failures.count("prior widened")),
                wrong: str(failures.count("wrong")),
                "Raised or out of time": f"{raised} ({raised / len(some):.1%})",
                f"Over {SLOW} s": str(sum(each.seconds > SLOW for each in some)),
                "Median seconds": number(np.median([each.seconds for each in some])),
                "Slowest (seed)": f"{number(slowest.seconds)} ({slowest.seed})",
            }
        )
    print(table(rows), end="\n\n")
    for failure in sorted({each.failure for each in outcomes} - {""}):
        print(f"Seeds, {failure}:", *(each.seed for each in outcomes if each.failure == failure), end="\n\n")


def compare(against, kind_of, pool, seeds, options):
    seeds = [seed for seed in seeds if options.kind in (None, kind_of(seed))]
    outcomes = list(pool(partial(against, options=options), seeds))
    _print_outcomes(outcomes, f"Beyond {FAR:g} MCSE + {SLACK:g}")
    gaps, rows = [gap for each in outcomes for gap in each.gaps], []
    for measure in dict.fromkeys(gap.measure for gap in gaps):
        some = [gap for gap in gaps if gap.measure == measure]
        rows.append(
            {
                "Measure": measure,
                "Count": str(len(some)),
                "Within 2 MCSE": f"{np.mean([gap.within(2) for gap in some]):.1%}",
                f"Beyond {FAR:g} MCSE + {SLACK:g}": str(sum(not gap.within(FAR, SLACK) for gap in some)),
                "Median error": number(np.median([abs(gap.gap) for gap in some])),
                "Largest MCSE": number(max(gap.mcse for gap in some)) if measure in STATED else "",
            }
        )
    if rows:
        print(table(rows), end="\n\n", flush=True)


def default_priors(pool, seeds, options):
    outcomes = list(pool(partial(against_likelihood, options=options), seeds))
    _print_outcomes(outcomes, "Over 1 SE from maximum likelihood")


def calibrate(pool, options):
    names = list(calibration.ARGUMENTS)
    found = pool(partial(calibration.quantiles, count=options.simulations), names)
    rows = [
        {"Family": name, "Data sets": str(len(each)), "p": f"{calibration.p_value(each):.2g}"}
        for name, each in zip(names, found, strict=True)
    ]
    print(table(rows))


def _seeds(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stress")
    add = parser.add_argument
    add("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}; default exact")
    add(
        "--seeds", type=_seeds, nargs="+", help="as 7 12 100-199; by default about 1,000, or 180 for defaults"
    )
    add("--kind", choices=[*models.KINDS, *problems.KINDS], help="only the seeds of this kind")
    add("--shift", type=int, default=0, help="added to the samplers' seeds; the models stay the same")
    add("--seconds", type=float, default=60, help="of processor time for one fit")
    add("--effort", type=int, default=1, help="multiplies the points of a mixture's truth")
    add("--simulations", type=int, default=200, help="for each family's calibration")
    add("--workers", type=int, help="processes; default one a core")
    add("--cache", type=Path, default=os.environ.get("PYTULPA_TRUTHS", ROOT / "build" / "truths"))
    add("--truths-only", action="store_true", help="fill the cache, and fit nothing")
    add("--verbose", action="store_true", help="show every model and all its gaps")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    options.cache.mkdir(parents=True, exist_ok=True)
    seeds, parts = [seed for each in options.seeds or [] for seed in each], options.parts or ["exact"]
    with ProcessPoolExecutor(options.workers) as executor:
        pool = map if options.workers == 1 else executor.map
        if "exact" in parts:
            compare(against_truth, models.kind_of, pool, seeds or range(MODELS), options)
        if "mixtures" in parts:
            compare(against_sampling, problems.kind_of, pool, seeds or range(1000), options)
        if "defaults" in parts:
            default_priors(pool, seeds or range(180), options)
        if "calibration" in parts:
            calibrate(pool, options)


if __name__ == "__main__":
    main()
