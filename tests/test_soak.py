"""A slice of the soak's harder draws, and proof that its referee can tell right from wrong."""

from types import SimpleNamespace

import numpy as np
import pytest
from changes import CHANGES
from compositions import CONVEX, Setting, draw, fault
from recession import separated
from referee import beaten, optimum, point_at
from soak import outcome


@pytest.mark.parametrize("first", [0, 20])
def test_a_slice_with_real_designs_and_changes(first):
    for seed in range(first, first + 20):
        verdict, remark = outcome(seed, hard=True)
        assert verdict in ("certified", "no optimum"), f"seed {seed}: {remark}"


@pytest.mark.parametrize("change", CHANGES)
def test_a_twin_has_the_same_residuals_at_the_mapped_answer(change):
    twins = [CHANGES[change](seed, np.random.default_rng(seed), Setting())[1] for seed in range(8)]
    assert any(twins)
    for twin in filter(None, twins):
        case = twin.case
        coef = case.unit * np.linspace(-1, 1, len(case.spread)) / case.spread
        moved, level = twin.forward(coef, 0.0)
        apart = (twin.y - level - twin.X @ moved) - (case.y * case.unit - case.X @ coef)
        assert np.abs(apart[case.outlier :]).max() < 1e-4 * case.unit
        assert np.abs((twin.back(moved, level)[0] - coef) * case.spread).max() < 1e-4 * case.unit


def ridge_case():
    case = draw(3, ["squared"], constraints=[], awkward=False, setting=Setting(penalty="ridge"))
    return case, optimum(case), *case.answer()


@pytest.mark.parametrize("share", [1.0, 0.99])
def test_the_referee_passes_only_the_optimum(share):
    case, _, coef, intercept = ridge_case()
    objective = case.evaluate(share * coef, intercept)[0]
    fit = SimpleNamespace(coef=share * coef, intercept=intercept, objective=objective, history=[])
    assert (fault(case, fit) is None) == (share == 1)


def test_a_poor_reference_condemns_nothing():
    case, best, coef, intercept = ridge_case()
    assert beaten(case, best, point_at(case, coef / 2, intercept), 0.0) is None


def test_the_referee_compares_fitted_values_and_coefficients():
    case, best, _, _ = ridge_case()
    assert "fitted values" in beaten(case, best._replace(eta=best.eta + 0.1), best, 0.0)
    assert "coefficients" in beaten(case, best._replace(b=best.b + 0.1), best, 0.0)


def test_separation_needs_an_unpenalised_direction():
    setting = Setting(penalty="l1", spare=lambda n: np.zeros((n, 1)))
    case = draw(1, ["logistic"], CONVEX, [], awkward=False, setting=setting)
    case.Z[:, case.addends[1].where[0]] = case.y
    assert not separated(case)
    case.Z[:, -1] = case.y
    assert separated(case)
