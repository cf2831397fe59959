"""The coefficients that only held-out rows inform, such as that of a fixed factor's level."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pytulpa.arrays import Bools, Floats, Ints
from pytulpa.imports import scipy
from pytulpa.model.regression import RegressionModel
from pytulpa.priors.coefficients import NORMAL

_ROUNDING = 1e-10  # a share of a vector's length that counts as none


@dataclass(frozen=True, eq=False)
class OwnCoefficients:
    """The directions of the prior's normal scores that move no seen row are still standard normal."""

    loadings: Floats  # (rows, predictors, directions)
    scores: Floats  # (draws, directions)
    has_own: Bools

    @classmethod
    def of(cls, model: RegressionModel, draws: Floats, seen: Bools) -> Self:
        prior, predictor = model.prior, model.fixed_predictor()
        normal = prior.df == NORMAL
        steps = np.linalg.inv(prior.root)[:, normal]
        moves = np.stack(
            [x @ steps[span] for x, span in zip(predictor.matrices, predictor.spans, strict=True)], 1
        )
        informed = [*moves[seen].swapaxes(0, 1)]
        if (centre := model.blocks[0].centre) is not None:  # the cutpoints' prior moves with it
            informed.append([centre @ steps[: len(centre)]])
        norms = np.linalg.norm(moves, axis=(0, 1))
        norms[norms == 0] = 1
        triangle = np.linalg.qr(np.vstack(informed) / norms, mode="r")
        free = np.linalg.qr(scipy.linalg.null_space(triangle, _ROUNDING) / norms[:, None]).Q
        loadings = moves @ free
        has_own = np.linalg.norm(loadings, axis=(1, 2)) > _ROUNDING * np.linalg.norm(moves, axis=(1, 2))
        scores = prior.scores(draws[:, : model.n_fixed])[:, normal] @ free
        return cls(loadings * has_own[:, None, None], scores, has_own)

    def given_others(self, rows: Ints) -> tuple[Floats, Floats]:
        loadings = self.loadings[rows]
        root = np.transpose(np.linalg.qr(loadings.mT, mode="r"))[:, :, None]
        return -np.einsum("rpk,sk->psr", loadings, self.scores), root.repeat(len(self.scores), axis=2)
