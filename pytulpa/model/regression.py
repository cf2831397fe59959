"""A model built from a formula."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytulpa.approximation.latent_prior import LatentPrior
from pytulpa.arrays import Floats, Ints
from pytulpa.criteria import LogLik, tulpa_loglik
from pytulpa.criteria.outline import FEWEST_ROWS, Outlined
from pytulpa.errors import InputError, listing
from pytulpa.families.base import Auxiliary, Family
from pytulpa.families.dispersion import Estimated, Held
from pytulpa.families.rows import Rows
from pytulpa.formula import Recipe
from pytulpa.formula.design import Design
from pytulpa.formula.evaluate import Evaluator
from pytulpa.formula.needs import needed_index
from pytulpa.formula.rows import read_counts
from pytulpa.imports import importing
from pytulpa.likelihood.predictor import LinearPredictor
from pytulpa.model.base import Model, tabulate_priors
from pytulpa.model.block import Block, columns_of
from pytulpa.model.call import spell_call
from pytulpa.model.centring import Centring
from pytulpa.model.estimability import inestimable
from pytulpa.model.fields.term import FieldTerm
from pytulpa.model.spec import ModelSpec
from pytulpa.model.target import RegressionTarget, build_joint
from pytulpa.model.terms.layout import Fields, RandomEffects
from pytulpa.model.weights import Weighting
from pytulpa.priors.coefficients import CoefficientPrior


@dataclass(frozen=True, eq=False)
class RegressionModel(Model):
    """The draws' columns are each block's coefficients, the family's own parameters, then the latent terms'.

    Those are ``random + fields``: all their hyperparameters, and then all their effects.
    """

    spec: ModelSpec
    data: pd.DataFrame  # a snapshot of the user's whole table
    recipe: Recipe
    design: Design
    family: Family
    rows: Rows
    blocks: tuple[Block, ...]
    prior: CoefficientPrior  # of `sampled`'s coefficients
    auxiliary: Auxiliary
    names: tuple[str, ...]
    random: RandomEffects
    fields: Fields
    weighting: Weighting
    centring: Centring | None  # of the last block, if that is a dispersion with phi's prior at its means

    exposed = (
        *("formula", "ziformula", "family", "beta_prior", "phi", "phi2", "phi_estimated"),
        *("y", "n_trials", "offset", "obs_weights", "omitted", "sigma_re_conditioned"),
        *("dispformula", "weights_type"),
    )

    def __getstate__(self) -> dict[str, Any]:
        """Of the user's table, a pickle holds only what the model uses, as a saved file does."""
        state = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        state["design"] = dataclasses.replace(self.design, index=needed_index(self.design.index))
        state["recipe"] = dataclasses.replace(self.recipe, omitted=needed_index(self.recipe.omitted))
        if len(self.data):  # a worker's copy has none
            state["data"] = self.recipe.needed(self.data)
            state["spec"] = dataclasses.replace(self.spec, **self.counts_by_row())
        return state

    def __deepcopy__(self, memo: dict[int, Any]) -> "RegressionModel":
        """Unlike a pickle, a copy keeps the whole table."""
        fields = dataclasses.fields(self)
        return type(self)(**{each.name: copy.deepcopy(getattr(self, each.name), memo) for each in fields})

    def counts_by_row(self) -> dict[str, Any]:
        """`weights` and `n_trials`, where they were arrays or Series, as a number for each row of `data`."""
        arrays = (name for name, number in self.recipe.other_counts.items() if number is None)
        return read_counts(Evaluator(self.data), **{name: getattr(self.spec, name) for name in arrays})

    def field(self, name: str, means: pd.Series) -> Any:
        estimated = self.auxiliary.names[:1] == ("phi",)
        by_row = {
            "y": self.rows.y,
            "n_trials": self.rows.trials,
            "offset": self.design.fixed.offset,
            "obs_weights": self.design.weights,
        }
        if name in by_row:
            return None if by_row[name] is None else pd.Series(by_row[name], self.design.index, copy=True)
        return {
            "formula": self.spec.formula,
            "ziformula": self.spec.ziformula,
            "dispformula": self.spec.dispformula,
            "weights_type": None if self.design.weights is None else self.weighting.type,
            "family": self.family.name,
            "beta_prior": self.spec.beta_prior,
            "phi": float(means.iloc[self.n_fixed]) if estimated else self.auxiliary.held,
            "phi2": self.family.phi2,
            "phi_estimated": estimated or any(b.names for b in self.blocks if b.predictor.part == "disp"),
            "omitted": self.recipe.omitted,
            "sigma_re_conditioned": self._held_sds or None,
        }[name]

    def call(self, mode: str) -> str:
        spec = dataclasses.replace(self.spec, phi=self.auxiliary.held)  # a statsmodels family can hold it too
        return spell_call(spec, self.family.name, mode, self.fields)

    def describe(self) -> dict[str, str]:
        note = self.family.response_note
        lines = {"family": f"{self.family.name} ({note})" if note else self.family.name}
        lines |= self.rows.describe()
        if self.weighting.type != "frequency":
            lines["weights"] = self.weighting.type + " (a pseudo-posterior)" * (
                self.weighting.type == "sampling"
            )
        if self.random:
            counts = {term.factor: len(term.levels) for term in self.random.terms}
            lines["groups"] = ", ".join(f"{label} ({count})" for label, count in counts.items())
        if self.fields:
            lines["fields"] = ", ".join(
                f"{term.label} ({term.field.describe()})" for term in self.fields.terms
            )
        if len(self.recipe.omitted):
            lines["omitted"] = f"{len(self.recipe.omitted)} rows with missing values"
        return lines

    @property
    def n_fixed(self) -> int:
        return sum(len(block.names) for block in self.blocks)

    @property
    def n_rows(self) -> int:
        return int(np.count_nonzero(self.rows.weights))

    @property
    def n_obs(self) -> float:
        total = float(self.rows.weights.sum())
        return int(total) if total.is_integer() else total

    @property
    def held(self) -> tuple[str, ...]:
        return (*(() if self.auxiliary.held is None else ("phi",)), *self._held_sds)

    @property
    def _held_sds(self) -> dict[str, float]:
        terms = self.random.terms
        return {name: sd for term in terms for name, sd in zip(term.sd_names, term.held, strict=False)}

    @property
    def proper(self) -> bool:
        return self.prior.proper

    @property
    def why_no_likelihood(self) -> str | None:
        if self.weighting.type != "sampling":
            return None
        return (
            "Sampling weights give a pseudo-posterior, whose weighted likelihood is not a density of the "
            "data, so there is no evidence or WBIC. Compare such fits with loo()."
        )

    @property
    def bound_columns(self) -> list[str]:
        """Those of ``trunc()`` that a row's prediction follows.

        Survival is from time zero whenever a row entered. A chance of success, and a study's true effect,
        have no bounds.
        """
        left = self.recipe.structure.left
        if left.censoring == "counting" or "se" in left.nodes or self.family.takes_trials:
            return []
        names = (name for role in ("lb", "ub") if role in left.nodes for name in left.nodes[role].names())
        return [name for name in dict.fromkeys(names) if name in self.recipe.variables]

    @property
    def repeats(self) -> bool:
        """Whether criteria leave out one repeat of a row. If not, `loglik` includes the weights."""
        return self.weighting.are_repeats(self.rows.weights)

    @property
    def sampled(self) -> "RegressionModel":
        """The same model in the parameters that a target works in, for the training rows only.

        They differ where there is a `centring`: phi, with its prior, then stands in for an intercept.
        """
        if (centring := self.centring) is None:
            return self
        *others, last = self.blocks
        columns = centring.centred(columns_of(last.predictor, self.design), last.kept)
        predictor = dataclasses.replace(last.predictor, location=0.0, start=0.0)
        own = self.names[self._centred_columns]
        block = Block(predictor, np.arange(len(columns.names)), tuple(own[j] for j in centring.slopes))
        names = list(self.names)
        names[self._centred_columns] = *block.names, *centring.phi.names
        return dataclasses.replace(
            self,
            design=dataclasses.replace(self.design, other_parts=self.design.other_parts | {"disp": columns}),
            blocks=(*others, block),
            auxiliary=self.auxiliary.with_phi(centring.phi),
            names=tuple(names),
            centring=None,
        )

    @property
    def _centred_columns(self) -> slice:
        return slice(self.n_fixed - len(self.blocks[-1].names), self.n_fixed)

    def from_sampled(self, draws: Floats) -> Floats:
        """Turn draws of `sampled` into this model's. Columns after the first `n_fixed` may be left off."""
        return draws if self.centring is None else self._recoded(draws, self.centring.from_sampled)

    def to_sampled(self, draws: Floats) -> Floats:
        """The inverse of `from_sampled`."""
        return draws if self.centring is None else self._recoded(draws, self.centring.to_sampled)

    def _recoded(self, draws: Floats, change: Callable[[Floats], Floats]) -> Floats:
        draws = draws.copy()
        draws[:, self._centred_columns] = change(draws[:, self._centred_columns])
        return draws

    @property
    def aux_columns(self) -> slice:
        return slice(self.n_fixed, self.n_fixed + len(self.auxiliary.names))

    @property
    def hyper_columns(self) -> slice:
        """The random effects' SDs and correlations, then the fields' hyperparameters."""
        return slice(self.aux_columns.stop, self.aux_columns.stop + self.random.n_hyper + self.fields.n_hyper)

    @property
    def effect_columns(self) -> slice:
        return slice(self.hyper_columns.stop, len(self.names))

    @property
    def group_columns(self) -> slice:
        """The first of `effect_columns`, which are the random effects. The rest are `field_columns`."""
        return slice(self.hyper_columns.stop, self.hyper_columns.stop + self.random.size)

    @property
    def field_columns(self) -> slice:
        return slice(self.group_columns.stop, len(self.names))

    @property
    def field_hyper_columns(self) -> slice:
        return slice(self.hyper_columns.start + self.random.n_hyper, self.hyper_columns.stop)

    def field_draws(self, draws: Floats, term: FieldTerm) -> tuple[Floats, Floats]:
        """One smooth's or field's hyperparameters, and its effects."""
        fields, number = self.fields, self.fields.terms.index(term)
        hyper, effects = draws[:, self.field_hyper_columns], draws[:, self.field_columns]
        return hyper[:, fields.hyper_spans[number]], effects[:, fields.effect_spans[number]]

    def aux(self, draws: Floats) -> Floats:
        """What the family takes as `aux` at these draws."""
        return draws[:, self.aux_columns] if self.auxiliary.names else self.auxiliary.values(np.empty((1, 0)))

    def fixed_predictor(self, design: Design | None = None) -> LinearPredictor:
        design = design or self.design
        offsets = tuple(columns_of(block.predictor, design).offset for block in self.blocks)
        return LinearPredictor(tuple(block.matrix(design) for block in self.blocks), offsets)

    def predictor(
        self, design: Design | None = None, groups: bool = True, sampled: bool = False
    ) -> LinearPredictor:
        """The linear predictor of the training rows, or of a design from `recipe.apply`.

        Without `groups` it is the population's: the random effects are zero. It has the fields unless
        the design leaves them out. With `sampled` it takes the random effects as a target has them.
        """
        design = design or self.design
        random, count = self.random.design(design.groups, sampled) if groups else ((), 0)
        fields, count = self.fields.of(design).design(design.variables, count)
        return self.fixed_predictor(design).with_effects([*random, *fields], count)

    def coefficients(
        self,
        draws: Floats,
        design: Design | None = None,
        groups: bool = True,
        rng: np.random.Generator | None = None,
    ) -> Floats:
        """What ``predictor(design, groups).evaluate`` takes at these draws.

        Each group that is new in `design` gets one effect a draw, drawn from the population with `rng`.
        Without `rng` it gets the population's mean, zero. So it is with a field's new times and sites,
        given the fitted field.
        """
        design, parts = design or self.design, [draws[:, : self.n_fixed]]
        if groups and design.groups:
            hyper, effects = draws[:, self.hyper_columns], draws[:, self.group_columns]
            parts += self.random.extended(hyper, effects, design.groups, rng)
        if design.variables:
            hyper, effects = draws[:, self.field_hyper_columns], draws[:, self.field_columns]
            parts += self.fields.of(design).extended(hyper, effects, design.variables, rng)
        return np.ascontiguousarray(np.concatenate(parts, axis=1))

    def reweighted(self, weights: Floats) -> "RegressionModel":
        """The same priors and transforms with other weights. Weight zero leaves a row out."""
        return dataclasses.replace(self, rows=dataclasses.replace(self.rows, weights=weights))

    def with_priors(self, prior: CoefficientPrior, auxiliary: Auxiliary) -> "RegressionModel":
        """The model whose `sampled` has these."""
        if self.centring is None:
            return dataclasses.replace(self, prior=prior, auxiliary=auxiliary)
        phi, rest = auxiliary.of_phi(), auxiliary.with_phi(Held())
        assert isinstance(phi, Estimated)
        return dataclasses.replace(
            self, prior=prior, auxiliary=rest, centring=dataclasses.replace(self.centring, phi=phi)
        )

    def target(self) -> RegressionTarget:
        own = self.sampled
        if self.fields:
            own = dataclasses.replace(own, fields=self.fields.for_sampling())
        terms = own.random + own.fields
        latent = LatentPrior(terms.terms, min(block.predictor.scale for block in self.blocks))
        predictor = own.predictor(sampled=True)
        joint = build_joint(
            own.family, predictor, own.rows, own.blocks, own.prior.stand_in, own.auxiliary, latent
        )
        target = RegressionTarget(joint, terms, own.blocks[0].centre, (self.from_sampled, self.to_sampled))
        if not own.prior.special:
            return target
        with importing:
            from pytulpa.model.special_target import with_special
        return with_special(target, own.prior)

    def loglik(self, draws: Floats, newdata: Any = None) -> LogLik:
        design, rows = self.design, self.rows
        if newdata is not None:
            design = self.recipe.apply(newdata, response=True)
            if design.incomplete is not None and design.incomplete.any():
                raise InputError(
                    f"`newdata` has missing values in rows {listing(design.index[design.incomplete])}, "
                    "which therefore have no density. Drop those rows."
                )
            if (unknown := inestimable(self, design)).any():
                raise InputError(
                    f"The rows {listing(design.index[unknown])} of `newdata` cannot be estimated, so have no "
                    "density: the fitted data have no such combination of predictors. Drop those rows."
                )
            rows = self.weighting.read(self.family, design)
        predictor, aux = self.predictor(design), self.aux(draws)
        coefficients = self.coefficients(draws, design, rng=np.random.default_rng(0))

        counts, powers = rows.weights, None
        if not self.weighting.are_repeats(counts):
            counts, powers = 1.0 * (counts > 0), np.where(counts > 0, counts, 1.0)

        def columns(which: Ints | slice, coefficients: Floats = coefficients, aux: Floats = aux) -> Floats:
            with np.errstate(all="ignore"):
                eta = predictor.take(which).evaluate(coefficients)
                density = self.family.log_density(eta, rows.take(which), aux)
            if powers is not None:
                density *= powers[which]
            # Outside a link's domain the model gives the data no probability.
            return np.fmax(density, -np.inf, out=density)

        get: Callable[[Ints], Floats] = columns
        if self.n_rows >= FEWEST_ROWS:
            get = Outlined(columns, coefficients, aux)
        repeats = None if (counts == 1).all() else counts
        return tulpa_loglik(
            get, len(rows.y), len(draws), index=design.index, repeats=repeats, thread_safe=True
        )

    def fixed_log_prior(self, draws: Floats) -> Floats:
        fixed = self.to_sampled(draws[:, : self.n_fixed])
        if self.centring is None:
            normal = self.prior.special and self.family.least_squares(self.rows) is not None
            return self.prior.log_density(fixed, np.sqrt(self.aux(draws)[:, 0]) if normal else None)
        return self.prior.log_density(fixed[:, :-1]) + self.centring.log_prior(fixed[:, -1])

    def prior_table(self) -> pd.DataFrame:
        priors = list(zip(self.prior.describe(), self.prior.from_data, strict=True))
        if self.centring is not None:
            start = self._centred_columns.start
            priors[start:] = self.centring.describe(priors[start:])
        fixed = ((name, *prior) for name, prior in zip(self.names[: self.n_fixed], priors, strict=True))
        renamed = dict(zip(self.auxiliary.names, self.names[self.aux_columns], strict=True))
        others = ((renamed.get(name, name), *rest) for name, *rest in self.auxiliary.describe())
        random = (row for term in (self.random + self.fields).terms for row in term.describe())
        return tabulate_priors([*fixed, *others, *random])  # type: ignore[list-item]
