"""Checks of what a term's author writes: its definition, optional methods and traits."""

from typing import Any

import numpy as np

from spreg.arrays import Floats
from spreg.functions.expression import Expression
from spreg.functions.supplied import Supplied
from spreg.terms.protocol import Loss
from spreg.terms.verify import faults
from spreg.testing.report import Examiner
from spreg.testing.specimen import Specimen


def check_convexity(exam: Examiner, specimen: Specimen) -> None:
    """Numbers first, for a counter-example, and then CVXPY's rules, for a proof."""
    import cvxpy as cp

    variable = cp.Variable(specimen.width)
    objective, _ = specimen.conic(variable)
    if isinstance(objective, cp.Expression) and objective.size == 1:
        for a in exam.points(specimen.width):
            for b in (a * exam.rng.uniform(0, 2, len(a)), exam.rng.permutation(-a)):
                values = []
                for variable.value in (a, b, (a + b) / 2):
                    with np.errstate(all="ignore"):
                        values.append(np.array(objective.value, dtype=float).item())
                chord, middle = (values[0] + values[1]) / 2, values[2]
                # Outside its domain, an atom's value means nothing.
                if not objective.domain or not objective.is_convex():
                    above = middle > chord + 1e-9 * (1 + abs(chord))
                    claim = "the value midway between a and b is at most the mean of theirs"
                    exam.expect("convexity", not above, claim, a=a, b=b, midway=middle, mean=chord)
    try:
        specimen.expression.parts  # noqa: B018
    except ValueError as error:
        raise AssertionError(str(error)) from None
    exam.passed("convexity")


def check_supplied(exam: Examiner, specimen: Specimen) -> None:
    """The `prox`, `dual_norm` and `conjugate` of a penalty or constraint."""
    term, expression = specimen.term, specimen.expression
    roles = [role for role in ("prox", "dual_norm", "conjugate") if getattr(term, role)]
    if not roles:
        return
    _verify(exam, term, Supplied(expression, methods=term))
    # That was at subgradients. A duality gap leans on the two bounds everywhere else too.
    for s in exam.points(specimen.width):
        for v in (s, 1e3 * s, 1e3 * np.sign(s), 1e3 * s * (np.abs(s) == np.abs(s).max())):
            if _inside(expression, v):
                _check_bounds(exam, term, s, v, expression.value(v))
    for role in roles:
        exam.passed(role)


def _check_bounds(exam: Examiner, term: Any, s: Floats, v: Floats, value: float) -> None:
    example, least = {"s": s, "v": v, "f": value}, s @ v * (1 - 1e-9)
    if term.dual_norm:
        given = float(term.dual_norm(s))
        holds = given == np.inf or least <= given * value
        exam.expect("dual_norm", holds, "s'v <= dual_norm(s) f(v)", **example, given=given)
    if term.conjugate:
        given = float(term.conjugate(s))
        holds = least <= given + value + 1e-9 * abs(value)
        exam.expect("conjugate", holds, "s'v <= conjugate(s) + f(v)", **example, given=given)


def check_loss(exam: Examiner, specimen: Specimen) -> None:
    """The methods and traits of a loss, against its expression."""
    loss, y, whole = specimen.term, specimen.sample.y, specimen.expression
    weights = specimen.sample.design.root**2
    for eta in exam.points(len(y)):
        if not _inside(whole, eta):
            continue
        at, exact = {"y": y, "eta": eta}, whole.value(eta)
        if loss.value is not None:
            given = loss.value(y, eta) @ weights
            exam.agree("value", given, exact, "its mean is the expression's", **at)
        if loss.gradient is not None:
            _check_derivatives(exam, loss, y, eta)
        if (least := loss.least(y)) is not None:
            for point in (eta, y, np.log(np.abs(y) + 1e-9)):
                each = _rows(loss, y, point)
                below = ~(least > each + 1e-12 * np.abs(each))
                exam.expect("least", below, "no row's loss is lower", y=y, eta=point, least=least)
        if (escape := loss.escape(y)) is not None:
            rise = _rows(loss, y, eta + escape) - _rows(loss, y, eta)
            exam.expect("escape", rise <= 0, "the loss falls that way", **at, escape=escape)
        if loss.residual_based:
            _check_residual_traits(exam, loss, y, eta, weights)


def _check_derivatives(exam: Examiner, loss: Any, y: Floats, eta: Floats) -> None:
    at = {"y": y, "eta": eta}
    _check_slope(exam, "gradient", lambda e: _rows(loss, y, e), loss.gradient(y, eta), eta, at)
    if loss.hessian is not None:
        given = loss.hessian(y, eta)
        _check_slope(exam, "hessian", lambda e: loss.gradient(y, e), given, eta, at)


def _check_residual_traits(
    exam: Examiner, loss: Any, y: Floats, eta: Floats, weights: Floats
) -> None:
    def total(y: Floats, eta: Floats) -> float:
        return Expression(lambda v: (loss.total(y, v, weights), []), len(y), loss.name).value(eta)

    at, here = {"y": y, "eta": eta}, total(y, eta)
    claim = "adding 1 to y and eta changes nothing"
    exam.agree("residual_based", total(y + 1, eta + 1), here, claim, **at)
    if loss.spherical:
        turned = y - np.linalg.norm(y - eta) * np.eye(len(y))[0]
        exam.agree("spherical", total(y, turned), here, "only the residuals' length counts", **at)
    if loss.degree != Loss.degree:
        near = [total(0 * y, size * np.sign(eta)) for size in (0.0, 1e-4, 2e-4)]
        power = np.log2((near[2] - near[0]) / (near[1] - near[0]))
        exam.agree("degree", loss.degree, power, "it is the power of small residuals", tol=0.01)


def check_concave(exam: Examiner, specimen: Specimen) -> None:
    """The `value`, `derivative` and `concavity` of a concave penalty."""
    term = specimen.term
    _verify(exam, term, None)
    exam.agree("value", term.value(np.zeros(1)), 0.0, "it is 0 at t = 0")
    t = np.sort(10 ** exam.rng.uniform(-3, 3, 400 * exam.trials))
    _check_slope(exam, "derivative", term.value, term.derivative(t), t, {"t": t})
    bend = term.concavity(t)
    _check_slope(exam, "concavity", lambda t: -term.derivative(t), bend, t, {"t": t}, 1e-3)


def _check_slope(
    exam: Examiner,
    what: str,
    function: Any,
    given: Floats,
    x: Floats,
    at: dict[str, Floats],
    tol: float = 1e-6,
) -> None:
    """Each entry of `given` must lie between the slopes of `function` just left and right of x."""
    step, here = 1e-5 * np.abs(x) + 1e-9, function(x)
    left, right = (here - function(x - step)) / step, (function(x + step) - here) / step
    room = tol * np.abs(left) + 1e-14 * (np.abs(here) + np.abs(here).mean() + 1e-3) / step
    given = np.broadcast_to(given, x.shape)
    wrong = ~np.isfinite(given) | (given < np.minimum(left, right) - room)
    wrong |= given > np.maximum(left, right) + room
    wrong &= np.isfinite(left + right)
    i = wrong.argmax()
    example = {name: values[i] for name, values in at.items()}
    expected = (left[i] + right[i]) / 2
    claim = "it matches finite differences"
    exam.expect(what, ~wrong, claim, **example, given=given[i], expected=expected)


def _verify(exam: Examiner, term: Any, function: Supplied | None) -> None:
    """The check that every fit makes on first use, at more points."""
    for seed in exam.rng.integers(1 << 30, size=exam.trials if function else 1):
        for fault in faults(term, function, int(seed)):
            exam.fail(fault)


def _rows(loss: Any, y: Floats, eta: Floats) -> Floats:
    """Each row's loss, by the definition. One that returns a total is asked row by row."""
    import cvxpy as cp

    with np.errstate(all="ignore"):
        each = np.asarray(loss.expression(y, cp.Constant(eta)).value, dtype=float)
    if each.size == len(y):
        return each.reshape(-1)
    return np.concatenate([_rows(loss, y[[i]], eta[[i]]) for i in range(len(y))])


def _inside(expression: Expression, v: Floats) -> bool:
    """Whether the expression is finite at v, and v within its domain and constraints."""
    objective = expression.parts[1]
    if not np.isfinite(expression.value(v)) or expression.violations(v).any():
        return False
    return objective is None or all(limit.value() for limit in objective.domain)
