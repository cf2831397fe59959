"""From a Dask table to a model and its posterior, in at most six passes."""

import dataclasses
import warnings
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from pytulpa.errors import InputError, InputTypeError, SamplerError, TulpaWarning, check_choice, listing
from pytulpa.formula import Design, Recipe, hygiene
from pytulpa.formula.evaluate import Evaluator, column_names
from pytulpa.formula.frames import is_dask, view_as_frame
from pytulpa.formula.structure import Structure, analyse
from pytulpa.formula.syntax import composed
from pytulpa.inference.tall import NeedsAllRows, TallFit, infer_from_summaries, pilot_size
from pytulpa.likelihood.summary import Request, Summary
from pytulpa.model.base import Model
from pytulpa.model.build import Arguments, check_size
from pytulpa.model.spec import ModelSpec
from pytulpa.partitioned.census import CensusTaker, block_rows
from pytulpa.partitioned.model import PartitionedModel, require_same_rows
from pytulpa.partitioned.survey import take_survey
from pytulpa.partitioned.table import Partitions, empty_frame, stacked
from pytulpa.partitioned.transforms import Rules, learn
from pytulpa.samplers.smc import SmcControl
from pytulpa.seeds import derived_seed

MOST_PASSES = 6
_SMALL = 20_000  # rows. A sample of so small a table would be much of it, so it is taken whole
_MOST_GATHERED = 2**25  # rows times parameters, which is the most that a sample of tall data has


def read_structure(arguments: Arguments, table: Any) -> tuple[Structure, Partitions]:
    """Refuse what needs no pass to refuse, and choose the columns to read."""
    spec, empty, counts = arguments.spec, view_as_frame(empty_frame(table)), _count_columns(arguments.spec)
    for argument in ("weights", "n_trials"):
        if (source := getattr(spec, argument)) is not None and not np.isscalar(source):
            raise InputTypeError(
                f"With a Dask table, `{argument}` must be a number or the name of a column. Add it as one, "
                "with data.assign()."
            )
    structure = _structure(arguments, empty)
    latent = [f"(... | {grouping.label})" for grouping in structure.groupings]
    latent += [special.node.text for special in structure.specials()]
    latent += [f"`{argument}`" for argument, own in arguments.fields.items() if own]
    if latent:
        raise InputError(
            f"A Dask table takes no random effects, smooths or fields; got {', '.join(latent)}. "
            "Use a factor or bs() in their place, or fit data.compute()."
        )
    nodes = [*structure.expressions(), *structure.removed_variables()]
    for name in (*counts, *(name for node in nodes for name in column_names(node))):
        if name not in empty:
            raise InputError(hygiene.absent_column(name, empty, "data"))
    return structure, Partitions.of(table, {*counts, *(name for node in nodes for name in node.names())})


def _count_columns(spec: ModelSpec) -> list[str]:
    return [composed(each) for each in (spec.weights, spec.n_trials) if isinstance(each, str)]


def _structure(arguments: Arguments, frame: pd.DataFrame) -> Structure:
    spec = arguments.spec
    return analyse(
        spec.formula, {"zi": spec.ziformula, "disp": spec.dispformula}, frame, _count_columns(spec)
    )


def read_survey(arguments: Arguments, frame: pd.DataFrame, rules: Rules) -> tuple[Design, Recipe]:
    """The design of the survey's rows. It is the census that counts missing values, and may refuse them."""
    known = learn(_structure(arguments, frame).expressions(), rules, frame).known
    lenient = dataclasses.replace(arguments.spec, na_action="omit")
    return dataclasses.replace(arguments, spec=lenient).design(frame, known)


@dataclass(frozen=True, eq=False)
class _Gathered:
    rows: pd.DataFrame

    @classmethod
    def of(cls, frame: pd.DataFrame, key: int) -> "_Gathered":
        return cls(frame)

    def __add__(self, other: "_Gathered") -> "_Gathered":
        return _Gathered(stacked([self.rows, other.rows]))


def _gathered(table: Partitions) -> pd.DataFrame:
    return cast(_Gathered, table.total(_Gathered.of)).rows


@dataclass(frozen=True, eq=False)
class Built:
    """A model, with the pilot sample that its census drew, and the passes that are left."""

    model: PartitionedModel
    pilot: Summary | None
    passes: int

    def summarise(self, request: Request) -> Summary:
        if request.expansion is not None or self.pilot is None:
            return self.model.summarise(request)
        model, pilot = self.model.for_new_rows, self.pilot
        columns = zip(
            model.design.parts.items(), pilot.predictor.matrices, pilot.predictor.offsets, strict=True
        )
        parts = {
            part: dataclasses.replace(own, matrix=x, offset=offset) for (part, own), x, offset in columns
        }
        design = model.design.with_parts(parts)
        own = dataclasses.replace(model, design=design, rows=model.weighting.scaled(pilot.rows)).sampled
        return dataclasses.replace(pilot, predictor=own.fixed_predictor(), rows=own.rows)

    @property
    def _can_gather(self) -> bool:
        return self.model.totals.weights.count * len(self.model.names) <= _MOST_GATHERED

    def infer(self, model: Model, control: SmcControl) -> TallFit | None:
        """Give None for a small table, whose rows the model has. Raises `NeedsAllRows`."""
        if self.model.has_all_rows:
            return None
        fit = infer_from_summaries(self.model, self, control, most_passes=self.passes - self._can_gather)
        fitted = dataclasses.replace(cast(PartitionedModel, fit.model), summarised=fit.target)
        return dataclasses.replace(fit, model=fitted)

    def with_all_rows(self, reason: NeedsAllRows) -> PartitionedModel:
        """Spend the last pass on a sample that is the whole table, if one may be so large."""
        if not self._can_gather:
            raise SamplerError(
                f"Sums and a sample cannot stand for the rows of this Dask table. {reason} Merge any levels "
                "that have very few rows, or fit data.compute(), which can use all the rows."
            ) from None
        model = self.model
        frame = _gathered(model.partitions("tulpa()"))
        with warnings.catch_warnings(action="ignore", category=TulpaWarning):  # the survey has given them
            design, recipe = read_survey(Arguments.read(model.spec), frame, model.rules)
        rows = model.weighting.read(model.family, design)
        require_same_rows(model.totals.weights.count, len(rows.y))
        return dataclasses.replace(model, data=frame, recipe=recipe, design=design, rows=rows)


def build_partitioned(spec: ModelSpec, data: Any, seed: int | None) -> Built:
    arguments = Arguments.read(spec)
    check_choice("na_action", arguments.spec.na_action, ("fail", "omit"))
    structure, table = read_structure(arguments, data)
    survey, passes = take_survey(table, structure, arguments.family.categorical)
    frame, small = survey.rows, survey.n_rows <= _SMALL
    if small:
        frame = _gathered(table)
    design, recipe = read_survey(arguments, frame, survey.rules)
    family, width = arguments.family.bind(design), sum(len(part.names) for part in design.parts.values())
    check_size(width)
    # An upper bound, since which columns have coefficients is not yet known.
    parameters = (width + 1) * len(family.levels or "1") + 2
    request = None if small else Request(pilot_size(survey.n_rows, parameters), derived_seed(seed, 3))
    census = table.total(CensusTaker(recipe, family, request, survey.n_rows), block_rows(design))
    require_same_rows(survey.n_rows, 0 if census is None else census.n_rows)
    assert census is not None and census.totals is not None
    n_omitted = census.n_rows - census.totals.weights.count
    if n_omitted and arguments.spec.na_action == "fail":
        raise _missing_values(frame, recipe, n_omitted, census.n_rows)
    model = PartitionedModel.of(arguments, frame, (design, recipe), survey.rules, census.totals, n_omitted)
    if model.prior.special:
        raise InputError(
            "A Dask table takes normal, t and Cauchy priors on the coefficients, but no shrinkage or bounded "
            "prior. Use one of those, or fit data.compute()."
        )
    return Built(dataclasses.replace(model, table=table), census.pilot, MOST_PASSES - passes - 1)


def _missing_values(frame: pd.DataFrame, recipe: Recipe, count: int, n_rows: int) -> InputError:
    evaluator = Evaluator(frame, recipe.memory)
    with np.errstate(all="ignore"):
        names = [
            t for t, node in recipe.structure.variables().items() if evaluator.variable(node).missing().any()
        ]
    read = {name for node in recipe.structure.variables().values() for name in node.names()}
    names += [name for name in frame.columns if name not in read and frame[name].isna().any()]
    return InputError(
        f"There are missing values in {listing(names, 6)}. "
        f'Fill them, or pass na_action="omit" to drop {count:,} of {n_rows:,} rows.'
    )


def attached(model: Model, data: Any) -> PartitionedModel:
    """Give a loaded model its table again, after a pass which checks that the rows are the same."""
    if not isinstance(model, PartitionedModel):
        raise InputError("`data` is for a fit to a Dask table; this file holds its own rows.")
    if not is_dask(data):
        raise InputTypeError(f"`data` must be the Dask table that was fitted; got {type(data).__name__}.")
    if lacking := [name for name in model.recipe.variables if name not in view_as_frame(empty_frame(data))]:
        raise InputError(f"`data` is not the table that was fitted: it has no column {listing(lacking)}.")
    table = Partitions.of(data, model.recipe.variables)
    census = table.total(CensusTaker(model.recipe, model.family), block_rows(model.design))
    if census is None or census.totals is None or not census.totals.agrees(model.totals):
        raise InputError(
            "`data` is not the table that was fitted: its responses or its columns' sums differ."
        )
    return dataclasses.replace(model, table=table)
