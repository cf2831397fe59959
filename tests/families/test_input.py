"""Names, responses and the arguments that go with a family."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pytulpa.errors import InputError, InputTypeError
from pytulpa.families import family_names, resolve_family
from tests.data import ROOT
from tests.families.cases import design


def read(family, given, **options):
    return resolve_family(family, **options).bind(given).read(given)


@pytest.mark.parametrize(
    ("given", "name", "link"),
    [
        ("negbin", "neg_binomial_2", "log"),
        ("negative_binomial_sqrt", "neg_binomial_2_sqrt", "sqrt"),
        ("nbinom1", "neg_binomial_1", "log"),
        ("student_t", "t", "identity"),
        ("tnbinom2", "truncated_neg_binomial_2", "log"),
        ("beta_binomial", "beta_binomial", "logit"),
        ("beta_probit", "beta_probit", "probit"),
        ("binomial_logit", "binomial", "logit"),
        ("gamma", "gamma", "log"),
        ("inverse_gaussian_inverse", "inverse_gaussian_inverse", "inverse"),
        ("ordinal_probit", "ordinal_probit", "probit"),
    ],
)
def test_aliases_and_suffixes(given, name, link):
    family = resolve_family(given)
    assert (family.name, family.link) == (name, link)


def test_the_list_of_names():
    assert len(set(family_names())) == 21
    assert resolve_family("t").phi2 == 4


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("poison", {}, "Did you mean 'poisson'"),
        ("Gamma", {}, "Did you mean 'gamma'"),
        ("binomial_probt", {}, "Did you mean 'probit'"),
        ("beta_binomial_probit", {}, "no link 'probit'"),
        ("tweedie", {}, "needs `phi2`"),
        ("tweedie", {"phi2": 2}, "between 1 and 2"),
        ("t", {"phi2": 0}, "`phi2` must be"),
        ("poisson", {"phi2": 3}, "`phi2`"),
        ("binomial", {"baseline": "a"}, "`baseline`"),
        ("gaussian", {"zero_inflated": True}, "`ziformula` needs a family of counts"),
    ],
)
def test_bad_families_are_refused(family, options, message):
    with pytest.raises(InputError, match=message):
        resolve_family(family, **options)


def test_statsmodels_families_keep_their_own_links():
    from statsmodels.genmod import families as sm

    for given, name in [
        (sm.Gamma(), "gamma_inverse"),
        (sm.InverseGaussian(), "inverse_gaussian_1mu2"),
        (sm.Gaussian(sm.links.Log()), "gaussian_log"),
        (sm.Binomial(), "binomial"),
        (sm.Binomial(sm.links.Probit()), "binomial_probit"),
        (sm.Binomial(sm.links.CLogLog()), "binomial_cloglog"),
        (sm.Binomial(sm.links.Cauchy()), "binomial_cauchit"),
        (sm.Poisson(sm.links.Sqrt()), "poisson_sqrt"),
        (sm.NegativeBinomial(sm.links.Power(1), alpha=1), "neg_binomial_2_identity"),
    ]:
        assert resolve_family(given).name == name
    assert resolve_family(sm.Tweedie(var_power=1.3)).phi2 == 1.3
    rows = read("poisson", design([1, 2]))
    negative_binomial = resolve_family(sm.NegativeBinomial(alpha=0.25))
    assert [negative_binomial.auxiliary(rows, phi, None).held for phi in (None, 7)] == [4, 7]
    with pytest.raises(InputError, match="LogLog"):
        resolve_family(sm.Binomial(sm.links.LogLog()))
    with pytest.raises(InputError, match="var_power"):
        resolve_family(sm.Tweedie(var_power=1.3), phi2=1.5)
    for wrong in (sm.Poisson, None, 3):
        with pytest.raises(InputTypeError):
            resolve_family(wrong)


def test_names_need_no_statsmodels():
    code = (
        "import sys, pytulpa.families as f; f.resolve_family('nb2'); sys.exit('statsmodels' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@pytest.mark.parametrize(
    "given",
    [
        design([[1, 3], [0, 2], [3, 0]]),
        design([[1, 3], [0, 2], [3, 0]], n_trials=[4, 2, 3]),
        design([1, 0, 3], n_trials=[4, 2, 3]),
        design([0.25, 0, 1], n_trials=[4, 2, 3]),
        design([0.25, 0, 1], weights=[4, 2, 3]),
    ],
)
def test_every_way_to_write_successes_gives_the_same_rows(given):
    rows = read("binomial", given)
    assert_array_equal([rows.y, rows.trials, rows.weights], [[1, 0, 3], [4, 2, 3], [1, 1, 1]])


def test_weights_on_a_binary_response_are_repeats():
    rows = read("binomial", design([1, 0], weights=[4, 2]))
    assert_array_equal([rows.y, rows.trials, rows.weights], [[1, 0], [1, 1], [4, 2]])


def test_new_responses_are_read_as_the_training_one_was():
    factor = resolve_family("binomial").bind(design([0, 1], ("no", "yes")))
    assert factor.response_note == "success is 'yes', failure is 'no'"
    assert_array_equal(factor.read(design([0, 0], ("yes",))).y, [1, 1])
    with pytest.raises(InputError, match="'maybe' in row 1"):
        factor.read(design([1, 0], ("maybe", "no")))
    shares = resolve_family("binomial").bind(design([0.333, 1], n_trials=[3, 4]))
    assert_array_equal(shares.read(design([0.333, 1], n_trials=[3, 4])).y, [1, 4])
    assert_array_equal(shares.read(design([1], n_trials=[5])).y, [5])
    numbers = resolve_family("multinomial", baseline=6).bind(design([8, 4, 6]))
    assert [p.prefix for p in numbers.predictors(numbers.read(design([4])), None)] == ["4:", "8:"]
    assert_array_equal(numbers.read(design([0, 1], ("8", "4"))).y, [2, 0])


@pytest.mark.parametrize(
    ("family", "given", "message"),
    [
        ("poisson", design([1, 2.5, -1], index=["a", "b", "c"]), "got 2.5, -1 in rows 'b', 'c'"),
        ("poisson", design([1, 1e17]), "row 1"),
        ("poisson", design([1, 2], n_trials=[3, 3]), "`n_trials` is for"),
        ("poisson", design([[1, 2]]), "one column"),
        ("gaussian", design([0, 1], ("no", "yes")), "family='binomial'"),
        ("tpoisson", design([1, 0]), "row 1.*hurdle"),
        ("gamma", design([1, 0]), "row 1.*tweedie"),
        ("lognormal", design([1, -2]), "above 0; got -2"),
        ("beta", design([0.5, 1]), "strictly between"),
        ("binomial", design([1, 3]), "row 1.*`n_trials`"),
        ("binomial", design([6, 1], n_trials=[5, 5]), "exceed `n_trials`; got 6 in row 0"),
        ("binomial", design([1, 1], n_trials=[2.5, 5]), "`n_trials` must be whole"),
        ("binomial", design([0.5, 1]), "family='beta'"),
        ("binomial", design([0.5, 1], weights=[3, 2]), "whole number of successes; got 1.5"),
        ("binomial", design([0.5, 2], n_trials=[4, 4]), "whole numbers"),
        ("binomial", design([[1, -1]]), "failures"),
        ("binomial", design([[1, 1]], n_trials=[3]), "row sums"),
        ("binomial", design([[1, 1, 1]]), "3 columns"),
        ("binomial", design([0, 1, 2], ("a", "b", "c")), "multinomial"),
        ("binomial", design([0, 1], ("a", "b"), n_trials=[2, 2]), "one trial"),
        ("multinomial", design([0, 0], ("a",)), "2 to 200 levels"),
        ("multinomial", design(range(201)), "2 to 200 levels"),
        ("multinomial", design([0.5, 1]), "levels or whole numbers"),
        ("ordinal", design([0, 1, 2], ("high", "low", "mid")), "needs the order"),
    ],
)
def test_bad_responses_are_refused(family, given, message):
    with pytest.raises(InputError, match=message):
        read(family, given)


@pytest.mark.parametrize("family", ["poisson", "tpoisson", "gamma", "beta", "binomial"])
def test_incomplete_rows_are_not_checked(family):
    good = 0.5 if family == "beta" else 1
    assert np.isfinite(read(family, design([good, np.nan, -3], incomplete=[False, True, True])).y).all()


def test_a_hurdle_takes_zeros():
    assert_array_equal(read("tpoisson", design([0, 2]), zero_inflated=True).y, [0, 2])


def test_an_unknown_baseline_is_refused():
    with pytest.raises(InputError, match="Did you mean 'setosa'"):
        read("multinomial", design([0, 1], ("setosa", "virginica")), baseline="setsa")
