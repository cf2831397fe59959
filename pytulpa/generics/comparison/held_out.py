"""The density of held-out rows, from a refit under the same priors and transforms."""

import math
from dataclasses import dataclass

import numpy as np

from pytulpa.arrays import Floats, Ints
from pytulpa.criteria import tulpa_loglik
from pytulpa.fit_data import thinned
from pytulpa.generics.refits import SmcPosterior, refit_control, smc_control
from pytulpa.generics.unseen import Unseen, scored_weights
from pytulpa.inference.base import BACKENDS, Inference
from pytulpa.model.integrability import require_proper_posterior
from pytulpa.model.regression import RegressionModel
from pytulpa.samplers.control import Control
from pytulpa.samplers.smc import Estimate
from pytulpa.seeds import derived_seed

NOISY = 0.15  # an error in nats: above it a few draws carry the mean, and the error itself is unreliable
_MOST_RESCUES = 25  # extra runs for each refit


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One refit: a job that pickles. It takes `amounts` from the repeats of `rows`, and scores those rows."""

    model: RegressionModel
    backend: str
    control: Control
    seed: int
    rows: Ints
    amounts: Floats
    ndraws: int | None = None
    full_evidence: Estimate | None = None  # of the fit to all rows

    def __call__(self) -> Floats:
        """Give (2, rows): the log predictive density of one observation, and its Monte Carlo error."""
        weights, each = self.model.rows.weights.copy(), scored_weights(self.model)[self.rows]
        weights[self.rows] = np.maximum(weights[self.rows] - self.amounts * each, 0)
        rest = self.model.reweighted(weights)
        require_proper_posterior(rest)
        inference, scores = self._refitted(rest, self.seed)
        known = self.full_evidence if len(self.rows) == 1 and self.amounts[0] == 1 else None
        worst = np.argsort(-scores[1])[:_MOST_RESCUES]
        worst = worst[(scores[1, worst] > NOISY) | (known is not None)]
        # A mean that is too high by luck has a small error, and would be kept while the low ones were
        # replaced. So the draws that chose the rows do not score those that they might have chosen.
        if len(doubtful := np.setdiff1d(np.flatnonzero(scores[1] > NOISY / 2), worst)):
            scores[:, doubtful] = self._refitted(rest, derived_seed(self.seed, 0, 1))[1][:, doubtful]
        if not len(worst):
            return scores
        # A surprising row's density lies in a tail that the draws miss, but p(row | rest) is also the
        # ratio of the evidence with the row to that without it.
        without = self._evidence(rest, 0, inference)
        for j in worst:
            added = weights.copy()
            added[self.rows[j]] += each[j]
            joint = known or self._evidence(self.model.reweighted(added), 1 + int(j))
            error = math.hypot(joint.mcse, without.mcse)
            if error < scores[1, j]:
                scores[:, j] = joint.value - without.value, error
        return scores

    def _refitted(self, rest: RegressionModel, seed: int) -> tuple[Inference, Floats]:
        inference = BACKENDS[self.backend].run(rest, refit_control(self.control, seed), rest.target())
        return inference, self._averaged(rest, thinned(inference.sample, self.ndraws))

    def _averaged(self, rest: RegressionModel, draws: Floats) -> Floats:
        unseen, scores = (
            Unseen.held_out(self.model, draws, rest.rows.weights > 0),
            np.empty((2, len(self.rows))),
        )

        def work(block: Floats, columns: slice) -> None:
            highest = np.maximum(block.max(axis=0), -1e300)
            density = np.exp(block - highest)
            mean = density.mean(axis=0)
            with np.errstate(divide="ignore", invalid="ignore"):
                error = np.nan_to_num(density.std(axis=0) / mean, nan=np.inf) / math.sqrt(len(block))
                scores[:, columns] = highest + np.log(mean), error

        held = tulpa_loglik(
            lambda j: unseen.log_density(self.rows[j]), len(self.rows), len(draws), thread_safe=True
        )
        held.stream(work, allow_impossible=True)
        return scores

    def _evidence(self, model: RegressionModel, run: int, inference: Inference | None = None) -> Estimate:
        if inference is not None and inference.tier == 1 and not math.isnan(inference.log_evidence):
            return Estimate(inference.log_evidence, inference.log_evidence_mcse)
        return SmcPosterior.run(model, smc_control(self.control, derived_seed(self.seed, run))).log_mass
