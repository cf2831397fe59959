"""The ordered beta with a predictor for its phi. All rows share the cutpoints, which end `aux`."""

import numpy as np

from pytulpa.arrays import Floats
from pytulpa.families.ordbeta import OrderedBeta
from pytulpa.families.rows import Rows
from pytulpa.families.wrappers.dispersion_model import DispersionModel


class OrderedBetaDispersion(DispersionModel):
    def _inner_arguments(self, eta: Floats, aux: Floats, size: Floats | None) -> tuple[Floats, Floats]:
        eta, phi = super()._inner_arguments(eta, aux[:, :-2], size)
        return eta, np.hstack([phi, np.broadcast_to(aux[:, -2:], (len(phi), 2))])

    def aux_score(self, eta: Floats, rows: Rows, aux: Floats) -> Floats:
        assert isinstance(self.inner, OrderedBeta)
        own, by_row = self._inner_arguments(eta, aux, None)
        of_phi = (self.inner.log_phi_score(own, rows, by_row) @ rows.weights)[:, None] / aux[:, :-2]
        return np.hstack([of_phi, self.inner.cutpoint_score(own, rows, aux)])
