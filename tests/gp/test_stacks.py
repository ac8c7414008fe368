"""Many settings of the parameters at once."""

import numpy as np
import pytest

from bayescal.gp.search import starting_point
from bayescal.gp.solvers import triangles
from bayescal.gp.solvers.stack import Stacks
from tests.gp.dense import KERNELS, Dense, process_of

N = 110  # enough for threads, and for a triangle to be inverted by halves


def scattered(process, count):
    moves = np.random.default_rng(0).normal(0, 0.3, (count, process.layout.size))
    return starting_point(process) + moves


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("folds", [None, np.arange(N) % 7])
def test_likelihoods_and_leave_out_terms_are_the_textbooks(name, folds):
    uneven = {"laboratory": np.linspace(0.02, 0.2, N) ** 2, "scale": np.linspace(3, 0.5, N)}
    process = process_of(name, N, **({} if folds is None else {"grouped": True, **uneven}))
    theta, stacks = scattered(process, 60), Stacks(process)
    values, moments = stacks.log_likelihoods(theta), stacks.left_out(theta, folds, None)
    out = np.arange(N) == 3 if folds is None else folds == 3
    for row in (0, 31, 59):
        dense = Dense(name, process, theta[row])
        assert values[row] == pytest.approx(dense.log_likelihood(), abs=1e-4)
        mean, covariance = dense.predict(process.inputs[out], ~out)
        expected = [mean - process.offset, covariance.diagonal()]
        np.testing.assert_allclose(moments[row][:, out], expected, atol=1e-5)


def test_a_stack_that_cannot_be_factorised_is_solved_one_at_a_time(monkeypatch):
    process = process_of("rbf", 20)
    theta = scattered(process, 5)
    expected = Stacks(process).log_likelihoods(theta)
    monkeypatch.setattr(triangles, "factorise", lambda matrices, _: np.zeros(len(matrices), bool))
    np.testing.assert_allclose(Stacks(process).log_likelihoods(theta), expected)


def test_factorise_says_which_matrix_is_not_positive_definite():
    matrices = np.array([np.eye(2), [[1.0, 2.0], [0.0, 1.0]]])
    assert triangles.factorise(matrices, np.ones((2, 1, 2))).tolist() == [True, False]


def test_expm1_keeps_its_relative_precision():
    x = -np.append(np.logspace(-300, 3, 5000), [0.0, np.inf])
    np.testing.assert_allclose(triangles.expm1(x), np.expm1(x), rtol=2e-15)
