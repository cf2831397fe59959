"""The SMC's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pytulpa.errors import InputError, check_between
from pytulpa.samplers.control import Control

_NO_CHAINS = "The SMC runs one population, not chains: set `n_particles`."


@dataclass(frozen=True, kw_only=True)
class SmcControl(Control):
    """Settings for ``mode="smc"``, besides `seed`, `verbose` and `n_threads`.

    Attributes
    ----------
    n_particles : int
        The number of draws, and the least size of the population.
    ess_threshold : float
        Each stage goes as far as keeps this share of the particles effective.
    wbic : bool
        Also record draws at temperature 1 / log n, for `wbic`.
    smc_min_moves, smc_max_moves : int
        Bounds on the moves in a stage; equal values fix the count. If omitted, the upper bound is 50,
        and the sampler raises it as far as 400 where its answer needs that.

    Examples
    --------
    >>> from pytulpa import SmcControl
    >>> SmcControl(wbic=True, seed=1).n_particles
    1000
    """

    n_particles: int = 1000
    ess_threshold: float = 0.5
    wbic: bool = False
    smc_min_moves: int = 1
    smc_max_moves: int | None = None

    advice: ClassVar[Mapping[str, str]] = {
        "n_mcmc_steps": "Moves are adaptive: bound them with `smc_min_moves` and `smc_max_moves`.",
        **dict.fromkeys(
            ("n_iter", "warmup", "n_warmup", "n_chains", "thin", "adapt_delta", "max_treedepth"), _NO_CHAINS
        ),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_count("n_particles", 2, 1_000_000)
        object.__setattr__(self, "ess_threshold", check_between("ess_threshold", self.ess_threshold, 0, 1))
        self._check_flag("wbic")
        self._check_count("smc_min_moves", 1, 10_000)
        self._check_count("smc_max_moves", 1, 10_000, optional=True)
        if self.smc_max_moves is not None and self.smc_max_moves < self.smc_min_moves:
            raise InputError(
                f"`smc_max_moves` ({self.smc_max_moves}) must be at least `smc_min_moves` "
                f"({self.smc_min_moves})."
            )
