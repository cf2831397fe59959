"""Starts each job in a fresh process, stops it when it has lost, and keeps what it reported."""

import contextlib
import hashlib
import json
import math
import os
import queue
import signal
import statistics
import subprocess
import sys
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.worker import MARK

ROOT = Path(__file__).parent.parent
KEPT = Path(os.environ.get("PYTULPA_BENCH_KEPT", ROOT / "build" / "benchmarks"))
RSCRIPT = os.environ.get("PYTULPA_BENCH_RSCRIPT")
# Every program gets the cores through its own chains or threads; BLAS threads would fight those.
ENVIRONMENT = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # it would add compiling to every import
LONGEST = 600.0  # seconds, for any one step of any job


@dataclass
class Outcome:
    runs: list = field(default_factory=list)  # one dict a seed
    first_result: float = math.nan  # seconds from the start of the process
    stopped_at: float | None = None
    problem: str = ""

    def median(self, key):
        values = [run[key] for run in self.runs if run.get(key) is not None]
        return statistics.median(values) if values else math.nan

    @property
    def seconds(self):
        """A lower bound if the job was stopped, and NaN if it failed."""
        return self.stopped_at or self.median("seconds")


def watch(command, limit, log):
    """Follow a worker's events. `limit` applies to its first timed run."""
    outcome, lines, began = Outcome(), queue.SimpleQueue(), time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=log, text=True, cwd=ROOT, env=ENVIRONMENT, process_group=0
    )

    def read():
        for line in process.stdout:
            if line.startswith(MARK):
                lines.put(json.loads(line.removeprefix(MARK)))
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    timing = False
    try:
        while event := lines.get(timeout=limit if timing else LONGEST):
            timing = event["event"] == "start" and not outcome.runs
            if event["event"] == "result":
                if not outcome.runs:
                    outcome.first_result = time.perf_counter() - began
                outcome.runs.append(event)
        if process.wait():
            log.seek(0)
            return Outcome(problem=log.read().strip() or f"exit status {process.returncode}")
    except queue.Empty:
        return Outcome(stopped_at=limit) if timing else Outcome(problem=f"silent for {LONGEST:.0f} s")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # the job's own group, which holds its chains
        process.wait()
    return outcome


class Bench:
    def __init__(self, folder, options):
        self.folder, self.options, self.failed = folder, options, False
        self._written_now = set()

    def size(self, count):
        return max(count // 100, 10) if self.options.smoke else count

    def pick(self, names):
        if self.options.cases:
            return [name for name in names if name in self.options.cases]
        return list(names)[:1] if self.options.smoke else list(names)

    def enough(self, ours, target):
        """How long a peer may run under --enough, when we aim to be `target` times as fast."""
        if self.options.enough is None or not ours.runs:
            return LONGEST
        return self.options.enough * target * ours.seconds

    def run(self, peer, case, limit=LONGEST, **options):
        """Run `peer` ("module", "module.task" or "script.R") on `case`, for at most `limit` seconds."""
        limit = min(max(limit, 1.0), LONGEST)
        job = {"peer": peer, "call": case.call, "plain": case.plain, "options": {"repeats": 10, **options}}
        key = hashlib.sha256(json.dumps([job, case.name, self.options.smoke]).encode()).hexdigest()[:12]
        kept = KEPT / f"{peer}-{key}.json"
        reusable = kept in self._written_now or (self.options.reuse and not peer.startswith("pytulpa"))
        if reusable and kept.exists():
            outcome = Outcome(**json.loads(kept.read_text()))
            if outcome.runs or outcome.stopped_at >= limit:
                return outcome
        if peer.endswith(".R") and not RSCRIPT:
            return Outcome(problem="skipped: no R")

        print(f"{case.name}: {peer}", file=sys.stderr, flush=True)
        path = self.folder / "job.json"
        path.write_text(json.dumps({**job, "folder": str(case.write(self.folder, peer.endswith(".R")))}))
        program = [RSCRIPT, f"benchmarks/peers/{peer}"] if peer.endswith(".R") else None
        with (self.folder / "log").open("w+") as log:
            outcome = watch([*(program or [sys.executable, "-m", "benchmarks.worker"]), path], limit, log)
        if outcome.problem:
            print(outcome.problem[-2000:], file=sys.stderr)
            self.failed = True
            return Outcome(problem="failed")
        KEPT.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(asdict(outcome)))
        self._written_now.add(kept)
        return outcome
