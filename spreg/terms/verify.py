"""Holding users' optional methods against the expression, before anything relies on them."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from spreg.arrays import Floats, Ints
from spreg.functions.opaque import SMALL
from spreg.functions.rows import SmoothRows
from spreg.functions.supplied import Supplied
from spreg.terms.slots import same

# (size of the point, step of the prox): small and large, mostly zeroed and barely moved.
PROBES = ((1.0, 0.5), (0.03, 0.01), (30.0, 2.0), (1.0, 0.02))
REMEMBERED = 100

_verified: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()


def verify_once(term: Any, function: Supplied | SmoothRows | None) -> None:
    """Raise ValueError if a method of `term` is wrong. Each definition is tried once a process."""
    if term.built_in:
        return
    passed = _verified.setdefault(getattr(term, "_recipe", type(term)), [])
    options = {
        **term.options(),
        "": function.expression.width if isinstance(function, Supplied) else 0,
    }
    # A subclass keeps its strength among its slots. Two strengths show that its methods use it.
    strength = options.pop("lam", None) if isinstance(function, Supplied) else None
    strengths = [other for known, other in passed if same(known, options)]
    if strength in strengths or len(strengths) >= 2:
        return
    for fault in faults(term, function):
        raise ValueError(
            f"{term.name}: {fault} Correct it or leave it out; sp.testing.check_term shows a "
            "small counter-example."
        )
    passed[:] = [*passed[-REMEMBERED:], (options, strength)]


def faults(term: Any, function: Supplied | SmoothRows | None, seed: int = 0) -> Iterator[str]:
    """A sentence for each disagreement found between a term's methods and its definition."""
    rng = np.random.default_rng(seed)
    if function is None:
        yield from _concave_faults(term)
    elif isinstance(function, SmoothRows):
        yield from _gradient_faults(function, rng)
    else:
        for size, step in PROBES:
            width = function.expression.width
            v = size * rng.standard_normal(width) * rng.choice([0.2, 1.0, 3.0], width)
            yield from _convex_faults(function, v, size, step)


def _convex_faults(function: Supplied, v: Floats, size: float, step: float) -> Iterator[str]:
    from spreg.functions.conic_step import proximal_step

    expression, methods = function.expression, function.methods
    unit = np.full(len(v), size)
    # On a wide term, some of its independent parts stand for all, unless zero is no answer there.
    kept, program, best = np.arange(len(v)), expression.program, np.zeros(len(v))
    if len(v) > SMALL and expression.zero_allowed and function.idles:
        kept = _some_parts(expression.components, np.random.default_rng(len(v) + int(size)))
        program, v = program.restrict(kept, True), v * np.isin(np.arange(len(v)), kept)
    scaled = program.scaled(unit[kept], step / size**2)
    solved = proximal_step([(scaled, slice(None))], v[kept] / size, 0 * v[kept], 1.0)
    if not solved.error <= 1e-7:
        return
    best[kept] = size * solved.point
    where = f"at v = {_short(v)}, step = {step:g}"
    if methods.prox is not None:
        theirs = function.call_prox(v, step)
        costs = [step * expression.value(z) + (z - v) @ (z - v) / 2 for z in (theirs, best)]
        worse = not costs[0] <= costs[1] + 1e-9 * (abs(costs[1]) + size**2)
        outside = expression.violations(theirs).max(initial=0.0) > 1e-7 * max(size, 1.0)
        if (worse or outside) and not np.abs(theirs - best).max() <= 1e-6 * size:
            yield (
                f"its prox disagrees with its expression: {where} it gives {_short(theirs)}, "
                f"but the minimiser is {_short(best)}."
            )
            return
        best = theirs
    # The subgradient that the prox yields makes Fenchel's inequality an equality.
    s = (v - best) / step
    if methods.dual_norm is not None:
        claimed, moved = float(methods.dual_norm(s)), np.abs(best).max() > 1e-5 * size
        tight = abs(s @ best - expression.value(best)) <= 1e-4 * np.abs(s) @ np.abs(v)
        if not tight or not (abs(claimed - 1) <= 1e-3 if moved else claimed <= 1 + 1e-3):
            yield (
                f"its dual_norm disagrees with its expression: the subgradient {_short(s)} has "
                f"dual norm {'1' if moved else 'at most 1'} if the penalty is a norm, but it "
                f"gives {claimed:.6g}."
            )
    if methods.conjugate is not None:
        exact = s @ best - expression.value(best)
        claimed = float(methods.conjugate(s * (1 - 1e-6)))
        if not abs(claimed - exact) <= 1e-4 * np.abs(s) @ np.abs(v) + 1e-9 * size**2:
            yield (
                f"its conjugate disagrees with its expression: at s = {_short(s)} it gives "
                f"{claimed:.6g}, but the conjugate is {exact:.6g}."
            )


def _some_parts(labels: Ints, rng: np.random.Generator) -> Ints:
    """About SMALL / 2 entries or more, in whole independent parts."""
    count = 1 + SMALL // 2 // np.bincount(labels).max()
    return np.flatnonzero(np.isin(labels, rng.permutation(labels)[:count]))


def _gradient_faults(function: SmoothRows, rng: np.random.Generator) -> Iterator[str]:
    for size in (0.1, 1.0, 3.0):
        v = size * function.unit * function.root * rng.standard_normal((1, len(function.y)))
        fault = function.fault_at(v)
        if fault:
            yield fault


def _concave_faults(term: Any) -> Iterator[str]:
    t = np.r_[0.0, np.geomspace(1e-4, 1e4, 161)]
    with np.errstate(all="ignore"):
        value, slope = (np.atleast_2d(f(t))[0] for f in (term.value, term.derivative))
    if value.shape != t.shape or slope.shape != t.shape:
        yield "its value and derivative must each give one number for each entry of t."
    elif not np.isfinite([value, slope]).all():
        yield "its value or derivative is not finite for some t >= 0: add a small offset to t."
    elif slope.min() < 0 or (np.diff(slope) > 1e-9 * slope[0]).any():
        at = t[1:][((np.diff(slope) > 1e-9 * slope[0]) | (slope[1:] < 0)).argmax()]
        yield f"it is not concave and non-decreasing: see its derivative near t = {at:.3g}."
    else:
        # A concave function's chords lie between the slopes at their ends.
        chords = np.diff(value) / np.diff(t)
        room = 1e-7 * slope[0] + 1e-14 * np.abs(value[1:]) / np.diff(t)
        wrong = (chords > slope[:-1] + room) | (chords < slope[1:] - room)
        if wrong.any():
            i = wrong.argmax()
            yield (
                f"its derivative disagrees with its value: near t = {t[i]:.3g} the value rises "
                f"at rate {chords[i]:.6g}, but the derivative gives {slope[i]:.6g}."
            )


def _short(v: Floats) -> str:
    return np.array2string(v, precision=4, threshold=6, separator=", ", suppress_small=True)
