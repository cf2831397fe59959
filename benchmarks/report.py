"""Markdown tables of what was measured, and of how it compares with each target."""

import math
import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks.bench import ROOT, RSCRIPT

PACKAGES = "numpy scipy pandas formulaic statsmodels pymc nutpie bambi blackjax jax particles arviz-stats"
R_VERSIONS = """cat("R", format(getRversion()))
for (p in c("rstanarm", "bridgesampling", "lme4", "loo"))
  if (nzchar(system.file(package = p))) cat(",", p, format(packageVersion(p)))"""


def number(value):
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def errors(outcome, reference):
    """RMS over seeds of each error; that of the means is in posterior SDs, over all coefficients."""
    found = {}
    for key in ("log_evidence", "wbic", "mean", "value"):
        if key in reference and outcome.runs and key in outcome.runs[0]:
            values = np.array([run[key] for run in outcome.runs])
            if key == "mean":
                shared = slice(min(values.shape[1], len(reference["mean"])))  # not all report the SDs
                gaps = (values[:, shared] - reference["mean"][shared]) / reference["sd"][shared]
            else:
                gaps = values - reference[key]
            found[key] = float(np.sqrt(np.mean(gaps**2)))
    return found


def table(rows):
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row[column] for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


class Report:
    def __init__(self, name, description):
        self.heading, self.rows, self.targets, self.notes = f"## {name}\n\n{description}", [], [], []

    def add(self, case, program, outcome, like=None, memory=False):
        """Errors are from the case's exact answer, or else are gaps to the outcome `like`."""
        error = errors(outcome, case.exact or {})
        gap = errors(outcome, like.runs[0]) if like and like.runs and not case.exact else {}
        seconds = ("> " if outcome.stopped_at else "") + number(outcome.seconds)
        self.rows.append(
            {
                "Case": case.name,
                "Program": program,
                "Seconds": outcome.problem or seconds,
                "Runs": str(len(outcome.runs) or ""),
                "Error in log evidence": number(error.get("log_evidence")),
                "Error in WBIC": number(error.get("wbic")),
                "Error in means (SDs)": number(error.get("mean")),
                "Gap to pytulpa's means (SDs)": number(gap.get("mean")),
                "Gap to pytulpa's result": number(gap.get("value")),
                "MCSE of log evidence": number(outcome.median("mcse")),
                "Effective draws": number(outcome.median("ess")),
                "Peak GB": number(outcome.runs[-1]["peak"]) if memory and outcome.runs else "",
            }
        )

    def target(self, what, value, least=None, most=None, bound=False):
        """With `bound`, the true value is higher than `value`, because a peer was stopped."""
        if math.isnan(value):
            met = "not measured"
        elif least is None and most is None:
            met = ""
        elif value >= least if most is None else value <= most:
            met = "yes"
        else:
            met = "unknown" if bound else "**no**"
        goal = f"at least {least:g}" if least is not None else f"at most {most:g}" if most is not None else ""
        measured = ("> " if bound else "") + number(value)
        self.targets.append({"Measure": what, "Measured": measured, "Target": goal, "Met": met})

    def speedup(self, case, program, ours, theirs, least=None):
        ratio = theirs.seconds / ours.seconds if ours.runs else math.nan
        self.target(f"{case.name}: times as fast as {program}", ratio, least, bound=bool(theirs.stopped_at))

    def __str__(self):
        tables = [table(rows) for rows in (self.rows, self.targets) if rows]
        return "\n" + "\n\n".join([self.heading, *tables, *self.notes])


def _output(*command):
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout.strip()


def describe_machine(options):
    processor, cpuinfo = platform.machine(), Path("/proc/cpuinfo")
    if cpuinfo.exists() and (model := re.search(r"model name\s*: (.*)", text := cpuinfo.read_text())):
        processor = f"{model[1]} ({'with' if 'avx512f' in text else 'no'} AVX-512)"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    installed = {
        package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()
    }
    versions = ", ".join(f"{name} {installed.get(name, 'missing')}" for name in PACKAGES.split())
    return "\n".join(
        [
            "# Benchmarks" + " (tiny inputs: the figures mean nothing)" * options.smoke + "\n",
            f"- {processor}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}; "
            f"load {os.getloadavg()[0]:.1f} at the start",
            f"- pytulpa {_output('git', 'describe', '--always', '--dirty')}",
            f"- Python {platform.python_version()}, {versions}",
            f"- {_output(RSCRIPT, '-e', R_VERSIONS) if RSCRIPT else 'no R'}",
            *["- Peers' figures may come from an earlier run"] * options.reuse,
        ]
    )
