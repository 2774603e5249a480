"""An expression that is read as a sum of norms is the same function, and gives the same fit."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import simulated
from numpy.testing import assert_allclose
from oracles import by_hand, half_mean_square

import spreg as sp
from spreg.functions.reading import read

WEIGHTS = np.array([1.0, 0.5, 3.0])


def table(b, order):
    return cp.reshape(b, (3, 4), order=order)


READ = {
    "one length": lambda b: cp.norm2(b),
    "slices": lambda b: sum(w * cp.norm2(b[4 * g : 4 * g + 3]) for g, w in enumerate(WEIGHTS)),
    "lists": lambda b: cp.norm2(b[[7, 0, 3]]) / 4 + cp.norm2(b[[1, 11]]),
    "rows": lambda b: WEIGHTS @ cp.norm(table(b, "C"), 2, axis=1),
    "columns": lambda b: cp.sum(cp.norm(table(b, "F"), 2, axis=0)),
    "transposed": lambda b: cp.sum(cp.multiply(WEIGHTS, cp.norm(table(b, "F").T, 2, axis=0))),
    "stacked": lambda b: cp.hstack([cp.norm2(b[:2]), cp.norm2(b[5:])]) @ WEIGHTS[1:],
    "with l1": lambda b: 0.3 * cp.norm1(b[::2]) + cp.norm2(b[:6]) + cp.sum(cp.abs(b)),
    "largest": lambda b: cp.norm_inf(b[2:]),
    "largest of each": lambda b: WEIGHTS @ cp.max(cp.abs(table(b, "C")), axis=1),
    "uneven": lambda b: cp.max(cp.abs(b[:9])) + 2 * cp.norm_inf(b[[11, 9]]),
    "differences": lambda b: cp.norm1(cp.diff(b, 2)) + 0.5 * cp.norm1(b),
    "grid": lambda b: cp.sum(cp.abs(cp.diff(table(b, "C"), axis=1)[1])) + cp.abs(b[0] - 2 * b[1]),
}
LEFT = {
    "overlapping": lambda b: cp.norm2(b[:4]) + cp.norm2(b[3:]),
    "two orders": lambda b: cp.norm2(b[:4]) + cp.norm_inf(b[4:]),
    "shifted": lambda b: cp.norm2(b - 1),
    "shifted differences": lambda b: cp.norm1(cp.diff(b) - 1),
    "scaled inside": lambda b: cp.norm2(2 * b),
    "a constant": lambda b: cp.norm2(b) + 1,
    "squared": lambda b: cp.norm2(b) ** 2,
    "signed largest": lambda b: cp.max(b),
    "repeated entry": lambda b: cp.norm2(b[[0, 0, 1]]),
}


@pytest.mark.parametrize("name", READ)
def test_the_reading_has_the_expressions_values(name):
    b = cp.Variable(12)
    expression = READ[name](b)
    function, matrix = read(b, expression)
    for b.value in np.random.default_rng(0).standard_normal((5, 12)):
        v = b.value if matrix is None else matrix @ b.value
        assert function.value(v[None])[0] == pytest.approx(expression.value, rel=1e-12)


@pytest.mark.parametrize("name", LEFT)
def test_anything_else_is_left_to_its_cone_programme(name):
    b = cp.Variable(12)
    assert read(b, LEFT[name](b)) is None


@pytest.mark.parametrize("units", [1, 1e3])
@pytest.mark.parametrize("name", READ)
def test_the_fit_agrees_with_cvxpy(name, units):
    X, y = simulated(30, 12, seed=60)
    X, term = X * np.geomspace(1, units, 12), sp.penalty(READ[name])(0.3)
    coef, _, least = by_hand(X, y, half_mean_square, lambda b: 0.3 * READ[name](b))
    fit = sp.Model(sp.SquaredLoss() + term).fit(X, y)
    assert fit.objective == pytest.approx(least, rel=1e-6)
    assert_allclose(fit.dual(term), X.T @ (y - fit.predict(X)) / 30, atol=1e-5 * units)
    assert_allclose(X @ (fit.coef - coef), np.mean(X @ (fit.coef - coef)), atol=1e-2)
    assert sp.testing.check_term(term, columns=12).checked
