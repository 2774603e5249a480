"""Five changes that leave a model's answer alone, applied to random models.

Each draws a model that it applies to, and returns it with its changed twin. The hand-written
reference only ever sees the unchanged model, which is the well-scaled one.
"""

from dataclasses import dataclass, field, replace
from math import comb

import numpy as np
from compositions import CONSTRAINTS, CONVEX, DEGREES, LOSSES, Part, Setting, draw
from real_designs import available
from referee import ROUNDING
from scipy import sparse
from spellings import spelled

import spreg as sp

REAL_SHARE = 1 / 3
CHANGED_SHARE = 0.4
OF_RESIDUALS = [loss for loss in LOSSES if DEGREES[loss]]
LINEAR = ["nonneg", "box", "eq", "ineq"]


@dataclass
class Twin:
    """A changed model. With v = (coef, intercept), the unchanged model's is `basis @ (v - shift)`.

    Attributes:
        constant: What the change adds to the objective, in the hand-written units.
        slack: How far rounding of the coefficients can move the penalties, in those units.
        probe: The columns, and the way along each, in which the change could hide a fault.
        decoy: An answer to the unchanged model, less a constraint that the change could hide.
    """

    case: object
    note: str
    model: sp.Model
    X: np.ndarray
    y: np.ndarray
    basis: np.ndarray
    inverse: np.ndarray
    shift: np.ndarray
    constant: float = 0.0
    slack: float = 0.0
    probe: dict = field(default_factory=dict)
    decoy: tuple | None = None

    @classmethod
    def of(cls, case, note, **changed):
        identity = np.eye(case.X.shape[1] + 1)
        y = case.y * case.unit
        same = cls(case, note, case.model, case.X, y, identity, identity, 0 * identity[0])
        return replace(same, **changed)

    @property
    def data(self):
        return sparse.csr_array(self.X) if "sparse" in self.case.notes else self.X, self.y

    def forward(self, coef, intercept):
        v = self.inverse @ np.r_[coef, intercept] + self.shift
        return v[:-1], v[-1]

    def back(self, coef, intercept):
        v = self.basis @ (np.r_[coef, intercept] - self.shift)
        return v[:-1], v[-1]


def draw_hard(seed):
    """A model, perhaps on real data; the name of a change, or "none"; and the twin, or None."""
    rng = np.random.default_rng([seed, 1])
    setting = Setting(real=rng.random() < REAL_SHARE and available())
    if rng.random() >= CHANGED_SHARE:
        return draw(seed, setting=setting), "none", None
    name = str(rng.choice(list(CHANGES)))
    case, twin = CHANGES[name](seed, rng, setting)
    return case, name if twin else "none", twin


def _without(kinds, *unwanted):
    return [kind for kind in kinds if kind not in unwanted]


def outlier(seed, rng, setting):
    """Move an outlier further out, under a robust loss."""
    limits = _without(CONSTRAINTS, "tube", "residual")
    case = draw(seed, ["huber", "quantile"], CONVEX, limits, setting=replace(setting, outlier=True))
    side = np.sign(case.y[0] - case.level)
    slope = case.delta if case.loss == "huber" else case.q if side > 0 else 1 - case.q
    pull = case.weights[0] * slope
    # The row must stay an outlier even if it pulls harder, or else some optimum follows it out.
    found = case.reference(tilt=-0.05 * pull * side * case.eta[0])
    if found is None or side * (case.y[0] - case.eta.value[0]) < case.size + 1:
        return case, None
    move, own = case.size * 10 ** rng.uniform(4, 9), rng.random() < 0.4
    y = case.y.copy()
    y[0] += side * move
    loss = spelled(case.addends[0], False) if own else case.terms[0]
    model = sp.Model(sum(case.terms[1:], loss), case.limits)
    note = f"outlier moved by {move:.0e}" + own * " under the user's loss"
    return case, Twin.of(case, note, model=model, y=y * case.unit, constant=pull * move)


def _with_signal(case, note, shift, **changed):
    y = case.y * case.unit + case.X @ shift[:-1] + shift[-1]
    return Twin.of(case, note, y=y, shift=shift, **changed)


def signal(seed, rng, setting):
    """Add a multiple of an unpenalised column, or of the intercept's, to y."""
    setting = replace(setting, spare=lambda n: rng.standard_normal((n, 1)))
    case = draw(seed, OF_RESIDUALS, CONVEX, setting=setting)
    level = case.options["fit_intercept"] and rng.random() < 0.25
    multiple, shift = 10 ** rng.uniform(3, 7), np.zeros(case.X.shape[1] + 1)
    shift[-1 if level else -2] = multiple * case.size * case.unit
    note = f"y + {multiple:.0e} * {'1' if level else 'the last column'}"
    return case, _with_signal(case, note, shift)


def basis(seed, rng, setting):
    """Another basis for unpenalised columns, or a signal in a penalty's null space."""
    return [_years, _ill_conditioned, _null_space][rng.integers(3)](seed, rng, setting)


def _draw_beside(seed, setting, spare):
    # A tube bounds each column's own score, so it depends on the basis.
    losses, limits = _without(LOSSES, "none"), _without(CONSTRAINTS, "tube")
    return draw(seed, losses, CONVEX, limits, setting=replace(setting, spare=spare))


def _rebased(case, note, block, matrix, inverse):
    """The twin whose spare columns are `block`; the matrices act on them and the intercept."""
    twin, k = Twin.of(case, note), case.spare
    twin.X = np.c_[case.X[:, :-k], block]
    twin.basis, twin.inverse = twin.basis.copy(), twin.inverse.copy()
    twin.basis[-k - 1 :, -k - 1 :], twin.inverse[-k - 1 :, -k - 1 :] = matrix, inverse
    twin.probe = {case.X.shape[1] - 1: 1.0}
    return twin


def _years(seed, rng, setting):
    degree = rng.choice([2, 3, 4], p=[0.3, 0.45, 0.25])
    powers = np.arange(1, degree + 1)
    case = _draw_beside(
        seed,
        replace(setting, options={"fit_intercept": True}),
        lambda n: (rng.integers(-30, 31, (n, 1)) / 16) ** powers,
    )
    # Whole years and a step of 16 keep both sets of columns exact.
    year = 2000 + 16 * case.X[:, [-degree]]
    order = [*map(int, powers), 0]

    def expansion(a, b):
        """Column k holds the coefficients of (a + b t)^k in the powers of t."""
        return [[comb(k, j) * a ** (k - j) * b**j for k in order] for j in order]

    matrices = expansion(2000.0, 16.0), expansion(-125.0, 1 / 16)
    return case, _rebased(case, f"raw years to the power {degree}", year**powers, *matrices)


def _ill_conditioned(seed, rng, setting):
    k, condition = rng.integers(2, 5), 10 ** rng.uniform(3, 7)
    case = _draw_beside(seed, setting, lambda n: rng.standard_normal((n, k)))
    U, V = (np.linalg.qr(rng.standard_normal((k, k)))[0] for _ in range(2))
    sizes = np.geomspace(1, 1 / condition, k)
    matrix, inverse = np.eye(k + 1), np.eye(k + 1)
    matrix[:k, :k], inverse[:k, :k] = U * sizes @ V.T, V / sizes @ U.T
    note = f"last {k} columns mixed, at condition {condition:.0e}"
    twin = _rebased(case, note, case.X[:, -k:] @ matrix[:k, :k], matrix, inverse)
    twin.probe = dict(enumerate(U[:, -1], case.X.shape[1] - k))
    return case, twin


def _null_space(seed, rng, setting):
    setting = replace(setting, penalty=str(rng.choice(["fused", "trend"])))
    case = draw(seed, OF_RESIDUALS, CONVEX, ["tube", "residual"], setting=setting)
    part = case.addends[-1]
    order = max(np.count_nonzero(part.given["D"][0]) - 1, 1)
    direction = np.zeros(case.X.shape[1])
    direction[part.where] = np.linspace(-1, 1, len(part.where)) ** (order - 1)
    # Sized before centring, so that y is not rounded by more than the multiple suggests.
    reach = np.sqrt(np.mean((np.abs(case.X) @ np.abs(direction / case.scale)) ** 2)) or 1.0
    multiple = 10 ** rng.uniform(3, 6)
    b = multiple * case.size / reach * direction
    lam = part.given["lam"] * case.unit ** (1 - case.degree)
    slack = ROUNDING * lam * (np.abs(part.given["D"]) @ np.abs(b[part.where])).sum()
    note = f"y + {multiple:.0e} * a signal in the penalty's null space"
    return case, _with_signal(case, note, np.r_[b / case.scale * case.unit, 0], slack=slack)


def units(seed, rng, setting):
    """Other units for the columns in a constraint."""
    standardize, tied = bool(rng.random() < 0.6), rng.random() < 0.5
    penalties = _without(CONVEX, "adaptive") if standardize else ["l1", "weighted"]
    limits = _without(CONSTRAINTS, "within") if standardize else [*LINEAR, "residual"]
    setting = replace(
        setting,
        options={"standardize": standardize},
        constraint=str(rng.choice(LINEAR)),
        spare=(lambda n: rng.standard_normal((n, 1))) if tied else None,
    )
    case = draw(seed, _without(LOSSES, "none"), penalties, limits, setting=setting)
    where = next(part.where for part in case.bounds if part.kind == setting.constraint)
    # A column that centring empties has no spread to absorb its units.
    where = where[case.Z[:, where].any(axis=0)]
    if not len(where):
        return case, None
    chosen, factors = rng.permutation(where)[:2], np.ones(case.X.shape[1])
    factors[chosen] = 10 ** (rng.choice([-1, 1], len(chosen)) * rng.uniform(3, 10, len(chosen)))
    parts, ties, decoy = list(case.bounds), [], None
    # The other constraints are built to admit `inside`, so the pin must admit it too.
    if tied and not case.inside[-1]:
        ties, decoy = _tie(case, where, factors, 10 ** rng.uniform(4, 10))
    terms = [part.term if standardize else _in_units(part, factors) for part in case.addends]
    note = ", ".join(f"column {j} * {factors[j]:.0e}" for j in np.flatnonzero(factors != 1))
    return case, Twin.of(
        case,
        note + bool(ties) * ", one tied to a pinned column",
        model=sp.Model(sum(terms), [_in_units(part, factors) for part in parts] + ties),
        X=case.X * factors,
        basis=np.diag(np.r_[factors, 1]),
        inverse=np.diag(1 / np.r_[factors, 1]),
        probe={chosen[0]: rng.choice([-1.0, 1.0])},
        decoy=decoy,
    )


def _in_units(part, factors):
    if part.kind not in ("l1", "weighted", "box", "eq", "ineq"):
        return part.term
    given, on, f = part.given, part.where, factors[part.where]
    if part.kind == "box":
        return sp.Box(given["lower"] / f, given["upper"] / f, on=on)
    if part.kind in ("eq", "ineq"):
        term = sp.LinearEq if part.kind == "eq" else sp.LinearIneq
        return term(given["A"] * f, given["b"], on=on)
    return sp.L1(given["lam"], given["weights"] * f, on=on)


def _tie(case, where, factors, factor):
    """Give the case a bound that bites, and its column the factor.

    In the twin, the bound's row also holds the last coefficient, which is pinned at zero. So the
    model is the same, although the row's terms have very unlike natural sizes. Returns the twin's
    new constraints, and the optimum without the bound.
    """
    last = case.X.shape[1] - 1
    pin = sp.Box(0, 0, on=[last])
    case.bounds.append(Part("box", pin, np.array([last]), {}))
    case.constraints.append(case.x[last] / case.size == 0)
    if case.reference() is None:
        return [pin], None
    coef, intercept = case.answer()
    coef[last] = 0
    nonnegative = any(part.kind == "nonneg" for part in case.bounds)
    inside = np.abs(case.inside) if nonnegative else case.inside
    sizes = np.abs(inside) + case.typical / case.scale
    beyond = (coef / case.unit - inside) / sizes
    j = where[np.abs(beyond[where]).argmax()]
    way, factors[j] = np.copysign(1.0, beyond[j]), factor
    case.constraints.append(way * (case.coef[j] - inside[j]) / sizes[j] <= 0)
    A, b = np.array([[way]]), way * inside[j] * case.unit
    case.bounds.append(Part("ineq", sp.LinearIneq(A, b, on=[j]), np.array([j]), {"A": A, "b": b}))
    return [pin, sp.LinearIneq([[way, -1]], b / factor, on=[j, last])], (coef, intercept)


def expression(seed, rng, setting):
    """Write some built-in terms as a user's expressions."""
    case = draw(seed, penalties=_without(CONVEX, "berhu", "l1-l2", "prox"), setting=setting)
    parts = case.addends + case.bounds
    own = {i: spelled(part, case.options["standardize"]) for i, part in enumerate(parts)}
    possible = [i for i, term in own.items() if term is not None]
    if not possible:
        return case, None
    chosen = sorted(rng.permutation(possible)[: rng.integers(1, len(possible) + 1)])
    terms = [own[i] if i in chosen else part.term for i, part in enumerate(parts)]
    model = sp.Model(sum(terms[: len(case.addends)]), terms[len(case.addends) :])
    note = "as expressions: " + ", ".join(parts[i].kind for i in chosen)
    return case, Twin.of(case, note, model=model)


CHANGES = {change.__name__: change for change in (outlier, signal, basis, units, expression)}
