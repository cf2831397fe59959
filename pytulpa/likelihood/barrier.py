"""A log barrier at a link's boundary, where the first predictor must keep its sign."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.likelihood.tiles import Likelihood


class BarrierLikelihood(Likelihood):
    """The likelihood times each row's distance from the boundary, to that row's power."""

    def __init__(self, plain: Likelihood, powers: Floats) -> None:
        super().__init__(plain.family, plain.predictor, plain.rows, plain.source)
        self._plain, self.powers = plain, powers

    def kernel(self, coefficients: Floats, aux: Floats) -> Floats:
        distances = np.abs(self.predictor.evaluate(coefficients)[0])
        return self._plain.kernel(coefficients, aux) + np.log(distances) @ self.powers

    def gradient(self, coefficients: Floats, aux: Floats, rough: bool = False) -> Floats:
        return self.predictor.pull_back(self.derivatives(self.predictor.evaluate(coefficients), aux)[0])

    def information(self, coefficients: Floats, aux: Floats) -> Floats:
        return self.predictor.pull_back_curvature(
            self.derivatives(self.predictor.evaluate(coefficients), aux)[1]
        )

    def derivatives(self, eta: Floats, aux: Floats) -> tuple[Floats, Floats]:
        score, information = super().derivatives(eta, aux)
        score[0] += self.powers / eta[0]
        information[0, 0] += self.powers / eta[0] ** 2
        return score, information
