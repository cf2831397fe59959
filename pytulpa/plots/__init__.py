"""Pictures of fits and results. matplotlib is imported when the first one is drawn."""

from pytulpa.plots.checks import pp_check
from pytulpa.plots.generic import plot
from pytulpa.plots.residuals import check_model

__all__ = ["check_model", "plot", "pp_check"]
