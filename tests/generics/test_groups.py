"""fixef, ranef, VarCorr and the summary's tables."""

import pickle

import numpy as np
import pytest

from pytulpa import InputTypeError, VarCorr, fixef, ranef, tulpa
from tests.data import read

SLEEP = read("sleepstudy")


@pytest.fixture(scope="module")
def fit():
    return tulpa("Reaction ~ Days + (Days | Subject)", SLEEP, control={"seed": 1})


def test_the_effects_reproduce_the_linear_predictor(fit):
    effects, (intercept, slope) = ranef(fit).set_index("term")["estimate"], fixef(fit)
    own = [
        effects[[f"{stem}[{who}]" for who in SLEEP["Subject"]]].to_numpy()
        for stem in ("Subject", "Subject.Days")
    ]
    np.testing.assert_allclose(intercept + own[0] + (slope + own[1]) * SLEEP["Days"], fit.fitted())


def test_intervals(fit):
    row = fit.ranef(level=0.5).iloc[1]
    assert list(row.index) == [
        "term",
        "estimate",
        "sd",
        "conf.low",
        "conf.high",
        "source",
        "group",
        "level",
        "coef",
    ]
    assert list(row[["conf.low", "conf.high"]]) == pytest.approx(
        list(fit.draws[row["term"]].quantile([0.25, 0.75]))
    )


def test_varcorr_gives_posterior_means(fit):
    components, means = pickle.loads(pickle.dumps(VarCorr(fit))), fit.draws.mean()
    sds = [means["sigma_re[Subject]"], means["sigma_re[Subject.Days]"], np.sqrt(fit.draws["phi"]).mean()]
    correlation = means["cor_re[Subject,Subject.Days]"]
    assert list(components["sd"]) == pytest.approx(sds)
    assert components.correlation["Subject"].loc["Days", "(Intercept)"] == pytest.approx(correlation)
    assert components.cov["Subject"].iloc[0, 1] == pytest.approx(correlation * sds[0] * sds[1])
    assert fit.VarCorr(sigma=2).sd[0] == pytest.approx(2 * sds[0])
    assert "Correlations in Subject:" in str(components)


def test_the_summary_shows_them(fit):
    summary = fit.summary()
    assert summary.random.equals(fit.VarCorr().table)
    assert list(summary.hyperparameters["parameter"]) == ["phi", "sigma", *fit.param_names[3:6]]
    assert "groups: Subject (18)" in str(summary)


def test_sources_and_repeated_factors():
    fit = tulpa(
        "Reaction ~ Days + (1 | Subject) + (0 + Days | Subject)", SLEEP, mode="laplace", sigma_re=[25, 6]
    )
    assert list(fit.VarCorr()["source"]) == ["conditioned", "conditioned", "estimated"]
    assert list(fit.VarCorr().cov) == ["Subject", "Subject.1"]
    assert fit.sigma_re_conditioned == {"sigma_re[Subject]": 25, "sigma_re[Subject.Days]": 6}
    assert set(fit.ranef()["source"]) == {"laplace"}


def test_without_random_effects():
    plain = tulpa("Reaction ~ Days", SLEEP)
    assert plain.ranef().empty
    assert plain.VarCorr().table.empty
    assert plain.summary().random is None
    with pytest.raises(InputTypeError, match="needs a fit"):
        ranef(SLEEP)
