"""R's ``re_form``: which random effects a prediction keeps."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.arrays import Bools
from pytulpa.errors import InputError
from pytulpa.formula.design import Design
from pytulpa.formula.structure import Grouping, analyse
from pytulpa.formula.syntax import Node
from pytulpa.model.regression import RegressionModel


@dataclass(frozen=True, eq=False)
class SomeGroups:
    """Some of the random effects. The others' columns are zero in the design."""

    kept: tuple[Bools, ...]  # for each term, its columns
    unused: tuple[str, ...]  # the data's columns that only the others read

    def completed(self, model: RegressionModel, table: pd.DataFrame) -> pd.DataFrame:
        """Give the unused columns a fitted row's values, so that they need not be there."""
        first, table = np.full(len(table), model.recipe.kept[0]), table.copy(deep=False)
        for name in self.unused:
            table[name] = model.data[name].array.take(first)
        return table

    def masked(self, design: Design) -> Design:
        terms = zip(design.groups, self.kept, strict=True)
        return replace(design, groups=tuple(replace(term, matrix=term.matrix * kept) for term, kept in terms))


Groups = bool | SomeGroups


def wanted_groups(model: RegressionModel, re_form: Any) -> Groups:
    """None keeps every random effect, the spellings of NA keep none, and a formula keeps its own."""
    if re_form is None:
        return True
    if isinstance(re_form, str) and "".join(re_form.split()) in ("NA", "~0", "~-1", "~1"):
        return False
    if re_form is pd.NA or re_form is False or (isinstance(re_form, float) and math.isnan(re_form)):
        return False
    if isinstance(re_form, str) and re_form.lstrip().startswith("~"):
        asked = analyse(re_form, {}, pd.DataFrame(), ())
        if asked.groupings and not asked.variables(groups=False):
            return _some_groups(model, asked.groupings)
    raise InputError(
        '`re_form` must be None, for every random effect; "NA" (also nan or "~0"), for none; or a formula '
        f'of those to keep, as in "~ (1 | g)". Got {re_form!r}.'
    )


def _effects(grouping: Grouping) -> list[tuple[frozenset[str], frozenset[str]]]:
    """Each term with its grouping factor, the intercept first, whatever the order within an interaction."""
    terms = [()] * grouping.columns.intercept + list(grouping.columns.terms)
    factor = frozenset(node.text for node in grouping.factors)
    return [(factor, frozenset(node.text for node in term)) for term in terms]


def _some_groups(model: RegressionModel, asked: tuple[Grouping, ...]) -> SomeGroups:
    structure = model.recipe.structure
    fitted = {effect for grouping in structure.groupings for effect in _effects(grouping)}
    wanted = {effect for grouping in asked for effect in _effects(grouping)}
    for factor, term in wanted - fitted:
        has = ", ".join(dict.fromkeys(grouping.label for grouping in structure.groupings))
        raise InputError(
            f"`re_form` keeps ({':'.join(sorted(term)) or 1} | {':'.join(sorted(factor))}), which the fit "
            f"does not have. {f'Its grouping factors are {has}.' if has else 'It has no random effects.'}"
        )
    kept, dropped, read = [], list[Node](), [*structure.variables(groups=False).values()]
    for grouping, group in zip(structure.groupings, model.design.groups, strict=True):
        flags = [effect in wanted for effect in _effects(grouping)]
        if len(set(flags[grouping.columns.intercept :])) > 1:
            raise InputError(
                f"`re_form` keeps only some of the slopes that vary by {grouping.label} in one term. "
                "Keep all of them or none."
            )
        kept.append(np.array([flags[0]] + [flags[-1]] * (len(group.names) - 1)))
        (read if any(flags) else dropped).extend(grouping.factors)
        (read if flags[-1] else dropped).extend(node for term in grouping.columns.terms for node in term)
    unused = {name for node in dropped for name in node.names()}
    unused -= {name for node in read for name in node.names()}
    return SomeGroups(tuple(kept), tuple(name for name in model.recipe.variables if name in unused))
