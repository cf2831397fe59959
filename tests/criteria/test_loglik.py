import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from pytulpa.criteria import loglik_matrix, tulpa_loglik, wbic_from_loglik, wbic_temperature
from pytulpa.errors import InputError, InputTypeError
from pytulpa.threads import thread_pool

MATRIX = np.random.default_rng(0).normal(-1, 0.3, (500, 800))


def test_wbic_matches_the_conjugate_value():
    y, beta = np.arange(-1.0, 4), wbic_temperature(5)
    variance = 1 / (5 * beta + 0.01)
    mu = norm.ppf((np.arange(20_000) + 0.5) / 20_000, variance * beta * y.sum(), variance**0.5)
    result = wbic_from_loglik(norm.logpdf(y, np.random.default_rng(0).permutation(mu)[:, None]))
    assert float(result) == pytest.approx(10.3969, abs=1e-3)
    assert result.mcse == pytest.approx(1 / (beta * np.sqrt(2 * 20_000)), rel=0.01)


def test_wbic_prints_one_line(capsys):
    result = wbic_from_loglik(np.full((500, 80), -121.03 / 80))
    assert str(result) == "WBIC  121.03  (beta = 1 / log(80) = 0.2282, 500 draws)"
    result.print(digits=0)
    assert capsys.readouterr().out.startswith("WBIC  121  (beta")


@pytest.mark.parametrize("form", [pd.DataFrame, np.ndarray.tolist, np.asfortranarray, tulpa_loglik])
def test_every_form_gives_the_same_matrix(form):
    np.testing.assert_array_equal(loglik_matrix(form(MATRIX)), MATRIX)


def test_a_function_is_called_from_one_thread_in_bounded_chunks():
    calls = []

    def get(columns):
        calls.append((threading.current_thread(), len(columns)))
        return MATRIX[:, columns]

    with thread_pool(2):
        tulpa_loglik(get, 800, 500).stream(lambda block, columns: None, chunk_size=300)
    assert calls == [(threading.current_thread(), width) for width in (300, 300, 200)]


def test_totals_do_not_depend_on_threads():
    source = tulpa_loglik(lambda columns: MATRIX[:, columns], 800, 500, thread_safe=True)
    with thread_pool(1):
        serial = source.totals()
    with thread_pool(3):
        np.testing.assert_array_equal(source.totals(), serial)
    np.testing.assert_allclose(serial, MATRIX.sum(axis=1))


def test_repeats_count_as_observations():
    matrix = np.column_stack([MATRIX[:, :2], np.full(500, -np.inf)])
    source = pickle.loads(pickle.dumps(tulpa_loglik(matrix, repeats=[3, 1, 0])))
    result, expanded = wbic_from_loglik(source), wbic_from_loglik(MATRIX[:, [0, 0, 0, 1]])
    assert dict(result) == pytest.approx(dict(expanded))
    np.testing.assert_array_equal(loglik_matrix(source), MATRIX[:, :3] * [3, 1, 0])


def test_impossible_data_pass_as_a_matrix_only():
    assert loglik_matrix([[0, -np.inf, 0]])[0, 1] == -np.inf
    with pytest.raises(InputError, match="-inf for observation 1"):
        wbic_from_loglik([[0, -np.inf, 0]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [[1.0, 2.0]], "at least 3 observations"),
        (lambda: [1.0, 2.0, 3.0], r"shape \(3,\)"),
        (lambda: np.zeros((2, 5, 4)), "Stack the chains"),
        (lambda: np.zeros((0, 4)), "shape"),
        (lambda: [[1, 2, 3], [1, 2]], "different lengths"),
        (lambda: [[1, None, 3]], "NaN for observation 1"),
        (lambda: np.ma.masked_equal([[1, 2, 3]], 3), "NaN for observation 2"),
        (lambda: pd.DataFrame([[0, np.inf, 0]], columns=list("abc")), "inf for observation 'b'"),
        (lambda: tulpa_loglik(lambda columns: 0), "n_obs"),
        (lambda: tulpa_loglik(lambda columns: np.zeros((3, 9)), 3, 9), "first axis"),
        (lambda: tulpa_loglik(MATRIX, n_obs=500), "`n_obs` is 500"),
        (lambda: tulpa_loglik([[0, 0, 0]], repeats=[1, -1, 5]), "at least 0"),
        (lambda: tulpa_loglik([[0, 0, 0]], repeats=pd.Series([1, 2, 3], [2, 1, 0])), "another order"),
        (lambda: tulpa_loglik([[0, 0, 0]], index=["a"]), "one label"),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        wbic_from_loglik(make())


@pytest.mark.parametrize("value", ["text", None, {"a": 1}, [["1", "2", "3"]], np.ones((2, 3), complex)])
def test_wrong_types_are_refused(value):
    with pytest.raises(InputTypeError, match="real numbers"):
        wbic_from_loglik(value)


def test_a_huge_matrix_is_refused_before_any_work():
    with pytest.raises(InputError, match=r"32\.0 GB"):
        loglik_matrix(tulpa_loglik(pytest.fail, 10**6, 4000))
