"""Several fits' estimates side by side, for a paper."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.errors import (
    InputError,
    InputTypeError,
    check_choice,
    check_count,
    check_flag,
    listing,
    suggestion,
)
from pytulpa.fit_data import FitData
from pytulpa.generics.comparison.rivals import for_each, named_models
from pytulpa.generics.evidence import is_approximate
from pytulpa.generics.tidy import tidy
from pytulpa.imports import importing
from pytulpa.model.regression import RegressionModel
from pytulpa.results import Layout, Result, html_block, paragraphs

_OPTIONS = ("statistic", "conf_level", "digits", "exponentiate", "coef_map", "output")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # After the \\ that ends a row, these would be read as its options.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True, repr=False, eq=False)
class ModelTable(Result):
    """What `model_table` gives. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    table : pandas.DataFrame
        The cells as text, a column a model.
    n_estimates : int
        The rows above the rule, which the fits' sizes and evidence are below.
    note : str
    """

    table: pd.DataFrame
    n_estimates: int
    note: str

    def layout(self, digits: int) -> Layout:
        return [self.table, self.note]

    def __repr__(self) -> str:
        return self.to_text()

    def _rows(self) -> list[list[str]]:
        rows = [["", *self.table.columns], *map(list, self.table.itertuples())]
        return [[" ".join(cell.split()) for cell in row] for row in rows]

    def to_text(self) -> str:
        with importing:
            from statsmodels.iolib.table import SimpleTable

        header, *rows = self._rows()
        layout = dict(colsep="  ", data_aligns="c", header_align="c")
        table = SimpleTable([row[1:] for row in rows], header[1:], [row[0] for row in rows], txt_fmt=layout)
        lines = [line.rstrip() for line in table.as_text().splitlines()]
        lines.insert(3 + self.n_estimates, lines[-1])
        return "\n".join([*lines, self.note])

    def to_html(self) -> str:
        return html_block(self.table.to_html(escape=True, border=0), paragraphs(self.note))

    def to_latex(self) -> str:
        """A ``tabular`` that needs the booktabs package."""
        header, *rows = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in self._rows())
        width, cut = len(self.table.columns), self.n_estimates
        note = rf"\multicolumn{{{width + 1}}}{{l}}{{\footnotesize {self.note.translate(_LATEX)}}} \\"
        body = [r"\toprule", header, r"\midrule", *rows[:cut], r"\midrule", *rows[cut:], r"\bottomrule", note]
        return "\n".join([rf"\begin{{tabular}}{{l{'c' * width}}}", *body, r"\end{tabular}"])


def model_table(
    *fits: Any,
    statistic: str | None = "conf.int",
    conf_level: float = 0.95,
    digits: int = 3,
    exponentiate: bool = False,
    coef_map: Any = None,
    output: str | None = None,
    **named_fits: Any,
) -> Any:
    """Fits' estimates side by side, as R's modelsummary package sets them.

    Parameters
    ----------
    *fits, **named_fits : Fit, or a list or dict of them
        Named as in `compare_models`. They need not share their data.
    statistic : {"conf.int", "std.error", None}
        What goes under each estimate.
    conf_level : float
        The probability that each interval holds.
    digits : int
        Decimals. A small estimate gets more, so that it shows two figures.
    exponentiate : bool
        Show the coefficients as ratios, as in `tidy`.
    coef_map : sequence of str or dict, optional
        The parameters to show, in order. A dict also renames them.
    output : {"text", "html", "latex"}, optional
        Give a string in this form.

    Returns
    -------
    ModelTable or str
        The table has ``to_text()``, ``to_html()`` and ``to_latex()``.

    Examples
    --------
    >>> from pytulpa import load_data, model_table, tulpa
    >>> cars = load_data("mtcars")
    >>> table = model_table(one=tulpa("mpg ~ wt", cars), two=tulpa("mpg ~ wt + hp", cars), statistic=None)
    >>> list(table.table.index)
    ['(Intercept)', 'wt', 'hp', 'sigma', 'Rows', 'Log evidence']
    """
    models, digits = (
        named_models("model_table", fits, named_fits, _OPTIONS),
        check_count("digits", digits, 0, 15),
    )
    if statistic is not None:
        check_choice("statistic", statistic, ("conf.int", "std.error"))
    if (exponentiate := check_flag("exponentiate", exponentiate)) and statistic == "std.error":
        raise InputError('A ratio has a skewed posterior: with `exponentiate`, use statistic="conf.int".')
    if output is not None:
        check_choice("output", output, ("text", "html", "latex"))
    estimates = for_each(models, lambda fit: _estimates(fit, conf_level, exponentiate))
    rows: list[tuple[str, list[str]]] = []
    for label, terms in _shown(estimates, coef_map).items():
        cells = [_cells(table[table.index.isin(terms)], statistic, digits) for table in estimates]
        rows += [(label, [cell[0] for cell in cells])] + [("", [cell[1] for cell in cells])] * bool(statistic)
    count, facts = len(rows), pd.DataFrame([_facts(fit) for fit in models.values()]).fillna("")
    if facts["Family"].nunique() == 1:
        del facts["Family"]
    order = sorted(facts, key=lambda name: name == "Log evidence")
    rows += [(name, facts[name].tolist()) for name in order]
    table = pd.DataFrame([cells for _, cells in rows], [label for label, _ in rows], list(models))
    below = {"conf.int": f", with {100 * conf_level:.6g}% intervals", "std.error": ", with SDs", None: ""}
    modes = [is_approximate(fit) for fit in models.values()]
    centre = "modes" if all(modes) else "means (modes under Laplace)" if any(modes) else "means"
    note = f"Posterior {centre}{below[statistic]}." + " Coefficients are exponentiated." * exponentiate
    result = ModelTable(table, count, note)
    return result if output is None else getattr(result, f"to_{output}")()


def _estimates(fit: Any, level: float, exponentiate: bool) -> pd.DataFrame:
    if not isinstance(fit, FitData):
        raise InputTypeError(f"model_table() takes fits; got {type(fit).__name__}.")
    effects = ["fixed", "auxiliary", "ran_pars"] if isinstance(fit.model, RegressionModel) else ["fixed"]
    table = tidy(fit, level, exponentiate, effects).drop_duplicates("term").set_index("term")
    return table.drop("phi", errors="ignore") if "sigma" in table.index[table["effect"] != "fixed"] else table


def _shown(estimates: list[pd.DataFrame], coef_map: Any) -> dict[str, list[str]]:
    """Each row's label, and the parameters that go in it. Every model's coefficients come first."""
    every = pd.concat(estimates)
    terms = list(dict.fromkeys([*every.index[every["effect"] == "fixed"], *every.index]))
    if coef_map is None:
        return {term: [term] for term in terms}
    if not pd.api.types.is_list_like(coef_map) or not len(coef_map):
        raise InputTypeError("`coef_map` must be a list of parameters, or a dict from them to their labels.")
    shown: dict[str, list[str]] = {}
    for term in coef_map:
        if term not in terms:
            raise InputError(f"`coef_map`: no model has the parameter {term!r}.{suggestion(term, terms)}")
        shown.setdefault(str(coef_map[term]) if isinstance(coef_map, Mapping) else term, []).append(term)
    return shown


def _cells(rows: pd.DataFrame, statistic: str | None, digits: int) -> tuple[str, str]:
    if len(rows) > 1:
        raise InputError(f"`coef_map` gives one label to {listing(rows.index)}, which are in the same model.")
    if rows.empty:
        return "", ""
    values = rows.iloc[0][["estimate", "std.error", "conf.low", "conf.high"]].to_numpy(float)
    size = max(abs(values[0]), (values[3] - values[2]) / 4)
    decimals = max(digits, 1 - math.floor(math.log10(size))) if 0 < size < np.inf and digits else digits
    form = f"z.{decimals}f" if decimals <= digits + 4 and not size >= 1e9 else f".{max(digits - 1, 1)}e"
    estimate, error, low, high = (format(value, form) for value in values)
    return estimate, f"({error})" if statistic == "std.error" else f"[{low}, {high}]"


def _facts(fit: FitData) -> dict[str, str]:
    facts = {"Family": fit.model.family.name if isinstance(fit.model, RegressionModel) else "custom"}
    facts["Rows"] = str(fit.N)
    if isinstance(fit.model, RegressionModel):
        facts |= {f"Groups: {term.label}": str(len(term.levels)) for term in fit.model.design.groups}
    if not math.isnan(fit.log_evidence):
        facts["Log evidence"] = f"{fit.log_evidence:.1f}" + " (Laplace)" * is_approximate(fit)
    return facts
