"""Random compositions of all the terms, against the same models written by hand in CVXPY."""

import numpy as np
import pytest
from compositions import CONVEX, DEGREES, draw, fault
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from soak import outcome

import spreg as sp

BUILT_IN_LOSSES = [loss for loss in DEGREES if loss != "power"]
BUILT_IN_PENALTIES = [kind for kind in CONVEX if kind not in ("berhu", "l1-l2", "prox")]
BUILT_IN_CONSTRAINTS = ["nonneg", "box", "ball", "eq", "ineq", "tube", "residual"]


def seeds(count):
    """Few enough for every version of Hypothesis to try the same ones; the soak goes wide."""
    return st.sampled_from(range(1000, 1000 + count))


def fit_or_skip(case, **options):
    try:
        return case.fit(**options)
    except sp.UnboundedError:
        assume(case.loss not in ("logistic", "poisson"))
        raise


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_a_slice_of_the_soak(first):
    for seed in range(first, first + 20):
        verdict, remark = outcome(seed)
        assert verdict in ("certified", "no optimum"), f"{remark}: {draw(seed)}"


@pytest.mark.parametrize("loss", DEGREES)
@settings(max_examples=5)
@given(seeds(5))
def test_every_loss_agrees_with_cvxpy(loss, seed):
    case = draw(seed, [loss], CONVEX, awkward=False)
    assert fault(case, fit_or_skip(case)) is None, case


@pytest.mark.parametrize("penalty", sorted(set(CONVEX)))
@settings(max_examples=5)
@given(seeds(5))
def test_every_penalty_agrees_with_cvxpy(penalty, seed):
    case = draw(seed, penalties=[penalty], awkward=False)
    assert fault(case, fit_or_skip(case, solver="clarabel")) is None, case


@settings(max_examples=60)
@given(seeds(60))
def test_the_native_engine_agrees_with_cvxpy(seed):
    """The data have duplicated and constant columns, and tiny strengths fill the support."""
    case = draw(
        seed, ["squared", "sqrt", "huber"], ["l1", "weighted", "net", "ridge"], ["nonneg", "box"]
    )
    assert case.model.explain(*case.data, **case.options).engine == "native"
    assert fault(case, case.fit(solver="native")) is None, case


@settings(max_examples=30)
@given(seeds(30))
def test_native_groups_agree_with_cvxpy(seed):
    case = draw(seed, ["squared", "sqrt"], ["group", "sparse-group"], ["nonneg", "ball"])
    assert fault(case, case.fit(solver="native")) is None, case


@settings(max_examples=60)
@given(seeds(60), st.sampled_from([1e-7, 1e-4, 1e-2, 1.0]), st.booleans())
def test_the_gap_is_never_below_the_true_excess(seed, noise, on_support):
    losses = [loss for loss in BUILT_IN_LOSSES if loss not in ("poisson", "none")]
    case = draw(seed, losses, BUILT_IN_PENALTIES, BUILT_IN_CONSTRAINTS, awkward=False)
    fit, best = fit_or_skip(case), case.reference()
    assume(best is not None and best[1] < 1e-9)
    shake = np.random.default_rng(seed).standard_normal(len(fit.coef)) * noise / case.spread
    coef = fit.coef + shake * (fit.coef != 0 if on_support else 1)
    certificate = case.model.certify(*case.data, coef, fit.intercept, **case.options)
    value, violation = case.evaluate(coef, fit.intercept)

    assert certificate.kind == "gap"
    if value > 1e-3:
        assert certificate.gap * value >= value - best[0] - 1e-7 * max(value, 1), case
    if violation > 1e-3 or value - best[0] > 1e-5 * max(value, 1e-3):
        assert not certificate.ok, case


@settings(max_examples=30)
@given(seeds(30))
def test_an_answer_for_another_strength_fails(seed):
    case = draw(seed, ["squared", "sqrt", "huber", "quantile"], CONVEX, ["nonneg", "eq"], False)
    model, best = case.model, case.reference()
    assume(model.penalties and best is not None and best[1] < 1e-9)
    other = sp.Model(model.loss + sum(3 * term for term in model.penalties), model.constraints)
    fit = other.fit(*case.data, **case.options)
    assume(case.evaluate(fit.coef, fit.intercept)[0] > best[0] + 1e-4 * max(best[0], 1e-2))
    assert not model.certify(*case.data, fit.coef, fit.intercept, **case.options).ok, case


@settings(max_examples=30)
@given(seeds(30))
def test_noise_of_rounding_size_still_passes(seed):
    case = draw(seed, awkward=False)
    fit = fit_or_skip(case)
    noise = 1e-12 * np.random.default_rng(seed).standard_normal(len(fit.coef))
    assert case.model.certify(*case.data, fit.coef + noise, fit.intercept, **case.options).ok, case
