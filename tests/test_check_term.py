"""`check_term` passes every built-in term, and fails each kind of mistake."""

import inspect
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import spreg as sp
from spreg.functions.base import Curvature
from spreg.functions.blocks import Blocks
from spreg.testing import check_term

LABELS = ["a", "b", "a", "c", "c", "c"]
WEIGHTS = [1.0, 0.0, 2.5, 0.3, 1.0, 4.0]
MATRIX = np.random.default_rng(0).standard_normal((2, 4))

BUILT_IN = [
    sp.SquaredLoss(),
    sp.SqrtLoss(),
    sp.ScaledLoss(),
    sp.HuberLoss(0.7),
    sp.QuantileLoss(0.3),
    sp.LogisticLoss(),
    sp.PoissonLoss(),
    sp.L1(0.7),
    sp.L1(0.7, WEIGHTS),
    2 * sp.L1(0.7, {"age": 2.0}, on=["age", "dose"]),
    sp.AdaptiveL1(0.7),
    sp.AdaptiveL1(0.7, pilot=[1.0, 0.0, -3.0], gamma=2),
    sp.Ridge(0.4),
    sp.ElasticNet(0.5, 0.3),
    sp.Group(0.6),
    sp.Group(0.6, LABELS, {"b": 0.0}),
    sp.SparseGroup(0.6, LABELS, alpha=0.3, weights=WEIGHTS),
    sp.Fused(0.5),
    sp.GeneralizedL1(0.5, MATRIX),
    sp.Slope(0.4),
    sp.Slope(0.4, [3.0, 2.0, 2.0, 0.0]),
    sp.SCAD(0.5),
    sp.SCAD(0.5, groups=LABELS),
    sp.MCP(0.5, gamma=1.5, on=[0, 2]),
    sp.ScoreTube(0.3),
    sp.L1Ball(1.5),
    sp.PenaltyBall(sp.Group(1.0, LABELS), 1.5),
    sp.PenaltyBall(sp.ElasticNet(1.0, 0.5), 1.5),
    sp.PenaltyBall(sp.Fused(1.0), 1.5),
    sp.PenaltyBall(sp.Slope(1.0), 1.5),
    sp.ResidualBall(0.8),
    sp.NonNegative(),
    sp.Box([-1.0, 0.0, 0.5], 2.0),
    sp.LinearEq(MATRIX, [0.0, 1.0]),
    sp.LinearIneq(MATRIX, 0.5),
]


@pytest.mark.parametrize("term", BUILT_IN, ids=repr)
def test_every_built_in_passes(term):
    checked = set(check_term(term, trials=1).checked)
    assert checked & {"convexity", "concavity"}
    assert checked & {"value", "violation"}


def test_no_built_in_is_left_out():
    kinds = (sp.Loss, sp.Penalty, sp.ConcavePenalty, sp.Constraint)
    public = [getattr(sp, name) for name in sp.__all__ if name[0].isupper()]
    terms = {c for c in public if inspect.isclass(c) and issubclass(c, kinds)} - set(kinds)
    assert terms == {type(term) for term in BUILT_IN}


def test_the_report_names_what_was_checked():
    forms = {"value", "prox", "curvature", "fenchel_gap", "restrict", "conic", "separable"}
    assert forms | {"polyhedral"} <= set(check_term(sp.L1(1.0), trials=1).checked)
    assert "smooth" in check_term(sp.Ridge(1.0), trials=1).checked
    assert not {"separable", "polyhedral"} & set(check_term(sp.Group(1.0), trials=1).checked)
    assert repr(check_term(sp.penalty(norm)(1.0))) == "norm(lam=1) passes: convexity."


def norm(b):
    return cp.norm1(b)


def soft(v, step):
    return np.sign(v) * np.maximum(np.abs(v) - step, 0)


def largest(s):
    return np.abs(s).max()


def in_box(s):
    return 0.0 if largest(s) <= 1 else np.inf


def test_right_methods_pass():
    term = sp.penalty(norm, prox=soft, dual_norm=largest, conjugate=in_box)(0.3)
    assert set(check_term(term).checked) == {"convexity", "prox", "dual_norm", "conjugate"}
    positive = sp.constraint(lambda b: b >= 0, prox=lambda v, step: np.maximum(v, 0))
    assert "prox" in check_term(positive()).checked
    cosh = sp.loss(lambda r: (cp.exp(r) + cp.exp(-r)) / 2, gradient=np.sinh, hessian=np.cosh)
    assert {"gradient", "hessian", "residual_based"} <= set(check_term(cosh()).checked)
    log_sum = sp.concave_penalty(lambda t: (np.log1p(t), 1 / (1 + t)))
    assert {"derivative", "concavity", "majoriser"} <= set(check_term(log_sum(0.2)).checked)


def test_a_penalty_with_a_domain_passes():
    assert check_term(sp.penalty(lambda b: cp.sum(cp.inv_pos(b)))(1.0)).checked == ["convexity"]


def variant(base, *arguments, **members):
    return type(f"Wrong{base.__name__}", (base,), members)(*arguments)


def wrong_form(**members):
    form = dataclass(frozen=True, eq=False)(type("Form", (Blocks,), members))
    return variant(sp.L1, 0.7, functions=lambda self, scope: [form(scope.width, l1=self.lam)])


def bump(t):
    return 1 / (1 + t) * (1 + 0.002 * np.exp(-(np.log(t / 3 + 1e-300) ** 2)))


def square(r):
    return cp.square(r) / 2


WRONG = [
    ("convexity", sp.penalty(lambda b: cp.sum(cp.sqrt(cp.abs(b))))(1.0)),
    ("convexity", sp.loss(lambda r: cp.minimum(cp.square(r), 1))()),
    ("not convex", sp.constraint(lambda b: cp.norm2(b) >= 1)()),
    ("prox", sp.penalty(norm, prox=lambda v, step: soft(v, 1.001 * step))(1.0)),
    ("prox", sp.penalty(norm, prox=lambda v, step: np.minimum(soft(v, step), 20))(1.0)),
    ("prox", sp.constraint(lambda b: b >= 0, prox=lambda v, step: np.abs(v))()),
    ("dual_norm", sp.penalty(norm, dual_norm=np.linalg.norm)(1.0)),
    ("dual_norm", sp.penalty(norm, dual_norm=lambda s: min(largest(s), 1))(1.0)),
    ("conjugate", sp.penalty(norm, conjugate=lambda s: s @ s)(1.0)),
    ("conjugate", sp.penalty(norm, conjugate=lambda s: 0.0)(1.0)),
    ("gradient", sp.loss(square, gradient=lambda r: 1.001 * r)()),
    ("gradient", sp.loss(square, gradient=lambda r: np.clip(r, -10, 10))()),
    ("hessian", sp.loss(square, gradient=lambda r: r, hessian=lambda r: 2 + 0 * r)()),
    ("value", variant(sp.HuberLoss, value=lambda self, y, eta: (y - eta) ** 2 / 2)),
    ("least", variant(sp.PoissonLoss, least=lambda self, y: y + 0.01)),
    ("escape", variant(sp.LogisticLoss, escape=lambda self, y: 1 - 2 * y)),
    (
        "residual_based",
        variant(sp.Loss, residual_based=True, expression=lambda self, y, eta: cp.exp(eta)),
    ),
    ("spherical", variant(sp.HuberLoss, spherical=True)),
    ("degree", variant(sp.HuberLoss, degree=1)),
    ("derivative", sp.concave_penalty(lambda t: (np.log1p(t), 2 / (1 + t)))(1.0)),
    ("derivative", sp.concave_penalty(lambda t: (np.log1p(t), bump(t)))(1.0)),
    ("not concave", sp.concave_penalty(lambda t: (t**2, 2 * t))(1.0)),
    ("concavity", variant(sp.MCP, 0.5, concavity=lambda self, t: 0 * t)),
    ("value", variant(sp.Ridge, 0.5, expression=lambda self, b: self.lam * cp.sum_squares(b))),
    ("violation", variant(sp.L1Ball, 1.0, expression=lambda self, b: [cp.norm1(b) <= 9])),
    ("prox", wrong_form(prox=lambda self, w, step: Blocks.prox(self, w, 2 * step))),
    ("conic", wrong_form(conic=lambda self, x, unit, weight: (weight * 0.7 * cp.norm1(x), []))),
    ("curvature", wrong_form(curvature=lambda self, w, step: Curvature(0 * w[0]))),
    ("fenchel_gap", wrong_form(fenchel_gap=lambda self, v, y: np.zeros(1))),
    ("fenchel_gap", wrong_form(dual_gauge=lambda self, y: np.zeros(1))),
    ("dual_gauge", wrong_form(dual_gauge=lambda self, y: 2 * Blocks.dual_gauge(self, y))),
    ("restrict", wrong_form(restrict=lambda self, kept: Blocks(len(kept), l1=1.0))),
    ("times", wrong_form(times=lambda self, factor: self)),
    ("minimum", wrong_form(minimum=1.0)),
    ("is_constraint", wrong_form(is_constraint=True)),
]


@pytest.mark.parametrize(("what", "term"), WRONG, ids=[what for what, _ in WRONG])
def test_a_mistake_fails_by_name(what, term):
    with pytest.raises(AssertionError, match=what) as failure:
        check_term(term)
    assert term.name in str(failure.value)
    assert len(str(failure.value)) < 600


@pytest.mark.parametrize("trait", ["separable", "polyhedral"])
def test_a_false_trait_fails(trait):
    form = dataclass(frozen=True, eq=False)(type("Form", (Blocks,), {trait: True}))

    def functions(self, scope):
        return [form(scope.width, groups=self.groups, strength=self.lam * self.weights)]

    with pytest.raises(AssertionError, match=trait):
        check_term(variant(sp.Group, 0.5, [0, 0, 1, 1], functions=functions))


def test_the_counter_example_is_true():
    with pytest.raises(AssertionError) as failure:
        check_term(sp.loss(square, gradient=lambda r: 3 * r)())
    lines = (line.split(" = ") for line in str(failure.value).splitlines()[1:])
    shown = {name.strip(): float(number) for name, number in lines}
    assert shown["expected"] == pytest.approx(shown["eta"] - shown["y"], abs=1e-5)
    assert shown["given"] == pytest.approx(3 * shown["expected"], abs=1e-5)


def test_bad_input_names_the_remedy():
    with pytest.raises(TypeError, match="Call it first"):
        check_term(sp.penalty(norm))
    with pytest.raises(ValueError, match="bind"):
        check_term(sp.L1(sp.Param("lam")))
    with pytest.raises(ValueError, match="0 and 1"):
        check_term(sp.LogisticLoss(), y=[0.0, 2.0, 1.0])
