import pandas as pd
import pytest

import pytulpa as pt
from tests.model_zoo import zoo_fit


@pytest.mark.parametrize(
    "relevel",
    [
        lambda table: pt.confint(table, level=0.8),
        lambda table: pt.summary(table, 0.8),
        lambda table: pt.tidy(table, conf_level=0.8),
    ],
)
def test_a_table_at_another_level_is_the_one_made_at_that_level(relevel):
    fit = zoo_fit("truncated_poisson")
    usual, wanted = (fit.emmeans("f", type="response", level=level) for level in (0.95, 0.8))
    before = repr(usual)
    assert repr(relevel(usual)) == repr(wanted) != before == repr(usual)
    assert repr(pt.pairs(relevel(usual))) == repr(pt.pairs(wanted))
    pd.testing.assert_frame_equal(relevel(usual.iloc[[2, 0]]), wanted.iloc[[2, 0]])
    assert repr(pt.confint(wanted)) == repr(wanted)


def test_a_changed_table_is_refused():
    table = zoo_fit("truncated_poisson").emmeans("f")
    with pytest.raises(pt.InputError, match=r"confint\(\) finds a row's draws"):
        pt.confint(table.round(1))
