"""How the sampler ran: its chains, or its path through the temperatures."""

from typing import Any

import numpy as np

from pytulpa.errors import InputError
from pytulpa.fit_data import FitData
from pytulpa.inference.chains import ChainInference
from pytulpa.inference.smc import SmcInference
from pytulpa.plots.canvas import ALERT, FAINT, MAIN, few_ticks, panels, returned, tame_y
from pytulpa.plots.parameters import draws_of, parameter_panels, select


def traces(fit: FitData, term: Any, ax: Any) -> Any:
    inference = fit.inference
    if inference.kind == "point":
        raise InputError('A Laplace fit has no draws to trace. Use type="density", or fit with mode="hmc".')
    pairs = parameter_panels(fit, select(fit, term), ax, size=(3.2, 1.9))
    for own, column in pairs:
        values = draws_of(fit, column)
        if isinstance(inference, ChainInference):
            chains = values.reshape(len(inference.by_chain), -1)
            own.plot(np.arange(1, chains.shape[1] + 1), chains.T, linewidth=0.5, alpha=0.7)
            for place in np.unique(np.flatnonzero(inference.divergent) % chains.shape[1]):
                own.axvline(place + 1, 0, 0.06, color=ALERT, linewidth=0.8)
            own.set_xlabel("draw", fontsize="small")
        else:
            own.plot(np.arange(1, len(values) + 1), values, ".", color=MAIN, markersize=1.5)
            own.set_xlabel("particle (not a chain)", fontsize="small")
        # Excursions are what a trace is for, so none is cut off.
        tame_y(own, values)
        few_ticks(own.xaxis, integer=True)
    return returned([own for own, _ in pairs])


def tempering(fit: FitData, term: Any, ax: Any) -> Any:
    if not isinstance(fit.inference, SmcInference):
        raise InputError(f'type="tempering" needs a fit with mode="smc"; this one ran {fit.backend!r}.')
    if term is not None:
        raise InputError('type="tempering" shows the whole run, and takes no `term`.')
    stages = fit.inference.stages
    number, axes = np.arange(1, len(stages) + 1), panels(ax, 4, (3.2, 2.0))
    titles = dict(
        temperature="temperature", ess="effective sample size", moves="moves", acceptance="acceptance rate"
    )
    for own, (column, title) in zip(axes, titles.items(), strict=True):
        own.plot(number, stages[column], "o-", color=MAIN, markersize=4, clip_on=False)
        own.set_title(title, fontsize="medium")
        own.set(xlabel="stage", xlim=(0.5, len(stages) + 0.5))
        own.set_ylim(
            0, 1.05 * (1 if column in ("temperature", "acceptance") else max(stages[column].max(), 1))
        )
        own.set_xticks(number[:: 1 + len(number) // 9])
    few_ticks(axes[2].yaxis, integer=True)
    if 0 < (coldest := stages["temperature"].min()) < 0.01:
        axes[0].set(ylim=(coldest / 2, 2), yscale="log")
    if fit.tempered_beta is not None:
        axes[0].axhline(fit.tempered_beta, color=FAINT, linestyle="--", linewidth=1)
        axes[0].annotate(
            "WBIC", (len(stages) + 0.5, fit.tempered_beta), ha="right", va="bottom", fontsize="small"
        )
    return returned(axes)
