"""A regression model whose rows are on a cluster."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pytulpa.arrays import Floats
from pytulpa.criteria import LogLik
from pytulpa.errors import InputError
from pytulpa.families.rows import Rows
from pytulpa.formula import Design, Recipe
from pytulpa.inference.tall import covers, infer_from_summaries
from pytulpa.likelihood.summary import Request, Summary
from pytulpa.model.build import Arguments, assemble_model
from pytulpa.model.regression import RegressionModel
from pytulpa.model.tall import TallTarget, tall_target
from pytulpa.model.target import RegressionTarget
from pytulpa.model.weights import Weighting, weighting_of
from pytulpa.partitioned.census import Totals, block_rows, complete_rows
from pytulpa.partitioned.table import Partitions
from pytulpa.partitioned.transforms import Rules
from pytulpa.samplers.smc import SmcControl

_BY_ROW = ("y", "n_trials", "offset", "obs_weights", "omitted")


def refuse_by_name(what: str, fix: str = "") -> NoReturn:
    raise InputError(
        f"{what} needs all the fitted rows in one place, and this fit's are in a Dask table. "
        + (fix or "For that, fit a sample of them in memory: data.sample(frac=0.01).compute().")
    )


@dataclass(frozen=True)
class _Settled(Weighting):
    """No block of rows can tell by itself whether all the weights are whole."""

    whole: bool = True

    def are_repeats(self, weights: Floats) -> bool:
        return self.whole


@dataclass(frozen=True, eq=False)
class _Detached(RegressionModel):
    """Whatever rows it is given, its posterior is as narrow as the whole table made it."""

    n_fitted: int

    @property
    def n_rows(self) -> int:
        return self.n_fitted


@dataclass(frozen=True, eq=False)
class PartitionedModel(RegressionModel):
    """`data`, `design` and `rows` are only the survey's, or all of a small table's. The rest is of all."""

    rules: Rules
    totals: Totals
    n_omitted: int
    made_up: tuple[Design, Rows]  # `Totals.in_few_rows`
    table: Partitions | None = None  # no file or pickle has it
    summarised: TallTarget | None = None  # the fit's own, which serves under other priors too

    exposed = tuple(name for name in RegressionModel.exposed if name not in _BY_ROW)  # type: ignore[assignment]

    @classmethod
    def of(
        cls,
        arguments: Arguments,
        frame: pd.DataFrame,
        read: tuple[Design, Recipe],
        rules: Rules,
        totals: Totals,
        n_omitted: int,
    ) -> "PartitionedModel":
        spec, (design, recipe), sums = arguments.spec, read, totals.weights
        family = arguments.family.bind(design)
        rows = family.read(design)
        weighting = weighting_of(spec.weights_type, family, rows, sums, spec.phi is not None)
        if sums.positive <= (columns := sum(len(part.names) for part in design.parts.values())):
            raise InputError(
                f"`data` has only {sums.positive} rows for {columns} columns. Pass data.compute()."
            )
        # Only equal sampling weights become whole numbers, and their effective number is their count.
        equal = np.isclose(weighting.scale * sums.total, sums.positive, rtol=1e-12, atol=0)
        weighting = _Settled(
            **vars(weighting), whole=bool(equal if weighting.type == "sampling" else sums.whole)
        )
        few, responses = totals.in_few_rows(
            lambda n: recipe.apply(frame.iloc[[recipe.kept[0]] * n], response=True)
        )
        made = assemble_model(arguments, frame, few, recipe, family, weighting.scaled(responses), weighting)
        fields = _fields(dataclasses.replace(made, design=design, rows=weighting.scaled(rows)))
        return cls(**fields, rules=rules, totals=totals, n_omitted=n_omitted, made_up=(few, made.rows))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"table": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> "RegressionModel":
        memo[id(self.table)] = self.table
        return super().__deepcopy__(memo)

    @property
    def n_rows(self) -> int:
        return self.totals.weights.positive

    @property
    def n_obs(self) -> float:
        total = float(self.totals.weights.total * self.weighting.scale)
        return round(total) if self.repeats else total

    @property
    def has_all_rows(self) -> bool:
        return len(self.rows.y) == self.totals.weights.count

    def describe(self) -> dict[str, str]:
        of_few = ("omitted", *self.rows.describe())
        lines = {name: text for name, text in super().describe().items() if name not in of_few}
        return lines | ({"omitted": f"{self.n_omitted} rows with missing values"} if self.n_omitted else {})

    @functools.cached_property
    def for_new_rows(self) -> RegressionModel:
        """A small model with the same columns, which knows what all the rows can estimate."""
        design, rows = self.made_up
        recipe = dataclasses.replace(self.recipe, kept=np.zeros(1, np.intp), omitted=self.recipe.omitted[:0])
        changes = {
            "data": self.data.iloc[self.recipe.kept[:1]],
            "design": design,
            "rows": rows,
            "recipe": recipe,
        }
        return _Detached(**_fields(self) | changes, n_fitted=self.n_rows)

    @property
    def at_own_rows(self) -> RegressionModel:
        """The model as if the few rows that it holds were all."""
        return RegressionModel(**_fields(self))

    def partitions(self, caller: str) -> Partitions:
        if self.table is None:
            raise InputError(
                f"{caller} needs the rows of the Dask table, which a saved or pickled fit does not hold. "
                "Give them to it again with load_fit(path, data=table)."
            )
        return self.table

    def summarise(self, request: Request) -> Summary:
        work = functools.partial(_summary, self.for_new_rows, request)
        summary = self.partitions("Sampling again").total(work, block_rows(self.design))
        require_same_rows(self.n_rows, 0 if summary is None else summary.n_rows)
        assert summary is not None
        return summary

    def target(self) -> RegressionTarget:
        if self.has_all_rows:
            return super().target()
        if self.summarised is not None:
            own = self.summarised.likelihood
            target = tall_target(self, own.expansion, own.sample, own.correction)
            if covers(target, self):
                return target
        return infer_from_summaries(self, self, SmcControl(seed=0)).target

    def loglik(self, draws: Floats, newdata: Any = None) -> LogLik:
        if newdata is None:
            refuse_by_name(
                "The pointwise log-likelihood", "Use the totals of loo() or waic(), or pass `newdata`."
            )
        return self.for_new_rows.loglik(draws, newdata)


def _fields(model: RegressionModel) -> dict[str, Any]:
    return {field.name: getattr(model, field.name) for field in dataclasses.fields(RegressionModel)}


def at_rows(model: RegressionModel, frame: pd.DataFrame) -> RegressionModel | None:
    """The model as if its rows were the complete ones of this block, if there are any."""
    if (design := complete_rows(model.recipe, frame)[1]) is None:
        return None
    return dataclasses.replace(model, design=design, rows=model.weighting.read(model.family, design))


def _summary(model: RegressionModel, request: Request, frame: pd.DataFrame, key: int) -> Any:
    own = at_rows(model, frame)
    return own and request(own.sampled.fixed_predictor(), own.sampled.rows, key)


def require_same_totals(models: Mapping[str, Any]) -> None:
    """Refuse to compare models unless their likelihoods are densities of the same thing."""
    for name, model in models.items():
        if not isinstance(model, PartitionedModel):
            raise InputError(
                f"{name!r} was not fitted to a Dask table, so cannot be compared with one that was."
            )
    (first, ours), *others = models.items()
    for name, theirs in others:
        if (ours.totals.digest, ours.n_obs) != (theirs.totals.digest, theirs.n_obs):
            raise InputError(
                f"{first!r} and {name!r} cannot be compared: they were fitted to different rows, responses "
                "or weights. Fit both to one table, with incomplete rows dropped, and keep one response."
            )
        if _massed(ours) != _massed(theirs):
            raise InputError(
                f"{first!r} and {name!r} cannot be compared: one gives probabilities where the other gives "
                "densities, so the ranking would depend on the response's units."
            )


def _massed(model: PartitionedModel) -> bool | set[float]:
    """The values of the response that have a probability, or True for all."""
    return model.family.discrete or set(model.family.atoms).intersection(
        model.totals.responses.rows.y.tolist()
    )


def require_same_rows(before: float, now: float) -> None:
    if before != now:
        raise InputError(
            f"The Dask table had {before:,} rows in one pass and {now:,} in the next, so it changes each "
            "time that it is computed. Fix its files and its seeds, or call data.persist()."
        )
