"""The largest errors that the SMC returns at default settings, which `check_diagnostics` also applies."""

import math

LEAST_ESS = 400  # independent draws that each mean must be worth (Vehtari et al. 2021)
MOST_EVIDENCE_ERROR = 0.3  # nats: twice this is a factor under two in a Bayes factor


def excess(mean_error: float, evidence_error: float, n_particles: int) -> float:
    """The larger ratio of an error to its limit. Fewer than 1,000 particles are a request for less.

    `mean_error` is in posterior SDs. An error that is NaN gives infinity.
    """
    ratios = mean_error * math.sqrt(LEAST_ESS), evidence_error / MOST_EVIDENCE_ERROR
    return math.inf if math.isnan(sum(ratios)) else max(ratios) * math.sqrt(min(n_particles / 1000, 1))
