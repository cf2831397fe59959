"""Other packages' names get our spelling, or "not available"."""

import inspect
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pytulpa as pt
from pytulpa import spellings
from pytulpa.formula.functions.table import FUNCTIONS
from tests.model_zoo import table, zoo_fit


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("real ~ ar1(w + 0 | g)", "temporal_ar1"),
        ("real ~ x + car(W, gr = g, type = 'icar')", "spatial_car"),
        ("real ~ brms::mo(w)", "not available"),
        ("real ~ exp(x + 0 | w)", "spatial_gp"),
        ("bf(real ~ x, sigma ~ z)", "dispformula"),
        ("real ~ (1 | gr(g, by = f))", r"Write \(1 \| g\)"),
        ("real ~ (1 | p | g)", "not available"),
        ("count | rate(exposure) ~ x", "offset"),
        ("mvbind(real, z) ~ x", "not available"),
    ],
)
def test_formulas(formula, words):
    with pytest.raises(pt.FormulaError, match=words) as error:
        pt.tulpa(formula, table())
    assert "Did you mean" not in str(error.value)


def test_each_entry_is_reached_and_hides_nothing_of_ours():
    d = table()
    assert not spellings.TERMS.keys() & FUNCTIONS.keys()
    assert not spellings.ARGUMENTS.keys() & inspect.signature(pt.tulpa).parameters.keys()
    assert not spellings.OTHER_FAMILIES.keys() & set(pt.family_names())
    tries = [
        (spellings.TERMS, lambda name: pt.tulpa(f"real ~ {name}(x)", d)),
        (spellings.ARGUMENTS, lambda name: pt.tulpa("real ~ x", d, **{name: 1})),
        (spellings.OTHER_FAMILIES, lambda name: pt.tulpa("real ~ x", d, name)),
        (spellings.FUNCTIONS, lambda name: getattr(pt, name)),
        (spellings.FUNCTIONS, lambda name: getattr(zoo_fit("poisson"), name)),
    ]
    for answers, attempt in tries:
        for name, words in answers.items():
            with pytest.raises((pt.InputError, AttributeError), match=re.escape(words)):
                attempt(name)
    with pytest.raises(pt.InputTypeError, match="re_form"):
        zoo_fit("poisson").predict(re_formula="NA")


@pytest.mark.parametrize(
    ("family", "fix"),
    [
        ("bernoulli", "Use 'binomial'."),
        ("cumulative()", "Use 'ordinal', or 'ordinal_probit'"),
        ('binomial(link = "probit")', "Write 'binomial' for the logit link, or add another as a suffix"),
        ("Gamma()", "Write 'gamma' for the log link, or add another as a suffix, as in 'gamma_inverse'."),
        ("weibull()", "Write 'weibull' for the log link."),
    ],
)
def test_a_known_family_is_answered_without_the_list_of_all(family, fix):
    with pytest.raises(pt.InputError, match=re.escape(f"`family` cannot be {family!r}. {fix}")):
        pt.tulpa("real ~ x", table(), family)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda fit: pt.loo(fit, fit), "use compare_models"),
        (lambda fit: fit.hypothesis("x > 0", alpha=0.1), "1 - alpha"),
        (lambda fit: fit.plot(variable="x"), "Ours is `term`"),
        (lambda fit: fit.plot("predictions", dpar="sigma"), 'type="disp"'),
        (lambda fit: fit.plot("predictions", "x:f"), "pass 'x', by='f'"),
        (lambda fit: fit.pp_check("ecdf_overlay"), "one less the ECDF"),
        (lambda fit: fit.update(". ~ 0 + Intercept + x"), "write 1"),
        (lambda fit: fit.update(". ~ C(f, contr.sun)"), r"sdif'\. Did you mean 'contr.sum'\?\n"),
        (lambda fit: fit.update(". ~ (1 | g)", re_prior=pt.prior_student_t()), "prior_half_student_t"),
    ],
)
def test_brms_habits_are_answered(attempt, words):
    with pytest.raises(pt.TulpaError, match=words):
        attempt(zoo_fit("poisson"))


def test_the_alternative_to_mo_is_monotonic():
    d, prior = table().assign(real=lambda d: d.z), {"C(f, contr.sdif)": pt.prior_half_normal(1)}
    fit = pt.tulpa("real ~ C(f, contr.sdif)", d, beta_prior=prior, control=dict(seed=1))
    columns = fit.model_matrix({"f": ["a", "b", "c"]})
    assert list(columns)[1:] == ["C(f, contr.sdif)b-a", "C(f, contr.sdif)c-b"]
    assert_allclose(3 * columns.iloc[:, 1:], [[-2, -1], [1, -1], [1, 2]])  # MASS::contr.sdif(3)
    assert (np.diff(fit.posterior_epred({"f": ["a", "b", "c"]})) > 0).all()
