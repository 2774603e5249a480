"""Checks of a term's numeric forms, on which the engines and the certificate rely."""

import numpy as np

from spreg.arrays import Floats
from spreg.functions.base import Curvature, Function
from spreg.functions.opaque import Opaque
from spreg.terms.protocol import Constraint, Penalty
from spreg.testing.report import Examiner
from spreg.testing.specimen import Specimen

# What a conic solver's minimiser, and a finite difference, can be trusted to.
SOLVED, DIFFERENCED = 2e-4, 1e-4


def check_convex_forms(exam: Examiner, specimen: Specimen) -> None:
    """The functions of a penalty or constraint: together against its expression, then singly."""
    term, expression = specimen.term, specimen.expression
    functions = [f for f in specimen.functions if not isinstance(f, Opaque)]
    if not functions:
        return
    for b in exam.points(specimen.width):
        v = specimen.mapped(b[None])
        if isinstance(term, Penalty):
            total = sum(f.value(v)[0] for f in specimen.functions)
            exam.agree("value", total, expression.value(b), "it is the expression's", b=b)
        elif len(functions) == len(specimen.functions):
            excess = max(_violation(f, v) for f in functions)
            broken = expression.violations(b).max(initial=0.0)
            claim = "it is positive just where the expression is broken"
            exam.expect("violation", (excess > 0) == (broken > 0), claim, b=b, given=excess)
    direct = term.operator(specimen.scope) is None
    direct &= not isinstance(term, Constraint) or term.acts_on != "residuals"
    for f in functions:
        width = v.shape[1]
        _check_function(exam, f, width)
        if direct and width > 1:
            _check_restrict(exam, f, width)
        if isinstance(term, Penalty):
            exam.agree("times", f.times(2.5).value(v), 2.5 * f.value(v), "it scales the value", v=v)


def check_loss_form(exam: Examiner, specimen: Specimen) -> None:
    sample = specimen.sample
    f = specimen.term.function(sample, 0.25)
    origin = sample.y if specimen.term.residual_based else 0.25
    if isinstance(f, Opaque):
        return
    for eta in exam.points(specimen.width):
        if np.isfinite(exact := specimen.expression.value(eta)):
            given = f.value((sample.design.root * (eta - origin))[None])
            exam.agree("value", given, exact, "it is the expression's", y=sample.y, eta=eta)
    # A form that rests on the loss's own methods has been checked with them.
    if specimen.term.gradient is None:
        _check_function(exam, f, specimen.width)
    elif f.polyhedral:
        exam.expect("polyhedral", specimen.expression.program.polyhedral, "it needs no cone")


def check_concave_form(exam: Examiner, specimen: Specimen) -> None:
    """Reweighting descends only if the tangent norm lies above the penalty."""
    penalty = specimen.term.function(specimen.scope)
    for b in exam.points(penalty.width):
        others = b * (1 + np.geomspace(1e-3, 3, 8)[:, None] * exam.rng.normal(size=(8, len(b))))
        tangent, points = penalty.majoriser(b[None]), np.vstack([b, others])
        slack = tangent.value(points) - penalty.value(points)
        holds = slack >= slack[0] - 1e-12 * (1 + penalty.value(points).max())
        exam.expect("majoriser", holds, "it lies above the penalty", b=b, v=points[slack.argmin()])


def _check_function(exam: Examiner, f: Function, width: int) -> None:
    if f.exact:
        _check_conic(exam, f, width)
    for point in exam.points(width):
        w = point[None]
        _check_traits(exam, f, w)
        if f.smooth:
            _check_gradient(exam, f, w)
            _check_bounds(exam, f, w, f.gradient(w))
        elif f.exact:
            _check_bounds(exam, f, *_check_prox(exam, f, w))


def _check_conic(exam: Examiner, f: Function, width: int) -> None:
    """A solver's prox of the conic form, in other units, against `prox` or `gradient`."""
    from spreg.functions.conic_step import proximal_step

    # Units that differ give each entry its own step, as `separable` allows.
    own_steps = (f.separable or f.uneven_steps) and not f.spherical
    unit = exam.rng.uniform(0.5, 2.0, width) if own_steps else np.full(width, 1.5)
    weight = 0.8
    program = f.cone_program(unit, weight)
    if f.polyhedral:
        exam.expect("polyhedral", program.polyhedral, "its conic form needs no cone")
    step = weight * (unit**2 if own_steps else unit[:1] ** 2)[None]
    for w in exam.points(width):
        solved = proximal_step([(program, slice(None))], w / unit, 0 * w, 1.0)
        if solved.error <= 1e-8:
            z = unit * solved.point
            given = w - step * f.gradient(z[None]) if f.smooth else f.prox(w[None], step)[0]
            what = "gradient" if f.smooth else "prox"
            exam.agree(what, given[0], z, "it gives the prox of `conic`", SOLVED, w=w, step=step)
            exam.passed("conic")


def _check_traits(exam: Examiner, f: Function, v: Floats) -> None:
    value = f.value(v)
    exam.expect("minimum", value >= f.minimum, "no value is lower", v=v, minimum=f.minimum)
    if f.is_constraint:
        exam.agree("is_constraint", value, 0.0, "the value is 0", v=v)
    if f.separable:
        other, chosen = exam.rng.permutation(-v, axis=1), exam.rng.random(v.shape) < 0.5
        swapped = f.value(np.where(chosen, v, other)) + f.value(np.where(chosen, other, v))
        claim = "swapping entries between two points keeps the sum of their values"
        exam.agree("separable", swapped, value + f.value(other), claim, v=v, other=other)
    if f.spherical:
        turned = np.linalg.norm(v) * np.eye(v.shape[1])[:1]
        given, expected = (f.value(point) + _violation(f, point) for point in (turned, v))
        exam.agree("spherical", given, expected, "only the length counts", v=v)


def _check_gradient(exam: Examiner, f: Function, v: Floats) -> None:
    move = 1e-6 * np.abs(v).max() * exam.rng.standard_normal(v.shape)
    size = np.linalg.norm(move)
    rise = (f.value(v + move) - f.value(v - move)) / (2 * size)
    claim = "`gradient` matches finite differences"
    exam.agree("smooth", np.vecdot(f.gradient(v), move) / size, rise, claim, DIFFERENCED, v=v)
    change = (f.gradient(v + move) - f.gradient(v - move)) / (2 * size)
    given = _apply(f.curvature(v, 1.0), move[0] / size)
    exam.agree("curvature", given, change[0], "it is the Hessian", DIFFERENCED, v=v)


def _check_prox(exam: Examiner, f: Function, w: Floats) -> tuple[Floats, Floats]:
    step = float(exam.rng.choice([0.05, 0.7, 3.0]))
    z, y = f.prox(w, step)
    at = {"w": w, "step": step}
    exam.agree("prox", z + step * y, w, "z + step y is w", **at)
    exam.expect(
        "prox", _violation(f, z) <= 1e-12 * (1 + np.abs(w).max()), "z is feasible", **at, z=z
    )
    direction = exam.rng.standard_normal(w.shape)
    size = 1e-8 * np.abs(w).max()
    change = (f.prox(w + size * direction, step)[1] - y) / size
    given = _apply(f.curvature(w, step), direction[0])
    exam.agree("curvature", given, change[0], "it is the derivative of y", 10 * DIFFERENCED, **at)
    return z, y


def _check_bounds(exam: Examiner, f: Function, z: Floats, y: Floats) -> None:
    """What a duality gap rests on, at a subgradient y of z and at a dual point that is none."""
    size = 1 + np.abs(f.value(z)) + np.vecdot(np.abs(y), np.abs(z))
    claim = "it is 0 at a subgradient"
    exam.expect("fenchel_gap", np.abs(f.fenchel_gap(z, y)) <= 1e-9 * size, claim, z=z, y=y)
    exam.expect("dual_gauge", f.dual_gauge(y) <= 1 + 1e-9, "subgradients are in the domain", y=y)
    e = exam.rng.standard_normal(z.shape) * exam.rng.choice([0.1, 10.0])
    other = y + e * f.absorbs(y + e)
    if not np.isfinite(gauge := f.dual_gauge(other)[0]):
        return
    other = other / max(gauge, 1.0)
    ways = np.vstack([e, np.sign(e), e * (np.abs(e) == np.abs(e).max()), other, -z, z])
    points = np.vstack([z + reach * ways for reach in (1e-3, 1.0)] + [30 * ways, 1e4 * ways])
    if f.constrains:
        points = np.vstack([f.prox(f.prox(v[None], 1e-9)[0], 1e-9)[0] for v in points])
    values = np.concatenate([f.value(v[None]) for v in points])
    bound = f.value(z) + (points - z) @ other[0] - f.fenchel_gap(z, other)
    room = 1e-9 * (size + np.abs(values) + np.abs(points) @ np.abs(other[0]))
    i = np.argmax(bound - values - room)
    example = {"z": z, "y": other, "v": points[i], "value": values[i], "bound": bound[i]}
    exam.expect("fenchel_gap", bound <= values + room, "the bound it gives holds at v", **example)


def _check_restrict(exam: Examiner, f: Function, width: int) -> None:
    kept = np.sort(exam.rng.permutation(width)[: (width + 1) // 2])
    part, whole = f.restrict(kept), np.zeros((1, width))
    for v in exam.points(len(kept)):
        whole[0, kept] = v
        claim = "it is the function with the other entries at zero"
        exam.agree("restrict", part.value(v[None]), f.value(whole), claim, v=whole)
    if f.exact and f.restrictable:
        _check_conic(exam, part, len(kept))


def _violation(f: Function, v: Floats) -> float:
    return float(f.violation(v, np.ones_like(v)).max(initial=0.0)) if f.constrains else 0.0


def _apply(curvature: Curvature, direction: Floats) -> Floats:
    result = curvature.diagonal * direction
    if curvature.basis is None or curvature.weights is None:
        return result
    return result + curvature.basis @ (curvature.weights * (direction @ curvature.basis))
