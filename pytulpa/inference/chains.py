"""The modes that run Markov chains: "hmc", "mala", "mh", "ess" and "imh_laplace"."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.criteria import chain_diagnostics
from pytulpa.inference.base import Inference, register_backend
from pytulpa.model.base import Model, ModelTarget
from pytulpa.samplers.chains import transitions
from pytulpa.samplers.chains.control import ChainControl, EssControl, HmcControl, ImhControl, MalaControl
from pytulpa.samplers.chains.convergence import Convergence
from pytulpa.samplers.chains.driver import ChainRun, run_chains, stacked
from pytulpa.threads import thread_pool


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainInference(Inference):
    """`sample` is chain after chain. A draw's statistics cover the iterations since the draw before."""

    control: ChainControl
    n_chains: int
    warmup: int
    thin: int
    log_prob: Floats  # log prior + log-likelihood, with positive parameters on the log scale
    accept_prob: Floats
    divergent: Bools
    n_leapfrog: Floats
    epsilon: float  # in the whitened coordinates; NaN for a kernel without a step size
    convergence: Convergence
    moves: tuple[str, ...]  # the kernels in each iteration

    kind = "chain"
    exposed: ClassVar[tuple[str, ...]] = (
        *("moves", "chain_id", "n_chains", "n_iter", "warmup", "thin"),
        *("log_prob", "accept_prob", "mean_accept"),
        *("divergent", "n_divergent", "n_leapfrog", "treedepth", "epsilon", "convergence", "converged"),
    )

    @classmethod
    def of(cls, run: ChainRun, control: ChainControl, log_prior: Any) -> Self:
        trace = run.trace
        return cls(
            control=control,
            sample=run.sample,
            n_chains=trace.z.shape[1],
            moves=run.moves,
            warmup=run.warmup,
            thin=trace.thin,
            log_prob=log_prior + stacked(trace.log_lik),
            accept_prob=np.minimum(stacked(trace.accept_prob), 1),
            divergent=stacked(trace.divergences) > 0,
            n_leapfrog=stacked(trace.leapfrogs),
            epsilon=run.step_size,
            convergence=run.convergence,
        )

    @property
    def by_chain(self) -> Floats:
        """The sample as (chains, draws, parameters)."""
        return self.sample.reshape(self.n_chains, -1, self.sample.shape[1])

    @property
    def chain_id(self) -> Ints:
        """Each draw's chain, counted from 1 as in R."""
        return np.repeat(np.arange(1, self.n_chains + 1), len(self.sample) // self.n_chains)

    @property
    def n_iter(self) -> int:
        return self.control.n_iter or self.warmup + self.thin * len(self.sample) // self.n_chains

    @property
    def mean_accept(self) -> float:
        return float(self.accept_prob.mean())

    @property
    def n_divergent(self) -> int:
        return self.convergence.n_divergent

    @property
    def treedepth(self) -> Ints:
        """The depth of a NUTS tree with as many leapfrog steps."""
        return np.ceil(np.log2(np.round(self.n_leapfrog) + 1)).astype(int)

    @property
    def converged(self) -> bool:
        return self.convergence.ok

    def log_likelihood(self) -> tuple[str, float, float]:
        error = chain_diagnostics(self.log_prob.reshape(self.n_chains, -1), "mcse_mean")["mcse_mean"]
        return "log_posterior_mean", float(self.log_prob.mean()), float(error.iloc[0])

    def warnings(self) -> list[str]:
        return (
            [] if self.converged else [f"WARNING: the chains have not converged: {self.convergence.words()}."]
        )

    def reliability(self) -> dict[str, str]:
        found, thinned = self.convergence, f", thinned by {self.thin}" if self.thin > 1 else ""
        return {
            "chains": f"{self.n_chains} of {self.n_iter} iterations, {self.warmup} of them warm-up{thinned}",
            **({"moves": " and ".join(self.moves)} if len(self.moves) > 1 else {}),
            "largest R-hat": f"{found.max_rhat:.3f}",
            "smallest ESS": f"{found.min_ess_bulk:.0f} (bulk), {found.min_ess_tail:.0f} (tail)",
            "acceptance": f"{self.mean_accept:.2f}",
            **({"divergences": str(found.n_divergent)} if isinstance(self.control, HmcControl) else {}),
            "verdict": "converged" if found.ok else "NOT converged",
        }


def infer_by_chains(
    kernel: type[transitions.Transition], model: Model, control: ChainControl, target: ModelTarget
) -> ChainInference:
    with thread_pool(control.n_threads), np.errstate(all="ignore"):
        run = run_chains(target, kernel, control, target.report)
        return ChainInference.of(run, control, target.log_prior(run.theta) + target.log_jacobian(run.theta))


for _name, _control, _kernel in (
    ("hmc", HmcControl, transitions.Hamiltonian),
    ("mala", MalaControl, transitions.Langevin),
    ("mh", ChainControl, transitions.RandomWalk),
    ("ess", EssControl, transitions.Elliptical),
    ("imh_laplace", ImhControl, transitions.Independence),
):
    register_backend(_name, _control, functools.partial(infer_by_chains, _kernel))
