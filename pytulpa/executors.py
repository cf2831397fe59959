"""Independent jobs, run here or on the user's executor, with the same results either way."""

import concurrent.futures as futures
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pytulpa.errors import InputTypeError, suggestion, warn
from pytulpa.progress import Progress
from pytulpa.relay import Relayed, delivered

R = TypeVar("R")

_POLL = 0.5  # seconds between updates of the progress bar


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes(Mapping[str, R], Generic[R]):
    """The results of the jobs that finished, by name and in order. `failures` has the others' errors."""

    _results: dict[str, R]
    failures: dict[str, Exception]

    def __getitem__(self, name: str) -> R:
        if name in self.failures:
            raise KeyError(f"{name!r} failed: {self.failures[name]}") from self.failures[name]
        if name not in self._results:
            raise KeyError(f"There is no {name!r}.{suggestion(name, self._results)}")
        return self._results[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def report(self, caller: str) -> None:
        """Warn of the failures by name. If nothing finished there is nothing to lose, so raise the first."""
        if self.failures and not self._results:
            name, error = next(iter(self.failures.items()))
            error.add_note(f"Raised by {name!r} in {caller}(), where every fit failed.")
            raise error
        if self.failures:
            lines = "\n".join(failure_lines(self.failures))
            warn(f"{caller}() kept its other results, but these fits failed:\n{lines}")


def failure_lines(failures: Mapping[str, Exception]) -> list[str]:
    return [f"  {name}: {type(error).__name__}: {error}" for name, error in failures.items()]


def check_executor(executor: Any) -> None:
    if executor is not None and not isinstance(executor, futures.Executor):
        fix = " For Dask, pass client.get_executor()." if hasattr(executor, "get_executor") else ""
        raise InputTypeError(
            "`executor` must be a concurrent.futures.Executor, such as ProcessPoolExecutor(); "
            f"got {type(executor).__name__}.{fix}"
        )


def run_jobs(
    title: str,
    jobs: Mapping[str, Callable[[], R]],
    executor: futures.Executor | None,
) -> Outcomes[R]:
    """Run jobs that pickle and hold their own seeds. The executor is left open.

    A job's warnings are given here, wherever it ran.

    Inside a worker process or thread a fit takes one thread by default, and holds BLAS to one.
    """
    check_executor(executor)
    done: dict[str, R] = {}
    failed: dict[str, Exception] = {}

    def settle(name: str, outcome: Callable[[], R]) -> None:
        try:
            done[name] = outcome()
        except Exception as error:
            failed[name] = error

    with Progress(title) as progress:

        def show() -> None:
            count = len(done) + len(failed)
            progress.update(count / len(jobs), f"{count} of {len(jobs)} fits")

        if executor is None:
            for name, job in jobs.items():
                settle(name, job)
                show()
        else:
            pending: dict[futures.Future[Any], str] = {}
            try:
                for name, job in jobs.items():
                    try:
                        pending[executor.submit(Relayed(job))] = name
                    except futures.BrokenExecutor as error:
                        failed[name] = error
                while pending:
                    futures.wait(pending, _POLL)
                    for future in [future for future in pending if future.done()]:
                        settle(pending.pop(future), functools.partial(delivered, future.result))
                    show()
            finally:
                for future in pending:  # after Ctrl-C, work that has not started never does
                    future.cancel()
    return Outcomes({n: done[n] for n in jobs if n in done}, {n: failed[n] for n in jobs if n in failed})
